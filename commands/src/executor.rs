//! A gateway's side of commands. It has no queue: a command is started when it arrives, or is answered as busy.
//! - "Started" is on disk before a call is given out, and a command that is remembered is only ever answered.
//! - A deadline is on this start's monotonic clock, and is checked again after the sync.
//! - A command that arrives after a later one of its device and priority has started is refused.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    time::Duration,
};

use gapless_model::{DeviceId, Digest, Disk, Refusal, Timestamp};
use metrics::counter;
use tracing::warn;

use crate::{
    GRACE, JobId, Key, Priority, State,
    life::brief,
    memory::{Lane, Memory, Note},
    message::{Ack, Delivery, Reply},
    plain,
};

pub(crate) const HEARTBEAT_EVERY: Duration = Duration::from_secs(30);
/// Until the centre has pinged a connection, the pause between heartbeats doubles from this.
const HEARTBEAT_FIRST: Duration = Duration::from_secs(1);
/// "Started" waits this long, so that a quick result takes its place.
const STARTED_WAITS: Duration = Duration::from_millis(20);
/// Past its deadline, a command is remembered this long. The centre stops asking well before.
const REMEMBERED_FOR: Duration = Duration::from_secs(1800);
/// Past any of these, new commands are answered as busy.
const RUNNING_MAX: usize = 1000;
const RUNNING_URGENT_MAX: usize = 1200;
const REMEMBERED_MAX: usize = 250_000;
const ACKS_A_MESSAGE: usize = 500;
const RIDING_MAX: usize = 32;

/// A command to carry out, once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The command, and the device's place in it.
    pub job: JobId,
    /// The device.
    pub device: DeviceId,
    /// What to do.
    pub name: String,
    /// A JSON object.
    pub arguments: String,
    /// The command's.
    pub priority: Priority,
    /// By the monotonic clock. A handler that waits before it acts must look at this again.
    pub deadline: Duration,
}

/// What became of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was done. The text may be empty.
    Executed(String),
    /// It was refused, or did not work, for this reason.
    Failed(String),
    /// It may have been done.
    Unknown(String),
    /// Its deadline came before anything was done.
    Expired,
}

/// Decides what a gateway runs. `now` is always its monotonic clock.
pub struct Executor {
    key: Key,
    boot: u64,
    connection: u32,
    is_leaving: bool,
    memory: Memory,
    calls: VecDeque<Call>,
    running: BTreeSet<Lane>,
    results: Vec<(JobId, Note)>,
    acks: BTreeMap<JobId, Ack>,
    riding: VecDeque<Ack>,
    ping: Option<Timestamp>,
    speak_at: Duration,
    pause: Duration,
}

impl Executor {
    /// `boot` must be drawn at random for each start.
    pub fn open(disk: Box<dyn Disk>, key: Key, boot: u64, now: Duration) -> io::Result<Self> {
        let (connection, is_leaving, calls, running, results, acks, riding, ping) = Default::default();
        let (memory, speak_at, pause) = (Memory::open(disk, boot, now)?, Duration::MAX, HEARTBEAT_FIRST);
        Ok(Self {
            key,
            boot,
            connection,
            is_leaving,
            memory,
            calls,
            running,
            results,
            acks,
            riding,
            ping,
            speak_at,
            pause,
        })
    }

    /// The link has connected.
    pub fn handle_connected(&mut self, now: Duration) {
        (self.connection, self.speak_at, self.pause) = (self.connection + 1, now, HEARTBEAT_FIRST);
    }

    /// The gateway is stopping. It starts nothing more, and tells the centre to keep its commands.
    pub fn handle_leaving(&mut self, now: Duration) {
        (self.is_leaving, self.speak_at) = (true, now);
    }

    /// A message from the centre, or from someone who pretends to be.
    pub fn handle_message(&mut self, payload: &[u8], now: Duration) -> Result<(), Refusal> {
        if plain::is_json(payload) {
            self.ping = self.ping.max(Some(plain::read_ping(payload, &self.key)?));
            (self.speak_at, self.pause) = (now, HEARTBEAT_EVERY);
            return Ok(());
        }
        let delivery = Delivery::decode(payload, &self.key)?;
        if delivery.boot != self.boot || self.is_leaving {
            self.speak_at = now;
        } else if (now.as_millis() as i64) < delivery.deadline_ms.saturating_add(2 * GRACE.as_millis() as i64) {
            self.take(&delivery, now);
        }
        Ok(())
    }

    /// The next call to carry out. Its outcome is owed.
    pub fn poll_call(&mut self, now: Duration) -> Option<Call> {
        while let Some(late) = self.calls.pop_front_if(|call| now >= call.deadline) {
            self.handle_outcome(late.job, Outcome::Expired, now);
        }
        self.calls.pop_front()
    }

    /// What became of a call.
    pub fn handle_outcome(&mut self, job: JobId, outcome: Outcome, now: Duration) {
        let Some(note) = self.memory.notes.get_mut(&job) else { return };
        (note.state, note.detail) = match outcome {
            Outcome::Executed(detail) => (State::Executed, brief(&detail)),
            Outcome::Failed(detail) => (State::Failed, brief(&detail)),
            Outcome::Unknown(detail) => (State::Unknown, brief(&detail)),
            Outcome::Expired => (State::Expired, "its time ran out at the gateway".into()),
        };
        counter!("gapless_edge_commands_total", "state" => note.state.as_str()).increment(1);
        note.place.map(|(lane, _)| self.running.remove(&lane));
        self.results.push((job, note.clone()));
        self.acknowledge(job, false, now);
    }

