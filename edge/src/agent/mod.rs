//! The whole agent but for its threads and sockets: the spool, the sender and the heartbeat.
//! Its only I/O is through the spool's [`Disk`](crate::Disk), so a simulation drives the same code as a gateway.

mod meter;
mod pulse;
mod questions;
mod report;

use std::{collections::VecDeque, time::Duration};

use gapless_service::health;
use gapless_wire::{ClockReply, Figures, Question, Receipt, topic::Channel};
use tracing::{error, info, warn};

pub use report::{Request, Status};

use self::{meter::Meter, pulse::Pulse};
use crate::{Backfill, Now, Sender, Spool, Start, sender::back_off};

const TICK: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(3600);
/// The centre's time is good to half the round trip, so a slower answer is ignored.
const ROUND_TRIP_MAX: Duration = Duration::from_secs(10);
/// Clocks drift, so the centre is asked again after this long.
const TIME_GOOD_FOR: Duration = Duration::from_secs(3600);

/// One run of a gateway.
pub struct Agent {
    /// Sources append to it.
    pub spool: Spool,
    sender: Sender,
    pulse: Pulse,
    meter: Meter,
    random: fastrand::Rng,
    epoch: i64,
    started_at: Duration,
    is_connected: bool,
    ticked_at: Duration,
    checked_at: Duration,
    /// The uptime of the centre's last word on the time, and the millisecond in which, by that word, we booted.
    time_told: Option<(Duration, i64)>,
    time_asks: u32,
    traffic: (u64, u64),
    was_filling: bool,
    questions: VecDeque<Question>,
    /// It follows the batch that it tells of.
    answer_owed: Option<Vec<u8>>,
}

impl Agent {
    /// Starts the spool's new epoch.
    pub fn start(mut spool: Spool, start: &Start, backfill: Backfill, now: Now) -> Self {
        spool.start(start, now);
        Self::idle(spool, start.epoch, backfill, now)
    }

    /// For a look at a spool that no agent is running on.
    pub fn stopped(spool: Spool, now: Now) -> Self {
        Self::idle(spool, 0, Backfill::default(), now)
    }

    fn idle(spool: Spool, epoch: i64, backfill: Backfill, now: Now) -> Self {
        let mut random = fastrand::Rng::with_seed(epoch as u64);
        Self {
            spool,
            sender: Sender::new(backfill, random.u64(..)),
            pulse: Pulse::default(),
            meter: Meter::default(),
            random,
            epoch,
            started_at: now.uptime,
            is_connected: false,
            ticked_at: now.uptime,
            checked_at: now.uptime,
            time_told: None,
            time_asks: 0,
            traffic: (0, 0),
            was_filling: false,
            questions: VecDeque::new(),
            answer_owed: None,
        }
    }

    /// The link has come up or gone down.
    pub fn handle_link(&mut self, is_connected: bool, now: Now) {
        (self.is_connected, self.time_asks) = (is_connected, 0);
        self.sender.handle_link(is_connected, now.uptime);
        self.pulse.restart();
    }

    /// The link takes batches of up to this size.
    pub fn handle_size_limit(&mut self, batch_bytes_max: usize) {
        self.sender
            .handle_size_limit(batch_bytes_max)
            .into_iter()
            .for_each(|positions| self.spool.take_back(positions));
    }

    /// The link has written and read this many bytes so far.
    pub fn handle_traffic(&mut self, traffic: (u64, u64)) {
        self.traffic = traffic;
    }

    /// A receipt has come.
    pub fn handle_receipt(&mut self, receipt: &Receipt, now: Now) {
        if let Some(reply) =
            receipt.clock.filter(|reply| receipt.epoch == self.epoch && reply.centre_time.is_from_a_set_clock())
        {
            self.handle_time(reply, now);
        }
        static REFUSED: gapless_service::logs::Throttle = gapless_service::logs::Throttle::new();
        let dead = self.spool.counts().dead;
        self.sender.handle_receipt(receipt, &mut self.spool, now.uptime);
        let refusal = receipt.devices.values().find_map(|verdicts| verdicts.refused.first_range_value());
        if let Some((_, refusal)) = refusal.filter(|_| self.spool.counts().dead > dead && REFUSED.allows()) {
            warn!(reason = %refusal.reason, %refusal, "the centre refused a record: see `gapless-edge dead list`");
        }
    }

