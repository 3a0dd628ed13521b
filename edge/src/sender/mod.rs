//! Decides what to send and when. It does no I/O: facts enter by `handle_*`, and work leaves by `poll_*`.
//! - Only a receipt settles a record. A lease that expires is sent again, for as long as it takes.
//! - Live records have a window of their own, so the backlog never holds them up.
//! - While the centre does not answer, one batch at a time goes out as a probe.
//! - Batches are cut to the size limit that a broker states. A single record over it is set aside, and blocks nothing.
//!
//! Time is a [`Duration`] on any clock that never jumps.

mod lease;
mod pace;
mod parcel;

use std::{
    num::{NonZeroU64, NonZeroUsize},
    time::Duration,
};

use bytesize::ByteSize;
use gapless_wire::Receipt;
use rangemap::RangeSet;
use serde::Deserialize;

pub(crate) use pace::back_off;
pub use parcel::{Backlog, Lane, Leg, Parcel};

use self::{
    lease::{Lease, Phase},
    pace::{Throttle, Window},
};

/// The most records that are asked for at once.
pub const BATCH_RECORDS_MAX: usize = 4096;
/// At either of these the sender takes no more, and records wait where they are. The last quarter is for live data.
const HELD_BYTES_MAX: usize = 4 << 20;
const LEASES_MAX: usize = 512;
const LIVE_WINDOW_RECORDS_MIN: usize = 256;
/// Live records gather this long after a batch that was not full.
const LIVE_LINGER: Duration = Duration::from_millis(20);
/// After this many time-outs in a row with no receipt at all, the sender only probes.
const SILENCES_BEFORE_PROBING: u32 = 2;
/// A large batch that keeps failing is halved, since a broker on the way may have a size limit.
const SPLIT_AFTER_SENDS: u32 = 3;
const SPLIT_ABOVE_BYTES: usize = 8 << 10;

/// One large record that keeps failing may be what makes a broker hang up, so it does not lead each new connection.
const SUSPECT_PAUSE: Duration = Duration::from_secs(60);

fn is_suspect(lease: &Lease) -> bool {
    lease.unconfirmed == 1 && lease.sends >= SPLIT_AFTER_SENDS && lease.parcel.payload.len() > SPLIT_ABOVE_BYTES
}

/// Limits on sending the backlog. Live data is outside them.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Backfill {
    /// The most readings a second.
    pub readings_per_second: Option<NonZeroU64>,
    /// The most bytes a second.
    pub bytes_per_second: Option<ByteSize>,
    /// Fixes how many readings may be unconfirmed at once. Without it, that follows the receipts.
    pub window: Option<NonZeroUsize>,
}

/// Counts of records since the sender was made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Sent again.
    pub resent: u64,
    /// Of the backlog, and confirmed.
    pub backfilled: u64,
}

/// How a record that the sender holds is doing.
#[derive(Clone, Copy, Debug)]
pub struct Attempts {
    /// How often it has been sent again.
    pub retries: u32,
    /// It is out, and its lease has not expired.
    pub is_sending: bool,
    /// When its lease expires or, after that, when it is sent again.
    pub due: Duration,
}

/// The sending half of the protocol.
pub struct Sender {
    leases: Vec<Lease>,
    window: Window,
    throttle: Throttle,
    random: fastrand::Rng,
    is_connected: bool,
    confirmed_at: Option<Duration>,
    silences: u32,
    silent_at: Duration,
    probe_at: Duration,
    live_at: Duration,
    totals: Totals,
    batch_bytes_max: usize,
    /// The positions of records that no batch of that size can hold.
    oversized: RangeSet<u64>,
}

impl Sender {
    /// A sender that is not connected yet. The seed is for jitter.
    pub fn new(backfill: Backfill, seed: u64) -> Self {
        Self {
            leases: Vec::new(),
            window: Window::new(backfill.window.map(NonZeroUsize::get)),
            throttle: Throttle::new(backfill),
            random: fastrand::Rng::with_seed(seed),
            is_connected: false,
            confirmed_at: None,
            silences: 0,
            silent_at: Duration::ZERO,
            probe_at: Duration::ZERO,
            live_at: Duration::ZERO,
            totals: Totals::default(),
            batch_bytes_max: usize::MAX,
            oversized: RangeSet::new(),
        }
    }

    /// The link has come up or gone down. Either way, no receipt will come for what is out.
    pub fn handle_link(&mut self, is_connected: bool, now: Duration) {
        self.is_connected = is_connected;
        self.probe_at = now;
        self.window.probe_again();
        for lease in &mut self.leases {
            let at = if is_suspect(lease) { now.max(lease.sent_at + SUSPECT_PAUSE) } else { now };
            (lease.lane, lease.phase) = (Lane::Backfill, Phase::Retry { at });
        }
    }

