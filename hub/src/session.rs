//! What the edge knows of its nodes, and the frames that wait to go to them.

use std::{sync::Arc, time::Duration};

use compact_str::CompactString;
use foldhash::HashMap;
use gapless_frames::{
    FragmentSize, Head, Key, OVERHEAD_BYTES, SessionKeys,
    delta::Base,
    tlv::{Item, Writer},
};
use gapless_model::DeviceId;

use crate::{
    Route,
    window::{Acks, Window},
};

/// Room for the longest payload that is no command.
const ANSWER_BYTES_MAX: usize = 32;

/// Nodes with the same firmware share theirs.
pub(crate) type Words = Arc<[CompactString]>;

pub(crate) struct Session {
    pub(crate) name: DeviceId,
    pub(crate) nonce: u64,
    pub(crate) keys: SessionKeys,
    pub(crate) words: Words,
    /// The longest message that the node takes.
    pub(crate) room: usize,
    pub(crate) ack_wait: Duration,
    /// It ends after this long with no heartbeat.
    pub(crate) lasts: Duration,
    pub(crate) heard_at: Duration,
    /// Of the hello, and then of the latest heartbeat, so that none counts twice.
    pub(crate) heard_id: u64,
    pub(crate) clock: Clock,
    pub(crate) window: Window,
    pub(crate) acks: Acks,
    /// The newest first. The one before it is still in use until the node hears that the newest has come.
    pub(crate) bases: Option<Box<[(u64, Base); 2]>>,
    pub(crate) size: FragmentSize,
}

/// When the edge's uptime was `at`, the node's had reached `node_ms` at least, since a heartbeat that said so had
/// arrived. A deadline that is counted from there is never late, however long any frame took.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    pub(crate) node_ms: u64,
    pub(crate) at: Duration,
}

impl Clock {
    /// The least that the node's uptime is by then, even if its clock runs 1 % slow.
    pub(crate) fn least_at(self, then: Duration) -> u64 {
        let ahead_ms = then.saturating_sub(self.at).as_millis() as u64;
        self.node_ms.saturating_add(ahead_ms - ahead_ms.div_ceil(100))
    }
}

/// A route has one session, and so has a name.
pub(crate) struct Sessions<R> {
    pub(crate) by_route: HashMap<R, Box<Session>>,
    pub(crate) routes: HashMap<DeviceId, R>,
}

impl<R: Route> Sessions<R> {
    pub(crate) fn named(&mut self, name: &DeviceId) -> Option<(R, &mut Session)> {
        let route = *self.routes.get(name)?;
        Some((route, self.by_route.get_mut(&route)?))
    }
}

/// Frames on their way out. It is emptied at each poll.
pub(crate) struct Outgoing<R> {
    pub(crate) bytes: Vec<u8>,
    pub(crate) frames: Vec<(R, usize)>,
}

impl<R> Outgoing<R> {
    pub(crate) fn push(&mut self, route: R, frame: &[u8]) {
        self.bytes.extend_from_slice(frame);
        self.frames.push((route, frame.len()));
    }

    pub(crate) fn answer(&mut self, route: R, head: Head, items: &[Item<'_>], key: &Key) {
        let payload = Writer::<ANSWER_BYTES_MAX>::of(items.iter().copied()).expect("an answer is a few numbers");
        self.push(route, head.write(payload.bytes(), key, &mut [0; OVERHEAD_BYTES + ANSWER_BYTES_MAX]));
    }
}
