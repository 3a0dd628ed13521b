//! What the spool can tell about itself.

use std::{io, time::Duration};

use gapless_model::{GatewayId, Quarantined, Reading, Refusal, Timestamp};
use gapless_wire::{Counts, Loss, Record, Stream};
use serde::{Deserialize, Serialize};

use super::{Spool, ledger::within};
use crate::Now;

/// Which records to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selection {
    /// Those with no receipt yet.
    Waiting,
    /// Those that the centre refused.
    Dead,
    /// All that are on disk.
    All,
}

/// A record on disk.
#[derive(Clone, Debug)]
pub struct Held {
    /// Its place among all that the spool has held.
    pub position: u64,
    /// The reading, or the message that could not be decoded. Either has its origin.
    pub record: Result<Reading, Quarantined>,
    /// It has no receipt yet.
    pub waiting: bool,
    /// The centre's reason, if it is dead.
    pub refusal: Option<Refusal>,
}

impl Spool {
    /// Where every record is.
    pub fn counts(&self) -> Counts {
        self.ledger.counts
    }

    /// The gateway that last ran on it, if any did.
    pub fn gateway(&self) -> Option<&GatewayId> {
        self.ledger.gateway.as_ref()
    }

    /// Starts after the first.
    pub fn restarts(&self) -> u64 {
        self.ledger.starts.saturating_sub(1)
    }

    /// What its files take, and the limit that it last ran with.
    pub fn disk_bytes(&self) -> (u64, u64) {
        (self.log.disk_bytes(), self.ledger.size_bytes_max)
    }

    /// How many bytes of frames this run has written.
    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    /// Whether the `thin` policy is at work.
    pub fn is_thinning(&self) -> bool {
        self.ledger.thinning
    }

    /// Whether records are held back until the centre has told its time.
    pub fn needs_time(&self) -> bool {
        self.ledger.eras.undecided_from().is_some()
    }

    /// Each source's name and latest durable position.
    pub fn bookmarks(&self) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        self.ledger.bookmarks.iter()
    }

    /// The numbers that were given out, newest epoch first.
    pub fn streams(&self) -> impl Iterator<Item = Stream> {
        self.ledger.epochs.iter().flat_map(|(epoch, devices)| {
            devices.iter().map(|(device, numbers)| Stream {
                epoch: *epoch,
                device: device.clone(),
                first: numbers.start,
                newest: numbers.end - 1,
            })
        })
    }

    /// What will never be sent, newest first.
    pub fn losses(&self) -> impl Iterator<Item = &Loss> {
        self.ledger.losses.entries.iter().rev()
    }

    /// How long the oldest waiting record has been here. After a jump of the clock, that is known only roughly.
    pub fn oldest_unconfirmed(&mut self, now: Now) -> Option<Duration> {
        let position = self.ledger.waiting.first()?.start;
        let notes = self.log.frame_at(position).ok()??.notes;
        Some(match notes.stamp {
            Some(stamp) if stamp.boot == self.boot => now.uptime.saturating_sub(stamp.uptime),
            _ if (notes.written_at < Timestamp::EARLIEST_PLAUSIBLE) != (now.wall < Timestamp::EARLIEST_PLAUSIBLE) => {
                now.uptime
            }
            _ => now.wall.since(notes.written_at),
        })
    }

    /// The oldest records of a selection.
    pub fn list(&mut self, selection: Selection, records_max: usize) -> io::Result<Vec<Held>> {
        let ranges: Vec<_> = match selection {
            Selection::Waiting => self.ledger.waiting.iter().cloned().collect(),
            Selection::Dead => self.ledger.dead.iter().map(|(range, _)| range.clone()).collect(),
            Selection::All => {
                std::iter::once(self.log.segments.first().map_or(0, |first| first.first)..self.ledger.end).collect()
            }
        };
        let mut listed = Vec::new();
        for mut range in ranges {
            while !range.is_empty() && listed.len() < records_max {
                let Some(frame) = self.log.frame_at(range.start)? else {
                    range.start = self.log.next_readable(range.start)?;
                    continue;
                };
                let uplink = self.decode(&frame);
                let entries = frame.notes.positions.clone().zip(uplink.iter().flat_map(|uplink| uplink.entries()));
                listed.extend(entries.filter(|(position, _)| range.contains(position)).map(|(position, entry)| Held {
                    position,
                    record: match entry.record {
                        Record::Reading(reading) => Ok(reading.clone()),
                        Record::Refused(item) => Err(item.clone()),
                    },
                    waiting: self.ledger.waiting.contains(&position),
                    refusal: self.ledger.dead.get(&position).cloned(),
                }));
                range.start = frame.notes.positions.end;
            }
        }
        listed.truncate(records_max);
        Ok(listed)
    }

    /// Proves the equation, with the waiting records counted from their positions and their files found on disk.
    pub fn check(&mut self) -> Result<(), String> {
        let waiting = self.ledger.waiting.iter().map(|range| range.end - range.start).sum();
        let counts = Counts { waiting, ..self.ledger.counts };
        if !counts.balance() || counts != self.ledger.counts {
            return Err(format!("the counts do not add up: {counts:?}"));
        }
        let files = self.log.disk.list().map_err(|error| format!("cannot list the spool: {error}"))?;
        let files: std::collections::BTreeMap<_, _> = files.into_iter().collect();
        for (place, segment) in self.log.segments.iter().enumerate() {
            let name = segment.name("seg");
            let is_needed = within(&self.ledger.waiting, self.log.reach(place)).next().is_some();
            if is_needed && files.get(&name).is_none_or(|length| *length < segment.bytes) {
                return Err(format!("{name} holds waiting readings, and is missing or cut short"));
            }
        }
        Ok(())
    }
}