    /// The link takes batches of up to this size. If that is more than before, it gives up the positions that it had
    /// set aside, for the backlog to lease again.
    pub fn handle_size_limit(&mut self, batch_bytes_max: usize) -> RangeSet<u64> {
        let has_risen = batch_bytes_max > std::mem::replace(&mut self.batch_bytes_max, batch_bytes_max);
        if has_risen { std::mem::take(&mut self.oversized) } else { RangeSet::new() }
    }

    /// Why records that the backlog still wants sent are set aside, if any are.
    pub fn size_fault(&self, backlog: &impl Backlog) -> Option<String> {
        let records = self.oversized.iter().cloned().flatten().filter(|at| backlog.wants(*at..at + 1)).count();
        let (limit, next) = (self.batch_bytes_max, "raise its maximum packet size");
        (records > 0)
            .then(|| format!("the broker takes {limit} bytes of a batch, too few for {records} of the records; {next}"))
    }

    /// Settles the records that a receipt names. It may be late, repeated, or for a part of a batch.
    pub fn handle_receipt(&mut self, receipt: &Receipt, backlog: &mut impl Backlog, now: Duration) {
        let in_use = 2 * self.records(|_| true) >= self.window.records();
        let mut settled = 0;
        for lease in self.leases.iter_mut().filter(|lease| lease.parcel.epoch == receipt.epoch) {
            let count = lease.settle(receipt, backlog);
            settled += count;
            self.totals.backfilled += if lease.lane == Lane::Backfill { count as u64 } else { 0 };
            // After a resend there is no telling which copy was answered.
            if lease.unconfirmed == 0 && lease.sends == 1 {
                self.window.confirmed(lease.packed, in_use, lease.sent_at, now);
            }
        }
        self.leases.retain(|lease| lease.unconfirmed > 0);
        if settled > 0 {
            self.confirmed_at = Some(now);
            if std::mem::take(&mut self.silences) >= SILENCES_BEFORE_PROBING {
                self.window.probe_again();
                self.leases
                    .iter_mut()
                    .filter(|lease| !lease.is_sending())
                    .for_each(|l| l.phase = Phase::Retry { at: now });
            }
        }
    }

    /// The next payload for the batch topic. Call it until it gives none.
    pub fn poll_transmit(&mut self, backlog: &mut impl Backlog, now: Duration) -> Option<Vec<u8>> {
        self.expire(now);
        let is_probing = self.silences >= SILENCES_BEFORE_PROBING;
        if !self.is_connected || (is_probing && now < self.probe_at) {
            return None;
        }
        let place = loop {
            let place = self.choose(Lane::Live, backlog, now).or_else(|| self.choose(Lane::Backfill, backlog, now))?;
            if self.cut_to_size(place) {
                break place;
            }
        };
        let lease = &mut self.leases[place];
        self.totals.resent += if lease.sends > 0 { lease.unconfirmed as u64 } else { 0 };
        lease.phase = Phase::Sending { until: now + self.window.patience(lease.parcel.payload.len(), lease.sends) };
        (lease.sends, lease.sent_at) = (lease.sends.saturating_add(1), now);
        if lease.lane == Lane::Backfill {
            self.throttle.spend(lease.unconfirmed, lease.parcel.payload.len(), now);
        }
        if is_probing {
            self.probe_at = now + back_off(self.silences + 2, &mut self.random);
        }
        Some(lease.parcel.payload.clone())
    }

    /// When to call [`poll_transmit`](Self::poll_transmit) again, if no receipt and no new record comes first.
    pub fn poll_timeout(&self, now: Duration) -> Option<Duration> {
        let timers = [self.probe_at, self.live_at, self.throttle.ready_at()];
        self.leases.iter().map(Lease::due).chain(timers).filter(|due| self.is_connected && *due > now).min()
    }

    /// How many records the backlog's limits let go at once, if any may go now.
    pub(crate) fn backfill_allowed(&self, now: Duration) -> Option<usize> {
        (now >= self.throttle.ready_at()).then(|| self.throttle.batch_records())
    }

    pub(crate) fn batch_bytes_max(&self) -> usize {
        self.batch_bytes_max
    }

    /// Counts against those limits what was sent beside the sender.
    pub(crate) fn spend_backfill(&mut self, records: usize, bytes: usize, now: Duration) {
        self.throttle.spend(records, bytes, now);
    }

    /// How many records it holds.
    pub fn unconfirmed(&self) -> usize {
        self.records(|_| true)
    }

    /// What it has done so far.
    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// From sending a batch to its receipt, smoothed.
    pub fn latency(&self) -> Option<Duration> {
        self.window.latency()
    }

    /// How many records of the backlog may be unconfirmed at once.
    pub fn window(&self) -> usize {
        self.window.records()
    }

    /// Whether the centre has stopped answering.
    pub fn is_unanswered(&self) -> bool {
        self.silences >= SILENCES_BEFORE_PROBING
    }

