//! A centre, its store, a network and gateways. The drivers here do what the real ones do, and may die at any step.

use std::{collections::BTreeMap, ops::RangeInclusive, time::Duration};

use gapless_commands::{
    CommandId, Dispatcher, Entry, Executor, JobId, Key, Order, Outcome, Outgoing, Priority, Settings, State, Step,
    Tally, Target, latest, message::Delivery, scheduler::Limits,
};
use gapless_model::{DeviceId, Timestamp};

use crate::disk::SimDisk;

pub(crate) const START: Timestamp = Timestamp(1_800_000_000_000_000_000);

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn name(text: impl AsRef<str>) -> DeviceId {
    text.as_ref().parse().unwrap()
}

pub(crate) fn key() -> Key {
    "the centre's key, which is long enough".parse().unwrap()
}

pub(crate) struct Gateway {
    pub(crate) disk: SimDisk,
    pub(crate) executor: Option<Executor>,
    /// Added to its wall clock.
    pub(crate) skew_ms: i64,
    booted_at: Timestamp,
    starts: u32,
}

enum Event {
    Down(Vec<u8>),
    Up(Vec<u8>),
    /// A handler of this start has ended.
    Done(JobId, u32),
}

#[derive(Default)]
pub(crate) struct Faults {
    pub(crate) loss: f64,
    /// The share of messages that come again, up to an hour later.
    pub(crate) echoes: f64,
    pub(crate) is_bridge_down: bool,
    pub(crate) are_replies_lost: bool,
    /// The chance, at each step of its work, that the dispatcher dies.
    pub(crate) dispatcher_deaths: f64,
}

pub(crate) struct World {
    pub(crate) now: Timestamp,
    pub(crate) random: fastrand::Rng,
    pub(crate) faults: Faults,
    pub(crate) delay_ms: RangeInclusive<u64>,
    pub(crate) handler_ms: RangeInclusive<u64>,
    pub(crate) dispatcher: Dispatcher,
    pub(crate) gateways: BTreeMap<DeviceId, Gateway>,
    pub(crate) orders: BTreeMap<CommandId, Order>,
    /// Every call that a handler was given.
    pub(crate) runs: Vec<(Timestamp, JobId)>,
    /// Every message that left the centre.
    pub(crate) sent: Vec<(Timestamp, Outgoing)>,
    pub(crate) steps: BTreeMap<CommandId, Vec<Step>>,
    settings: Settings,
    log: Vec<(Timestamp, Entry)>,
    events: BTreeMap<(Timestamp, u64), (DeviceId, Event)>,
    serial: u64,
}

impl World {
    pub(crate) fn new(seed: u64, limits: Limits) -> Self {
        let settings = Settings { key: key(), unsigned: [name("unsigned")].into(), limits };
        let (faults, gateways, orders, runs, sent, log, steps, events) = Default::default();
        Self {
            now: START,
            random: fastrand::Rng::with_seed(seed),
            faults,
            delay_ms: 5..=5,
            handler_ms: 1..=1,
            dispatcher: Dispatcher::new(settings.clone()),
            gateways,
            orders,
            runs,
            sent,
            settings,
            log,
            steps,
            events,
            serial: 0,
        }
    }

    /// With one gateway, `site`, that has been connected for a second.
    pub(crate) fn with_site(limits: Limits) -> Self {
        let mut world = Self::new(1, limits);
        world.start("site");
        world.run(ms(1000));
        world.sent.clear();
        world
    }

    /// Starts or restarts a gateway on a machine that has just booted. It stays down if its disk fails.
    pub(crate) fn start(&mut self, gateway: &str) {
        let new = || Gateway { disk: SimDisk::default(), executor: None, skew_ms: 0, booted_at: START, starts: 0 };
        let (entry, uptime) = (self.gateways.entry(name(gateway)).or_insert_with(new), ms(self.random.u64(..100_000)));
        (entry.booted_at, entry.starts) = (self.now.minus(uptime), entry.starts + 1);
        let (disk, key) = (Box::new(entry.disk.clone()), key().of(&name(gateway)));
        entry.executor = Executor::open(disk, key, self.random.u64(..), uptime).ok();
        self.reconnect(gateway);
    }

    pub(crate) fn gateway(&mut self, gateway: &str) -> &mut Gateway {
        self.gateways.get_mut(&name(gateway)).unwrap()
    }

    pub(crate) fn reconnect(&mut self, gateway: &str) {
        let uptime = self.now.since(self.gateway(gateway).booted_at);
        self.gateway(gateway).executor.iter_mut().for_each(|executor| executor.handle_connected(uptime));
    }

    /// Another dispatcher takes over. The one that is given back knows nothing of that.
    pub(crate) fn freeze_dispatcher(&mut self) -> Dispatcher {
        let frozen = std::mem::replace(&mut self.dispatcher, Dispatcher::new(self.settings.clone()));
        self.restart_dispatcher();
        frozen
    }

    pub(crate) fn restart_dispatcher(&mut self) {
        self.dispatcher = Dispatcher::new(self.settings.clone());
        for (at, entry) in self.log.clone() {
            let steps = if let Entry::Issue(order) = &entry { self.steps.get(&order.id) } else { None };
            self.dispatcher.handle_entry(entry, at, steps.map_or(&[], |steps| steps), |_| true);
        }
    }

