//! The readings that the edge has not acknowledged.
//! - A reading gets its time before it first leaves, and keeps it, so that a resend is the same reading.
//! - A base is a status that the edge has acknowledged in this session, and a resend is never a delta.

use super::{Counts, Error, Host, NAME_BYTES_MAX, Settings};
use crate::{
    FragmentSize, Head, Key, Kind,
    delta::{self, Base},
    tlv::{Item, Items, Value, Writer, flag, integer, tag},
};

const FOLD_WITHIN_MS: u64 = 100;
const PATIENCE_MS: (u64, u64) = (300, 15_000);
const TRIP_FIRST_MS: u64 = 500;

/// A reading.
#[derive(Clone, Copy, Debug)]
pub struct Status<'a> {
    /// The device behind the node that took it, or `""` for the node itself.
    pub unit: &'a str,
    /// Each value, with its name's place among the words.
    pub values: &'a [Item<'a>],
    /// When it was taken, if the device has a clock of its own. Otherwise it is now, by the edge's clock.
    pub utc_ms: Option<u64>,
    /// The lesser goes first.
    pub priority: u8,
    /// After this long it is worthless, and is counted and no longer sent.
    pub stale_after_ms: Option<u32>,
}

impl<'a> Status<'a> {
    /// The node's own, taken now, and kept until the edge has it.
    pub fn new(values: &'a [Item<'a>]) -> Self {
        Self { unit: "", values, utc_ms: None, priority: 3, stale_after_ms: None }
    }
}

#[derive(Clone, Copy, Default)]
struct Slot<const BYTES: usize> {
    /// A slot that is not held still shows its last reading, for the next to be folded into.
    is_held: bool,
    id: u64,
    taken_ms: u64,
    utc_ms: Option<u64>,
    priority: u8,
    stale_after_ms: Option<u32>,
    sendings: u8,
    frames: u8,
    /// When it left, while that sending is awaited.
    sent_ms: Option<u64>,
    payload: Writer<BYTES>,
}

pub(super) struct Outbox<const SLOTS: usize, const BYTES: usize> {
    slots: [Slot<BYTES>; SLOTS],
    size: FragmentSize,
    trip_ms: u64,
    base: Option<(u64, Base)>,
    /// The status that is to be the next base.
    offered: Option<(u64, Base)>,
}

impl<const SLOTS: usize, const BYTES: usize> Default for Outbox<SLOTS, BYTES> {
    fn default() -> Self {
        let (size, base, offered) = Default::default();
        Self { slots: [Slot::default(); SLOTS], size, trip_ms: TRIP_FIRST_MS, base, offered }
    }
}

impl<const SLOTS: usize, const BYTES: usize> Outbox<SLOTS, BYTES> {
    pub(super) fn waiting(&self) -> usize {
        self.slots.iter().filter(|slot| slot.is_held).count()
    }

    /// Says whether the reading is kept, and not folded.
    pub(super) fn add(
        &mut self,
        status: &Status<'_>,
        id: u64,
        now_ms: u64,
        settings: &Settings<'_>,
        counts: &mut Counts,
    ) -> Result<bool, Error> {
        let &Status { unit, values, utc_ms, priority, stale_after_ms } = status;
        let is_wrong =
            |item: &Item<'_>| usize::from(item.0) >= settings.words.len() || matches!(item.1, Value::Delta(_));
        if unit.len() > NAME_BYTES_MAX || values.is_empty() || values.iter().any(is_wrong) {
            return Err(Error::Invalid);
        }
        let named = (!unit.is_empty()).then_some((tag::UNIT, Value::Text(unit)));
        let payload = Writer::of(named.into_iter().chain(values.iter().copied())).map_err(|_| Error::TooLarge)?;
        let new =
            Slot { is_held: true, id, taken_ms: now_ms, utc_ms, priority, stale_after_ms, payload, ..Slot::default() };
        if settings.fold_within.is_some_and(|tolerance| self.folds(&new, tolerance)) {
            counts.folded += 1;
            return Ok(false);
        }
        self.drop_stale(now_ms, counts);
        *self.slots.iter_mut().filter(|slot| !slot.is_held).min_by_key(|slot| slot.id).ok_or(Error::Full)? = new;
        Ok(true)
    }

    /// Says how many readings that frees.
    pub(super) fn handle_ack(&mut self, first: u64, bits: u64, now_ms: u64) -> u64 {
        let is_named = |id: u64| id.checked_sub(first).is_some_and(|bit| bit < 64 && bits >> bit & 1 == 1);
        if let Some(offered) = self.offered.take_if(|(id, _)| is_named(*id)) {
            self.base = Some(offered);
        }
        let mut freed = 0;
        for slot in self.slots.iter_mut().filter(|slot| slot.is_held && is_named(slot.id)) {
            (slot.is_held, freed) = (false, freed + 1);
            if let (1, Some(sent_ms)) = (slot.sendings, slot.sent_ms) {
                self.trip_ms = (self.trip_ms * 7 + now_ms.saturating_sub(sent_ms)) / 8;
                (0..slot.frames).for_each(|_| self.size.handle_clean());
            }
        }
        freed
    }

    pub(super) fn handle_nack(&mut self, id: u64) {
        if let Some(slot) = self.slots.iter_mut().find(|slot| slot.is_held && slot.id == id) {
            (slot.sent_ms, self.base) = (None, None);
        }
    }

