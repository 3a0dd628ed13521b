//! Hellos, heartbeats, and the end of sessions.
//! A hello can be played again, so it only gets an offer. The session starts, and the node's last one ends, with a
//! heartbeat under the offer's key, which only the node can make.

use std::{sync::Arc, time::Duration};

use gapless_commands::scheduler::{Presence, Session as Standing};
use gapless_frames::{
    Frame, Head, Key, Kind, MESSAGE_BYTES_MAX, ORDER_MARK, Refusal,
    node::NAME_BYTES_MAX,
    tlv::{Items, WORDS_MAX, integer, tag},
};
use gapless_model::DeviceId;

use crate::{
    Hub, Notice, Now, Route,
    session::{Clock, Session, Words},
};

/// Of sessions, and of offers too. Past it, a hello is refused.
const NODES_MAX: usize = 100_000;
const OFFER_LASTS: Duration = Duration::from_secs(30);
/// Time for a node to repeat a heartbeat four times.
const HEARTBEAT_SLACK: Duration = Duration::from_secs(20);
const SKEW_MAX_MS: u64 = 5000;
/// Past this, notices are only counted.
const NOTICES_MAX: usize = 16;

/// From the edge's key, this node's.
pub fn node_key(key: &gapless_commands::Key, name: &str) -> Key {
    let signed = key.sign("node", name.into());
    Key(*signed.last_chunk().expect("a signature has 16 bytes"))
}

impl<R: Route> Hub<R> {
    pub(crate) fn hello(&mut self, route: R, frame: &Frame<'_>, now: Now) {
        let items = Items::read(frame.payload).unwrap_or_default();
        let name = items.texts(tag::NAME).next().unwrap_or_default();
        let key = self.key.as_ref().map_or(Key::NONE, |key| node_key(key, name));
        match self.offer(frame, items, name, &key, now) {
            Ok(session) => {
                let said =
                    [(tag::ORDER, ORDER_MARK), (tag::NONCE, session.nonce as i64), (tag::EDGE, self.boot as i64)];
                let head = Head::new(Kind::Welcome, frame.head.id, now.told_ms());
                self.outgoing.answer(route, head, &said.map(|(tag, number)| integer(tag, number)), &key);
                self.offers.insert(route, Box::new(session));
            }
            Err(why) => {
                self.meter.refused_hellos.increment(1);
                self.notice(Notice::Refused(name[..name.floor_char_boundary(NAME_BYTES_MAX)].into(), why));
                let head = Head::new(Kind::Reset, frame.head.id, 0);
                self.outgoing.answer(route, head, &[integer(tag::REASON, why as i64)], &Key::NONE);
            }
        }
    }

    fn offer(
        &mut self,
        frame: &Frame<'_>,
        items: Items<'_>,
        name: &str,
        key: &Key,
        now: Now,
    ) -> Result<Session, Refusal> {
        let within =
            |tag, most: usize| items.integer(tag).and_then(|n| u64::try_from(n).ok()).map(|n| n.min(most as u64));
        let number = |tag, most| within(tag, most).ok_or(Refusal::Malformed);
        if items.integer(tag::ORDER).ok_or(Refusal::Malformed)? != ORDER_MARK {
            return Err(Refusal::ByteOrder);
        } else if !frame.is_signed_by(key) {
            return Err(Refusal::Key);
        } else if name.len() > NAME_BYTES_MAX || name.contains('/') || items.texts(tag::WORD).count() > WORDS_MAX {
            return Err(Refusal::Malformed);
        }
        let name: DeviceId = name.parse().map_err(|_| Refusal::Malformed)?;
        let is_new = !self.sessions.routes.contains_key(&name);
        if self.offers.len() >= NODES_MAX || (is_new && self.sessions.routes.len() >= NODES_MAX) {
            return Err(Refusal::Full);
        }
        let words: Words = items.texts(tag::WORD).map(Into::into).collect();
        let words = self.words.get(&words).cloned().unwrap_or(words);
        self.words.insert(words.clone());
        let (nonce, (clock, window, acks, bases, size)) = (self.ids.next(), Default::default());
        Ok(Session {
            name,
            nonce,
            keys: key.session(frame.head.id, nonce),
            words,
            room: number(tag::ROOM, MESSAGE_BYTES_MAX)? as usize,
            ack_wait: Duration::from_millis(number(tag::WAIT, 1000)?),
            lasts: Duration::from_secs(number(tag::PERIOD, u16::MAX.into())?) * 2 + HEARTBEAT_SLACK,
            heard_at: now.uptime,
            heard_id: frame.head.id,
            clock,
            window,
            acks,
            bases,
            size,
        })
    }

