//! One block of a segment: a header, notes, and a batch exactly as it can go up the link.
//! The checksum starts from the segment's epoch, so a frame that lies inside a payload, or is left over from
//! another run, is never taken for one of the segment's own.

use std::ops::Range;

use gapless_model::{DeviceId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{eras::Stamp, losses::Tally};

/// The last byte is the format's version.
const MAGIC: [u8; 4] = *b"\xF7GS1";
pub(super) const HEADER_BYTES: usize = 12;

/// A frame, read or to be written.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub(super) notes: Notes,
    pub(super) batch: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Notes {
    /// Its records' places among all that the spool has ever held.
    pub(super) positions: Range<u64>,
    pub(super) written_at: Timestamp,
    pub(super) opens_commit: bool,
    pub(super) closes_commit: bool,
    /// The clock, if it stamped any of these records.
    pub(super) stamp: Option<Stamp>,
    /// These two are in a commit's last frame.
    pub(super) bookmarks: Vec<(String, Vec<u8>)>,
    pub(super) thinned: Vec<(DeviceId, Tally)>,
}

impl Frame {
    pub(super) fn write(&self, epoch: i64, out: &mut Vec<u8>) {
        let notes = postcard::to_stdvec(&self.notes).expect("notes have lengths that are known beforehand");
        let length = (notes.len() + self.batch.len()) as u32;
        let sum = checksum(epoch, &[&notes, &self.batch]);
        for part in [&MAGIC[..], &length.to_le_bytes(), &sum, &notes, &self.batch] {
            out.extend_from_slice(part);
        }
    }

    /// The whole length of the frame that starts with this header.
    pub(super) fn length(header: &[u8]) -> Option<usize> {
        let length = header.strip_prefix(&MAGIC)?.first_chunk()?;
        HEADER_BYTES.checked_add(u32::from_le_bytes(*length) as usize)
    }

    /// The frame at the start of these bytes and its length, if it is sound.
    pub(super) fn read(epoch: i64, bytes: &[u8]) -> Option<(Self, usize)> {
        let length = Self::length(bytes)?;
        let (sum, body) = bytes.get(8..length)?.split_first_chunk()?;
        let (notes, batch) = (checksum(epoch, &[body]) == *sum).then(|| postcard::take_from_bytes(body).ok())??;
        Some((Self { notes, batch: batch.into() }, length))
    }

    /// Every sound frame in these bytes with its extent, whatever lies between them.
    pub(super) fn scan(epoch: i64, bytes: &[u8]) -> impl Iterator<Item = (Self, Range<usize>)> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let found = |at| Self::read(epoch, &bytes[at..]).map(|(frame, length)| (frame, at..at + length));
            (from..bytes.len()).find_map(found).inspect(|(_, extent)| from = extent.end)
        })
    }
}

fn checksum(epoch: i64, parts: &[&[u8]]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&epoch.to_le_bytes());
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize().to_le_bytes()
}
