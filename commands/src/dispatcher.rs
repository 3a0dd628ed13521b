//! The scheduler's voice towards gateways and plain MQTT devices.
//! - Only a message with its peer's signature counts, and it speaks for that peer's devices alone.
//! - A gateway is sent commands only once it has answered a ping, so that their deadlines can be put on its clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use gapless_model::{DeviceId, Refusal, Timestamp};
use metrics::{counter, gauge};
use serde_json::value::RawValue;

use crate::{
    Entry, JobId, Key, Order, Priority, Scheduler, State, Step,
    contact::{Contact, SKEW_MAX},
    executor::HEARTBEAT_EVERY,
    message::{Ack, Delivery, Reply},
    plain::{self, Word},
    scheduler::{Limits, Presence, Session, Transmit},
};

/// The pause between pings triples from the first to the longest.
const PING_PAUSES: (Duration, Duration) = (Duration::from_millis(300), Duration::from_secs(60));
/// A peer that nothing waits for is pinged no more often than this, until it speaks again.
const IDLE_PINGS: u32 = 3;
const HEARTBEAT_SLACK: Duration = Duration::from_secs(5);
const PLAIN_HEARTBEAT_SECONDS: u32 = 60;

/// What a dispatcher needs to know.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The centre's key.
    pub key: Key,
    /// Plain devices whose replies need no signature.
    pub unsigned: BTreeSet<DeviceId>,
    /// For each peer.
    pub limits: Limits,
}

/// A message for a peer.
#[derive(Debug)]
pub struct Outgoing {
    /// To whom.
    pub peer: DeviceId,
    /// Its bytes.
    pub payload: Vec<u8>,
    /// If it is held up until then, it must be dropped.
    pub leaves_by: Timestamp,
    /// The peer would run this job twice, so it may leave only if no other dispatcher has sent it.
    pub sole_attempt: Option<JobId>,
}

/// The centre's side of commands, for some or all peers.
pub struct Dispatcher {
    /// Its steps must be durable before what was polled with them leaves.
    pub scheduler: Scheduler,
    settings: Settings,
    contacts: BTreeMap<DeviceId, Contact>,
    /// Plain devices that have said that they dedup by id.
    deduping: BTreeSet<DeviceId>,
    /// Peers whose answer is awaited, each with when its next ping goes and how many have gone.
    sought: BTreeMap<DeviceId, (Timestamp, u32)>,
    pings: BTreeSet<(Timestamp, DeviceId)>,
}

impl Dispatcher {
    /// With nothing to send.
    pub fn new(settings: Settings) -> Self {
        let (contacts, deduping, sought, pings) = Default::default();
        Self { scheduler: Scheduler::new(settings.limits), settings, contacts, deduping, sought, pings }
    }

    /// An entry of the log, which was written `at` this time. `steps` are those recorded for a command that it issues.
    pub fn handle_entry(&mut self, entry: Entry, at: Timestamp, steps: &[Step], ours: impl Fn(&DeviceId) -> bool) {
        match entry {
            Entry::Issue(order) => {
                let peers: BTreeSet<_> = order.targets.iter().map(|target| target.peer.clone()).collect();
                self.scheduler.handle_order(order, steps, ours);
                for peer in peers {
                    if let Some((Session::Offline | Session::Unreachable, true)) = self.scheduler.peer(&peer, at) {
                        self.seek(&peer, false);
                    }
                }
            }
            Entry::Release(command, stage) => self.scheduler.handle_release(command, stage, at),
            Entry::Cancel(command, why) => self.scheduler.handle_cancel(command, &why),
        }
    }

    /// A message on this peer's topic.
    pub fn handle_reply(&mut self, peer: &DeviceId, payload: &[u8], now: Timestamp) -> Result<(), Refusal> {
        let outcome = if plain::is_json(payload) {
            self.read_plain(peer, payload).map(|reply| self.hear_device(peer, &reply, now))
        } else {
            Reply::decode(payload, &self.settings.key.of(peer)).map(|reply| self.hear_gateway(peer, reply, now))
        };
        outcome.inspect_err(|_| counter!("gapless_command_refused_messages_total").increment(1))
    }

