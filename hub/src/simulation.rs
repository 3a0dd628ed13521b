//! A hub and a real node on a link that loses, delays and reorders. It runs on a virtual clock, and replays from a seed.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use gapless_commands::{Call, CommandId, JobId, Priority};
use gapless_frames::{
    node::{self, Command, Host, Lanes, Node, Outcome},
    tlv::Value,
};
use gapless_model::{Reading, Timestamp};

use crate::{Hub, Now, Settings, Unreadable};

/// The time of day at which a run starts.
pub const START: Timestamp = Timestamp(1_772_366_400_000_000_000);
/// A link drops what would wait longer than this for its turn.
const QUEUE_MAX: Duration = Duration::from_secs(1);

/// One direction of a link.
pub struct Pipe {
    /// The share of frames that is lost.
    pub loss: f64,
    /// Drawn for each frame.
    pub delay_ms: RangeInclusive<u64>,
    /// Its capacity.
    pub bits_per_second: f64,
    /// Every frame that it was given, lost or not.
    pub log: Vec<Vec<u8>>,
    random: fastrand::Rng,
    free_at: Duration,
    flying: BTreeMap<(Duration, usize), Vec<u8>>,
}

impl Pipe {
    /// 200 kbit/s, with this loss and delay.
    pub fn new(loss: f64, delay_ms: RangeInclusive<u64>, seed: u64) -> Self {
        let (random, (log, free_at, flying)) = (fastrand::Rng::with_seed(seed), Default::default());
        Self { loss, delay_ms, bits_per_second: 200_000.0, log, random, free_at, flying }
    }

    /// Takes a frame.
    pub fn push(&mut self, frame: &[u8], now: Duration) {
        self.log.push(frame.into());
        if self.free_at <= now + QUEUE_MAX {
            self.free_at =
                self.free_at.max(now) + Duration::from_secs_f64(frame.len() as f64 * 8.0 / self.bits_per_second);
            let arrives_at = self.free_at + Duration::from_millis(self.random.u64(self.delay_ms.clone()));
            if self.random.f64() >= self.loss {
                self.flying.insert((arrives_at, self.log.len()), frame.into());
            }
        }
    }

    /// The next frame that has arrived.
    pub fn pop(&mut self, now: Duration) -> Option<Vec<u8>> {
        self.flying.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }

    /// When the next arrives.
    pub fn next_at(&self) -> Duration {
        self.flying.keys().next().map_or(Duration::MAX, |(at, _)| *at)
    }
}

/// A command that a board carried out.
#[derive(Clone, Debug)]
pub struct Execution {
    /// For which unit.
    pub unit: String,
    /// Each argument's word, and its digits and places if it is a number.
    pub arguments: Vec<(u8, Option<(i64, u8)>)>,
    /// By the board's `now`.
    pub at: Duration,
}

/// A node's host, which has every unit and notes what it executes.
pub struct Board {
    /// The time, which whoever drives it sets.
    pub now: Duration,
    /// When it started.
    pub booted_at: Duration,
    /// Its way up.
    pub up: Pipe,
    /// What it makes of every command.
    pub outcome: Outcome,
    /// Its units' memories.
    pub lanes: BTreeMap<String, Lanes>,
    /// In their order.
    pub executed: Vec<Execution>,
}

impl Board {
    /// Started at time zero.
    pub fn new(up: Pipe) -> Self {
        let (now, booted_at, lanes, executed) = Default::default();
        Self { now, booted_at, up, outcome: Outcome::Executed, lanes, executed }
    }
}

impl Host for Board {
    fn uptime_ms(&self) -> u64 {
        (self.now - self.booted_at).as_millis() as u64
    }

    fn send(&mut self, frame: &[u8]) {
        self.up.push(frame, self.now);
    }

    fn lanes(&mut self, unit: &str) -> Option<&mut Lanes> {
        Some(self.lanes.entry(unit.into()).or_default())
    }

    fn execute(&mut self, command: &Command<'_>) -> Outcome {
        let number = |value| if let Value::Number(digits, places) = value { Some((digits, places)) } else { None };
        let arguments = command.arguments().map(|(word, value)| (word, number(value))).collect();
        self.executed.push(Execution { unit: command.unit.into(), arguments, at: self.now });
        self.outcome
    }
}

