//! What may go wrong. Each seed switches some faults on and leaves the rest off, since a run with all of them
//! seldom gets far enough to go wrong deeply.

use std::{cell::Cell, time::Duration};

use crate::journal::{self, listed};

listed! {
    pub(crate) enum Fault {
        MessageLost,
        MessageRepeated,
        MessageDelayed,
        LinkCut,
        LongOutage,
        HalfOpenConnection,
        GatewayKilled,
        GatewayFrozen,
        PowerCut,
        SyncFails,
        DiskFull,
        SmallSpool,
        ClockWrong,
        CommandMemoryWiped,
        BridgeKilled,
        BridgeFrozen,
        KafkaDown,
        KafkaSlow,
        KafkaWriteUnknown,
        ProducerFails,
        CommitUnknown,
        SignalLost,
        SignalRepeated,
        Rebalance,
        ConsumerKilled,
        ConsumerFrozen,
        TinyBloomFilter,
        NoKeyCache,
        StoreDown,
        StoreSlow,
        StoreWriteUnknown,
        StoreWriteLandsLate,
        StoreRestored,
        StoreRestoredAtRest,
        RowsLost,
        DispatcherKilled,
        DispatcherFrozen,
        ConsoleKilled,
    }
}

thread_local! {
    static SWITCHED_ON: Cell<u64> = const { Cell::new(0) };
}

/// Chooses this run's faults.
pub(crate) fn choose() {
    let one_in = [2, 2, 3, 6][fastrand::usize(..4)];
    let chosen = Fault::ALL.iter().filter(|_| fastrand::u8(..one_in) == 0);
    SWITCHED_ON.set(chosen.map(|fault| fault.bit()).sum());
    // A spool that is short of room gives up acknowledged readings, and then nothing can heal their rows.
    if Fault::RowsLost.is_on() {
        SWITCHED_ON.set(SWITCHED_ON.get() & !(Fault::SmallSpool.bit() | Fault::DiskFull.bit()));
    }
}

/// From now on nothing goes wrong.
pub(crate) fn stop() {
    SWITCHED_ON.set(0);
}

impl Fault {
    pub(crate) fn is_on(self) -> bool {
        SWITCHED_ON.get() & self.bit() != 0
    }

    /// Whether it happens now, which it does one time in so many if it is on.
    pub(crate) fn strikes(self, one_in: u32) -> bool {
        let strikes = self.is_on() && fastrand::u32(..one_in) == 0;
        if strikes {
            journal::note_fault(self);
        }
        strikes
    }

    fn bit(self) -> u64 {
        1 << self as u8
    }
}

/// Up to so many milliseconds.
pub(crate) fn up_to(millis: u64) -> Duration {
    Duration::from_millis(fastrand::u64(..=millis))
}

pub(crate) fn any<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}
