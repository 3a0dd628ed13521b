//! Statuses: from fragments to readings, and their acknowledgements.
//! What there is no room for is left unacknowledged, so its node keeps it and sends it again.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, VecDeque},
    time::Duration,
};

use compact_str::format_compact;
use gapless_frames::{
    Frame, Head, Kind, MESSAGE_BYTES_MAX, Reassembly,
    delta::{self, Base},
    tlv::{self, Items, integer, tag},
};
use gapless_model::{DeviceId, Field, Quality, Reading, Refusal, Timestamp, Value};

use crate::{
    Hub, Now, Route,
    session::{Outgoing, Session},
    window::Progress,
};

/// An intake is closed at this size, and past this many of them statuses are not taken.
const INTAKE_BYTES: usize = 64 << 10;
const INTAKES_MAX: usize = 256;
/// Unfinished messages, of all nodes and of one. Past either, the fragment gets a NACK.
const REASSEMBLIES_MAX: (usize, usize) = (1024, 8);
const REASSEMBLY_PATIENCE: Duration = Duration::from_secs(10);

/// What is to be stored together.
pub struct Intake<R> {
    /// In the order in which they came.
    pub readings: Vec<Reading>,
    /// For quarantine.
    pub unreadable: Vec<Unreadable>,
    /// To hand back when the spool has answered.
    pub receipt: Receipt<R>,
    bytes: usize,
}

/// A status that a node signed, and that is no reading.
pub struct Unreadable {
    /// Who sent it.
    pub node: DeviceId,
    /// Its time and its payload, in hex.
    pub text: String,
    /// What is wrong with it.
    pub refusal: Refusal,
}

/// The route, the session's nonce and the id of each status of an intake.
pub struct Receipt<R>(Vec<(R, u64, u64)>);

pub(crate) struct Readings<R> {
    intakes: VecDeque<Intake<R>>,
    /// Each with when its last fragment came.
    reassemblies: BTreeMap<(R, u64), (Duration, Box<Reassembly<MESSAGE_BYTES_MAX>>)>,
    /// With the first id that each is for, since that ack may have gone early.
    acks_due: BinaryHeap<Reverse<(Duration, R, u64)>>,
}

impl<R: Route> Readings<R> {
    pub(crate) fn new() -> Self {
        Self { intakes: VecDeque::new(), reassemblies: BTreeMap::new(), acks_due: BinaryHeap::new() }
    }

    pub(crate) fn poll_timeout(&self) -> Duration {
        self.acks_due.peek().map_or(Duration::MAX, |due| due.0.0)
    }

    /// Says how many unfinished messages that loses.
    pub(crate) fn forget(&mut self, route: R) -> u64 {
        self.reassemblies.extract_if((route, 0)..=(route, u64::MAX), |_, _| true).count() as u64
    }

    fn open_intake(&mut self) -> Option<&mut Intake<R>> {
        if self.intakes.back().is_none_or(|intake| intake.bytes >= INTAKE_BYTES) {
            (self.intakes.len() < INTAKES_MAX).then_some(())?;
            self.intakes.push_back(Intake { readings: vec![], unreadable: vec![], receipt: Receipt(vec![]), bytes: 0 });
        }
        self.intakes.back_mut()
    }

    fn acknowledge(&mut self, route: R, session: &mut Session, id: u64, outgoing: &mut Outgoing<R>, now: Now) {
        if !session.acks.add(id) {
            send_acks(route, session, outgoing, now);
            session.acks.add(id);
        }
        match session.acks.bits {
            u64::MAX => send_acks(route, session, outgoing, now),
            1 => self.acks_due.push(Reverse((now.uptime + session.ack_wait, route, id))),
            _ => {}
        }
    }
}

impl<R: Route> Hub<R> {
    /// The oldest readings that are to be stored.
    pub fn take_intake(&mut self) -> Option<Intake<R>> {
        self.readings.intakes.pop_front()
    }

    /// The spool has that intake on disk, or could not take it.
    pub fn handle_stored(&mut self, Receipt(statuses): Receipt<R>, is_durable: bool, now: Now) {
        self.meter.acknowledged.increment(if is_durable { statuses.len() as u64 } else { 0 });
        for (route, nonce, id) in statuses {
            let Some(session) = self.sessions.by_route.get_mut(&route).filter(|it| it.nonce == nonce) else { continue };
            session.window.set(id, if is_durable { Progress::Stored } else { Progress::New });
            if is_durable {
                self.readings.acknowledge(route, session, id, &mut self.outgoing, now);
            }
        }
    }

    pub(crate) fn send_due_acks(&mut self, now: Now) {
        while self.readings.poll_timeout() <= now.uptime
            && let Some(Reverse((_, route, id))) = self.readings.acks_due.pop()
        {
            if let Some(session) = self.sessions.by_route.get_mut(&route).filter(|it| it.acks.first <= id) {
                send_acks(route, session, &mut self.outgoing, now);
            }
        }
    }

    pub(crate) fn status(&mut self, route: R, frame: &Frame<'_>, now: Now) {
        let (head, Some(session)) = (frame.head, self.sessions.by_route.get_mut(&route)) else { return };
        match session.window.get(head.id) {
            Progress::New if head.total == 1 => self.take(route, head, frame.payload, now),
            Progress::New => self.fragment(route, frame, now),
            Progress::Taken => self.meter.repeats.increment(1),
            Progress::Stored => {
                self.meter.repeats.increment(1);
                self.readings.acknowledge(route, session, head.id, &mut self.outgoing, now);
            }
        }
    }

