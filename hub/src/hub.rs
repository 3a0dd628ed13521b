//! Finds frames, checks who wrote them, and hands each to what deals with its type.

use std::{collections::BTreeSet, time::Duration};

use foldhash::{HashMap, HashSet};
use gapless_commands::{Call, JobId, Outcome};
use gapless_frames::{Deframer, FAILURES_BEFORE_SYNC, Found, Frame, Head, Key, Kind, scan_datagram};
use gapless_model::DeviceId;

use crate::{
    Notice, Now, Route, Settings,
    commands::Commands,
    meter::Meter,
    readings::Readings,
    session::{Outgoing, Session, Sessions, Words},
};

const TICK: Duration = Duration::from_millis(250);
/// A sweep visits every node, so it is rare.
const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// Every frame link of one edge.
pub struct Hub<R> {
    pub(crate) key: Option<gapless_commands::Key>,
    pub(crate) boot: u64,
    pub(crate) ids: Ids,
    pub(crate) sessions: Sessions<R>,
    pub(crate) offers: HashMap<R, Box<Session>>,
    pub(crate) words: HashSet<Words>,
    /// Each node's memory, and what it last said that it has dropped.
    pub(crate) dropped: HashMap<DeviceId, (i64, [i64; 2])>,
    pub(crate) readings: Readings<R>,
    pub(crate) commands: Commands,
    pub(crate) outgoing: Outgoing<R>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) meter: Meter,
    streams: HashMap<R, Box<Deframer>>,
    /// Streams that hold part of a frame.
    unfinished: BTreeSet<R>,
    /// CRC failures in a row, for routes with a session.
    failures: HashMap<R, u8>,
    tick_at: Duration,
    sweep_at: Duration,
}

/// Message ids and nonces.
pub(crate) struct Ids(u64);

impl Ids {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

impl<R: Route> Hub<R> {
    /// `boot` must be drawn at random for each start.
    pub fn new(Settings { key, limits, plain }: Settings, boot: u64) -> Self {
        let (offers, words, dropped, notices, streams, unfinished, failures, tick_at, sweep_at) = Default::default();
        Self {
            key,
            boot,
            ids: Ids(boot >> 1),
            sessions: Sessions { by_route: HashMap::default(), routes: HashMap::default() },
            offers,
            words,
            dropped,
            readings: Readings::new(),
            commands: Commands::new(limits, plain),
            outgoing: Outgoing { bytes: vec![], frames: vec![] },
            notices,
            meter: Meter::new(),
            streams,
            unfinished,
            failures,
            tick_at,
            sweep_at,
        }
    }

    /// The next bytes of a serial or TCP link.
    pub fn handle_bytes(&mut self, route: R, bytes: &[u8], now: Now) {
        let mut deframer = self.streams.remove(&route).unwrap_or_default();
        deframer.feed(bytes, now.uptime_ms(), |found| self.handle(route, found, now));
        let is_unfinished = deframer.stalls_at_ms() < u64::MAX;
        let _ = if is_unfinished { self.unfinished.insert(route) } else { self.unfinished.remove(&route) };
        self.streams.insert(route, deframer);
    }

    /// That link has ended.
    pub fn handle_closed(&mut self, route: R, now: Now) {
        self.streams.remove(&route);
        self.unfinished.remove(&route);
        self.offers.remove(&route);
        self.end(route, now);
    }

    /// A datagram.
    pub fn handle_datagram(&mut self, route: R, bytes: &[u8], now: Now) {
        scan_datagram(bytes, |found| self.handle(route, found, now));
    }

    /// A command for `NODE` or `NODE/UNIT`. Its outcome comes from [`take_outcomes`](Self::take_outcomes).
    pub fn handle_call(&mut self, call: Call, now: Now) {
        self.commands.gather(call, now);
    }