    /// The next message for the centre.
    pub fn poll_transmit(&mut self, now: Duration, wall: Timestamp) -> Option<Vec<u8>> {
        let results = std::mem::take(&mut self.results);
        if let Err(error) = if results.is_empty() { self.memory.tidy(now) } else { self.memory.note(results, now) } {
            warn!(%error, "cannot write the memory of commands; after a restart their outcomes may be unknown");
        }
        if now < self.speak_at {
            return None;
        }
        let acks: Vec<_> = std::iter::from_fn(|| Some(self.acks.pop_first()?.1)).take(ACKS_A_MESSAGE).collect();
        self.riding.extend(acks.iter().map(|ack| Ack { repeat: false, ..ack.clone() }).filter(|a| a.state.is_final()));
        self.riding.drain(..self.riding.len().saturating_sub(RIDING_MAX));
        self.speak_at = if self.acks.is_empty() { now + self.pause } else { now };
        self.pause = (self.pause * 2).min(HEARTBEAT_EVERY);
        let ping = self.ping.take();
        Some(self.reply(ping, acks, now, wall))
    }

    /// The results that have been sent since the last rider left, to go once more with ordinary traffic.
    pub fn rider(&self, now: Duration, wall: Timestamp) -> Option<Vec<u8>> {
        (!self.riding.is_empty()).then(|| self.reply(None, self.riding.iter().cloned().collect(), now, wall))
    }

    /// The rider has left.
    pub fn handle_ridden(&mut self) {
        self.riding.clear();
    }

    /// When there is next something to say.
    pub fn poll_timeout(&self) -> Duration {
        self.speak_at
    }

    fn reply(&self, ping: Option<Timestamp>, acks: Vec<Ack>, now: Duration, wall: Timestamp) -> Vec<u8> {
        let (boot, connection, memory, uptime_ms) =
            (self.boot, self.connection, self.memory.id, now.as_millis() as i64);
        Reply { boot, connection, memory, uptime_ms, wall, is_leaving: self.is_leaving, ping, acks }.encode(&self.key)
    }

    fn take(&mut self, delivery: &Delivery, now: Duration) {
        let deadline = Duration::from_millis(delivery.deadline_ms.max(0).unsigned_abs());
        let keep_until = deadline.max(now).saturating_add(REMEMBERED_FOR);
        let running_max = if delivery.priority <= Priority::L1 { RUNNING_URGENT_MAX } else { RUNNING_MAX };
        let (mut notes, mut calls) = (vec![], BTreeMap::new());
        let known = |(target, _): &(u32, DeviceId)| self.memory.notes.contains_key(&(delivery.id, *target));
        let repeats: Vec<_> = delivery.devices.iter().map(known).collect();
        for ((target, device), _) in delivery.devices.iter().zip(&repeats).filter(|(_, repeat)| !**repeat) {
            let (job, lane) = ((delivery.id, *target), lane(device, delivery.priority));
            let (state, detail) = if self.memory.notes.len() + notes.len() >= REMEMBERED_MAX {
                continue;
            } else if delivery.withdrawn {
                (State::Cancelled, "")
            } else if now >= deadline {
                (State::Expired, "it arrived too late")
            } else if self.memory.lanes.get(&lane).is_some_and(|last| *last > (delivery.turn, delivery.id)) {
                (State::Failed, "it arrived after a later command had started, and was not run")
            } else if self.running.contains(&lane) || self.running.len() + calls.len() >= running_max {
                continue;
            } else {
                let (device, name, arguments) = (device.clone(), delivery.name.clone(), delivery.arguments.clone());
                calls.insert(lane, Call { job, device, name, arguments, priority: delivery.priority, deadline });
                (State::Delivered, "")
            };
            let place = (state == State::Delivered).then_some((lane, delivery.turn));
            notes.push((job, Note { state, detail: detail.into(), place, keep_until }));
        }
        match if notes.is_empty() { Ok(()) } else { self.memory.note(notes, now) } {
            Ok(()) => {
                self.running.extend(calls.keys());
                self.calls.extend(calls.into_values());
            }
            Err(error) => warn!(%error, "cannot write the memory of commands, so none is started"),
        }
        for ((target, _), repeat) in delivery.devices.iter().zip(repeats) {
            self.acknowledge((delivery.id, *target), repeat, now);
        }
    }

    fn acknowledge(&mut self, job: JobId, repeat: bool, now: Duration) {
        let note = self.memory.notes.get(&job);
        let (state, detail) = note.map_or((State::Queued, String::new()), |note| (note.state, note.detail.clone()));
        self.speak_at = self.speak_at.min(if state == State::Delivered { now + STARTED_WAITS } else { now });
        self.acks.insert(job, Ack { job, state, detail, repeat });
    }
}

fn lane(device: &DeviceId, priority: Priority) -> Lane {
    u128::from_le_bytes(Digest::of(&[device.as_str().as_bytes(), &[priority as u8]].concat()).0) as u64
}
