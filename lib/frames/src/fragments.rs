//! Messages that are longer than a frame.
//! A message is cut into equal parts, so its id and the number of parts say where each cut is. Fragments of several
//! sendings therefore fit together, unless the number has changed.

use crate::{FRAME_BYTES_MAX, Frame, Head, Key, OVERHEAD_BYTES};

/// The longest message.
pub const MESSAGE_BYTES_MAX: usize = 8192;
/// The most fragments of one.
pub const FRAGMENTS_MAX: usize = 32;
const FRAME_BYTES_FIRST: u16 = 1280;
const FRAME_BYTES_MIN: u16 = 512;
const STEP_BYTES: u16 = 256;
const CLEAN_BEFORE_GROWTH: u8 = 10;
const _: () = assert!(FRAGMENTS_MAX * (FRAME_BYTES_MIN as usize - OVERHEAD_BYTES) >= MESSAGE_BYTES_MAX);

/// How long a sender lets its frames be. It follows how the link treats them.
#[derive(Clone, Copy, Debug)]
pub struct FragmentSize {
    bytes: u16,
    clean: u8,
}

impl Default for FragmentSize {
    fn default() -> Self {
        Self { bytes: FRAME_BYTES_FIRST, clean: 0 }
    }
}

impl FragmentSize {
    /// Of a whole frame.
    pub fn bytes(self) -> usize {
        self.bytes.into()
    }

    /// A frame was answered without being sent again.
    pub fn handle_clean(&mut self) {
        self.clean += 1;
        if self.clean == CLEAN_BEFORE_GROWTH {
            *self = Self { bytes: (self.bytes + STEP_BYTES).min(FRAME_BYTES_MAX as u16), clean: 0 };
        }
    }

    /// A NACK came, or something is sent again.
    pub fn handle_loss(&mut self) {
        *self = Self { bytes: (self.bytes - STEP_BYTES).max(FRAME_BYTES_MIN), clean: 0 };
    }

    /// Gives each frame of a message to `send`, and says how many there were.
    pub fn send(self, head: Head, message: &[u8], key: &Key, mut send: impl FnMut(&[u8])) -> usize {
        let total = message.len().div_ceil(self.bytes() - OVERHEAD_BYTES).max(1);
        let (each, mut out) = (message.len().div_ceil(total), [0; FRAME_BYTES_MAX]);
        for index in 0..total {
            let part = &message[index * each..message.len().min((index + 1) * each)];
            send(Head { index: index as u16, total: total as u16, ..head }.write(part, key, &mut out));
        }
        total
    }
}

/// A fragment has an impossible place, or its message outgrows the room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inconsistent;

/// Puts one message of at most `BYTES` together, from fragments in any order.
pub struct Reassembly<const BYTES: usize> {
    id: u64,
    total: u16,
    /// Zero for a fragment that has not come.
    lengths: [u16; FRAGMENTS_MAX],
    /// Those that have, in their order and with no gaps.
    bytes: [u8; BYTES],
}

impl<const BYTES: usize> Default for Reassembly<BYTES> {
    fn default() -> Self {
        Self { id: 0, total: 0, lengths: [0; FRAGMENTS_MAX], bytes: [0; BYTES] }
    }
}

impl<const BYTES: usize> Reassembly<BYTES> {
    /// The id of the unfinished message that this frame would push out.
    pub fn displaced_by(&self, head: &Head) -> Option<u64> {
        (self.total > 0 && (self.id, self.total) != (head.id, head.total)).then_some(self.id)
    }

    /// Takes a fragment, and gives the message once it is whole.
    pub fn add(&mut self, Frame { head, payload, .. }: &Frame<'_>) -> Result<Option<&[u8]>, Inconsistent> {
        if (self.id, self.total) != (head.id, head.total) {
            (self.id, self.lengths) = (head.id, [0; FRAGMENTS_MAX]);
        }
        self.total = 0;
        let sum = |lengths: &[u16]| lengths.iter().copied().map(usize::from).sum::<usize>();
        let (index, lengths) =
            (usize::from(head.index), self.lengths.get_mut(..head.total.into()).ok_or(Inconsistent)?);
        if *lengths.get(index).filter(|_| !payload.is_empty()).ok_or(Inconsistent)? == 0 {
            let (at, end) = (sum(&lengths[..index]), sum(lengths));
            if end + payload.len() > BYTES {
                return Err(Inconsistent);
            }
            self.bytes.copy_within(at..end, at + payload.len());
            self.bytes[at..][..payload.len()].copy_from_slice(payload);
            lengths[index] = payload.len() as u16;
        }
        if lengths.contains(&0) {
            self.total = head.total;
            return Ok(None);
        }
        Ok(Some(&self.bytes[..sum(lengths)]))
    }
}