    /// Starts the session that was offered on this route, if the frame is a heartbeat of it.
    pub(crate) fn accept(&mut self, route: R, frame: &Frame<'_>, now: Now) -> bool {
        let is_taken_up = |offer: &Session| frame.head.kind == Kind::Heartbeat && frame.is_signed_by(&offer.keys.up);
        if !self.offers.get(&route).is_some_and(|offer| is_taken_up(offer)) {
            return false;
        }
        let Some(mut session) = self.offers.remove(&route) else { return false };
        let earlier = self.sessions.routes.get(&session.name).copied();
        earlier.into_iter().chain([route]).for_each(|route| self.end(route, now));
        session.clock = Clock { node_ms: frame.head.time_ms, at: now.uptime };
        self.meter.handshakes.increment(1);
        self.sessions.routes.insert(session.name.clone(), route);
        self.sessions.by_route.insert(route, session);
        self.heartbeat(route, frame, now);
        true
    }

    pub(crate) fn heartbeat(&mut self, route: R, &Frame { head, payload, .. }: &Frame<'_>, now: Now) {
        let items = Items::read(payload).unwrap_or_default();
        let Some(session) = self.sessions.by_route.get_mut(&route).filter(|it| head.id > it.heard_id) else { return };
        let Some(memory) = items.integer(tag::MEMORY) else { return };
        (session.heard_id, session.heard_at) = (head.id, now.uptime);
        if head.time_ms > session.clock.least_at(now.uptime) {
            session.clock = Clock { node_ms: head.time_ms, at: now.uptime };
        }
        let ack = Head::new(Kind::Ack, head.id, now.told_ms());
        self.outgoing.answer(route, ack, &[integer(tag::BITS, 1)], &session.keys.down);

        let (name, scheduler) = (session.name.clone(), &mut self.commands.scheduler);
        let presence =
            Presence { memory: Some(memory as u64), is_gateway: true, is_skewed: false, lasts: session.lasts };
        scheduler.handle_presence(&name, presence, false, now.steady());
        if items.get(tag::ASLEEP).is_some() {
            scheduler.handle_absence(&name, Standing::Asleep, now.steady());
        }
        self.count_dropped(&name, memory, [tag::STALE, tag::FOLDED].map(|tag| items.integer(tag).unwrap_or(0).max(0)));
        let ahead_ms = items.integer(tag::UTC).map(|utc| utc.saturating_sub(now.wall.millis()));
        if let Some(ahead_ms) = ahead_ms.filter(|ms| ms.unsigned_abs() > SKEW_MAX_MS && now.told_ms() > 0) {
            self.meter.skewed.increment(1);
            self.notice(Notice::Skewed(name.to_string(), ahead_ms));
        }
    }

    /// A node's counts run from its start, which its memory names.
    fn count_dropped(&mut self, name: &DeviceId, memory: i64, counts: [i64; 2]) {
        if counts == [0; 2] {
            return;
        } else if self.dropped.len() > NODES_MAX {
            self.dropped.clear();
        }
        let earlier = self.dropped.insert(name.clone(), (memory, counts)).filter(|earlier| earlier.0 == memory);
        for ((counter, now), before) in self.meter.dropped.iter().zip(counts).zip(earlier.unwrap_or_default().1) {
            counter.increment((now - before).max(0) as u64);
        }
    }

    pub(crate) fn end(&mut self, route: R, now: Now) {
        if let Some(session) = self.sessions.by_route.remove(&route) {
            self.sessions.routes.remove(&session.name);
            self.commands.scheduler.handle_absence(&session.name, Standing::Offline, now.steady());
            self.meter.reassembly_failures.increment(self.readings.forget(route));
        }
    }

    pub(crate) fn end_silent_sessions(&mut self, now: Now) {
        self.offers.retain(|_, offer| now.uptime < offer.heard_at + OFFER_LASTS);
        let silent = self.sessions.by_route.iter().filter(|(_, session)| now.uptime > session.heard_at + session.lasts);
        silent.map(|(route, _)| *route).collect::<Vec<_>>().into_iter().for_each(|route| self.end(route, now));
        self.words.retain(|words| Arc::strong_count(words) > 1);
    }

    fn notice(&mut self, notice: Notice) {
        if self.notices.len() < NOTICES_MAX {
            self.notices.push(notice);
        }
    }
}
