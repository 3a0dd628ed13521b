//! Decides what is sent to whom, and when. It knows no format and no link.
//! - A device has one command of each priority under way, and the next goes when that one has ended.
//! - A command that may have left is never called expired or cancelled on the centre's word alone.
//! - The steps of [doubted](Scheduler::take_doubted) commands must be read again before anything is polled.
//! - The [steps](Scheduler::take_steps) must be durable before any message that was polled with them leaves.

mod job;
mod pace;
mod peer;
mod sending;

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use gapless_model::{DeviceId, Timestamp};
use metrics::{counter, histogram};

use self::{
    job::{Job, Sent},
    pace::Allowance,
    peer::Peer,
};
pub use self::{
    peer::{Presence, Session},
    sending::Transmit,
};
use crate::{CommandId, GRACE, JobId, Order, Priority, State, Step, group, message::Ack};

const BUSY_FOR: Duration = Duration::from_secs(1);
/// While a command runs, it is asked about this often at least, and at most.
const ASK_EVERY: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(1));
const IDLE_PEERS_KEPT_FOR: Duration = Duration::from_secs(3600);
/// Two dispatchers sent it to different memories, so neither may be asked. No peer has this one, so the job ends as
/// unknown once its peer is heard. With none, it would be awaited, and hold up its lane until it expired.
const SEVERAL_MEMORIES: u64 = u64::MAX;

/// The most that one peer is sent. The rate in force follows its round trips and losses.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Messages.
    pub frames_per_second: NonZeroU32,
    /// Their bytes.
    pub bytes_per_second: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        let rate = |rate| NonZeroU32::new(rate).expect("not zero");
        Self { frames_per_second: rate(1000), bytes_per_second: rate(1_000_000) }
    }
}

/// Commands on their way to peers.
pub struct Scheduler {
    /// No priorities, shaping or multicast.
    pub plain: bool,
    limits: Limits,
    jobs: BTreeMap<JobId, Job>,
    /// Dead jobs and those that ended unsent, whose answers may yet come from this peer until this time.
    dead: BTreeMap<(DeviceId, JobId), Timestamp>,
    peers: BTreeMap<DeviceId, Peer>,
    job_timers: BTreeSet<(Timestamp, JobId)>,
    peer_timers: BTreeSet<(Timestamp, DeviceId)>,
    allowance: Allowance,
    /// Peers whose retransmissions wait for the allowance, by priority and by how long they have waited.
    starved: BTreeSet<(usize, Timestamp, DeviceId)>,
    steps: Vec<(CommandId, Step)>,
    doubted: BTreeSet<CommandId>,
}

impl Scheduler {
    /// With nothing to send.
    pub fn new(limits: Limits) -> Self {
        let (plain, jobs, dead, peers, job_timers, peer_timers, starved, steps, doubted) = Default::default();
        Self {
            plain,
            limits,
            jobs,
            dead,
            peers,
            job_timers,
            peer_timers,
            allowance: Allowance::new(),
            starved,
            steps,
            doubted,
        }
    }

    /// Takes on the targets whose peers are `ours`, from where their recorded steps leave them.
    pub fn handle_order(&mut self, order: Order, steps: &[Step], ours: impl Fn(&DeviceId) -> bool) {
        let order = Arc::new(order);
        let sendings = sendings(steps);
        for (step, target) in crate::latest(&order, steps, Timestamp::MIN).iter().zip(&order.targets) {
            let id = (order.id, step.target);
            if !ours(&target.peer) {
                continue;
            } else if step.state == State::Dead {
                self.dead.insert((target.peer.clone(), id), order.expires_at.plus(GRACE));
            } else if !step.state.is_final() {
                let sent = || Sent::earlier(sendings.get(&step.target).and_then(|(memory, _)| *memory), step);
                self.admit(id, Job::new(order.clone(), (step.state != State::Queued).then(sent)));
            }
        }
        self.handle_release(order.id, 0, order.id.0);
    }

