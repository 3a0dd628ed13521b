//! Finds frames in bytes, however they are split, joined or damaged.
//! Only one byte is given up at a time, so a false or damaged header hides no frame that comes after it.

use crate::{
    FRAME_BYTES_MAX, Frame, OVERHEAD_BYTES,
    frame::{Fault, MAGIC},
};

/// After this many CRC failures in a row, the sender is asked for a sync frame.
pub const FAILURES_BEFORE_SYNC: u8 = 3;
/// The start of a frame is given up when nothing has followed it for this long, since its length may be wrong.
const GAP_MS: u64 = 500;

/// What a scan comes upon.
#[derive(Clone, Copy, Debug)]
pub enum Found<'a> {
    /// A frame.
    Frame(Frame<'a>),
    /// What began as a frame had a wrong CRC, or no end.
    Damage,
    /// Bytes were skipped, and the frame that comes next is sound.
    Realigned,
}

/// Reads one stream.
pub struct Deframer {
    held: [u8; FRAME_BYTES_MAX],
    length: usize,
    fed_ms: u64,
    is_lost: bool,
}

impl Default for Deframer {
    fn default() -> Self {
        Self { held: [0; FRAME_BYTES_MAX], length: 0, fed_ms: 0, is_lost: false }
    }
}

impl Deframer {
    /// Takes the stream's next bytes. With none, it only looks whether a frame has stalled.
    pub fn feed(&mut self, mut bytes: &[u8], now_ms: u64, mut found: impl FnMut(Found<'_>)) {
        if bytes.is_empty() && now_ms >= self.stalls_at_ms() {
            scan(&self.held[..core::mem::take(&mut self.length)], true, &mut self.is_lost, &mut found);
        }
        while !bytes.is_empty() {
            let (taken, rest) = bytes.split_at(bytes.len().min(FRAME_BYTES_MAX - self.length));
            let end = self.length + taken.len();
            self.held[self.length..end].copy_from_slice(taken);
            let used = scan(&self.held[..end], false, &mut self.is_lost, &mut found);
            self.held.copy_within(used..end, 0);
            (self.length, self.fed_ms, bytes) = (end - used, now_ms, rest);
        }
    }

    /// When the part of a frame that it holds is given up. With none, never.
    pub fn stalls_at_ms(&self) -> u64 {
        if self.length == 0 { u64::MAX } else { self.fed_ms.saturating_add(GAP_MS) }
    }
}

/// Reads a datagram, which holds whole frames.
pub fn scan_datagram(bytes: &[u8], mut found: impl FnMut(Found<'_>)) {
    scan(bytes, true, &mut false, &mut found);
}

/// Gives how many bytes it is done with.
fn scan(bytes: &[u8], is_end: bool, is_lost: &mut bool, found: &mut impl FnMut(Found<'_>)) -> usize {
    let mut at = 0;
    while at < bytes.len() {
        match Frame::read(&bytes[at..]) {
            Ok(frame) => {
                if core::mem::take(is_lost) {
                    found(Found::Realigned);
                }
                found(Found::Frame(frame));
                at += OVERHEAD_BYTES + frame.payload.len();
                continue;
            }
            Err(Fault::Short) if !is_end => break,
            Err(Fault::Short | Fault::Crc) => found(Found::Damage),
            Err(Fault::Noise) => {}
        }
        *is_lost = true;
        at += 1 + bytes[at + 1..].iter().take_while(|byte| **byte != MAGIC).count();
    }
    at
}
