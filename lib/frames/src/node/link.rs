//! A node's session: the handshake, heartbeats and the clock.
//! Nothing but a reset is believed without the session's signature, and a reset can only cause a new handshake.

use super::{Counts, Error, Host, NAME_BYTES_MAX, Settings, Status, commands, outbox::Outbox};
use crate::{
    FAILURES_BEFORE_SYNC, Found, FragmentSize, Frame, Head, Kind, ORDER_MARK, PAYLOAD_BYTES_MAX, Reassembly, Refusal,
    SessionKeys,
    tlv::{Items, Value, WORDS_MAX, Writer, flag, integer, tag},
};

/// The wait for the answer to a hello or a heartbeat doubles from this, four times.
const PATIENCE_FIRST_MS: u64 = 1000;
/// After this many heartbeats with no answer, the session is given up.
const UNANSWERED_MAX: u8 = 4;
/// While the edge does not know the time, it is asked this often.
const ASK_TIME_EVERY_MS: u64 = 5000;

pub(super) struct Link<'a, const SLOTS: usize, const BYTES: usize> {
    pub(super) outbox: Outbox<SLOTS, BYTES>,
    pub(super) counts: Counts,
    pub(super) is_open: bool,
    pub(super) refusal: Option<Refusal>,
    settings: Settings<'a>,
    keys: Option<SessionKeys>,
    last_id: u64,
    /// The id of the hello or heartbeat whose answer is awaited, and when it left.
    asked: Option<(u64, u64)>,
    unanswered: u8,
    ask_at_ms: u64,
    /// The start of the edge whose commands are remembered, and the name of that memory.
    memory: Option<(i64, i64)>,
    /// The time of day at an uptime of zero.
    epoch_ms: Option<u64>,
    failures: u8,
    reassembly: Reassembly<BYTES>,
}

