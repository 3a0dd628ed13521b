//! One frame. Every number is big-endian.
//! The CRC finds accidents and where a frame ends. Only the signature says who wrote it.

use crc::{CRC_16_IBM_3740, Crc, Table};

use crate::Key;

pub(crate) const MAGIC: u8 = 0x5A;
const VERSION: u8 = 1;
const HEADER_BYTES: usize = 8;
const PAYLOAD_AT: usize = 29;
const SIGNATURE_BYTES: usize = 8;
const CRC_BYTES: usize = 2;
const RETRIES_MAX: u8 = 31;
/// Each takes 512 bytes. A microcontroller is short of flash, and an edge of time.
const CRC_TABLES: usize = if cfg!(target_os = "none") { 1 } else { 16 };
static CRC: Crc<u16, Table<CRC_TABLES>> = Crc::<u16, Table<CRC_TABLES>>::new(&CRC_16_IBM_3740);

/// All of a frame but its payload.
pub const OVERHEAD_BYTES: usize = PAYLOAD_AT + SIGNATURE_BYTES + CRC_BYTES;
/// The longest frame.
pub const FRAME_BYTES_MAX: usize = 2048;
/// The longest payload of one frame.
pub const PAYLOAD_BYTES_MAX: usize = FRAME_BYTES_MAX - OVERHEAD_BYTES;

/// A frame's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A node asks for a session.
    Hello = 1,
    /// The edge offers one.
    Welcome,
    /// The edge has no session for a frame, or refuses a hello.
    Reset,
    /// A node is there, and shows its clock.
    Heartbeat,
    /// A reading.
    Status,
    /// The edge has these messages durably.
    Ack,
    /// A message arrived and could not be put together.
    Nack,
    /// Something to do.
    Command,
    /// What became of it.
    Result,
    /// CRCs keep failing.
    SyncRequest,
    /// The answer to that.
    Sync,
}

impl Kind {
    /// In the order of their numbers.
    pub const ALL: [Self; 11] = {
        use Kind::*;
        [Hello, Welcome, Reset, Heartbeat, Status, Ack, Nack, Command, Result, SyncRequest, Sync]
    };
}

/// Why the edge refuses a hello.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The order mark is not [`ORDER_MARK`](crate::ORDER_MARK).
    ByteOrder = 1,
    /// The key is not the one for this name.
    Key,
    /// An item is missing or wrong.
    Malformed,
    /// The edge has all the nodes that it takes.
    Full,
}

impl Refusal {
    /// In the order of their numbers.
    pub const ALL: [Self; 4] = [Self::ByteOrder, Self::Key, Self::Malformed, Self::Full];
}

/// What a frame says of its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// Its type.
    pub kind: Kind,
    /// The message's id or, in an answer, the id of what it answers.
    pub id: u64,
    /// Milliseconds. The type says on which clock.
    pub time_ms: u64,
    /// 0 to 7; the lesser goes first.
    pub priority: u8,
    /// How often it was sent before. It is written as 31 at most.
    pub retries: u8,
    /// This fragment's place, from 0.
    pub index: u16,
    /// How many fragments the message has.
    pub total: u16,
}

impl Head {
    /// Of a whole message that is sent for the first time.
    pub fn new(kind: Kind, id: u64, time_ms: u64) -> Self {
        Self { kind, id, time_ms, priority: 0, retries: 0, index: 0, total: 1 }
    }

    /// Writes the frame. `out` must have room for the payload and [`OVERHEAD_BYTES`].
    pub fn write<'a>(&self, payload: &[u8], key: &Key, out: &'a mut [u8]) -> &'a [u8] {
        assert!(payload.len() <= PAYLOAD_BYTES_MAX, "a longer message goes in fragments");
        let (out, [high, low]) = (&mut out[..OVERHEAD_BYTES + payload.len()], (payload.len() as u16).to_be_bytes());
        out[..HEADER_BYTES].copy_from_slice(&[MAGIC, MAGIC, VERSION << 4 | self.kind as u8, high, low, 0, 0, 0]);
        out[8..16].copy_from_slice(&self.id.to_be_bytes());
        out[16..24].copy_from_slice(&self.time_ms.to_be_bytes());
        out[24] = self.priority.min(7) << 5 | self.retries.min(RETRIES_MAX);
        out[25..27].copy_from_slice(&self.index.to_be_bytes());
        out[27..PAYLOAD_AT].copy_from_slice(&self.total.to_be_bytes());
        let (signed, trailer) = out.split_at_mut(PAYLOAD_AT + payload.len());
        signed[PAYLOAD_AT..].copy_from_slice(payload);
        trailer[..SIGNATURE_BYTES].copy_from_slice(&key.sign(signed).to_be_bytes());
        let (checked, crc) = out.split_at_mut(out.len() - CRC_BYTES);
        crc.copy_from_slice(&CRC.checksum(checked).to_be_bytes());
        out
    }
}

/// A frame whose CRC is right. Nothing in it is to be believed until it [is signed](Self::is_signed_by).
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// What it says of its message.
    pub head: Head,
    /// The message, or a fragment of it.
    pub payload: &'a [u8],
    signed: &'a [u8],
    signature: u64,
}

/// Why bytes do not start with a frame.
pub(crate) enum Fault {
    Noise,
    Short,
    Crc,
}

impl<'a> Frame<'a> {
    /// Whether this key signed it.
    pub fn is_signed_by(&self, key: &Key) -> bool {
        key.sign(self.signed) == self.signature
    }

    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, Fault> {
        let Some(header) = bytes.first_chunk::<HEADER_BYTES>() else {
            return Err(if bytes.iter().take(2).all(|byte| *byte == MAGIC) { Fault::Short } else { Fault::Noise });
        };
        let [MAGIC, MAGIC, form, high, low, 0, 0, 0] = *header else { return Err(Fault::Noise) };
        let kind = *Kind::ALL.get(usize::from(form & 15).wrapping_sub(1)).ok_or(Fault::Noise)?;
        let length = usize::from(u16::from_be_bytes([high, low]));
        if form >> 4 != VERSION || length > PAYLOAD_BYTES_MAX {
            return Err(Fault::Noise);
        }
        let bytes = bytes.get(..OVERHEAD_BYTES + length).ok_or(Fault::Short)?;
        // A CRC of this kind over the bytes and their own CRC is zero.
        if CRC.checksum(bytes) != 0 {
            return Err(Fault::Crc);
        }
        let long = |at: usize| u64::from_be_bytes(core::array::from_fn(|index| bytes[at + index]));
        let short = |at: usize| u16::from_be_bytes([bytes[at], bytes[at + 1]]);
        let (priority, retries) = (bytes[24] >> 5, bytes[24] & RETRIES_MAX);
        let head = Head { kind, id: long(8), time_ms: long(16), priority, retries, index: short(25), total: short(27) };
        let signed = &bytes[..PAYLOAD_AT + length];
        Ok(Self { head, payload: &signed[PAYLOAD_AT..], signed, signature: long(signed.len()) })
    }
}
