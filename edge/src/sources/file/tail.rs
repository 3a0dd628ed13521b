//! Finds the rows that are new in a family of files.
//! - A file that holds the end of what was read of a stream goes on with it, under whatever name.
//! - One that holds only a stream's start is an older copy, and gives nothing. Any other is a new stream.
//! - A stream is forgotten only once no file has held it for a good while.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs::File,
    sync::Arc,
    time::{Duration, Instant},
};

use gapless_decode::files::{FileError, FileOptions, Lineage, Row};
use gapless_model::Timestamp;

use super::{
    family::{Family, Inode, Kinship, Member, Version, inode},
    stream::{Bookmark, Held},
};

/// A rotated file that has not changed for so long is complete. A file with a fault is tried again as often.
const QUIET: Duration = Duration::from_secs(30);
const FORGET_AFTER: Duration = Duration::from_secs(3600);
/// Only the files that were read last stay open.
const HELD_MAX: usize = 16;
/// A stranger is compared only with the newest streams.
const RECENT_STREAMS: usize = 16;

/// Where a stream's bookmark is saved. A new stream takes the lowest that is free, so saved ones have no gaps.
pub(super) type Slot = u64;

/// Rows, and what must be saved in the same transaction.
pub(super) struct Piece {
    pub file: String,
    pub rows: Vec<(Row, String)>,
    pub slot: Slot,
    pub bookmark: Bookmark,
    /// The header, if it has changed.
    pub header: Option<String>,
}

/// What a file was when it was last read to its end.
struct Seen {
    version: Version,
    stream: Option<Slot>,
    fault: Option<String>,
    /// When to look again though it has not changed.
    due: Option<Instant>,
}

pub(super) struct Tail {
    family: Family,
    options: FileOptions,
    header: String,
    /// Each with when a file last held it.
    streams: BTreeMap<Slot, (Bookmark, Option<Instant>)>,
    held: VecDeque<(Slot, Held)>,
    seen: BTreeMap<Inode, Seen>,
    unread: VecDeque<Member>,
}

impl Tail {
    pub(super) fn new(family: Family, options: FileOptions, header: String, saved: BTreeMap<Slot, Bookmark>) -> Self {
        let streams = saved.into_iter().map(|(id, bookmark)| (id, (bookmark, None))).collect();
        let (held, seen, unread) = Default::default();
        Self { family, options, header, streams, held, seen, unread }
    }

    /// Lists the files that have changed, for [`Self::next`] to read.
    pub(super) fn look(&mut self, clock: Instant) -> Result<(), String> {
        let mut members = self.family.list().map_err(|error| format!("cannot list the directory: {error}"))?;
        let mut present: BTreeSet<_> = members.iter().map(|member| inode(&member.metadata)).collect();
        for (_, held) in self.held.iter().filter(|(_, held)| present.insert(held.inode)) {
            if let Ok(metadata) = held.file.metadata() {
                members.insert(0, Member { path: held.path.clone(), metadata, kinship: Kinship::Stranger });
            }
        }
        self.seen.retain(|inode, _| present.contains(inode));
        let found: BTreeSet<_> = self.seen.values().filter_map(|seen| seen.stream).collect();
        // A volume that is not mounted, or a file that cannot be opened, may hold any stream.
        let is_blind = members.is_empty() || self.faults().next().is_some();
        self.streams.retain(|id, (_, found_at)| {
            found_at.take_if(|_| is_blind || found.contains(id));
            clock - *found_at.get_or_insert(clock) <= FORGET_AFTER
        });
        self.held.retain(|(id, _)| self.streams.contains_key(id));
        let is_there = members.iter().any(|member| member.kinship == Kinship::Current);
        members.retain(|member| {
            let seen = self.seen.get(&inode(&member.metadata));
            seen.is_none_or(|seen| seen.version != member.version() || seen.due.is_some_and(|due| due <= clock))
        });
        self.unread = members.into();
        if is_there { Ok(()) } else { Err("there is no such file yet".into()) }
    }

    /// What is wrong with each file that cannot be read.
    pub(super) fn faults(&self) -> impl Iterator<Item = &str> {
        self.seen.values().filter_map(|seen| seen.fault.as_deref())
    }