/// The whole of it. `SLOTS` and `BYTES` are the node's.
pub struct World<const SLOTS: usize = 128, const BYTES: usize = 512> {
    /// The edge's side. Its one route is 0.
    pub hub: Hub<u8>,
    /// The device's side.
    pub node: Box<Node<'static, SLOTS, BYTES>>,
    /// Its host, which has the time and the way up.
    pub board: Board,
    /// The way down.
    pub down: Pipe,
    /// The edge's time of day at time zero.
    pub epoch: Timestamp,
    /// While this is false, nothing becomes durable.
    pub is_spool_working: bool,
    /// What the spool has.
    pub stored: Vec<Reading>,
    /// What it has for quarantine.
    pub unreadable: Vec<Unreadable>,
    /// What became of each call, and when.
    pub outcomes: BTreeMap<JobId, (gapless_commands::Outcome, Duration)>,
    settings: (Settings, node::Settings<'static>),
    random: fastrand::Rng,
    calls: Vec<Call>,
    commands: i64,
}

impl<const SLOTS: usize, const BYTES: usize> World<SLOTS, BYTES> {
    /// Both directions have this loss and delay.
    pub fn new(
        hub: Settings,
        node: node::Settings<'static>,
        loss: f64,
        delay_ms: RangeInclusive<u64>,
        seed: u64,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (stored, unreadable, outcomes, calls, commands) = Default::default();
        Self {
            hub: Hub::new(hub.clone(), random.u64(..)),
            node: Box::new(Node::new(node, random.u64(..)).expect("the node's settings are sound")),
            board: Board::new(Pipe::new(loss, delay_ms.clone(), random.u64(..))),
            down: Pipe::new(loss, delay_ms, random.u64(..)),
            epoch: START,
            is_spool_working: true,
            stored,
            unreadable,
            outcomes,
            settings: (hub, node),
            random,
            calls,
            commands,
        }
    }

    /// The edge's clocks.
    pub fn now(&self) -> Now {
        Now { uptime: self.board.now, wall: self.epoch.plus(self.board.now) }
    }

    /// Gives the hub a command for these devices, and gives its id.
    pub fn command(&mut self, devices: &[String], name: &str, arguments: &str, lives: Duration) -> CommandId {
        self.commands += 1;
        let (id, deadline) = (CommandId(Timestamp(self.commands)), self.board.now + lives);
        self.calls.extend((0..).zip(devices).map(|(place, device)| Call {
            job: (id, place),
            device: device.parse().expect("a device's name"),
            name: name.into(),
            arguments: arguments.into(),
            priority: Priority::L2,
            deadline,
        }));
        id
    }

    /// The edge loses all but its spool.
    pub fn restart_edge(&mut self) {
        self.hub = Hub::new(self.settings.0.clone(), self.random.u64(..));
    }

    /// The node loses everything.
    pub fn restart_node(&mut self) {
        *self.node = Node::new(self.settings.1, self.random.u64(..)).expect("the node's settings are sound");
        self.board.booted_at = self.board.now;
        self.board.lanes.clear();
    }

    /// Lets this much time pass.
    pub fn run(&mut self, time: Duration) {
        let end = self.board.now + time;
        loop {
            let wake_at = self.step();
            if self.board.now >= end {
                return;
            }
            self.board.now = wake_at.max(self.board.now + Duration::from_micros(10)).min(end);
        }
    }

    fn step(&mut self) -> Duration {
        let now = self.now();
        self.calls.drain(..).for_each(|call| self.hub.handle_call(call, now));
        while let Some(frame) = self.board.up.pop(now.uptime) {
            self.hub.handle_datagram(0, &frame, now);
        }
        while let Some(intake) = self.is_spool_working.then(|| self.hub.take_intake()).flatten() {
            self.stored.extend(intake.readings);
            self.unreadable.extend(intake.unreadable);
            self.hub.handle_stored(intake.receipt, true, now);
        }
        self.hub.poll(now, |_, frame| self.down.push(frame, now.uptime));
        self.outcomes.extend(self.hub.take_outcomes().into_iter().map(|(job, outcome)| (job, (outcome, now.uptime))));
        while let Some(frame) = self.down.pop(now.uptime) {
            self.node.receive_datagram(&frame, &mut self.board);
        }
        let node_at = self.board.booted_at.saturating_add(Duration::from_millis(self.node.poll(&mut self.board)));
        node_at.min(self.hub.poll_timeout()).min(self.board.up.next_at()).min(self.down.next_at())
    }
}