    /// Does what is due, and gives each frame that is to go to `send`. Call it after each round of the others.
    pub fn poll(&mut self, now: Now, mut send: impl FnMut(R, &[u8])) {
        if now.uptime >= self.tick_at {
            self.tick(now);
        }
        self.send_due_acks(now);
        self.commands.poll(&mut self.sessions, &mut self.ids, &mut self.outgoing, now);
        let mut rest = &self.outgoing.bytes[..];
        for (route, length) in self.outgoing.frames.drain(..) {
            send(route, &rest[..length]);
            rest = &rest[length..];
        }
        self.outgoing.bytes.clear();
    }

    /// The uptime at which there may next be something to do.
    pub fn poll_timeout(&self) -> Duration {
        self.tick_at.min(self.readings.poll_timeout()).min(self.commands.poll_timeout())
    }

    /// Whether a node has a session on this route.
    pub fn has_session(&self, route: R) -> bool {
        self.sessions.by_route.contains_key(&route)
    }

    /// What has become of calls since the last time.
    pub fn take_outcomes(&mut self) -> Vec<(JobId, Outcome)> {
        std::mem::take(&mut self.commands.outcomes)
    }

    /// What a person should hear of since the last time.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn tick(&mut self, now: Now) {
        self.tick_at = now.uptime + TICK;
        self.unfinished.clone().into_iter().for_each(|route| self.handle_bytes(route, &[], now));
        self.give_up_stalled_messages(now);
        self.meter.nodes.set(self.sessions.routes.len() as f64);
        if now.uptime >= self.sweep_at {
            self.sweep_at = now.uptime + SWEEP_EVERY;
            self.end_silent_sessions(now);
            self.failures.retain(|route, _| self.sessions.by_route.contains_key(route));
            self.commands.scheduler.tidy(now.steady());
        }
    }

    fn handle(&mut self, route: R, found: Found<'_>, now: Now) {
        match found {
            Found::Realigned => self.meter.realignments.increment(1),
            Found::Damage => self.damage(route, now),
            Found::Frame(frame) => {
                self.meter.received.increment(1);
                if !self.failures.is_empty() {
                    self.failures.remove(&route);
                }
                self.frame(route, &frame, now);
            }
        }
    }

    fn damage(&mut self, route: R, now: Now) {
        self.meter.crc_failures.increment(1);
        let Some(session) = self.sessions.by_route.get(&route) else { return };
        let failures = self.failures.entry(route).or_default();
        *failures = failures.saturating_add(1);
        // Asked less and less often, so that a flood of damage gets no flood of answers.
        if failures.is_multiple_of(FAILURES_BEFORE_SYNC) && (*failures / FAILURES_BEFORE_SYNC).is_power_of_two() {
            self.meter.sync_requests.increment(1);
            let head = Head::new(Kind::SyncRequest, self.ids.next(), now.told_ms());
            self.outgoing.answer(route, head, &[], &session.keys.down);
        }
    }

    fn frame(&mut self, route: R, frame: &Frame<'_>, now: Now) {
        let head = frame.head;
        let session = self.sessions.by_route.get_mut(&route).filter(|session| frame.is_signed_by(&session.keys.up));
        match (head.kind, session) {
            (Kind::Hello, _) => self.hello(route, frame, now),
            // A line that echoes brings the edge's own frames back.
            (Kind::Welcome | Kind::Reset | Kind::Ack | Kind::Command, _) | (Kind::Sync, Some(_)) => {}
            (Kind::Heartbeat, Some(_)) => self.heartbeat(route, frame, now),
            (Kind::Status, Some(_)) => self.status(route, frame, now),
            (Kind::Result, Some(session)) => self.commands.handle_result(session, frame.payload, now),
            (Kind::Nack, Some(session)) => session.size.handle_loss(),
            (Kind::SyncRequest, Some(session)) => {
                session.size.handle_loss();
                self.outgoing.answer(route, Head::new(Kind::Sync, head.id, now.told_ms()), &[], &session.keys.down);
            }
            (_, None) => {
                if !self.accept(route, frame, now) {
                    self.meter.unsigned.increment(1);
                    self.outgoing.answer(route, Head::new(Kind::Reset, head.id, 0), &[], &Key::NONE);
                }
            }
        }
    }
}