    /// A stage was released at this time.
    pub fn handle_release(&mut self, command: CommandId, stage: u8, at: Timestamp) {
        let Some((_, job)) = self.jobs.range((command, 0)..=(command, u32::MAX)).next() else { return };
        let at = at.max(job.order.turn());
        for (target, delay) in group::delays(&job.order.clone(), stage) {
            self.change((command, target), |job| job.due = job.due.min(at.plus(delay)));
        }
    }

    /// What has not started must not.
    pub fn handle_cancel(&mut self, command: CommandId, why: &str) {
        let (ids, why): (Vec<_>, Arc<str>) =
            (self.jobs.range((command, 0)..=(command, u32::MAX)).map(|(id, _)| *id).collect(), why.into());
        for id in ids {
            self.change(id, |job| job.withdrawn = Some(why.clone()));
        }
    }

    /// The peer was heard. On a new connection, whatever was under way may be lost.
    pub fn handle_presence(&mut self, name: &DeviceId, presence: Presence, reconnected: bool, now: Timestamp) {
        let peer = self.peers.entry(name.clone()).or_insert_with(Peer::new);
        let was_skewed = peer.presence.is_skewed;
        if presence.is_gateway && presence.memory != peer.presence.memory {
            self.doubted.extend(peer.jobs().iter().filter(|id| self.jobs[id].sent.is_none()).map(|id| id.0));
        }
        let is_back = peer.hear(presence, reconnected, now);
        if is_back || was_skewed != presence.is_skewed {
            for id in peer.jobs() {
                self.change(id, |job| job.sent.iter_mut().filter(|_| is_back).for_each(|sent| sent.ask_now(now)));
            }
        }
        if is_back && self.peers[name].ready.iter().any(|ready| !ready.is_empty()) {
            self.allowance.add(1.0, now);
        }
        self.wake_peer(name, now);
    }

    /// The peer says that it is offline, asleep or busy.
    pub fn handle_absence(&mut self, name: &DeviceId, session: Session, now: Timestamp) {
        self.peers.entry(name.clone()).or_insert_with(Peer::new).enter(session, now.plus(BUSY_FOR));
    }

    /// A round trip to the peer was measured.
    pub fn handle_round_trip(&mut self, name: &DeviceId, took: Duration, now: Timestamp) {
        self.peers.entry(name.clone()).or_insert_with(Peer::new).pace.answered(took, now);
    }

    /// A peer's word on a job. What it says of another peer's is ignored.
    pub fn handle_ack(&mut self, name: &DeviceId, Ack { job: id, state, detail, repeat }: Ack, now: Timestamp) {
        counter!("gapless_command_needless_retransmissions_total").increment(repeat.into());
        if state.is_final() && self.dead.remove(&(name.clone(), id)).is_some() {
            return self.record(id, state, &detail, now);
        }
        let (Some(job), Some(peer)) = (self.jobs.get_mut(&id), self.peers.get_mut(name)) else { return };
        let is_its_own = job.target(id).peer == *name;
        if is_its_own && job.sent.is_none() && state.is_final() {
            // The dispatcher that held this peer before sent it after its steps were read.
            return self.finish(id, state, &detail, now);
        }
        let Some(sent) = job.sent.as_mut().filter(|_| is_its_own) else { return };
        match (std::mem::take(&mut sent.sendings), sent.at) {
            (1, Some(at)) if !repeat => peer.pace.answered(now.since(at), now),
            _ => {}
        }
        if std::mem::take(&mut sent.is_resent) {
            self.allowance.add(Allowance::FOR_SUCCESS, now);
        }
        let is_news = state >= State::Delivered && sent.delivered_at.is_none();
        let running =
            now.since(if is_news { *sent.delivered_at.insert(now) } else { sent.delivered_at.unwrap_or(now) });
        sent.answered(now.plus(running.clamp(ASK_EVERY.1, ASK_EVERY.0)));
        let detail = job.withdrawn.as_deref().filter(|_| state == State::Cancelled).map_or(detail, String::from);
        if is_news {
            histogram!("gapless_command_delivery_seconds").record(now.since(job.due));
            if !matches!(state, State::Expired | State::Cancelled) {
                self.record(id, State::Delivered, "", now);
            }
        }
        match state {
            State::Queued => self.handle_absence(name, Session::Busy, now),
            state if state.is_final() => self.finish(id, state, &detail, now),
            _ => {}
        }
        self.change(id, |_| ());
    }

