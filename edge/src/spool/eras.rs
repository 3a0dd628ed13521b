//! Corrects the times that the gateway stamped with a wrong clock.
//! - An era is a stretch of the spool in which the wall clock did not jump and the machine did not reboot.
//! - An era's records are not sent before it has a verdict on disk, and a verdict never changes. Since the time is
//!   part of a reading's id, that is what keeps a resend from becoming a second reading.
//! - A time that the source stated is never touched.

use std::{collections::VecDeque, time::Duration};

use gapless_model::{Batch, TimeSource, Timestamp};
use serde::{Deserialize, Serialize};

use crate::clock::{Now, apart};

/// A smaller move of the wall clock is no jump.
const JUMP_MIN: Duration = Duration::from_secs(1);
/// A smaller error is left alone, since the centre's time is known no better.
const ERROR_MIN: Duration = Duration::from_secs(5);
/// For this long after a jump, records that were stamped before it may still come in.
const STRAGGLERS_WITHIN: Duration = Duration::from_secs(60);
/// 2025-01-01. This program is younger, so a clock that shows less was never set.
const UNSET_BEFORE: Timestamp = Timestamp(1_735_689_600_000_000_000);
const ERAS_MAX: usize = 65_536;

/// The state of the clock that stamped some records.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) boot: u64,
    /// By that clock.
    pub(super) booted_at: Timestamp,
    pub(super) uptime: Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Verdict {
    /// In truth, as far as it is known.
    booted_at: Timestamp,
    estimated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Era {
    first: u64,
    /// With the uptime of its latest record.
    clock: Stamp,
    verdict: Option<Verdict>,
    /// The clock has drifted from the verdict, so later records need their own.
    closed: bool,
}

impl Era {
    fn correction(&self) -> Option<(i64, TimeSource)> {
        let verdict = self.verdict.filter(|verdict| apart(verdict.booted_at, self.clock.booted_at) >= ERROR_MIN)?;
        let source = if verdict.estimated { TimeSource::Estimated } else { TimeSource::Corrected };
        Some((verdict.booted_at.0.saturating_sub(self.clock.booted_at.0), source))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Eras(VecDeque<Era>);

impl Eras {
    /// Notes that this clock stamped records from this position on.
    pub(super) fn note(&mut self, first: u64, clock: Stamp) {
        let same = |era: &&mut Era| {
            !era.closed && era.clock.boot == clock.boot && apart(era.clock.booted_at, clock.booted_at) < JUMP_MIN
        };
        if let Some(era) = self.0.back_mut().filter(same) {
            era.clock.uptime = clock.uptime;
            return;
        }
        if self.0.len() == ERAS_MAX {
            self.0.pop_front();
        }
        self.0.push_back(Era { first, clock, verdict: None, closed: false });
    }

    /// Nothing from this position on may be sent yet.
    pub(super) fn undecided_from(&self) -> Option<u64> {
        self.0.iter().rev().take_while(|era| era.verdict.is_none()).last().map(|era| era.first)
    }

    /// Ends the latest era if its verdict no longer fits the centre's time.
    pub(super) fn close_if_drifted(&mut self, booted_at: Timestamp) {
        if let Some(era) = self.0.back_mut() {
            era.closed |= era.verdict.is_some_and(|verdict| apart(verdict.booted_at, booted_at) >= ERROR_MIN);
        }
    }

    /// Gives every era a verdict, knowing when this boot truly began.
    ///
    /// An earlier boot is judged by its own latest clock, if that can be right. If not, all that is known is that it
    /// ended before the next began, and it is put as late as it can have been.
    pub(super) fn decide(&mut self, boot: u64, booted_at: Timestamp) {
        let mut later = (boot, Verdict { booted_at, estimated: false });
        for era in self.0.iter_mut().rev().take_while(|era| era.verdict.is_none()) {
            if era.clock.boot != later.0 {
                let ended_at = era.clock.booted_at.plus(era.clock.uptime);
                let estimated = ended_at < UNSET_BEFORE || ended_at > booted_at.plus(Timestamp::AHEAD_MAX);
                let booted_at = if estimated { later.1.booted_at.minus(era.clock.uptime) } else { era.clock.booted_at };
                later = (era.clock.boot, Verdict { booted_at, estimated });
            }
            era.verdict = Some(later.1);
        }
    }

    /// What to add to the times that were stamped at this position, and how to mark them. A frame is in one era.
    pub(super) fn correction(&self, position: u64) -> Option<(i64, TimeSource)> {
        self.0[self.0.partition_point(|era| era.first <= position).checked_sub(1)?].correction()
    }

    /// Whether any time at these positions is corrected.
    pub(super) fn corrects(&self, positions: std::ops::Range<u64>) -> bool {
        self.correction(positions.start).is_some()
            || self.0.iter().any(|era| positions.contains(&era.first) && era.correction().is_some())
    }

    /// Forgets the eras that lie before all that is still held.
    pub(super) fn forget_before(&mut self, held_from: u64) {
        while self.0.get(1).is_some_and(|next| next.first <= held_from) {
            self.0.pop_front();
        }
    }
}

/// Applies an era's correction to the records that the gateway stamped.
pub(super) fn correct(batch: &mut Batch, (nanos, source): (i64, TimeSource)) {
    let moved = |time: Timestamp| Timestamp(time.0.saturating_add(nanos));
    batch.refused.iter_mut().for_each(|item| item.arrival.at = moved(item.arrival.at));
    for reading in batch.readings.iter_mut().filter(|reading| reading.time_source == TimeSource::Arrival) {
        let time = moved(reading.collected_at());
        *reading = reading.moved(reading.device().clone(), time).expect("a time has no bearing on the limits");
        reading.time_source = source;
    }
}

/// Watches the wall clock for jumps, to tell which side of one a record was stamped on.
#[derive(Default)]
pub(super) struct Watch {
    booted_at: Option<Timestamp>,
    before_jump: Option<(Timestamp, Duration)>,
}

impl Watch {
    /// Whether the clock has jumped.
    pub(super) fn observe(&mut self, now: Now) -> bool {
        let booted_at = self.booted_at.get_or_insert(now.booted_at());
        let jumped = apart(*booted_at, now.booted_at()) >= JUMP_MIN;
        if jumped {
            self.before_jump = Some((std::mem::replace(booted_at, now.booted_at()), now.uptime));
        }
        jumped
    }

    /// When the machine booted, by the clock that gave this `time` to a record handed in at `submitted`.
    pub(super) fn booted_at(&self, time: Timestamp, submitted: Now) -> Timestamp {
        let current = self.booted_at.unwrap_or(submitted.booted_at());
        let earlier = self.before_jump.filter(|(_, jumped)| submitted.uptime < *jumped + STRAGGLERS_WITHIN);
        let misfit = |booted_at: Timestamp| apart(booted_at.plus(submitted.uptime), time);
        earlier.map(|(booted_at, _)| booted_at).filter(|earlier| misfit(*earlier) < misfit(current)).unwrap_or(current)
    }
}
