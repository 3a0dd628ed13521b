//! What a gateway remembers of commands, on disk.
//! - A note counts only once it is synced.
//! - A file is a row of pages, the first of which holds all that was known when it was made. The newest file holds.
//! - After a failed write or sync the file is left alone, and the next note makes a new one.
//! - Wherever a note may be missing, the memory takes a new id, and the centre sends nothing again to it.

use std::{collections::BTreeMap, io, time::Duration};

use gapless_model::{Disk, Timestamp};
use gapless_wire::envelope::{self, Kind};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::{CommandId, JobId, State, command::RECORD_BYTES_MAX};

const PREFIX: &str = "memory-";
const REWRITE_EVERY: Duration = Duration::from_secs(600);

/// Names a device and a priority.
pub(crate) type Lane = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) state: State,
    pub(crate) detail: String,
    /// The lane and turn of one that was started.
    pub(crate) place: Option<(Lane, Timestamp)>,
    /// By the monotonic clock. Nothing says how long the gateway was off, so that time does not count.
    pub(crate) keep_until: Duration,
}

#[derive(Serialize, Deserialize)]
struct Page {
    id: u64,
    written_at: Duration,
    notes: Vec<(JobId, Note)>,
}

pub(crate) struct Memory {
    pub(crate) id: u64,
    pub(crate) notes: BTreeMap<JobId, Note>,
    /// The last turn that was started in each lane.
    pub(crate) lanes: BTreeMap<Lane, (Timestamp, CommandId)>,
    disk: Box<dyn Disk>,
    serial: u64,
    /// Of the file, while it may be added to.
    length: Option<u64>,
    rewritten_at: Duration,
}

impl Memory {
    /// What was started and has no result becomes unknown.
    pub(crate) fn open(mut disk: Box<dyn Disk>, new_id: u64, now: Duration) -> io::Result<Self> {
        let (mut id, mut notes, mut serial, mut is_whole) = (None, BTreeMap::new(), 0, true);
        for (file_serial, name, length) in files(&mut *disk)? {
            let mut bytes = vec![0; length as usize];
            disk.read(&name, 0, &mut bytes)?;
            let (mut rest, mut written_at, mut found) = (&bytes[..], Duration::ZERO, BTreeMap::new());
            while let Some((page, after)) = read_page(rest) {
                (id, written_at, rest) = (Some(page.id), page.written_at, after);
                found.extend(page.notes);
            }
            for note in found.values_mut() {
                note.keep_until = now.saturating_add(note.keep_until.saturating_sub(written_at));
            }
            notes.extend(found);
            (serial, is_whole) = (file_serial, rest.is_empty() && !bytes.is_empty());
        }
        for note in notes.values_mut().filter(|note| note.state == State::Delivered) {
            (note.state, note.detail) = (State::Unknown, "the gateway restarted while it ran".into());
        }
        if !is_whole {
            warn!("the memory of commands ends in damage, so commands that were under way end as unknown");
        }
        let id = id.filter(|_| is_whole).unwrap_or(new_id);
        let mut memory = Self { id, notes, lanes: BTreeMap::new(), disk, serial, length: None, rewritten_at: now };
        memory.rewrite(now)?;
        Ok(memory)
    }

    /// Makes the notes durable, and only then remembers them.
    pub(crate) fn note(&mut self, notes: Vec<(JobId, Note)>, now: Duration) -> io::Result<()> {
        let length = self.length.take().map_or_else(|| self.rewrite(now), Ok)?;
        let page = Page { id: self.id, written_at: now, notes };
        self.write(length, &page)?;
        page.notes.into_iter().for_each(|(job, note)| self.remember(job, note));
        Ok(())
    }

    /// Forgets what has expired, now and then.
    pub(crate) fn tidy(&mut self, now: Duration) -> io::Result<()> {
        if !self.notes.is_empty() && now >= self.rewritten_at + REWRITE_EVERY {
            self.rewrite(now)?;
        }
        Ok(())
    }

    fn remember(&mut self, job: JobId, note: Note) {
        if let Some((lane, turn)) = note.place {
            let last = self.lanes.entry(lane).or_insert((turn, job.0));
            *last = (turn, job.0).max(*last);
        }
        self.notes.insert(job, note);
    }

    fn rewrite(&mut self, now: Duration) -> io::Result<u64> {
        let kept = std::mem::take(&mut self.notes).into_iter().filter(|(_, note)| now < note.keep_until);
        let page = Page { id: self.id, written_at: now, notes: kept.collect() };
        self.lanes.clear();
        page.notes.iter().for_each(|(job, note)| self.remember(*job, note.clone()));
        (self.serial, self.rewritten_at) = (self.serial + 1, now);
        let length = self.write(0, &page).inspect_err(|_| drop(self.disk.remove(&self.name())))?;
        for (_, name, _) in files(&mut *self.disk)?.iter().filter(|(serial, ..)| *serial < self.serial) {
            self.disk.remove(name)?;
        }
        Ok(length)
    }

    fn write(&mut self, offset: u64, page: &Page) -> io::Result<u64> {
        let (name, sealed) = (self.name(), envelope::seal(Kind::CommandMemory, page));
        self.length = None;
        self.disk.write(&name, offset, &[&(sealed.len() as u32).to_le_bytes()[..], &sealed].concat())?;
        self.disk.sync(&name)?;
        Ok(*self.length.insert(offset + 4 + sealed.len() as u64))
    }

    fn name(&self) -> String {
        format!("{PREFIX}{}", self.serial)
    }
}

/// Oldest first, with their names and lengths.
fn files(disk: &mut dyn Disk) -> io::Result<Vec<(u64, String, u64)>> {
    let numbered = |(name, length): (String, u64)| Some((name.strip_prefix(PREFIX)?.parse().ok()?, name, length));
    let mut files: Vec<_> = disk.list()?.into_iter().filter_map(numbered).collect();
    files.sort();
    Ok(files)
}

fn read_page(bytes: &[u8]) -> Option<(Page, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (sealed, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some((envelope::parse(&envelope::open(Kind::CommandMemory, sealed, RECORD_BYTES_MAX).ok()?).ok()?, rest))
}