    /// Commands that have yet to go to a gateway whose memory is new to this scheduler. Another dispatcher may have
    /// sent them to its former memory since their steps were read, and then they would run twice.
    pub fn take_doubted(&mut self) -> BTreeSet<CommandId> {
        std::mem::take(&mut self.doubted)
    }

    /// A doubted command's steps, as the store has them now.
    pub fn handle_steps(&mut self, command: CommandId, steps: &[Step]) {
        for (target, (memory, step)) in sendings(steps) {
            if self.jobs.get(&(command, target)).is_some_and(|job| job.sent.is_none()) {
                self.change((command, target), |job| job.sent = Some(Sent::earlier(memory, step)));
            }
        }
    }

    /// The steps that have been taken since the last call.
    pub fn take_steps(&mut self) -> Vec<(CommandId, Step)> {
        std::mem::take(&mut self.steps)
    }

    /// When there may next be something to do.
    pub fn poll_timeout(&self) -> Timestamp {
        let allowance = (!self.starved.is_empty()).then(|| self.allowance.opens_at());
        let timers = [self.job_timers.first().map(|timer| timer.0), self.peer_timers.first().map(|timer| timer.0)];
        timers.into_iter().chain([allowance]).flatten().min().unwrap_or(Timestamp::MAX)
    }

    /// The peer's session, and whether anything waits for it. `None` if it is not known.
    pub fn peer(&self, name: &DeviceId, now: Timestamp) -> Option<(Session, bool)> {
        self.peers.get(name).map(|peer| (peer.session(now), !peer.lanes.is_empty()))
    }

    pub(crate) fn is_skewed(&self, name: &DeviceId) -> bool {
        self.peers.get(name).is_some_and(|peer| peer.presence.is_skewed)
    }

    /// A plain device's part in a command.
    pub(crate) fn job_of(&self, name: &DeviceId, command: CommandId) -> Option<JobId> {
        let dead = self.dead.range((name.clone(), (command, 0))..=(name.clone(), (command, u32::MAX)));
        let living = self.peers.get(name).map(Peer::jobs).unwrap_or_default();
        living.into_iter().chain(dead.map(|((_, id), _)| *id)).find(|id| id.0 == command)
    }

    /// Forgets what is of no more use, and counts the unfinished jobs and the sessions.
    pub fn tidy(&mut self, now: Timestamp) -> (BTreeMap<Priority, usize>, BTreeMap<Session, usize>) {
        self.dead.retain(|_, until| now < *until);
        self.peers.retain(|_, peer| {
            !peer.lanes.is_empty() || now.since(peer.heard_at) < IDLE_PEERS_KEPT_FOR.max(peer.presence.lasts)
        });
        let (mut jobs, mut sessions) = (BTreeMap::new(), BTreeMap::new());
        self.jobs.values().for_each(|job| *jobs.entry(job.order.priority).or_default() += 1);
        self.peers.values().for_each(|peer| *sessions.entry(peer.session(now)).or_default() += 1);
        (jobs, sessions)
    }
}

/// For each target that was sent to, the memory that may be asked about it, and a step that says that it was sent.
fn sendings(steps: &[Step]) -> BTreeMap<u32, (Option<u64>, &Step)> {
    let mut sendings = BTreeMap::new();
    for step in steps.iter().filter(|step| step.state == State::Sent) {
        let (memory, _) = sendings.entry(step.target).or_insert((step.memory, step));
        if *memory != step.memory {
            *memory = memory.and(step.memory).and(Some(SEVERAL_MEMORIES));
        }
    }
    sendings
}
