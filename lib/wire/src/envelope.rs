//! What every message, and every state file of the spool, is wrapped in:
//! a version, a kind, a CRC-32, and a [postcard](postcard) body that zstd has compressed if that made it shorter.

use std::{borrow::Cow, cell::RefCell};

use gapless_model::Refusal;
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

const VERSION: u8 = 1;
const COMPRESSED: u8 = 0x80;
const HEADER_BYTES: usize = 6;
/// Below this, zstd's own framing costs more than it saves.
const COMPRESS_FROM_BYTES: usize = 96;
const LEVEL: i32 = 1;

/// The longest body of a message, before compression.
pub const BODY_BYTES_MAX: usize = gapless_model::PAYLOAD_BYTES_MAX - HEADER_BYTES;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(LEVEL).expect("a level of zstd's"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// What an envelope holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An [`Uplink`](crate::Uplink).
    Batch = 1,
    /// A [`Receipt`](crate::Receipt).
    Receipt = 2,
    /// A [`Heartbeat`](crate::Heartbeat).
    Heartbeat = 3,
    /// A spool's state.
    SpoolState = 4,
    /// What one of a spool's segments holds.
    SegmentIndex = 5,
    /// A [`Question`](crate::Question).
    Question = 6,
    /// An [`Answer`](crate::Answer).
    Answer = 7,
    /// One of the audit's records in the store.
    Audit = 8,
    /// Commands for a gateway.
    Commands = 16,
    /// What became of them.
    CommandReply = 17,
    /// A page of a gateway's memory of commands.
    CommandMemory = 18,
    /// An entry of the centre's log of commands.
    CommandEntry = 19,
    /// Steps in a command's life.
    CommandSteps = 20,
}

/// Wraps a value.
pub fn seal(kind: Kind, value: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_stdvec(value).expect("our types have lengths that are known beforehand");
    let compressed = (body.len() >= COMPRESS_FROM_BYTES)
        .then(|| COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&body).ok()))
        .flatten()
        .filter(|compressed| compressed.len() < body.len());
    let head = [VERSION, kind as u8 | if compressed.is_some() { COMPRESSED } else { 0 }];
    let body = compressed.unwrap_or(body);
    [&head[..], &checksum(head, &body), &body].concat()
}

/// Checks an envelope and gives its body, for [`parse`].
pub fn open(kind: Kind, bytes: &[u8], body_bytes_max: usize) -> Result<Cow<'_, [u8]>, Refusal> {
    let Some((&[version, flags, ref sum @ ..], body)) = bytes.split_first_chunk::<HEADER_BYTES>() else {
        return Err(Refusal::malformed("too short to be a gateway's message"));
    };
    if checksum([version, flags], body) != *sum {
        return Err(Refusal::malformed("the checksum is wrong: it is damaged, or not a gateway's message"));
    }
    if version != VERSION {
        return Err(Refusal::malformed(format!("it is in format {version} and this version reads {VERSION}: upgrade")));
    }
    if flags & !COMPRESSED != kind as u8 {
        return Err(Refusal::malformed(format!("it is of kind {}, where {kind:?} belongs", flags & !COMPRESSED)));
    }
    let length = match flags & COMPRESSED {
        0 => body.len(),
        _ => zstd::zstd_safe::get_frame_content_size(body).ok().flatten().unwrap_or(0).try_into().unwrap_or(usize::MAX),
    };
    if length > body_bytes_max {
        return Err(Refusal::too_large("bytes once unpacked", length, body_bytes_max));
    }
    if flags & COMPRESSED == 0 {
        return Ok(body.into());
    }
    let body = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(body, length));
    body.map(Cow::Owned).map_err(|error| Refusal::malformed(format!("it cannot be unpacked: {error}")))
}

/// Reads a body. Bytes after the value are passed over, so that a later version can add fields at the end.
pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Refusal> {
    postcard::from_bytes(body).map_err(|error| Refusal::malformed(format!("its body cannot be read: {error}")))
}

/// Whether the envelope is whole, but in a format that only a later version reads.
pub fn is_newer(bytes: &[u8]) -> bool {
    let parts = bytes.split_first_chunk::<HEADER_BYTES>();
    parts
        .is_some_and(|(&[version, flags, sum @ ..], body)| version > VERSION && checksum([version, flags], body) == sum)
}

fn checksum(head: [u8; 2], body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&head);
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}