impl<'a, const SLOTS: usize, const BYTES: usize> Link<'a, SLOTS, BYTES> {
    pub(super) fn new(settings: Settings<'a>, boot: u64) -> Result<Self, Error> {
        let Settings { name, key, words, .. } = settings;
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) || name.contains('/') || words.len() > WORDS_MAX {
            return Err(Error::Invalid);
        }
        let (outbox, counts, is_open, refusal, keys, asked) = Default::default();
        let (unanswered, ask_at_ms, memory, epoch_ms, failures, reassembly) = Default::default();
        let last_id = key.first_id(name, boot);
        let link = Self {
            outbox,
            counts,
            is_open,
            refusal,
            settings,
            keys,
            last_id,
            asked,
            unanswered,
            ask_at_ms,
            memory,
            epoch_ms,
            failures,
            reassembly,
        };
        link.hello().map(|_| link)
    }

    pub(super) fn record(&mut self, status: &Status<'_>, now_ms: u64) -> Result<(), Error> {
        let is_kept = self.outbox.add(status, self.last_id + 1, now_ms, &self.settings, &mut self.counts)?;
        self.last_id += u64::from(is_kept);
        Ok(())
    }

    pub(super) fn utc_ms(&self, now_ms: u64) -> Option<u64> {
        self.epoch_ms.map(|epoch| epoch.saturating_add(now_ms))
    }

    pub(super) fn poll(&mut self, host: &mut impl Host) -> u64 {
        let now = host.uptime_ms();
        if now >= self.ask_at_ms {
            if self.keys.is_some() && self.unanswered >= UNANSWERED_MAX {
                self.close();
            }
            self.ask(false, host);
        }
        let key = self.keys.filter(|_| self.is_open).map(|keys| keys.up);
        self.outbox.poll(key, self.epoch_ms, &self.settings, &mut self.counts, host).min(self.ask_at_ms)
    }

    pub(super) fn sleep(&mut self, host: &mut impl Host) {
        if self.is_open {
            self.ask(true, host);
            (self.asked, self.unanswered, self.ask_at_ms) = (None, 0, 0);
        }
    }

    pub(super) fn handle(&mut self, found: Found<'_>, host: &mut impl Host) {
        match found {
            Found::Realigned => self.counts.realignments += 1,
            Found::Damage => {
                (self.counts.damaged, self.failures) =
                    (self.counts.damaged + 1, (self.failures + 1) % FAILURES_BEFORE_SYNC);
                if self.failures == 0 {
                    self.last_id += 1;
                    self.answer(Kind::SyncRequest, self.last_id, host);
                }
            }
            Found::Frame(frame) => {
                self.failures = 0;
                self.handle_frame(&frame, host);
            }
        }
    }

    fn handle_frame(&mut self, frame: &Frame<'_>, host: &mut impl Host) {
        let (head, now) = (frame.head, host.uptime_ms());
        let items = Items::read(frame.payload).unwrap_or_default();
        let is_answer = self.asked.is_some_and(|(id, _)| id == head.id);
        match (head.kind, self.keys) {
            (Kind::Welcome, None) if is_answer && frame.is_signed_by(&self.settings.key) => {
                self.welcome(head, items, now)
            }
            (Kind::Reset, None) if is_answer => {
                self.refusal = Refusal::ALL.into_iter().find(|why| items.integer(tag::REASON) == Some(*why as i64));
            }
            (Kind::Reset, Some(_)) if is_answer => self.close(),
            // It may be late or forged, so a heartbeat finds out.
            (Kind::Reset, Some(_)) if self.asked.is_none() => self.ask_at_ms = now,
            (_, Some(keys)) if frame.is_signed_by(&keys.down) => match head.kind {
                Kind::Ack if is_answer => {
                    self.set_clock(head.time_ms, now);
                    let period = u64::from(self.settings.heartbeat_seconds.max(1)) * 1000;
                    let pause = if self.epoch_ms.is_some() { period } else { period.min(ASK_TIME_EVERY_MS) };
                    (self.is_open, self.unanswered, self.ask_at_ms) = (true, 0, now + pause);
                }
                Kind::Ack => {
                    let bits = items.integer(tag::BITS).unwrap_or_default() as u64;
                    self.counts.acknowledged += self.outbox.handle_ack(head.id, bits, now);
                }
                Kind::Nack => self.outbox.handle_nack(head.id),
                Kind::SyncRequest => {
                    self.answer(Kind::Sync, head.id, host);
                    self.outbox.start_over();
                }
                Kind::Command => self.command(frame, keys, host),
                _ => {}
            },
            _ => {}
        }
    }

    fn welcome(&mut self, head: Head, items: Items<'_>, now_ms: u64) {
        let [Some(ORDER_MARK), Some(nonce), Some(edge)] = [tag::ORDER, tag::NONCE, tag::EDGE].map(|t| items.integer(t))
        else {
            return;
        };
        if self.memory.is_none_or(|(remembered, _)| remembered != edge) {
            self.memory = Some((edge, nonce));
        }
        self.set_clock(head.time_ms, now_ms);
        self.keys = Some(self.settings.key.session(head.id, nonce as u64));
        (self.refusal, self.unanswered, self.ask_at_ms) = (None, 0, now_ms);
        self.outbox.start_over();
    }

    /// The edge read its clock between the question and now. Ours moves only as far as that proves it wrong.
    fn set_clock(&mut self, edge_ms: u64, now_ms: u64) {
        if let Some((_, asked_ms)) = self.asked.take().filter(|_| edge_ms > 0) {
            let (least, most) = (edge_ms.saturating_sub(now_ms), edge_ms.saturating_sub(asked_ms));
            self.epoch_ms = Some(self.epoch_ms.map_or(least.midpoint(most), |epoch| epoch.max(least).min(most)));
        }
    }

    fn command(&mut self, frame: &Frame<'_>, keys: SessionKeys, host: &mut impl Host) {
        let (memory, words) = (self.memory.unwrap_or_default().1, self.settings.words.len());
        if frame.head.total == 1 {
            return commands::handle(frame.head, frame.payload, memory, words, &keys.up, host);
        }
        let displaced = self.reassembly.displaced_by(&frame.head);
        let whole = self.reassembly.add(frame);
        if let Ok(Some(message)) = whole {
            commands::handle(frame.head, message, memory, words, &keys.up, host);
        }
        for id in displaced.into_iter().chain(whole.err().map(|_| frame.head.id)) {
            self.counts.reassembly_failures += 1;
            self.answer(Kind::Nack, id, host);
        }
    }

    fn close(&mut self) {
        (self.keys, self.is_open, self.asked, self.unanswered, self.ask_at_ms) = (None, false, None, 0, 0);
    }

    /// Sends a heartbeat or, with no session, a hello.
    fn ask(&mut self, is_asleep: bool, host: &mut impl Host) {
        let (now, id) = (host.uptime_ms(), self.last_id + 1);
        let (kind, key, payload) = match self.keys {
            Some(keys) => (Kind::Heartbeat, keys.up, self.heartbeat(is_asleep, now)),
            None => (Kind::Hello, self.settings.key, self.hello()),
        };
        let payload = payload.unwrap_or_default();
        host.send(Head::new(kind, id, now).write(payload.bytes(), &key, &mut [0; crate::FRAME_BYTES_MAX]));
        // An id is as good as random, so nodes that lost the edge together do not return together.
        let patience = PATIENCE_FIRST_MS << self.unanswered.min(4);
        (self.last_id, self.asked, self.ask_at_ms) = (id, Some((id, now)), now + patience + id % (patience / 4));
        self.unanswered = self.unanswered.saturating_add(1);
    }

    fn hello(&self) -> Result<Writer<PAYLOAD_BYTES_MAX>, Error> {
        let Settings { name, words, heartbeat_seconds, ack_wait_ms, .. } = self.settings;
        let items = [
            integer(tag::ORDER, ORDER_MARK),
            (tag::NAME, Value::Text(name)),
            integer(tag::ROOM, BYTES as i64),
            integer(tag::WAIT, ack_wait_ms.into()),
            integer(tag::PERIOD, heartbeat_seconds.into()),
        ];
        let words = words.iter().map(|word| (tag::WORD, Value::Text(word)));
        Writer::of(items.into_iter().chain(words)).map_err(|_| Error::TooLarge)
    }

    fn heartbeat(&self, is_asleep: bool, now_ms: u64) -> Result<Writer<PAYLOAD_BYTES_MAX>, Error> {
        let count = |tag, count: u64| (count > 0).then(|| integer(tag, count as i64));
        let items = [
            self.memory.map(|(_, name)| integer(tag::MEMORY, name)),
            self.utc_ms(now_ms).map(|utc| integer(tag::UTC, utc as i64)),
            count(tag::STALE, self.counts.stale),
            count(tag::FOLDED, self.counts.folded),
            is_asleep.then(|| flag(tag::ASLEEP)),
        ];
        Writer::of(items.into_iter().flatten()).map_err(|_| Error::TooLarge)
    }

    /// A frame with no payload.
    fn answer(&self, kind: Kind, id: u64, host: &mut impl Host) {
        if let Some(keys) = self.keys {
            FragmentSize::default()
                .send(Head::new(kind, id, host.uptime_ms()), &[], &keys.up, |frame| host.send(frame));
        }
    }
}
