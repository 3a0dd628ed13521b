//! A real agent on a simulated disk, link and clock.

mod disk;

use std::{collections::BTreeMap, ops::Range, time::Duration};

use gapless_edge::{Agent, AppendError, Backfill, Limits, Now, Policy, Spool, Start, Submission};
use gapless_model::{
    Arrival, Batch, DeviceId, EventId, Field, Message, Quarantined, Reading, Reason, Refusal, Timestamp, Value,
};
use gapless_wire::{Counts, Heartbeat, Loss, Receipt, Record, Uplink, topic::Channel};

pub(crate) use disk::SimDisk;

/// When a simulation begins: 2026-03-01T12:00:00Z.
pub(crate) const T0: Timestamp = Timestamp(1_772_366_400_000_000_000);
pub(crate) const GATEWAY: &str = "site";

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn name(text: &str) -> DeviceId {
    text.parse().expect("a name")
}

/// Three devices take turns, a second apart. One value does not compress, so a reading takes about ten bytes.
pub(crate) fn readings(indexes: Range<u64>) -> Vec<Reading> {
    let reading = |index: u64| {
        let noise = fastrand::Rng::with_seed(index).f64();
        let fields =
            vec![Field::good("index", Value::Number(index as f64)), Field::good("noise", Value::Number(noise))];
        Reading::new(name(&format!("wt-{}", index % 3)), time_of(index), fields, None, T0).expect("a reading")
    };
    indexes.map(reading).collect()
}

pub(crate) fn time_of(index: u64) -> Timestamp {
    T0.minus(seconds(10_000_000)).plus(seconds(index))
}

pub(crate) fn index_of(reading: &Reading) -> u64 {
    let Some(Value::Number(index)) = reading.fields()[0].value else { panic!("it has no index") };
    index as u64
}

pub(crate) fn limits(kibibytes: u64, when_full: Policy) -> Limits {
    Limits { size_max: bytesize::ByteSize::kib(kibibytes), when_full }
}

/// A centre that only keeps notes, and fails on request.
#[derive(Default)]
pub(crate) struct Notebook {
    pub(crate) rows: BTreeMap<EventId, Reading>,
    pub(crate) quarantine: Vec<Quarantined>,
    /// Each reading's index whenever it came, and when that was.
    pub(crate) arrivals: Vec<(u64, Timestamp)>,
    pub(crate) heartbeats: Vec<Heartbeat>,
    /// Readings to refuse, and readings to leave out of the receipt once.
    pub(crate) refuses: Vec<u64>,
    pub(crate) overlooks: Vec<u64>,
}

