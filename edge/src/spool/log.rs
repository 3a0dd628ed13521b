//! The spool's files: segments in the order of their positions, an index beside each full one, and the rest.
//! - A segment holds one epoch's frames, and is never written again after a restart or a failed sync.
//! - A segment ends where the next begins. Frames past that were never confirmed, and are ignored.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, ErrorKind},
    ops::Range,
};

use super::{
    Disk,
    frame::{Frame, HEADER_BYTES},
};

/// A file takes whole blocks of the disk.
const BLOCK_BYTES: u64 = 4096;
const HINTS_MAX: usize = 32;
/// Some hints are kept for longer, this far apart, so that no reader loses its place to another's run of small frames.
const MARK_EVERY_BYTES: u64 = 32 << 10;
const MARKS_MAX: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub(super) serial: u64,
    pub(super) first: u64,
    pub(super) epoch: i64,
    pub(super) bytes: u64,
    pub(super) index_bytes: u64,
}

impl Segment {
    pub(super) fn name(&self, extension: &str) -> String {
        format!("{:010}-{:016x}-{:016x}.{extension}", self.serial, self.first, self.epoch)
    }

    fn parse(name: &str, length: u64) -> Option<Self> {
        let (stem, extension) = name.split_once('.')?;
        let mut parts = stem.split('-');
        let mut part = |radix| u64::from_str_radix(parts.next()?, radix).ok();
        let (serial, first, epoch) = (part(10)?, part(16)?, part(16)? as i64);
        let (bytes, index_bytes) = match extension {
            "seg" => (length, 0),
            "idx" => (0, length),
            _ => return None,
        };
        Some(Self { serial, first, epoch, bytes, index_bytes })
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        self.bytes.next_multiple_of(BLOCK_BYTES) + self.index_bytes.next_multiple_of(BLOCK_BYTES)
    }
}

/// Where a frame starts, so that reading need not begin at the top of its segment.
#[derive(Clone, Copy)]
struct Hint {
    serial: u64,
    position: u64,
    offset: u64,
}

pub(super) struct Log {
    pub(super) disk: Box<dyn Disk>,
    pub(super) segments: Vec<Segment>,
    /// The length of every other file.
    pub(super) others: BTreeMap<String, u64>,
    /// Whether the last segment takes more frames.
    pub(super) is_open: bool,
    /// Set when the disk itself fails a read, as opposed to giving wrong bytes.
    pub(super) met_io_error: bool,
    hints: VecDeque<Hint>,
    marks: VecDeque<Hint>,
}

impl Log {
    pub(super) fn open(mut disk: Box<dyn Disk>) -> io::Result<Self> {
        let (mut segments, mut others) = (BTreeMap::<u64, Segment>::new(), BTreeMap::new());
        for (name, length) in disk.list()? {
            if let Some(found) = Segment::parse(&name, length) {
                let segment = segments.entry(found.serial).or_insert(found);
                segment.bytes = segment.bytes.max(found.bytes);
                segment.index_bytes = segment.index_bytes.max(found.index_bytes);
            } else {
                others.insert(name, length);
            }
        }
        let (hints, marks) = Default::default();
        Ok(Self {
            disk,
            segments: segments.into_values().collect(),
            others,
            is_open: false,
            met_io_error: false,
            hints,
            marks,
        })
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        let others = self.others.values().map(|length| length.next_multiple_of(BLOCK_BYTES));
        self.segments.iter().map(Segment::disk_bytes).chain(others).sum()
    }

    /// The place in `segments` of the one that should hold this position.
    pub(super) fn holder(&self, position: u64) -> Option<usize> {
        self.segments.partition_point(|segment| segment.first <= position).checked_sub(1)
    }

    /// The positions from this segment's first to the next one's. The last has no end.
    pub(super) fn reach(&self, place: usize) -> Range<u64> {
        self.segments[place].first..self.segments.get(place + 1).map_or(u64::MAX, |next| next.first)
    }

    /// Adds frames to the open segment, durably or not at all. `position` is that of their first record.
    pub(super) fn append(&mut self, position: u64, frames: &[u8]) -> io::Result<()> {
        let place = self.segments.len() - 1;
        let Segment { serial, bytes: offset, .. } = self.segments[place];
        let name = self.segments[place].name("seg");
        let written = self.disk.write(&name, offset, frames);
        let may_go_on = written.is_err();
        if let Err(error) = written.and_then(|()| self.disk.sync(&name)) {
            self.is_open = self.disk.truncate(&name, offset).is_ok() && may_go_on;
            if !self.is_open && offset == 0 {
                self.remove(place).ok();
            }
            return Err(error);
        }
        self.segments[place].bytes += frames.len() as u64;
        self.hint(Hint { serial, position, offset });
        Ok(())
    }

