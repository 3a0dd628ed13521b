//! Picks each peer's next message.

use std::{sync::Arc, time::Duration};

use gapless_model::{DeviceId, Timestamp};
use metrics::counter;

use super::{
    Scheduler, Session,
    job::{ONE_ATTEMPT_PATIENCE, Sent},
    pace::Allowance,
};
use crate::{JobId, Order, State, group::BATCH};

/// L0 and L1 have the first four of a peer's queues.
const URGENT_QUEUES: usize = 4;
const BYPASS_AFTER: Duration = Duration::from_millis(500);
/// One peer is sent at most 50 retransmissions a second.
const RESEND_COST: Duration = Duration::from_millis(20);

/// What one message is to carry.
#[derive(Debug)]
pub struct Transmit {
    /// To whom.
    pub peer: DeviceId,
    /// The command.
    pub order: Arc<Order>,
    /// Places among its targets.
    pub targets: Vec<u32>,
    /// It is cancelled, and is sent only to learn whether that was in time.
    pub withdrawn: bool,
}

impl Scheduler {
    /// The next message, as `encode` makes it. The bytes are charged to the peer's bucket.
    pub fn poll_transmit(
        &mut self,
        now: Timestamp,
        encode: impl FnOnce(&Transmit) -> Vec<u8>,
    ) -> Option<(Transmit, Vec<u8>)> {
        loop {
            while let Some(&(_, id)) = self.job_timers.first().filter(|(at, _)| *at <= now) {
                self.review(id, now);
            }
            let name = self.next_peer(now)?;
            let Some((queue, bypassing)) = self.choose(&name, now) else { continue };
            self.wake_peer(&name, now);
            let Some(transmit) = self.take(&name, queue, now) else { continue };
            let payload = encode(&transmit);
            if let Some(peer) = self.peers.get_mut(&name).filter(|_| !self.plain) {
                peer.pace.spend(payload.len(), bypassing, self.limits, now);
            }
            counter!("gapless_command_messages_total").increment(1);
            counter!("gapless_command_bytes_total").increment(payload.len() as u64);
            return Some((transmit, payload));
        }
    }

    /// Brings the peer's next turn forward to this time.
    pub(super) fn wake_peer(&mut self, name: &DeviceId, at: Timestamp) {
        if let Some(peer) = self.peers.get_mut(name).filter(|peer| at < peer.wake_at) {
            self.peer_timers.remove(&(std::mem::replace(&mut peer.wake_at, at), name.clone()));
            self.peer_timers.insert((at, name.clone()));
        }
    }

    fn next_peer(&mut self, now: Timestamp) -> Option<DeviceId> {
        if self.allowance.opens_at() <= now
            && let Some((_, _, name)) = self.starved.pop_first()
        {
            self.peers.entry(name.clone()).and_modify(|peer| peer.is_starved = false);
            return Some(name);
        }
        self.peer_timers.first().filter(|(at, _)| *at <= now)?;
        let (_, name) = self.peer_timers.pop_first()?;
        self.peers.entry(name.clone()).and_modify(|peer| peer.wake_at = Timestamp::MAX);
        Some(name)
    }

    /// The queue whose first job goes now, and whether it bypasses shaping. For what must wait, it sets a timer.
    fn choose(&mut self, name: &DeviceId, now: Timestamp) -> Option<(usize, bool)> {
        let peer = self.peers.get_mut(name)?;
        let open = match peer.session(now) {
            Session::Online => peer.ready.len(),
            Session::Busy if !self.plain => URGENT_QUEUES,
            Session::Busy | Session::Reconnecting => 0,
            Session::Offline | Session::Asleep | Session::Unreachable => return None,
        };
        let mut wake_at = if open < peer.ready.len() { peer.paused_until } else { Timestamp::MAX };
        let mut firsts: Vec<_> = (0..open).filter_map(|queue| Some((queue, *peer.ready[queue].first()?))).collect();
        if let Some(&(queue, _)) = firsts.iter().find(|(queue, _)| is_for_resends(*queue)) {
            if peer.resends.opens_at() > now {
                wake_at = wake_at.min(peer.resends.opens_at());
            } else if self.allowance.opens_at() > now && !std::mem::replace(&mut peer.is_starved, true) {
                self.starved.insert((queue, now, name.clone()));
            }
            let may_resend = peer.resends.opens_at().max(self.allowance.opens_at()) <= now;
            firsts.retain(|(queue, _)| may_resend || !is_for_resends(*queue));
        }
        let first = if self.plain { firsts.iter().min_by_key(|(_, turn)| turn) } else { firsts.first() };
        if let Some(&(queue, (_, id))) = first {
            let shaped_at = if self.plain { now } else { peer.pace.shaped.opens_at() };
            let ready_at = self.jobs[&id].ready_at.filter(|_| queue < URGENT_QUEUES).unwrap_or(Timestamp::MAX);
            let goes_at = shaped_at.min(ready_at.plus(BYPASS_AFTER).max(peer.pace.bypass.opens_at()));
            if goes_at <= now {
                return Some((queue, shaped_at > now));
            }
            wake_at = wake_at.min(goes_at);
        }
        self.wake_peer(name, wake_at);
        None
    }

    /// Takes the queue's first job and, if it is new, those that can share its message.
    fn take(&mut self, name: &DeviceId, queue: usize, now: Timestamp) -> Option<Transmit> {
        let peer = self.peers.get_mut(name)?;
        let (presence, first) = (peer.presence, peer.ready[queue].first()?.1);
        let most = if presence.is_gateway && !self.plain && !is_for_resends(queue) { BATCH } else { 1 };
        let ids = peer.ready[queue].iter().map(|(_, id)| *id).take_while(|id| id.0 == first.0);
        let ids: Vec<JobId> = ids.take(most).collect();
        let job = &self.jobs[&first];
        let (order, withdrawn) = (job.order.clone(), job.withdrawn.is_some());
        if let Some(sent) = &job.sent {
            if sent.memory != presence.memory {
                self.finish(first, State::Unknown, "it was sent, and its peer has since lost its memory", now);
                return None;
            }
            if !presence.is_gateway && (withdrawn || now >= order.expires_at) {
                if sent.delivered_at.is_some() {
                    self.change(first, |job| job.sent.iter_mut().for_each(|sent| sent.answered(Timestamp::MAX)));
                    return None;
                }
                if !withdrawn {
                    peer.enter(Session::Unreachable, now);
                }
                self.finish(first, State::Dead, "no result came while it could be sent again", now);
                return None;
            }
            peer.resends.spend(RESEND_COST, now);
            counter!("gapless_command_retransmissions_total").increment(1);
        }
        self.allowance.add(if is_for_resends(queue) { -1.0 } else { Allowance::FOR_FIRST_SENDING }, now);
        for &id in &ids {
            let job = self.jobs.get_mut(&id)?;
            let (sendings, delivered_at) = job.sent.as_ref().map_or((1, None), |s| (s.sendings + 1, s.delivered_at));
            let patience = presence.memory.map_or(ONE_ATTEMPT_PATIENCE, |_| self.peers[name].pace.patience(sendings));
            let (memory, is_resent, ask_at) = (presence.memory, job.sent.is_some(), now.plus(patience));
            job.sent = Some(Sent { memory, sendings, is_resent, at: Some(now), ask_at, delivered_at });
            if !is_resent {
                self.record(id, State::Sent, "", now);
            }
            self.review(id, now);
        }
        Some(Transmit { peer: name.clone(), order, targets: ids.iter().map(|id| id.1).collect(), withdrawn })
    }
}

fn is_for_resends(queue: usize) -> bool {
    queue.is_multiple_of(2)
}