impl Notebook {
    /// The latest word on each loss.
    pub(crate) fn losses(&self) -> Vec<Loss> {
        let all = self.heartbeats.iter().flat_map(|heartbeat| &heartbeat.losses);
        all.map(|loss| ((loss.epoch, loss.id), loss.clone())).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub(crate) fn indexes(&self) -> Vec<u64> {
        let mut indexes: Vec<_> = self.rows.values().map(index_of).collect();
        indexes.sort_unstable();
        indexes
    }

    /// Takes a message, and gives the receipts that answer it.
    pub(crate) fn receive(&mut self, channel: Channel, payload: &[u8], now: Timestamp) -> Vec<Vec<u8>> {
        if channel == Channel::Heartbeat {
            let heartbeat = Heartbeat::decode(payload).expect("a heartbeat");
            let reply = heartbeat.clock_reply(now);
            self.heartbeats.push(heartbeat);
            return reply.map_or(vec![], |reply| reply.encode());
        }
        let uplink = Uplink::decode(payload, &name(GATEWAY), now).expect("a batch");
        let mut receipt = Receipt::new(uplink.epoch);
        for entry in uplink.entries() {
            let sequence = entry.sequence_no..entry.sequence_no + 1;
            let reading = match entry.record {
                Record::Reading(reading) => reading,
                Record::Refused(item) => {
                    receipt.refuse(entry.device, sequence, &item.refusal);
                    self.quarantine.push(item.clone());
                    continue;
                }
            };
            let index = index_of(reading);
            self.arrivals.push((index, now));
            if self.refuses.contains(&index) {
                receipt.refuse(entry.device, sequence, &Refusal::new(Reason::WRONG_TYPE, "rpm is text"));
            } else if self.overlooks.extract_if(.., |overlooked| *overlooked == index).count() == 0 {
                self.rows.insert(reading.id(), reading.clone());
                receipt.store(entry.device, sequence);
            }
        }
        receipt.encode()
    }
}

/// What the link does to messages.
#[derive(Clone, Default)]
pub(crate) struct Weather {
    pub(crate) loss_up: f64,
    pub(crate) loss_down: f64,
    pub(crate) repeats: f64,
    /// Each message takes 20 ms and up to this much more, so they may overtake one another.
    pub(crate) jitter_ms: u64,
    pub(crate) bytes_a_second: Option<u32>,
    pub(crate) message_bytes_max: Option<usize>,
}

pub(crate) struct Rig {
    pub(crate) agent: Agent,
    pub(crate) disk: SimDisk,
    pub(crate) centre: Notebook,
    pub(crate) weather: Weather,
    pub(crate) random: fastrand::Rng,
    pub(crate) limits: Limits,
    pub(crate) backfill: Backfill,
    /// The true time.
    pub(crate) time: Timestamp,
    /// How far the gateway's wall clock is ahead of it.
    pub(crate) clock_error_nanos: i64,
    /// All that the agent has sent: when, on which channel, and how many bytes.
    pub(crate) sent: Vec<(Timestamp, Channel, usize)>,
    booted_at: Timestamp,
    in_transit: BTreeMap<(Timestamp, u64), (Channel, Vec<u8>)>,
    link_is_free_at: Timestamp,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Limits::default())
    }

    pub(crate) fn with(limits: Limits) -> Self {
        Self::on(SimDisk::default(), limits, 1)
    }

    /// The link is down at first.
    pub(crate) fn on(disk: SimDisk, limits: Limits, seed: u64) -> Self {
        let blank = Spool::open(Box::new(SimDisk::default()), limits).expect("an empty disk");
        let mut rig = Self {
            agent: Agent::stopped(blank, Now { uptime: Duration::ZERO, wall: T0 }),
            disk,
            centre: Notebook::default(),
            weather: Weather::default(),
            random: fastrand::Rng::with_seed(seed),
            limits,
            backfill: Backfill::default(),
            time: T0,
            clock_error_nanos: 0,
            sent: vec![],
            booted_at: T0.minus(seconds(30)),
            in_transit: BTreeMap::new(),
            link_is_free_at: T0,
        };
        rig.restart();
        rig
    }

    pub(crate) fn now(&self) -> Now {
        Now { uptime: self.time.since(self.booted_at), wall: Timestamp(self.time.0 + self.clock_error_nanos) }
    }

    pub(crate) fn counts(&self) -> Counts {
        self.agent.spool.counts()
    }

    /// `kill -9`, and a new start with the link down. Messages on their way still arrive.
    pub(crate) fn restart(&mut self) {
        // A start whose sync fails ends, and systemd tries again.
        let spool = (0..4).find_map(|_| Spool::open(Box::new(self.disk.clone()), self.limits).ok()).expect("it opens");
        let start = Start { gateway: name(GATEWAY), epoch: self.random.i64(1..), boot: self.booted_at.0 as u64 };
        self.agent = Agent::start(spool, &start, self.backfill, self.now());
    }

    /// A power cut of this length. The agent starts 30 s after the boot.
    pub(crate) fn power_cut(&mut self, length: Duration) {
        self.disk.lose_power(&mut self.random);
        self.booted_at = self.time.plus(length);
        self.time = self.booted_at.plus(seconds(30));
        self.restart();
    }

    /// Time passes, and the machine's uptime does not count it.
    pub(crate) fn pause(&mut self, length: Duration) {
        (self.time, self.booted_at) = (self.time.plus(length), self.booted_at.plus(length));
    }

    pub(crate) fn link(&mut self, is_up: bool) {
        self.in_transit.clear();
        self.agent.handle_link(is_up, self.now());
    }

    pub(crate) fn append(&mut self, batch: Batch, bookmark: Option<(String, Vec<u8>)>) -> Result<(), AppendError> {
        let now = self.now();
        self.agent.spool.append(&mut [Submission { batch, bookmark, at: now }], now)
    }

    /// One commit of [`readings`].
    pub(crate) fn offer(&mut self, indexes: Range<u64>) -> Result<(), AppendError> {
        self.append(Batch { readings: readings(indexes), ..Batch::default() }, None)
    }

    /// Commits of `each` readings, all of which must be taken.
    pub(crate) fn collect(&mut self, indexes: Range<u64>, each: u64) {
        for first in indexes.clone().step_by(each as usize) {
            self.offer(first..indexes.end.min(first + each)).expect("the spool has room");
        }
    }

    /// A reading with no time of its own, stamped by the gateway's clock now.
    pub(crate) fn stamped(&self, index: u64) -> Reading {
        let arrival = Arrival { at: self.now().wall, nonce: index as i64 };
        let message = Message { topic: "", payload: b"", arrival, redelivered: false, retained: false };
        message.stamp(name("meter"), vec![Field::good("index", Value::Number(index as f64))], 0).expect("a reading")
    }

    pub(crate) fn run(&mut self, length: Duration) {
        let end = self.time.plus(length);
        loop {
            while let Some(entry) = self.in_transit.first_entry().filter(|entry| entry.key().0 <= self.time) {
                match entry.remove() {
                    (Channel::Receipt, payload) => {
                        self.agent.handle_receipt(&Receipt::decode(&payload).expect("a receipt"), self.now());
                    }
                    (channel, payload) => {
                        let receipts = self.centre.receive(channel, &payload, self.time);
                        receipts.into_iter().for_each(|receipt| self.carry(Channel::Receipt, receipt));
                    }
                }
            }
            while let Some((channel, payload)) = self.agent.poll_transmit(self.now()) {
                self.sent.push((self.time, channel, payload.len()));
                self.carry(channel, payload);
            }
            if self.time == end {
                return;
            }
            let arrival = self.in_transit.first_key_value().map_or(end, |((at, _), _)| *at);
            let next = self.booted_at.plus(self.agent.poll_timeout(self.now())).min(arrival).min(end);
            assert!(next > self.time, "the agent asked to be woken at once, and would spin");
            self.time = next;
        }
    }

    /// Brings the link up, and runs until nothing waits and the equation has been proved.
    #[track_caller]
    pub(crate) fn drain(&mut self) {
        if !self.agent.is_connected() {
            self.link(true);
        }
        let deadline = self.time.plus(seconds(3600));
        while self.counts().waiting > 0 {
            assert!(self.time < deadline, "it does not drain: {:?}", self.counts());
            self.run(Duration::from_millis(100));
        }
        assert_eq!(self.agent.spool.check(), Ok(()));
    }

    fn carry(&mut self, channel: Channel, payload: Vec<u8>) {
        let Weather { loss_up, loss_down, repeats, jitter_ms, bytes_a_second, message_bytes_max } = self.weather;
        let mut leaves_at = self.time;
        if let Some(rate) = bytes_a_second.filter(|_| channel != Channel::Receipt) {
            leaves_at = leaves_at.max(self.link_is_free_at).plus(seconds(payload.len() as u64) / rate);
            self.link_is_free_at = leaves_at;
        }
        let is_lost = self.random.f64() < if channel == Channel::Receipt { loss_down } else { loss_up };
        if is_lost || message_bytes_max.is_some_and(|most| payload.len() > most) {
            return;
        }
        for _ in 0..1 + u8::from(self.random.f64() < repeats) {
            let at = leaves_at.plus(Duration::from_millis(20 + self.random.u64(..=jitter_ms)));
            let turn = self.in_transit.range((at, 0)..=(at, u64::MAX)).next_back().map_or(0, |((_, turn), _)| turn + 1);
            self.in_transit.insert((at, turn), (channel, payload.clone()));
        }
    }
}