    fn handle_time(&mut self, reply: ClockReply, now: Now) {
        let asked_at = self.started_at.saturating_add(Duration::from_millis(reply.asked_at_ms));
        let Some(round_trip) = now.uptime.checked_sub(asked_at).filter(|trip| *trip <= ROUND_TRIP_MAX) else { return };
        let booted_at = reply.centre_time.plus(round_trip / 2).minus(now.uptime);
        self.time_told = Some((now.uptime, booted_at.millis()));
        self.time_asks = 0;
        self.spool.set_true_time(booted_at);
    }

    /// The next message to publish. Call it until it gives none, after every change and at the time-out.
    pub fn poll_transmit(&mut self, now: Now) -> Option<(Channel, Vec<u8>)> {
        if now.uptime >= self.ticked_at + TICK {
            self.tick(now);
        }
        if let Some(message) = self.poll_answer(now) {
            return Some(message);
        }
        if let Some(payload) = self.sender.poll_transmit(&mut self.spool, now.uptime) {
            return Some((Channel::Batch, payload));
        }
        self.time_told = self.time_told.filter(|_| self.spool.knows_true_time());
        let is_urgent = self.time_told.is_none() && self.spool.needs_time();
        if !(self.is_connected && self.pulse.is_due(self.spool.counts(), is_urgent, now.uptime)) {
            return None;
        }
        let wants_time = self.time_told.is_none_or(|(at, _)| now.uptime >= at + TIME_GOOD_FOR);
        self.time_asks += u32::from(wants_time);
        let ask_again_after = back_off(self.time_asks + 2, &mut self.random);
        let (figures, uptime) = (self.figures(now), now.uptime - self.started_at);
        let mut heartbeat = self.pulse.beat(&self.spool, figures, ask_again_after, now);
        (heartbeat.epoch, heartbeat.uptime_ms, heartbeat.wants_time) =
            (self.epoch, uptime.as_millis() as u64, wants_time);
        Some((Channel::Heartbeat, heartbeat.encode()))
    }

    /// The uptime at which to call [`poll_transmit`](Self::poll_transmit) again at the latest.
    pub fn poll_timeout(&self, now: Now) -> Duration {
        self.sender.poll_timeout(now.uptime).unwrap_or(Duration::MAX).min(self.ticked_at + TICK)
    }

    /// Makes the next heartbeat go out at once, as before a stop.
    pub fn hasten_heartbeat(&mut self) {
        self.pulse.restart();
    }

    /// Whether the link is up.
    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    /// The sender, to look at.
    pub fn sender(&self) -> &Sender {
        &self.sender
    }

    fn tick(&mut self, now: Now) {
        self.ticked_at = now.uptime;
        self.spool.tick(now);
        match self.sender.size_fault(&self.spool) {
            Some(cause) => health::fails("record size", cause),
            None => health::works("record size"),
        }
        self.meter.sample(&self.spool, self.sender.totals(), now.uptime);
        let figures = self.figures(now);
        if figures.filling && !self.was_filling {
            let time_left = figures.seconds_to_full.map(|left| humantime::format_duration(Duration::from_secs(left)));
            let time_left = time_left.map(tracing::field::display);
            warn!(bytes = figures.unconfirmed_bytes, limit = figures.disk_bytes_max, time_left, "the spool is filling");
        }
        self.was_filling = figures.filling;
        meter::publish(&self.spool.counts(), &figures, self.is_connected, self.sender.window());
        if now.uptime >= self.checked_at + CHECK_EVERY {
            self.checked_at = now.uptime;
            let outcome = self.spool.check();
            metrics::gauge!("gapless_edge_self_check_failed").set(u8::from(outcome.is_err()));
            match outcome {
                Ok(()) => info!(counts = ?self.spool.counts(), "self-check passed"),
                Err(cause) => error!(cause, "self-check failed"),
            }
        }
    }

    fn figures(&mut self, now: Now) -> Figures {
        let oldest = self.spool.oldest_unconfirmed(now);
        Figures {
            receipt_latency_ms: self.sender.latency().map(|latency| latency.as_millis() as u32),
            link_bytes_sent: self.traffic.0,
            link_bytes_received: self.traffic.1,
            clock_ahead_ms: self.time_told.map(|(_, booted_at_ms)| now.booted_at().millis() - booted_at_ms),
            ..self.meter.figures(&self.spool, oldest, self.was_filling)
        }
    }
}
