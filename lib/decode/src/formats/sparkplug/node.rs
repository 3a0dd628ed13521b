//! What is remembered of one edge node between its messages.
//! - Held data is released only to a birth that can be trusted to use the same aliases: no death between them, the
//!   same `bdSeq` where it is known, no alias that has changed its meaning, and not much later.
//! - Data that is no longer held is still in quarantine.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compact_str::CompactString;
use gapless_model::{Quarantined, Timestamp};

use super::{birth::Birth, frame::Frame};
use crate::SequenceGap;

/// A node is asked for a rebirth no more often than this.
const REBIRTH_EVERY: Duration = Duration::from_secs(10);
/// The longer data waits, the likelier it is that a death went unseen.
const HELD_FOR: Duration = Duration::from_secs(5 * 60);
/// Past this, a node's further data is only quarantined.
const HELD_BYTES_MAX: usize = 4_000_000;
/// A `seq` this little behind is a repeat or a straggler, not a lap of losses.
const BEHIND_MAX: u8 = 16;
/// About what a node, a device or a held message costs besides its text.
const OVERHEAD_BYTES: usize = 1024;

/// The node itself, or one of its devices.
#[derive(Debug, Default)]
struct Publisher {
    birth: Option<Arc<Birth>>,
    /// Its birth is from before the node's latest, so it serves only to compare the next one with.
    superseded: bool,
    born_at: Option<Timestamp>,
    dead: bool,
    held: Vec<Quarantined>,
}

#[derive(Debug)]
pub(super) struct Node {
    session: Option<u64>,
    dead: bool,
    born_at: Option<Timestamp>,
    last_seq: Option<(u8, Timestamp)>,
    asked_at: Option<Timestamp>,
    publishers: BTreeMap<CompactString, Publisher>,
    held_bytes: usize,
    publisher_bytes: usize,
    pub(super) heard_at: Timestamp,
}

impl Node {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            session: None,
            dead: false,
            born_at: None,
            last_seq: None,
            asked_at: None,
            publishers: BTreeMap::new(),
            held_bytes: 0,
            publisher_bytes: 0,
            heard_at: now,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.publisher_bytes + self.held_bytes
    }

    /// Whether a message from before the latest birth is being decoded again, as in a replay from quarantine.
    pub(super) fn is_past(&self, device: &str, arrival: Timestamp) -> bool {
        let born_at = self.publishers.get(device).and_then(|publisher| publisher.born_at);
        Some(arrival) < self.born_at.max(born_at)
    }

    pub(super) fn birth_of(&self, device: &str) -> Option<Arc<Birth>> {
        self.publishers.get(device).filter(|publisher| !publisher.superseded)?.birth.clone()
    }

    /// Records a birth, and releases the held data that it explains.
    pub(super) fn handle_birth(&mut self, now: Timestamp, frame: &Frame<'_>, birth: Arc<Birth>) -> Vec<Quarantined> {
        if frame.device.is_empty() {
            if self.born_at.is_some() && self.session != frame.session() {
                self.forget_publishers();
            }
            self.publishers.values_mut().for_each(|publisher| publisher.superseded = true);
            (self.session, self.born_at, self.dead) = (frame.session(), Some(now), false);
        }
        let successor = Publisher { birth: Some(birth.clone()), born_at: Some(now), ..Publisher::default() };
        let mut former = self.replace(frame.device, successor);
        let is_trusted = former.birth.is_none_or(|former| former.agrees_with(&birth));
        former.held.retain(|item| is_trusted && now.since(item.arrival.at) <= HELD_FOR);
        former.held
    }

    pub(super) fn handle_death(&mut self, frame: &Frame<'_>) {
        if !frame.device.is_empty() {
            self.replace(frame.device, Publisher { dead: true, ..Publisher::default() });
        } else if self.session.zip(frame.session()).is_none_or(|(ours, its)| ours == its) {
            // With another number it is the will of an earlier connection, which a broker may publish late.
            self.forget_publishers();
            (self.dead, self.last_seq) = (true, None);
        }
    }

    /// Follows `seq`, which a node's birth starts anew and its death does not carry.
    pub(super) fn handle_seq(&mut self, now: Timestamp, frame: &Frame<'_>, restarts: bool) -> Option<SequenceGap> {
        let seq = frame.seq?;
        let last = self.last_seq.filter(|_| !restarts);
        if last.is_some_and(|(last, _)| last.wrapping_sub(seq) <= BEHIND_MAX) {
            return None;
        }
        self.last_seq = Some((seq, now));
        let (last, from) = last?;
        let missing = seq.wrapping_sub(last).wrapping_sub(1);
        (missing > 0).then(|| SequenceGap { node: frame.node.clone(), from, to: now, missing })
    }

    /// Keeps data for the next birth, if that birth could be trusted with it and there is room.
    pub(super) fn hold(&mut self, device: &str, item: Quarantined) {
        if !self.publishers.contains_key(device) {
            self.replace(device, Publisher::default());
        }
        let Some(publisher) = self.publishers.get_mut(device).filter(|publisher| !publisher.dead && !self.dead) else {
            return;
        };
        let expired = publisher.held.partition_point(|held| item.arrival.at.since(held.arrival.at) > HELD_FOR);
        self.held_bytes -= publisher.held.drain(..expired).map(|held| held_bytes(&held)).sum::<usize>();
        if self.held_bytes + held_bytes(&item) <= HELD_BYTES_MAX {
            self.held_bytes += held_bytes(&item);
            publisher.held.push(item);
        }
    }

    /// Whether it is time to ask for a rebirth again.
    pub(super) fn poll_rebirth(&mut self, now: Timestamp) -> bool {
        // Either way round, so that a clock that was set back does not silence us.
        let is_due = self.asked_at.is_none_or(|asked| now.since(asked).max(asked.since(now)) >= REBIRTH_EVERY);
        if is_due {
            self.asked_at = Some(now);
        }
        is_due
    }

    fn replace(&mut self, device: &str, publisher: Publisher) -> Publisher {
        let bytes = |publisher: &Publisher| OVERHEAD_BYTES + publisher.birth.as_ref().map_or(0, |birth| birth.bytes);
        self.publisher_bytes += bytes(&publisher);
        let Some(former) = self.publishers.insert(device.into(), publisher) else { return Publisher::default() };
        self.publisher_bytes -= bytes(&former);
        self.held_bytes -= former.held.iter().map(held_bytes).sum::<usize>();
        former
    }

    fn forget_publishers(&mut self) {
        self.publishers.clear();
        (self.held_bytes, self.publisher_bytes) = (0, 0);
    }
}

fn held_bytes(item: &Quarantined) -> usize {
    OVERHEAD_BYTES + item.topic.len() + item.payload.len()
}
