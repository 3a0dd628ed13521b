//! One command for one device. Whatever changes a job wakes it, and [`Scheduler::review`] alone decides what follows.

use std::{sync::Arc, time::Duration};

use gapless_model::Timestamp;
use metrics::counter;

use super::{Peer, Scheduler, Session};
use crate::{GRACE, JobId, Order, Priority, State, Step, Target, life::brief};

const RETRANSMISSIONS_MAX: u32 = 5;
/// How long a peer that gets one attempt has to answer.
pub(super) const ONE_ATTEMPT_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Job {
    pub(super) order: Arc<Order>,
    /// It does not go before this.
    pub(super) due: Timestamp,
    /// Why it is cancelled.
    pub(super) withdrawn: Option<Arc<str>>,
    pub(super) sent: Option<Sent>,
    /// Since when it has been ready, if it is.
    pub(super) ready_at: Option<Timestamp>,
    wake_at: Timestamp,
}

pub(super) struct Sent {
    pub(super) memory: Option<u64>,
    /// Since the last answer.
    pub(super) sendings: u32,
    pub(super) is_resent: bool,
    /// When it last left, while that sending is awaited.
    pub(super) at: Option<Timestamp>,
    pub(super) ask_at: Timestamp,
    pub(super) delivered_at: Option<Timestamp>,
}

impl Sent {
    /// By an earlier dispatcher, whose last step this was.
    pub(super) fn earlier(memory: Option<u64>, step: &Step) -> Self {
        let ask_at = match (memory, step.state) {
            (Some(_), _) => Timestamp::MIN,
            (None, State::Delivered) => Timestamp::MAX,
            (None, _) => step.at.plus(ONE_ATTEMPT_PATIENCE),
        };
        let delivered_at = (step.state == State::Delivered).then_some(step.at);
        Self { memory, sendings: 1, is_resent: false, at: None, ask_at, delivered_at }
    }

    pub(super) fn ask_now(&mut self, now: Timestamp) {
        if self.memory.is_some() {
            // The connection was at fault, so its peer has one more try at least.
            (self.at, self.ask_at, self.sendings) = (None, now, self.sendings.min(RETRANSMISSIONS_MAX));
        }
    }

    pub(super) fn answered(&mut self, ask_at: Timestamp) {
        (self.at, self.ask_at) = (None, if self.memory.is_some() { ask_at } else { Timestamp::MAX });
    }
}

impl Job {
    pub(super) fn new(order: Arc<Order>, sent: Option<Sent>) -> Self {
        Self { order, due: Timestamp::MAX, withdrawn: None, sent, ready_at: None, wake_at: Timestamp::MAX }
    }

    pub(super) fn target(&self, id: JobId) -> &Target {
        &self.order.targets[id.1 as usize]
    }

    /// Takes it out of whichever of its peer's queues it is in.
    fn unready(&self, id: JobId, peer: &mut Peer) {
        for queue in &mut peer.ready[self.order.priority as usize * 2..][..2] {
            queue.remove(&(self.order.turn(), id));
        }
    }
}

impl Scheduler {
    pub(super) fn admit(&mut self, id: JobId, job: Job) {
        let (target, priority) = (job.target(id), job.order.priority);
        let peer = self.peers.entry(target.peer.clone()).or_insert_with(Peer::new);
        let earlier_first = peer.lane(&target.device, priority).next();
        peer.lanes.insert((target.device.clone(), priority, (job.order.turn(), id)));
        self.jobs.insert(id, job);
        earlier_first.into_iter().chain([id]).for_each(|id| self.change(id, |_| ()));
    }

    pub(super) fn change(&mut self, id: JobId, change: impl FnOnce(&mut Job)) {
        self.jobs.get_mut(&id).map(change);
        self.wake_job(id, Timestamp::MIN);
    }

    fn wake_job(&mut self, id: JobId, at: Timestamp) {
        if let Some(job) = self.jobs.get_mut(&id) {
            self.job_timers.remove(&(std::mem::replace(&mut job.wake_at, at), id));
            self.job_timers.insert((at, id));
        }
    }