    /// A plain device's reply that an earlier dispatcher may have missed. It does not show that the device is still there.
    pub fn handle_old_reply(&mut self, peer: &DeviceId, payload: &[u8], now: Timestamp) {
        if let Ok(reply) = self.read_plain(peer, payload) {
            self.hear_result(peer, &reply, now);
        }
    }

    fn read_plain(&self, peer: &DeviceId, payload: &[u8]) -> Result<plain::Reply, Refusal> {
        plain::Reply::decode(payload, (!self.settings.unsigned.contains(peer)).then_some(&self.settings.key.of(peer)))
    }

    fn hear_result(&mut self, peer: &DeviceId, reply: &plain::Reply, now: Timestamp) {
        let job = reply.command().and_then(|command| self.scheduler.job_of(peer, command));
        if let Some((job, state)) = job.zip(reply.state.and_then(Word::of_command)) {
            self.scheduler.handle_ack(peer, Ack { job, state, detail: reply.detail.clone(), repeat: false }, now);
        }
    }

    /// The next message to send.
    pub fn poll_transmit(&mut self, now: Timestamp) -> Option<Outgoing> {
        let encode = |transmit: &Transmit| {
            encode(transmit, self.contacts.get(&transmit.peer), &self.settings.key.of(&transmit.peer))
        };
        let Some((Transmit { peer, order, targets, .. }, payload)) = self.scheduler.poll_transmit(now, encode) else {
            return self.poll_ping(now);
        };
        let is_gateway = self.contacts.contains_key(&peer);
        let sole_attempt = (!is_gateway && !self.deduping.contains(&peer)).then_some((order.id, targets[0]));
        let leaves_by = if is_gateway { Timestamp::MAX } else { order.expires_at };
        Some(Outgoing { peer, payload, leaves_by, sole_attempt })
    }

    /// When there may next be something to do.
    pub fn poll_timeout(&self) -> Timestamp {
        self.pings.first().map_or(Timestamp::MAX, |(at, _)| *at).min(self.scheduler.poll_timeout())
    }

    /// Forgets what is of no more use, and sets the gauges. Call it every few seconds.
    pub fn tidy(&mut self, now: Timestamp) {
        let (jobs, sessions) = self.scheduler.tidy(now);
        self.contacts.retain(|peer, _| self.scheduler.peer(peer, now).is_some());
        self.deduping.retain(|peer| self.scheduler.peer(peer, now).is_some());
        for priority in Priority::ALL {
            let count = jobs.get(&priority).copied().unwrap_or_default();
            gauge!("gapless_commands_queued", "priority" => format!("{priority:?}")).set(count as f64);
        }
        for (session, word) in Session::ALL {
            gauge!("gapless_command_sessions", "state" => word).set(*sessions.get(&session).unwrap_or(&0) as f64);
        }
        // An alert on an increase misses the first, unless the series is there before it.
        for state in State::FINAL {
            counter!("gapless_commands_finished_total", "state" => state.as_str()).increment(0);
        }
        gauge!("gapless_command_plain_mode").set(u8::from(self.scheduler.plain));
    }

    fn hear_gateway(&mut self, peer: &DeviceId, mut reply: Reply, now: Timestamp) {
        let earlier = self.contacts.get(peer);
        let reconnected = earlier.is_none_or(|contact| !contact.is_of(&reply));
        if let Some(contact) = Contact::measure(&reply, earlier, now) {
            self.scheduler.handle_round_trip(peer, now.since(contact.pinged_at), now);
            self.contacts.insert(peer.clone(), contact);
            self.found(peer);
        }
        std::mem::take(&mut reply.acks).into_iter().for_each(|ack| self.scheduler.handle_ack(peer, ack, now));
        let Some(contact) = self.contacts.get_mut(peer).filter(|contact| contact.is_of(&reply)) else {
            return self.seek(peer, true);
        };
        if reply.is_leaving {
            contact.newest_ms = i64::MAX;
            self.scheduler.handle_absence(peer, Session::Offline, now);
        } else if reply.uptime_ms > contact.newest_ms {
            contact.newest_ms = reply.uptime_ms;
            let (is_skewed, lasts) = (contact.is_skewed(&reply), HEARTBEAT_EVERY * 2 + HEARTBEAT_SLACK);
            let presence = Presence { memory: Some(reply.memory), is_gateway: true, is_skewed, lasts };
            self.scheduler.handle_presence(peer, presence, reconnected, now);
        }
        if contact.is_stale(now) {
            self.seek(peer, false);
        }
    }