    pub(crate) fn give_up_stalled_messages(&mut self, now: Now) {
        let stalled = self.readings.reassemblies.extract_if(.., |_, (at, _)| now.uptime >= *at + REASSEMBLY_PATIENCE);
        for (route, id) in stalled.map(|(message, _)| message).collect::<Vec<_>>() {
            self.meter.reassembly_failures.increment(1);
            self.nack(route, id, now);
        }
    }

    fn fragment(&mut self, route: R, frame: &Frame<'_>, now: Now) {
        let (id, all) = (frame.head.id, &mut self.readings.reassemblies);
        let begun = all.remove(&(route, id)).map(|(_, reassembly)| reassembly);
        let has_room =
            all.len() < REASSEMBLIES_MAX.0 && all.range((route, 0)..=(route, u64::MAX)).count() < REASSEMBLIES_MAX.1;
        if let Some(mut reassembly) = begun.or_else(|| has_room.then(Box::default)) {
            self.meter.reassembly_failures.increment(reassembly.displaced_by(&frame.head).is_some().into());
            match reassembly.add(frame) {
                Ok(Some(message)) => return self.take(route, frame.head, message, now),
                Ok(None) => return drop(all.insert((route, id), (now.uptime, reassembly))),
                Err(_) => {}
            }
        }
        self.meter.reassembly_failures.increment(1);
        self.nack(route, id, now);
    }

    fn nack(&mut self, route: R, id: u64, now: Now) {
        if let Some(session) = self.sessions.by_route.get(&route).filter(|it| it.window.get(id) == Progress::New) {
            self.outgoing.answer(route, Head::new(Kind::Nack, id, now.told_ms()), &[], &session.keys.down);
        }
    }

    fn take(&mut self, route: R, head: Head, message: &[u8], now: Now) {
        let Some(session) = self.sessions.by_route.get_mut(&route) else { return };
        let items = Items::read(message).map_err(|_| Refusal::malformed("an item breaks the frame format"));
        let base = match items.as_ref().ok().and_then(|items| items.integer(tag::BASE)) {
            Some(back) => {
                let mut bases = session.bases.iter().flat_map(|bases| bases.iter());
                let Some((_, base)) = bases.find(|(id, _)| *id == head.id.wrapping_sub(back as u64)) else {
                    self.meter.missing_bases.increment(1);
                    return self.nack(route, head.id, now);
                };
                base.items()
            }
            None => Items::default(),
        };
        let Some(intake) = self.readings.open_intake() else { return self.meter.deferred.increment(1) };
        match items.clone().and_then(|items| reading(session, head, items, base, now.wall)) {
            Ok(reading) => {
                intake.bytes += reading.memory();
                intake.readings.push(reading);
            }
            Err(refusal) => {
                let hex: String = message.iter().map(|byte| format!("{byte:02x}")).collect();
                let (node, text) = (session.name.clone(), format!("{} {hex}", head.time_ms));
                intake.bytes += size_of::<Unreadable>() + text.len() + refusal.cause.len();
                intake.unreadable.push(Unreadable { node, text, refusal });
            }
        }
        intake.receipt.0.push((route, session.nonce, head.id));
        session.window.set(head.id, Progress::Taken);
        if let Some(base) = items.ok().filter(|items| items.get(tag::KEEP).is_some()).and_then(|it| Base::of(it).ok()) {
            let bases = session.bases.get_or_insert_default();
            **bases = [(head.id, base), bases[0]];
        }
    }
}

fn send_acks<R>(route: R, session: &mut Session, outgoing: &mut Outgoing<R>, now: Now) {
    let bits = std::mem::take(&mut session.acks.bits);
    if bits != 0 {
        let head = Head::new(Kind::Ack, session.acks.first, now.told_ms());
        outgoing.answer(route, head, &[integer(tag::BITS, bits as i64)], &session.keys.down);
    }
}

fn reading(
    session: &Session,
    head: Head,
    items: Items<'_>,
    base: Items<'_>,
    now: Timestamp,
) -> Result<Reading, Refusal> {
    let device = match items.texts(tag::UNIT).next().unwrap_or_default() {
        "" => session.name.clone(),
        unit => format_compact!("{}/{unit}", session.name).parse()?,
    };
    let field = |item: tlv::Item<'_>| {
        let name = session.words.get(usize::from(item.0));
        let name =
            name.ok_or_else(|| Refusal::malformed(format!("the tag {} is not among the node's words", item.0)))?;
        let value = match delta::restore(item, base).map(|item| item.1) {
            Some(tlv::Value::Number(digits, places)) => number(digits, places),
            Some(tlv::Value::Boolean(is_true)) => Value::Boolean(is_true),
            Some(tlv::Value::Text(text)) => Value::Text(text.into()),
            Some(tlv::Value::Missing) => return Ok(Field { name: name.clone(), value: None, quality: Quality::Bad }),
            Some(tlv::Value::Delta(_)) | None => {
                return Err(Refusal::malformed(format!("{name:?} is a delta from nothing")));
            }
        };
        Ok(Field::good(name.clone(), value))
    };
    let fields = items.worded().map(field).collect::<Result<_, _>>()?;
    let time = Timestamp::from_millis(head.time_ms.try_into().unwrap_or(i64::MAX)).plausible_at(now)?;
    Reading::new(device, time, fields, Some(format_compact!("{:016x}", head.id)), now)
}

/// The same value as its decimal text would give.
fn number(digits: i64, places: u8) -> Value {
    let scale = 10_i64.pow(places.into());
    if digits.unsigned_abs() <= 1 << 53 {
        Value::Number(digits as f64 / scale as f64)
    } else if digits % scale == 0 {
        Value::Integer((digits / scale).into())
    } else {
        Value::Number(format!("{digits}e-{places}").parse().expect("digits and an exponent are a number"))
    }
}