    /// The next rows, until the files that have changed are read to their ends.
    pub(super) fn next(&mut self, now: Timestamp, clock: Instant) -> Option<Piece> {
        while let Some(member) = self.unread.pop_front() {
            let (inode, version) = (inode(&member.metadata), member.version());
            let is_quiet = self.seen.get(&inode).is_some_and(|seen| seen.version == version);
            let mut stream = None;
            let fault = match self.read(&member, is_quiet, &mut stream, now) {
                Ok(Some(piece)) => {
                    self.unread.push_front(member);
                    return Some(piece);
                }
                Ok(None) => None,
                Err(_) if member.kinship == Kinship::Stranger && stream.is_none() => None,
                Err(error @ FileError::Io { .. }) => Some(error.to_string()),
                Err(error) => Some(format!("{}: {error}", member.path.display())),
            };
            let may_end = member.kinship != Kinship::Current && stream.is_some() && !is_quiet;
            let due = (may_end || fault.is_some()).then(|| clock + QUIET);
            self.seen.insert(inode, Seen { version, stream, fault, due });
        }
        None
    }

    /// Sets `stream` to the one that the file belongs to.
    fn read(
        &mut self,
        member: &Member,
        is_quiet: bool,
        stream: &mut Option<Slot>,
        now: Timestamp,
    ) -> Result<Option<Piece>, FileError> {
        let fault = |cause| FileError::Io { path: member.path.clone(), cause };
        let file = match self.held.iter().find(|(_, held)| held.inode == inode(&member.metadata)) {
            Some((_, held)) => held.file.clone(),
            None => Arc::new(File::open(&member.path).map_err(fault)?),
        };
        let metadata = file.metadata().map_err(fault)?;
        // Renamed since the listing, it is read under its new name next time.
        if inode(&metadata) != inode(&member.metadata) {
            return Ok(None);
        }
        let (id, mut bookmark) = match self.identify(&file, metadata.len(), member.kinship).map_err(fault)? {
            Some((id, goes_on)) => {
                *stream = Some(id);
                if !goes_on {
                    return Ok(None);
                }
                (id, self.streams[&id].0)
            }
            None if member.kinship == Kinship::Stranger => {
                self.held.retain(|(_, held)| held.inode != inode(&metadata));
                return Ok(None);
            }
            None => self.fresh_stream(),
        };
        let is_current = |seen: &Seen| seen.stream == Some(id) && seen.version.3 == Kinship::Current;
        let ended = is_quiet && member.kinship != Kinship::Current && !self.seen.values().any(is_current);
        let earlier = self.held.iter().position(|(own, _)| *own == id).and_then(|place| self.held.remove(place));
        let earlier = earlier.map(|(_, held)| held).filter(|held| held.inode == inode(&metadata));
        let mut held = earlier.unwrap_or_else(|| Held::new(file, inode(&metadata), &member.path));
        let lineage = Lineage { name: self.family.stem(), header: &self.header };
        let rows = held.read(&mut bookmark, (lineage, &self.options), ended, now)?;
        let is_new = stream.is_none();
        if is_new && rows.is_empty() {
            return Ok(None);
        }
        // Files that fit a wildcard may be several loggers', so none takes another's header.
        let header =
            Some(held.header().to_owned()).filter(|own| is_new && lineage.name.is_some() && *own != self.header);
        self.header = header.clone().unwrap_or(std::mem::take(&mut self.header));
        self.streams.insert(id, (bookmark, None));
        if !ended {
            self.held.push_front((id, held));
            self.held.truncate(HELD_MAX);
        }
        let file = member.path.display().to_string();
        Ok((!rows.is_empty()).then(|| Piece { file, rows, slot: id, bookmark, header }))
    }

    fn fresh_stream(&self) -> (Slot, Bookmark) {
        let slot = (0..).find(|slot| !self.streams.contains_key(slot)).expect("there are fewer streams than numbers");
        let newest = self.streams.values().map(|(known, _)| known.serial).max();
        (slot, Bookmark::new(newest.map_or(0, |serial| serial + 1)))
    }

    /// The file's stream, and whether it goes on with it, as against being an older copy.
    fn identify(&self, file: &File, length: u64, kinship: Kinship) -> std::io::Result<Option<(Slot, bool)>> {
        let count = if kinship == Kinship::Stranger { RECENT_STREAMS } else { usize::MAX };
        let mut streams: Vec<_> = self.streams.iter().map(|(id, (known, _))| (*id, known)).collect();
        streams.sort_by_key(|(_, known)| std::cmp::Reverse(known.serial));
        streams.truncate(count);
        streams.sort_by_key(|(_, known)| known.last.offset.abs_diff(length));
        for (id, known) in &streams {
            if known.last.is_in(file)? {
                return Ok(Some((*id, true)));
            }
        }
        for (id, known) in &streams {
            if length < known.last.offset && known.first.is_in(file)? {
                return Ok(Some((*id, false)));
            }
        }
        Ok(None)
    }
}