    fn hear_device(&mut self, peer: &DeviceId, reply: &plain::Reply, now: Timestamp) {
        self.found(peer);
        self.contacts.remove(peer);
        let _ = if reply.dedup { self.deduping.insert(peer.clone()) } else { self.deduping.remove(peer) };
        self.hear_result(peer, reply, now);
        let lasts = Duration::from_secs(reply.within.unwrap_or(PLAIN_HEARTBEAT_SECONDS).into()) * 2 + HEARTBEAT_SLACK;
        let is_skewed = reply.time.map(|time| time.since(now).max(now.since(time)) > SKEW_MAX);
        let is_skewed = is_skewed.unwrap_or_else(|| self.scheduler.is_skewed(peer));
        let presence = Presence { memory: reply.dedup.then_some(0), is_gateway: false, is_skewed, lasts };
        self.scheduler.handle_presence(peer, presence, false, now);
        match reply.state {
            Some(Word::Busy) => self.scheduler.handle_absence(peer, Session::Busy, now),
            Some(Word::Asleep) => self.scheduler.handle_absence(peer, Session::Asleep, now),
            Some(Word::Offline) => self.scheduler.handle_absence(peer, Session::Offline, now),
            _ => {}
        }
    }

    /// Pings the peer until it answers. One that `has_spoken` is there, so its pauses start again from the first.
    fn seek(&mut self, peer: &DeviceId, has_spoken: bool) {
        if self.sought.get(peer).is_none_or(|(_, pings)| has_spoken && *pings > 1) {
            self.found(peer);
            self.ping_at(peer.clone(), Timestamp::MIN, 0);
        }
    }

    fn found(&mut self, peer: &DeviceId) {
        if let Some((at, _)) = self.sought.remove(peer) {
            self.pings.remove(&(at, peer.clone()));
        }
    }

    fn ping_at(&mut self, peer: DeviceId, at: Timestamp, pings: u32) {
        self.sought.insert(peer.clone(), (at, pings));
        self.pings.insert((at, peer));
    }

    fn poll_ping(&mut self, now: Timestamp) -> Option<Outgoing> {
        self.pings.first().filter(|(at, _)| *at <= now)?;
        let (_, peer) = self.pings.pop_first()?;
        let (_, pings) = self.sought.remove(&peer)?;
        if pings + 1 < IDLE_PINGS || self.scheduler.peer(&peer, now).is_some_and(|(_, has_jobs)| has_jobs) {
            let pause = (PING_PAUSES.0 * 3_u32.pow(pings.min(6))).min(PING_PAUSES.1);
            self.ping_at(peer.clone(), now.plus(pause), pings + 1);
        }
        let payload = plain::ping(now, &self.settings.key.of(&peer));
        Some(Outgoing { peer, payload, leaves_by: Timestamp::MAX, sole_attempt: None })
    }
}

/// Whether these bytes may be a plain device's word on a command. It checks no signature.
pub fn names_a_command(payload: &[u8]) -> bool {
    plain::is_json(payload) && plain::Reply::decode(payload, None).is_ok_and(|reply| reply.command().is_some())
}

fn encode(transmit: &Transmit, contact: Option<&Contact>, key: &Key) -> Vec<u8> {
    let Order { id, name, arguments, priority, expires_at, targets, .. } = &*transmit.order;
    let device = |place: u32| &targets[place as usize].device;
    let Some(contact) = contact else {
        let (device, arguments) =
            (device(transmit.targets[0]), serde_json::from_str(arguments).unwrap_or(RawValue::NULL));
        return plain::Command { id: id.to_string(), device, name, arguments, expires_at: *expires_at }
            .encode(Some(key));
    };
    let delivery = Delivery {
        boot: contact.boot,
        deadline_ms: contact.deadline_ms(*expires_at),
        id: *id,
        turn: transmit.order.turn(),
        priority: *priority,
        withdrawn: transmit.withdrawn,
        name: name.clone(),
        arguments: arguments.clone(),
        devices: transmit.targets.iter().map(|place| (*place, device(*place).clone())).collect(),
    };
    delivery.encode(key)
}