    /// A command for these devices of one peer, at L2 and for five minutes unless `change` says otherwise.
    pub(crate) fn send(
        &mut self,
        peer: &str,
        devices: std::ops::Range<usize>,
        change: impl FnOnce(&mut Order),
    ) -> CommandId {
        let id = CommandId(self.orders.keys().last().map_or(self.now, |last| self.now.max(Timestamp(last.0.0 + 1))));
        let target = |n| Target { peer: name(peer), device: name(format!("{peer}-{n}")), stage: 0 };
        let mut order = Order {
            id,
            name: "set".into(),
            arguments: r#"{"kw":12.5}"#.into(),
            priority: Priority::L2,
            at: None,
            expires_at: self.now.plus(ms(300_000)),
            by: "test".into(),
            key: None,
            targets: devices.map(target).collect(),
        };
        change(&mut order);
        self.orders.insert(id, order.clone());
        self.append(Entry::Issue(order));
        id
    }

    pub(crate) fn append(&mut self, entry: Entry) {
        self.log.push((self.now, entry.clone()));
        self.dispatcher.handle_entry(entry, self.now, &[], |_| true);
    }

    pub(crate) fn latest(&self, id: CommandId) -> Vec<Step> {
        latest(&self.orders[&id], self.steps.get(&id).map_or(&[], |steps| steps), self.now)
    }

    pub(crate) fn state(&self, id: CommandId) -> State {
        self.latest(id)[0].state
    }

    pub(crate) fn tally(&self, id: CommandId) -> Tally {
        self.latest(id).iter().collect()
    }

    /// The commands that left for gateways, with when.
    pub(crate) fn deliveries(&self) -> Vec<(Timestamp, Delivery)> {
        let read =
            |(at, sent): &(_, Outgoing)| Some((*at, Delivery::decode(&sent.payload, &key().of(&sent.peer)).ok()?));
        self.sent.iter().filter_map(read).collect()
    }

    /// Hands a gateway a message at once.
    pub(crate) fn inject(&mut self, gateway: &str, payload: Vec<u8>) {
        self.schedule(Duration::ZERO, name(gateway), Event::Down(payload));
    }

    pub(crate) fn run(&mut self, time: Duration) {
        let end = self.now.plus(time);
        loop {
            while let Some(due) = self.events.first_entry().filter(|event| event.key().0 <= self.now) {
                let (peer, event) = due.remove();
                self.handle(&peer, event);
            }
            self.turn_dispatcher();
            let next = self.turn_gateways().min(self.dispatcher.poll_timeout());
            let next = self.events.keys().next().map_or(next, |(at, _)| next.min(*at));
            self.now = next.clamp(self.now, end);
            if next > end {
                return;
            }
        }
    }

    fn handle(&mut self, peer: &DeviceId, event: Event) {
        if let Event::Up(payload) = &event {
            return self.dispatcher.handle_reply(peer, payload, self.now).unwrap();
        }
        let Some(Gateway { executor: Some(executor), booted_at, starts, .. }) = self.gateways.get_mut(peer) else {
            return;
        };
        let (uptime, starts) = (self.now.since(*booted_at), *starts);
        match event {
            Event::Down(payload) => drop(executor.handle_message(&payload, uptime)),
            Event::Done(job, start) if start == starts => {
                executor.handle_outcome(job, Outcome::Executed("".into()), uptime)
            }
            _ => {}
        }
        for call in std::iter::from_fn(|| executor.poll_call(uptime)).collect::<Vec<_>>() {
            self.runs.push((self.now, call.job));
            let takes = ms(self.random.u64(self.handler_ms.clone()));
            self.schedule(takes, peer.clone(), Event::Done(call.job, starts));
        }
    }

    fn turn_dispatcher(&mut self) {
        for id in self.dispatcher.scheduler.take_doubted() {
            self.dispatcher.scheduler.handle_steps(id, self.steps.get(&id).map_or(&[], |steps| steps));
        }
        let outgoing: Vec<_> = std::iter::from_fn(|| self.dispatcher.poll_transmit(self.now)).collect();
        for (id, step) in self.dispatcher.scheduler.take_steps() {
            if self.random.f64() < self.faults.dispatcher_deaths {
                return self.restart_dispatcher();
            }
            self.steps.entry(id).or_default().push(step);
        }
        for message in outgoing {
            if self.random.f64() < self.faults.dispatcher_deaths {
                return self.restart_dispatcher();
            }
            self.carry(message.peer.clone(), message.payload.clone(), Event::Down);
            self.sent.push((self.now, message));
        }
    }

    /// Says when one next has something to do.
    fn turn_gateways(&mut self) -> Timestamp {
        let (mut next, mut replies) = (Timestamp::MAX, vec![]);
        for (name, Gateway { executor, booted_at, skew_ms, .. }) in &mut self.gateways {
            let Some(executor) = executor else { continue };
            let (uptime, wall) = (self.now.since(*booted_at), Timestamp(self.now.0 + *skew_ms * 1_000_000));
            replies.extend(std::iter::from_fn(|| Some((name.clone(), executor.poll_transmit(uptime, wall)?))));
            next = next.min(booted_at.plus(executor.poll_timeout()));
        }
        if !self.faults.are_replies_lost {
            replies.into_iter().for_each(|(name, payload)| self.carry(name, payload, Event::Up));
        }
        next
    }

    fn carry(&mut self, peer: DeviceId, payload: Vec<u8>, event: fn(Vec<u8>) -> Event) {
        if self.random.f64() < self.faults.echoes {
            let longest = [1000, 20_000, 3_600_000][self.random.usize(..3)];
            let delay = ms(self.random.u64(..longest));
            self.schedule(delay, peer.clone(), event(payload.clone()));
        }
        if !self.faults.is_bridge_down && self.random.f64() >= self.faults.loss {
            let delay = ms(self.random.u64(self.delay_ms.clone()));
            self.schedule(delay, peer, event(payload));
        }
    }

    fn schedule(&mut self, after: Duration, peer: DeviceId, event: Event) {
        self.serial += 1;
        self.events.insert((self.now.plus(after), self.serial), (peer, event));
    }
}