    /// Whatever was under way may be lost, and the bases too.
    pub(super) fn start_over(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.sent_ms = None);
        (self.base, self.offered) = (None, None);
    }

    /// Sends what is due, if there is a key to sign it, and says when to look again.
    pub(super) fn poll(
        &mut self,
        key: Option<Key>,
        epoch_ms: Option<u64>,
        settings: &Settings<'_>,
        counts: &mut Counts,
        host: &mut impl Host,
    ) -> u64 {
        self.drop_stale(host.uptime_ms(), counts);
        let Some(key) = key else { return u64::MAX };
        let first_patience = (self.trip_ms * 2).max(PATIENCE_MS.0) + u64::from(settings.ack_wait_ms);
        let due_ms = |slot: &Slot<BYTES>| {
            let patience = (first_patience << slot.sendings.saturating_sub(1).min(6)).min(PATIENCE_MS.1);
            slot.sent_ms.filter(|_| slot.is_held).map(|sent_ms| sent_ms + patience)
        };
        let now = host.uptime_ms();
        for slot in &mut self.slots {
            slot.sent_ms = slot.sent_ms.filter(|_| due_ms(slot).is_some_and(|due| now < due));
        }
        for _ in self.slots.iter().filter(|slot| slot.sent_ms.is_some()).count()..settings.window {
            let may_go =
                |slot: &Slot<BYTES>| slot.is_held && slot.sent_ms.is_none() && slot.utc_ms.or(epoch_ms).is_some();
            let ready = (0..SLOTS).filter(|place| may_go(&self.slots[*place]));
            let Some(place) = ready.min_by_key(|place| (self.slots[*place].priority, self.slots[*place].id)) else {
                break;
            };
            counts.resent += u64::from(self.slots[place].sendings > 0);
            self.send(place, &key, epoch_ms.unwrap_or_default(), settings.deltas, host);
        }
        self.slots.iter().filter_map(due_ms).min().unwrap_or(u64::MAX)
    }

    fn send(&mut self, place: usize, key: &Key, epoch_ms: u64, deltas: bool, host: &mut impl Host) {
        let is_first = self.slots[place].sendings == 0;
        let short = if is_first && deltas { self.shorten(place) } else { None };
        let slot = &mut self.slots[place];
        if !is_first {
            self.size.handle_loss();
            self.offered.take_if(|(id, _)| *id == slot.id);
        }
        let time_ms = *slot.utc_ms.get_or_insert(epoch_ms.saturating_add(slot.taken_ms));
        let head =
            Head { priority: slot.priority, retries: slot.sendings, ..Head::new(Kind::Status, slot.id, time_ms) };
        let message = short.as_ref().map_or(slot.payload.bytes(), Writer::bytes);
        slot.frames = self.size.send(head, message, key, |frame| host.send(frame)) as u8;
        (slot.sendings, slot.sent_ms) = (slot.sendings.saturating_add(1), Some(host.uptime_ms()));
    }

    /// The status as deltas or, if the base is too far from it, marked as the next base.
    fn shorten(&mut self, place: usize) -> Option<Base> {
        let Slot { id, payload, .. } = &self.slots[place];
        let (base_id, base) = self.base.as_ref().map_or((*id, Items::default()), |(id, base)| (*id, base.items()));
        if self.offered.is_none() && payload.items().any(|item| delta::shorten(item, base).is_none()) {
            let marked = Base::of(payload.items().chain([flag(tag::KEEP)])).ok()?;
            self.offered = Some((*id, marked));
            return Some(marked);
        }
        let items = payload.items().map(|item| delta::shorten(item, base).unwrap_or(item));
        let short = Base::of(items.chain([integer(tag::BASE, id.wrapping_sub(base_id) as i64)])).ok()?;
        (short.bytes().len() < payload.bytes().len()).then_some(short)
    }

    fn drop_stale(&mut self, now_ms: u64, counts: &mut Counts) {
        for slot in self.slots.iter_mut().filter(|slot| slot.is_held) {
            if slot.stale_after_ms.is_some_and(|after| now_ms >= slot.taken_ms + u64::from(after)) {
                (slot.is_held, counts.stale) = (false, counts.stale + 1);
                self.offered.take_if(|(id, _)| *id == slot.id);
            }
        }
    }

    fn folds(&self, new: &Slot<BYTES>, tolerance: u32) -> bool {
        let items = new.payload.items();
        let of_unit = self.slots.iter().filter(|slot| slot.payload.items().get(tag::UNIT) == items.get(tag::UNIT));
        let is_near = |(a, b): (Item<'_>, Item<'_>)| match (a.1, b.1) {
            (Value::Number(x, p), Value::Number(y, q)) => (a.0, p) == (b.0, q) && x.abs_diff(y) <= tolerance.into(),
            _ => a == b,
        };
        of_unit.max_by_key(|slot| slot.id).is_some_and(|last| {
            let apart =
                new.utc_ms.zip(last.utc_ms).map_or(new.taken_ms.abs_diff(last.taken_ms), |(a, b)| a.abs_diff(b));
            apart < FOLD_WITHIN_MS
                && (last.priority, last.stale_after_ms) == (new.priority, new.stale_after_ms)
                && last.payload.items().count() == items.count()
                && last.payload.items().zip(items).all(is_near)
        })
    }
}
