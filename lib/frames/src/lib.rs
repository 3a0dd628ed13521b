//! Binary frames for small devices on narrow links, as `docs/frames.md` specifies them.
//! Nothing here allocates or needs the standard library, and no input makes it panic.
//!
//! A device's program needs [`node`]. The rest is the codec, which the edge shares.
#![no_std]

pub mod delta;
mod fragments;
mod frame;
mod key;
pub mod node;
mod stream;
pub mod tlv;

pub use fragments::{FRAGMENTS_MAX, FragmentSize, Inconsistent, MESSAGE_BYTES_MAX, Reassembly};
pub use frame::{FRAME_BYTES_MAX, Frame, Head, Kind, OVERHEAD_BYTES, PAYLOAD_BYTES_MAX, Refusal};
pub use key::{Key, SessionKeys};
pub use stream::{Deframer, FAILURES_BEFORE_SYNC, Found, scan_datagram};

/// What a handshake carries, written as any other number is, so that a wrong byte order shows.
pub const ORDER_MARK: i64 = 0x0102_0304;
