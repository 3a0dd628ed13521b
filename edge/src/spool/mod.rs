//! The spool keeps records on the gateway until they are safe elsewhere.
//! - `append` succeeds only after the sync, and only then does anything in memory change.
//! - A record stops waiting only on the centre's receipt, or as a loss that is counted and named.
//! - Acknowledged records stay until their space is needed.
//! - Neither memory nor the time to start depends on the backlog.
//!
//! `docs/edge-formats.md` gives the files.

mod append;
mod disk;
mod eras;
mod frame;
mod inspect;
mod lease;
mod ledger;
mod log;
mod losses;
mod recovery;
mod salvage;
mod space;
mod survey;

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    time::Duration,
};

use bytesize::ByteSize;
use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_service::health;
use rangemap::RangeSet;
use serde::Deserialize;
use tracing::warn;

pub use append::{AppendError, Submission};
pub use disk::{Disk, Folder};
pub use inspect::{Held, Selection};

use self::{eras::Watch, ledger::Ledger, log::Log};
use crate::Now;

/// A crash forgets this much of the receipts, and those records are sent again.
const SAVE_EVERY: Duration = Duration::from_secs(5);

/// What happens to new readings when unconfirmed ones fill the spool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Make the sources wait.
    #[default]
    Refuse,
    /// Drop the oldest records to make room.
    DropOldest,
    /// Above 80 %, keep one of each device's new readings in ten, until it is under 50 %.
    Thin,
}

/// How large the spool may grow, and what happens then.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most that its files take on disk.
    pub size_max: ByteSize,
    /// The policy.
    pub when_full: Policy,
}

impl Limits {
    /// The least `size_max` that works.
    pub const SIZE_MIN: ByteSize = ByteSize::kib(256);
}

impl Default for Limits {
    fn default() -> Self {
        Self { size_max: ByteSize::gib(1), when_full: Policy::default() }
    }
}

/// One start of the agent.
#[derive(Clone, Debug)]
pub struct Start {
    /// The gateway's name. A message that has no device is numbered under it.
    pub gateway: GatewayId,
    /// Random, so that a restored or cloned spool is never confused with its past.
    pub epoch: i64,
    /// The same for as long as the machine's uptime keeps counting.
    pub boot: u64,
}

/// The records on disk, and their states.
pub struct Spool {
    log: Log,
    ledger: Ledger,
    limits: Limits,
    epoch: i64,
    boot: u64,
    /// The waiting records that the sender does not hold.
    pending: RangeSet<u64>,
    /// The first position of each commit that is still live, with its uptime.
    recent: VecDeque<(u64, Duration)>,
    /// When this boot began by the centre's clock.
    truly_booted_at: Option<Timestamp>,
    watch: Watch,
    /// Since when the disk has failed to read the record that is next in each lane.
    unreadable_since: [Option<Duration>; 2],
    thinning_turns: BTreeMap<DeviceId, u8>,
    written_bytes: u64,
    unsaved: bool,
    saved_at: Duration,
}

impl Spool {
    /// Reads the spool as it is, and changes nothing.
    pub fn open(disk: Box<dyn Disk>, limits: Limits) -> io::Result<Self> {
        let mut log = Log::open(disk)?;
        let ledger = recovery::recover(&mut log)?;
        Ok(Self {
            pending: ledger.waiting.clone(),
            log,
            ledger,
            limits,
            epoch: 0,
            boot: 0,
            recent: VecDeque::new(),
            truly_booted_at: None,
            watch: Watch::default(),
            unreadable_since: [None; 2],
            thinning_turns: BTreeMap::new(),
            written_bytes: 0,
            unsaved: false,
            saved_at: Duration::ZERO,
        })
    }

    /// Begins an epoch. A full disk does not stop it, since the backlog must still drain.
    pub fn start(&mut self, start: &Start, now: Now) {
        (self.epoch, self.boot) = (start.epoch, start.boot);
        self.ledger.gateway = Some(start.gateway.clone());
        self.ledger.starts += 1;
        self.ledger.size_bytes_max = self.limits.size_max.0;
        self.watch.observe(now);
        (self.unsaved, self.saved_at) = (true, now.uptime);
        if let Err(error) = self.save_both() {
            warn!(%error, "cannot save the spool's state; trying again later");
        }
    }

    /// Does what is due. Call it about once a second.
    pub fn tick(&mut self, now: Now) {
        self.watch_clock(now);
        self.decide_eras();
        if now.uptime >= self.saved_at + SAVE_EVERY {
            self.saved_at = now.uptime;
            self.save().ok();
        }
    }

    /// Makes the states durable, if they have changed.
    pub fn save(&mut self) -> io::Result<()> {
        if self.unsaved {
            recovery::save(&mut self.log, &mut self.ledger).inspect_err(|error| health::fails("spool state", error))?;
            health::works("spool state");
            self.unsaved = false;
        }
        Ok(())
    }

    /// For a step that cannot be undone, so that it holds even if one copy is damaged later.
    fn save_both(&mut self) -> io::Result<()> {
        (0..2).try_for_each(|_| {
            self.unsaved = true;
            self.save()
        })
    }

    /// A jump may be the clock catching up after the machine was paused, uptime and all, so the centre is asked again.
    fn watch_clock(&mut self, now: Now) {
        if self.watch.observe(now) {
            self.truly_booted_at = None;
        }
    }

    /// Whether it has heard the centre's time since the clock last jumped.
    pub fn knows_true_time(&self) -> bool {
        self.truly_booted_at.is_some()
    }

    /// Learns when this boot began by the centre's clock, which lets stamped records go.
    pub fn set_true_time(&mut self, booted_at: Timestamp) {
        self.truly_booted_at = Some(booted_at);
        self.ledger.eras.close_if_drifted(booted_at);
        self.decide_eras();
    }

    fn decide_eras(&mut self) {
        let Some(booted_at) = self.truly_booted_at.filter(|_| self.ledger.eras.undecided_from().is_some()) else {
            return;
        };
        let undecided = self.ledger.eras.clone();
        self.ledger.eras.decide(self.boot, booted_at);
        if self.save_both().is_err() {
            self.ledger.eras = undecided;
        }
    }

    /// Makes every dead record wait again, durably, and says how many there were.
    pub fn retry_dead(&mut self) -> io::Result<u64> {
        self.forget_evicted_dead()?;
        let count = self.retriable();
        self.pending.extend(self.ledger.revive());
        self.save_both().map(|()| count)
    }

    /// How many dead records are still on disk.
    pub fn retriable(&self) -> u64 {
        self.ledger.dead.iter().map(|(range, _)| range.end - range.start).sum()
    }
}