    /// Ends the job, readies it, or leaves it to wait; and sets when to look again.
    pub(super) fn review(&mut self, id: JobId, now: Timestamp) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let order = job.order.clone();
        let Target { peer: name, device, .. } = &order.targets[id.1 as usize];
        let peer = self.peers.get_mut(name).expect("a peer stays while it has jobs");
        job.unready(id, peer);
        let (goes_at, ends_at) = match (&mut job.sent, job.withdrawn.clone()) {
            (None, Some(why)) => return self.finish_unsent(id, State::Cancelled, &why, now),
            (None, None) if now >= order.expires_at => {
                let why = match peer.session(now) {
                    Session::Online if peer.presence.is_skewed && order.at.is_some() => "its clock was over 5 s off",
                    Session::Online | Session::Busy => "its turn did not come",
                    _ => "it was not online, or takes no commands",
                };
                return self.finish_unsent(id, State::Expired, why, now);
            }
            (None, None) if order.at.is_some() && peer.presence.is_skewed => (Timestamp::MAX, order.expires_at),
            (None, None) => (job.due, order.expires_at),
            (Some(_), _) if now >= order.expires_at.plus(GRACE) => {
                return self.finish(id, State::Dead, "no result came in its time", now);
            }
            (Some(sent), _) => {
                if now >= sent.ask_at && sent.at.take().is_some() {
                    counter!("gapless_command_ack_timeouts_total").increment(1);
                    peer.pace.shrink(0.7, now);
                }
                if now >= sent.ask_at && (sent.memory.is_none() || sent.sendings > RETRANSMISSIONS_MAX) {
                    peer.enter(Session::Unreachable, now);
                    let why = if sent.memory.is_none() { "its one attempt" } else { "five retransmissions" };
                    return self.finish(id, State::Dead, &format!("no answer came to {why}"), now);
                }
                (sent.ask_at, order.expires_at.plus(GRACE))
            }
        };
        let is_ready = now >= goes_at && peer.lane(device, order.priority).next() == Some(id);
        job.ready_at = is_ready.then(|| job.ready_at.unwrap_or(now));
        if is_ready {
            peer.ready[order.priority as usize * 2 + usize::from(job.sent.is_none())].insert((order.turn(), id));
            // Peers are served in the order of these times.
            self.wake_peer(name, if order.priority <= Priority::L1 { Timestamp::MIN } else { now });
        }
        self.wake_job(id, if now < goes_at { goes_at.min(ends_at) } else { ends_at });
    }

    /// Ends a job on the centre's word alone, which yields to any dispatcher's record that it was sent.
    fn finish_unsent(&mut self, id: JobId, state: State, detail: &str, now: Timestamp) {
        self.finish(id, state, detail, now);
        self.steps.last_mut().expect("finishing records a step").1.memory = Some(0);
    }

    pub(super) fn finish(&mut self, id: JobId, state: State, detail: &str, now: Timestamp) {
        let Some(job) = self.jobs.remove(&id) else { return };
        let (Target { peer: name, device, .. }, order) = (job.target(id), &job.order);
        let peer = self.peers.get_mut(name).expect("a peer stays while it has jobs");
        job.unready(id, peer);
        peer.lanes.remove(&(device.clone(), order.priority, (order.turn(), id)));
        let next = peer.lane(device, order.priority).next();
        next.into_iter().for_each(|next| self.change(next, |_| ()));
        self.job_timers.remove(&(job.wake_at, id));
        // A dispatcher that was losing this peer may have sent it just now, and then its result overrules ours.
        if state == State::Dead || (job.sent.is_none() && matches!(state, State::Cancelled | State::Expired)) {
            self.dead.insert((name.clone(), id), order.expires_at.max(now).plus(GRACE));
        }
        self.record(id, state, detail, now);
    }

    pub(super) fn record(&mut self, (command, target): JobId, state: State, detail: &str, at: Timestamp) {
        if state.is_final() {
            counter!("gapless_commands_finished_total", "state" => state.as_str()).increment(1);
        }
        let memory = self.jobs.get(&(command, target)).and_then(|job| job.sent.as_ref()?.memory);
        self.steps.push((command, Step { target, state, at, detail: brief(detail), memory }));
    }
}