    /// How the record at this position is doing, if the sender holds it.
    pub fn attempts(&self, position: u64) -> Option<Attempts> {
        let holds = |lease: &&Lease| lease.parcel.legs.iter().any(|leg| leg.positions().contains(&position));
        let lease = self.leases.iter().find(holds)?;
        Some(Attempts { retries: lease.sends.saturating_sub(1), is_sending: lease.is_sending(), due: lease.due() })
    }

    fn records(&self, counts: impl Fn(&Lease) -> bool) -> usize {
        self.leases.iter().filter(|lease| counts(lease)).map(|lease| lease.unconfirmed).sum()
    }

    fn expire(&mut self, now: Duration) {
        for lease in self.leases.iter_mut().filter(|lease| lease.is_sending() && lease.due() <= now) {
            lease.phase = Phase::Retry { at: now + back_off(lease.sends - 1, &mut self.random) };
            if lease.sends > 1 {
                lease.lane = Lane::Backfill;
            }
            if self.confirmed_at.is_some_and(|at| at > lease.sent_at) {
                self.window.lost_one(lease.sent_at, now);
            } else if lease.sent_at >= self.silent_at {
                (self.silences, self.silent_at) = (self.silences + 1, now);
                self.window.heard_nothing(lease.sent_at, now);
            }
        }
    }

    /// The lease that this lane sends next: one that is due again, or else a new one.
    fn choose(&mut self, lane: Lane, backlog: &mut impl Backlog, now: Duration) -> Option<usize> {
        let (window, batch, ready_at, quarters) = match lane {
            Lane::Live => (self.window.records().max(LIVE_WINDOW_RECORDS_MIN), BATCH_RECORDS_MAX, self.live_at, 4),
            Lane::Backfill => {
                let batch = self.window.batch_records().min(self.throttle.batch_records());
                (self.window.records(), batch, self.throttle.ready_at(), 3)
            }
        };
        let out = self.records(|lease| lease.lane == lane && lease.is_sending());
        if now < ready_at || (out >= window && !self.is_unanswered()) {
            return None;
        }
        if let Some(place) = self.due_again(lane, backlog, now) {
            return Some(place);
        }
        let held_bytes: usize = self.leases.iter().map(|lease| lease.parcel.payload.len()).sum();
        let has_room = held_bytes < HELD_BYTES_MAX / 4 * quarters && self.leases.len() < LEASES_MAX / 4 * quarters;
        // What waits for a retry counts too, but with room to spare, so that a batch that never passes blocks nothing.
        let waits = self.records(|lease| lease.lane == lane && !lease.is_sending() && !is_suspect(lease));
        let is_stalled = waits >= 2 * window.max(BATCH_RECORDS_MAX) || (waits > 0 && self.is_unanswered());
        let batch = if lane == Lane::Live { batch.min(window.saturating_sub(out)) } else { batch };
        if !has_room || is_stalled || batch == 0 || out + batch > window {
            return None;
        }
        let lease = Lease::new(backlog.lease(lane, batch, now)?, lane);
        if lane == Lane::Live && lease.packed < batch {
            self.live_at = now + LIVE_LINGER;
        }
        self.leases.push(lease);
        Some(self.leases.len() - 1)
    }

    /// Halves the lease until the link takes it. If even one record is too large, that is set aside and the lease is gone.
    fn cut_to_size(&mut self, place: usize) -> bool {
        while self.leases[place].parcel.payload.len() > self.batch_bytes_max {
            if self.leases[place].unconfirmed == 1 {
                self.oversized.extend(self.leases.remove(place).parcel.legs.iter().map(Leg::positions));
                return false;
            }
            let other = self.leases[place].split();
            self.leases.insert(place + 1, other);
        }
        true
    }

    fn due_again(&mut self, lane: Lane, backlog: &impl Backlog, now: Duration) -> Option<usize> {
        loop {
            let due =
                self.leases.iter().enumerate().filter(|(_, l)| l.lane == lane && !l.is_sending() && l.due() <= now);
            let (place, _) = due.min_by_key(|(_, lease)| lease.due())?;
            let may_split = self.leases.len() < LEASES_MAX / 2;
            let lease = &mut self.leases[place];
            let wanted = lease.parcel.legs.iter().filter(|leg| backlog.wants(leg.positions())).cloned().collect();
            lease.keep(wanted);
            if lease.unconfirmed == 0 {
                self.leases.remove(place);
                continue;
            }
            lease.refresh();
            let is_large = lease.unconfirmed > 1 && lease.parcel.payload.len() > SPLIT_ABOVE_BYTES;
            if may_split && is_large && lease.sends >= SPLIT_AFTER_SENDS {
                let other = lease.split();
                self.leases.insert(place + 1, other);
            }
            return Some(place);
        }
    }
}