    /// Replaces the start of a file that is no segment, durably.
    pub(super) fn write_other(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.disk.write(name, 0, bytes)?;
        let length = self.others.entry(name.into()).or_default();
        *length = (*length).max(bytes.len() as u64);
        self.disk.sync(name)
    }

    pub(super) fn remove(&mut self, place: usize) -> io::Result<()> {
        for extension in ["idx", "seg"] {
            match self.disk.remove(&self.segments[place].name(extension)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        self.segments.remove(place);
        self.is_open &= place < self.segments.len();
        Ok(())
    }

    /// The frame that holds this position, or nothing if it is damaged or gone. An error is worth another try.
    pub(super) fn frame_at(&mut self, position: u64) -> io::Result<Option<Frame>> {
        let Some(place) = self.holder(position) else { return Ok(None) };
        let segment @ Segment { serial, epoch, .. } = self.segments[place];
        let hints =
            self.hints.iter().chain(&self.marks).filter(|hint| hint.serial == serial && hint.position <= position);
        let mut offset = hints.map(|hint| hint.offset).max().unwrap_or(0);
        let name = segment.name("seg");
        loop {
            let header = self.read(&name, offset..offset + HEADER_BYTES as u64)?;
            let end = Frame::length(&header).map(|length| offset + length as u64).filter(|end| *end <= segment.bytes);
            let bytes = self.read(&name, offset..end.unwrap_or(offset))?;
            let (frame, extent) = match Frame::read(epoch, &bytes) {
                Some((frame, length)) => (frame, 0..length),
                None => {
                    let rest = self.read(&name, offset..segment.bytes)?;
                    let found = Frame::scan(epoch, &rest).find(|(frame, _)| frame.notes.positions.end > position);
                    let Some(found) = found else { return Ok(None) };
                    found
                }
            };
            let (positions, start) = (frame.notes.positions.clone(), offset + extent.start as u64);
            offset += extent.end as u64;
            if positions.end > position {
                self.hint(Hint { serial, position: positions.start, offset: start });
                self.hint(Hint { serial, position: positions.end, offset });
                return Ok(Some(frame).filter(|_| positions.start <= position));
            }
        }
    }

    /// Where to go on reading, after [`frame_at`](Self::frame_at) found nothing at this position.
    pub(super) fn next_readable(&mut self, position: u64) -> io::Result<u64> {
        let Some(place) = self.holder(position) else {
            return Ok(self.segments.first().map_or(u64::MAX, |first| first.first));
        };
        let (segment, end) = (self.segments[place], self.reach(place).end);
        let bytes = self.read(&segment.name("seg"), 0..segment.bytes)?;
        let mut starts = Frame::scan(segment.epoch, &bytes).map(|(frame, _)| frame.notes.positions.start);
        Ok(starts.find(|start| *start > position).map_or(end, |start| start.min(end)))
    }

    /// Reads a stretch of a file. What is missing, or lies on a bad sector, comes as zeros and so fails its checksum.
    pub(super) fn read(&mut self, name: &str, extent: Range<u64>) -> io::Result<Vec<u8>> {
        let mut is_damage = |error: &io::Error| {
            let is_io_error = rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::IO);
            self.met_io_error |= is_io_error;
            is_io_error || matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof)
        };
        let mut bytes = vec![0; extent.end.saturating_sub(extent.start) as usize];
        match self.disk.read(name, extent.start, &mut bytes) {
            Err(error) if is_damage(&error) => {}
            outcome => return outcome.map(|()| bytes),
        }
        for (offset, block) in extent.step_by(BLOCK_BYTES as usize).zip(bytes.chunks_mut(BLOCK_BYTES as usize)) {
            self.disk.read(name, offset, block).or_else(|error| if is_damage(&error) { Ok(()) } else { Err(error) })?;
        }
        Ok(bytes)
    }

    fn hint(&mut self, hint: Hint) {
        self.hints.retain(|old| (old.serial, old.offset) != (hint.serial, hint.offset));
        self.hints.truncate(HINTS_MAX - 1);
        self.hints.push_front(hint);
        let stretch = |hint: &Hint| (hint.serial, hint.offset / MARK_EVERY_BYTES);
        if !self.marks.iter().any(|mark| stretch(mark) == stretch(&hint)) {
            self.marks.truncate(MARKS_MAX - 1);
            self.marks.push_front(hint);
        }
    }
}
