//! Saves the ledger, and brings it up to date at a start.
//! - There are two copies, overwritten in turn and in place, so neither a power cut nor a full disk takes both.
//! - Only the frames written since the last save are read: at most about one segment, whatever the backlog.
//! - The last commit counts only if all of it is there. Nothing was confirmed before its sync.
//! - With no readable copy, the ledger is rebuilt from all the segments and everything is sent again.

use std::io;

use gapless_wire::{
    Outline,
    envelope::{self, Kind},
};
use tracing::warn;

use super::{frame::Frame, ledger::Ledger, log::Log};

const COPIES: [&str; 2] = ["state.0", "state.1"];
/// A copy is padded to this, or to a higher power of two, so that it can grow on a full disk.
const COPY_BYTES_MIN: usize = 8192;
pub(super) const STATE_BYTES_MAX: usize = 256 << 20;

/// Writes the older copy.
pub(super) fn save(log: &mut Log, ledger: &mut Ledger) -> io::Result<()> {
    ledger.generation += 1;
    let sealed = envelope::seal(Kind::SpoolState, ledger);
    let mut bytes = [&(sealed.len() as u32).to_le_bytes()[..], &sealed].concat();
    let name = COPIES[(ledger.generation % 2) as usize];
    let room = (bytes.len() * 3 / 2).next_power_of_two().max(COPY_BYTES_MIN);
    if log.others.get(name).is_none_or(|length| *length < bytes.len() as u64) {
        bytes.resize(room, 0);
    }
    // The next try must not go on to spoil the other copy.
    log.write_other(name, &bytes).inspect_err(|error| {
        ledger.generation -= 1;
        // It may lie on a bad sector. On a full disk, though, its room is worth keeping.
        let is_full = matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        if !is_full && log.disk.remove(name).is_ok() {
            log.others.remove(name);
        }
    })
}

pub(super) fn recover(log: &mut Log) -> io::Result<Ledger> {
    let copies = [load(log, COPIES[0])?, load(log, COPIES[1])?];
    let newest = copies.into_iter().flatten().max_by_key(|ledger| ledger.generation);
    let rebuilding = newest.is_none();
    if rebuilding && !log.segments.is_empty() {
        warn!("the spool's state is unreadable: rebuilding it, and sending all that the spool holds again");
    }
    let mut ledger = newest.unwrap_or_default();
    for place in log.segments.partition_point(|segment| segment.serial < ledger.serial)..log.segments.len() {
        let segment = log.segments[place];
        if segment.serial > ledger.serial {
            (ledger.serial, ledger.offset) = (segment.serial, 0);
            ledger.index.clear();
        }
        if rebuilding {
            ledger.end = ledger.end.max(segment.first);
        }
        replay(log, place, &mut ledger)?;
    }
    Ok(ledger)
}

fn load(log: &mut Log, name: &str) -> io::Result<Option<Ledger>> {
    let length = log.others.get(name).copied().unwrap_or(0);
    let bytes = log.read(name, 0..length.min(STATE_BYTES_MAX as u64))?;
    let sealed = bytes.split_first_chunk().and_then(|(length, rest)| rest.get(..u32::from_le_bytes(*length) as usize));
    let sealed = sealed.unwrap_or_default();
    if envelope::is_newer(sealed) {
        return Err(io::Error::other("a newer gapless-edge wrote it: run that version, or give this one a new folder"));
    }
    Ok(envelope::open(Kind::SpoolState, sealed, STATE_BYTES_MAX).and_then(|body| envelope::parse(&body)).ok())
}

fn replay(log: &mut Log, place: usize, ledger: &mut Ledger) -> io::Result<()> {
    let (segment, reach, from) = (log.segments[place], log.reach(place), ledger.offset);
    let name = segment.name("seg");
    let bytes = log.read(&name, from..segment.bytes)?;
    let frames = Frame::scan(segment.epoch, &bytes).take_while(|(frame, _)| frame.notes.positions.end <= reach.end);
    let mut frames: Vec<_> = frames.collect();
    if place + 1 == log.segments.len() {
        let opened = frames.iter().rposition(|(frame, _)| frame.notes.opens_commit).unwrap_or(0);
        let last_commit = &frames[opened..];
        let whole = |length: &usize| {
            let commit = &last_commit[..*length];
            commit[0].0.notes.opens_commit
                && commit[length - 1].0.notes.closes_commit
                && commit.is_sorted_by(|a, b| a.1.end == b.1.start)
        };
        // Frames may follow a whole commit: those of a torn one that has lost its first.
        let closed = last_commit.iter().position(|(frame, _)| frame.notes.closes_commit).map(|at| at + 1);
        frames.truncate(opened + closed.filter(whole).unwrap_or(0));
    }
    // A process that was killed may have left these in the page cache only.
    if !frames.is_empty() {
        log.disk.sync(&name)?;
    }
    for (frame, extent) in frames {
        let unreadable = |_| Outline { epoch: segment.epoch, runs: vec![], times: vec![] };
        ledger.apply(frame.notes, &Outline::decode(&frame.batch).unwrap_or_else(unreadable));
        ledger.offset = from + extent.end as u64;
    }
    Ok(())
}
