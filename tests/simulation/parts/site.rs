//! A gateway's machine: all that outlives its agent.

use std::{sync::Arc, time::Duration};

use gapless_edge::{Agent, Limits, Now, Policy};
use gapless_model::Timestamp;
use gapless_wire::Counts;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    disk::SimDisk,
    faults::{Fault, any},
    world::clock::{self, Outage},
};

/// With [`Fault::SmallSpool`], a file that is not the spool's takes this much of it, so that a few readings fill it.
const BALLAST_BYTES: usize = 184 << 10;

pub(crate) struct Site {
    /// Its place among the gateways.
    pub(crate) source: usize,
    pub(crate) limits: Limits,
    pub(crate) spool_disk: SimDisk,
    pub(crate) command_disk: SimDisk,
    pub(crate) cut: Outage,
    /// Tells its agent that there is something to do.
    pub(crate) bell: Notify,
    pub(crate) state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) booted_at: Timestamp,
    /// How far its wall clock is ahead.
    pub(crate) clock_error_nanos: i64,
    /// The spool has confirmed that it holds the feed up to here.
    pub(crate) confirmed: usize,
    /// What the running agent said last.
    pub(crate) counts: Option<Counts>,
    /// What an operator wants of the agent.
    pub(crate) errands: Vec<fn(&mut Agent)>,
}

impl Site {
    pub(crate) fn new(source: usize) -> Arc<Self> {
        let when_full = any(&[Policy::Refuse, Policy::DropOldest, Policy::Thin]);
        let (spool_disk, command_disk, cut, bell): (SimDisk, _, _, _) = Default::default();
        if Fault::SmallSpool.strikes(1) {
            spool_disk.tamper(|files| drop(files.insert("ballast".into(), vec![0; BALLAST_BYTES])));
        }
        let booted_at = clock::START.minus(Duration::from_secs(30));
        let state = State { booted_at, clock_error_nanos: 0, confirmed: 0, counts: None, errands: vec![] }.into();
        let limits = Limits { size_max: Limits::SIZE_MIN, when_full };
        Arc::new(Self { source, limits, spool_disk, command_disk, cut, bell, state })
    }

    pub(crate) fn now(&self) -> Now {
        let (state, now) = (self.state.lock(), Timestamp::now());
        Now { uptime: now.since(state.booted_at), wall: Timestamp(now.0 + state.clock_error_nanos) }
    }

    pub(crate) fn disks(&self) -> [&SimDisk; 2] {
        [&self.spool_disk, &self.command_disk]
    }

    pub(crate) fn ask(&self, errand: fn(&mut Agent)) {
        self.state.lock().errands.push(errand);
        self.bell.notify_one();
    }

    /// The power has been off.
    pub(crate) fn reboot(&self) {
        self.disks().into_iter().for_each(|disk| disk.lose_power(&mut fastrand::Rng::new()));
        self.state.lock().booted_at = Timestamp::now();
    }

    pub(crate) fn mend_disks(&self) {
        for mut disk in self.disks().map(SimDisk::state) {
            (disk.bytes_max, disk.failing_syncs, disk.steps_left) = (None, 0, None);
        }
    }
}
