//! What reaches a dispatcher: a peer's reply, under its MQTT topic, or a nudge from the desk. Either may be lost.

use std::sync::Arc;

use gapless_commands::Key;
use gapless_model::{DeviceId, Digest, Downlink, Downward, Timestamp};
use gapless_service::{Budget, Share};
use gapless_wire::topic;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Peers are dealt into this many shards by name, and each shard has one dispatcher.
pub const SHARDS: u16 = 12;
/// Past this, signals are dropped.
const QUEUED_BYTES_MAX: u32 = 64 << 20;
/// A longer entry is left for the dispatcher to read from the store.
const NUDGE_ENTRY_BYTES_MAX: usize = 32 << 10;
const NUDGE: &str = "nudge";
pub(crate) const OLD: &str = "old ";

/// The way to dispatchers. It never waits.
pub type Signals = Arc<dyn Downlink>;

/// The shard that a signal is for.
pub fn shard_of(signal: &Downward) -> Option<u16> {
    match signal.topic.strip_prefix(NUDGE) {
        Some(shard) => shard.parse().ok(),
        None => topic::parse(topic::split_via(&signal.topic).0).map(|(peer, _)| shard(&peer)),
    }
}

/// Of a signal that was sent before its shard came to this dispatcher, only a plain device's word on a command matters.
pub fn as_old_news(Downward { topic, payload }: Downward) -> Option<Downward> {
    gapless_commands::names_a_command(&payload).then(|| Downward { topic: format!("{OLD}{topic}"), payload })
}

pub(crate) fn shard(peer: &DeviceId) -> u16 {
    let [high, low, ..] = Digest::of(peer.as_str().as_bytes()).0;
    u16::from_be_bytes([high, low]) % SHARDS
}

/// Word of a new entry. It is signed, since bridges may write the same topic.
pub(crate) struct Nudge {
    pub(crate) previous: Timestamp,
    pub(crate) stamp: Timestamp,
    pub(crate) entry: Vec<u8>,
}

impl Nudge {
    pub(crate) fn signal(&self, shard: u16, key: &Key) -> Downward {
        let entry = if self.entry.len() > NUDGE_ENTRY_BYTES_MAX { &[] } else { &self.entry[..] };
        let body = [&self.previous.0.to_be_bytes(), &self.stamp.0.to_be_bytes(), entry].concat();
        Downward { topic: format!("{NUDGE}{shard}"), payload: key.sign(NUDGE, body) }
    }

    pub(crate) fn read(payload: &[u8], key: &Key) -> Option<Self> {
        let (previous, rest) = key.verify(NUDGE, payload)?.split_first_chunk()?;
        let (stamp, entry) = rest.split_first_chunk()?;
        let [previous, stamp] = [previous, stamp].map(|bytes| Timestamp(i64::from_be_bytes(*bytes)));
        Some(Self { previous, stamp, entry: entry.into() })
    }
}

/// The signals that wait for one dispatcher.
pub struct Inbox(pub(crate) UnboundedReceiver<(Downward, Share)>);

struct Slot(UnboundedSender<(Downward, Share)>, Budget);

/// The two ends of a dispatcher's queue.
pub fn inbox() -> (Signals, Inbox) {
    let (sender, receiver) = unbounded_channel();
    (Arc::new(Slot(sender, Budget::new(QUEUED_BYTES_MAX))), Inbox(receiver))
}

impl Downlink for Slot {
    fn offer(&self, signal: Downward) {
        match self.1.try_take(size_of::<Downward>() + signal.topic.len() + signal.payload.len()) {
            Some(share) => drop(self.0.send((signal, share))),
            None => metrics::counter!("gapless_command_signals_dropped_total").increment(1),
        }
    }
}
