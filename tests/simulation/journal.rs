//! What has happened in this thread's run, and the first check that failed.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fmt::{self, Debug},
    hash::{DefaultHasher, Hash, Hasher},
};

use crate::{faults::Fault, world::clock};

/// Gives an enum a list of its variants, and their names.
macro_rules! listed {
    ($visibility:vis enum $name:ident { $($variant:ident,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility enum $name { $($variant,)+ }

        impl $name {
            $visibility const ALL: &[Self] = &[$(Self::$variant,)+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}::{self:?}", stringify!($name))
            }
        }
    };
}
pub(crate) use listed;

// The seeds together must bring about each of these, which shows that the faults bite.
listed! {
    pub(crate) enum Event {
        Collected,
        SpoolRefused,
        Dropped,
        Thinned,
        UnconfirmedCommitSurvived,
        TimeCorrected,
        PacketDelivered,
        PlainMessageResent,
        Logged,
        LoggedAgain,
        RelayedByBoth,
        Stored,
        StoredAgain,
        Quarantined,
        KeysWritten,
        KeysLoaded,
        ProgressWritten,
        Committed,
        MemberEvicted,
        ZombieFetched,
        ZombieCommitRefused,
        HandoverAbandoned,
        RowLost,
        HealedByReplay,
        HealedByReconciliation,
        ReconciliationUnreachable,
        CommandGiven,
        CommandRan,
        PlainCommandRan,
        CommandExpired,
        CommandCancelled,
        CommandUnknown,
    }
}

/// The five promises, what commands add, and that the system works at all.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Check {
    NoLoss,
    NoDuplicates,
    NoDisorder,
    NoSilence,
    Bounded,
    CommandAtMostOnce,
    CommandNeverLate,
    CommandInOrder,
    CommandStateIsTrue,
    Converges,
    NoPanic,
}

#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) failure: Option<String>,
    faults: BTreeSet<Fault>,
    events: BTreeSet<Event>,
    hasher: DefaultHasher,
    is_printed: bool,
}

thread_local! {
    static JOURNAL: RefCell<Journal> = RefCell::default();
}

impl Journal {
    /// The names of the faults and events that there were.
    pub(crate) fn reached(&self) -> impl Iterator<Item = String> {
        self.faults.iter().map(Fault::to_string).chain(self.events.iter().map(Event::to_string))
    }

    /// A hash of all that happened, and when.
    pub(crate) fn digest(&self) -> u64 {
        self.hasher.finish()
    }

    fn add(&mut self, what: impl Hash + fmt::Display, detail: impl Hash + Debug) {
        (clock::elapsed(), &what, &detail).hash(&mut self.hasher);
        if self.is_printed {
            println!("{:8.3} {what} {detail:?}", clock::elapsed().as_secs_f64());
        }
    }
}

pub(crate) fn open(is_printed: bool) {
    JOURNAL.set(Journal { is_printed, ..Journal::default() });
}

pub(crate) fn close() -> Journal {
    JOURNAL.take()
}

pub(crate) fn note(event: Event, detail: impl Hash + Debug) {
    JOURNAL.with_borrow_mut(|journal| {
        journal.events.insert(event);
        journal.add(event, detail);
    });
}

pub(crate) fn note_fault(fault: Fault) {
    JOURNAL.with_borrow_mut(|journal| {
        journal.faults.insert(fault);
        journal.add(fault, ());
    });
}

pub(crate) fn has_struck(fault: Fault) -> bool {
    JOURNAL.with_borrow(|journal| journal.faults.contains(&fault))
}

pub(crate) fn has_failed() -> bool {
    JOURNAL.with_borrow(|journal| journal.failure.is_some())
}

pub(crate) fn fail(check: Check, what: fmt::Arguments<'_>) {
    JOURNAL.with_borrow_mut(|journal| {
        if journal.failure.is_none() {
            journal.failure = Some(format!("fails {check:?} at {:.3} s: {what}", clock::elapsed().as_secs_f64()));
            journal.add(format!("{check:?}"), what.to_string());
        }
    });
}

/// Like `assert!`, but a panic in a task would only end that task.
macro_rules! check {
    ($check:ident, $holds:expr, $($what:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            $crate::journal::fail($crate::journal::Check::$check, format_args!($($what)+));
        }
    }};
}
pub(crate) use check;
