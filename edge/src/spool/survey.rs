//! Answers the centre's questions from the readings on disk. It changes nothing, and each answer takes bounded work,
//! since collection waits meanwhile.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    ops::Range,
    time::Duration,
};

use gapless_model::{DeviceId, EventId, Reading, Timestamp};
use gapless_wire::{
    Answer, Entry, Fingerprint, Loss, LossKind, Numbers, Question, Record, WEIGHT_MAX, Want, Window, pack,
};
use rangemap::RangeSet;

use super::{Spool, frame::Frame};

const HOUR: Duration = Duration::from_secs(3600);
/// Work is counted in records decoded. A frame costs this much besides, and a segment's index a hundred times that.
const WORK_A_FRAME: u64 = 2;
/// An answer takes in more with each device, or each of their windows would hold a single reading.
const WORK: Allowance = Allowance { a_device: 60, min: 24_000, max: 240_000 };
/// With few devices it is short, so that it passes a slow link in good time.
const WINDOWS_BYTES: Allowance = Allowance { a_device: 200, min: 48 << 10, max: 700 << 10 };
const WINDOW_BYTES: usize = 72;
/// For the rest of an answer, and for the window that takes it past its allowance.
const ANSWER_MARGIN_BYTES: usize = 1024;

struct Allowance {
    a_device: usize,
    min: usize,
    max: usize,
}

impl Spool {
    /// The answer, and the batch that goes ahead of it, which holds at most `resend_max` readings. The answer keeps
    /// within `bytes_max`.
    pub fn answer(
        &mut self,
        question: &Question,
        resend_max: usize,
        bytes_max: usize,
    ) -> io::Result<(Answer, Option<Vec<u8>>)> {
        let bytes_left = self.allowed(WINDOWS_BYTES).min(bytes_max.saturating_sub(ANSWER_MARGIN_BYTES).max(1));
        let (mut windows, mut resend) = (Windows { bytes_left, ..Windows::default() }, Resend::default());
        let rest = self.walk(question, |reading, epoch, number| match question.want {
            Want::Windows(records_max) => windows.take(reading, epoch, number, records_max),
            Want::Resend => resend.take(reading, epoch, number, resend_max),
        })?;
        let resent = resend.readings.len() as u64;
        Ok((Answer { id: question.id, rest, counts: self.counts(), windows: windows.all, resent }, resend.pack()))
    }

    fn allowed(&self, Allowance { a_device, min, max }: Allowance) -> usize {
        (self.ledger.next_numbers.len() * a_device).clamp(min, max)
    }

    /// Offers the chosen readings to `take` until it declines one. Returns the positions that are left.
    fn walk(
        &mut self,
        question: &Question,
        mut take: impl FnMut(&Reading, i64, i64) -> bool,
    ) -> io::Result<Range<u64>> {
        let choice = Choice::new(question, self.losses());
        let (mut rest, mut work) = (question.positions.start..question.positions.end.min(self.ledger.end), 0);
        let mut entered = None;
        while !rest.is_empty() && work < self.allowed(WORK) as u64 {
            let place = self.log.holder(rest.start);
            if let Some(place) = place.filter(|_| entered != place) {
                (entered, work) = (Some(place), work + 100 * WORK_A_FRAME);
                if !self.may_hold(place, &choice)? {
                    rest.start = self.log.reach(place).end;
                    continue;
                }
            }
            let Some(frame) = self.log.frame_at(rest.start)? else {
                rest.start = self.log.next_readable(rest.start)?;
                continue;
            };
            let positions = frame.notes.positions.clone();
            work += WORK_A_FRAME + positions.end - positions.start;
            if let Some(position) = self.offer(&frame, &rest, &choice, &mut take) {
                return Ok(position..rest.end);
            }
            rest.start = positions.end;
        }
        Ok(rest.start.min(rest.end)..rest.end)
    }

    /// The position of the reading that `take` declined, if it declined one.
    fn offer(
        &self,
        frame: &Frame,
        positions: &Range<u64>,
        choice: &Choice<'_>,
        take: &mut impl FnMut(&Reading, i64, i64) -> bool,
    ) -> Option<u64> {
        let uplink = self.decode(frame)?;
        let is_acknowledged = |at: &u64| !self.ledger.waiting.contains(at) && !self.ledger.dead.contains_key(at);
        frame.notes.positions.clone().zip(uplink.entries()).find_map(|(position, entry)| {
            let Record::Reading(reading) = entry.record else { return None };
            let (time, number) = (reading.collected_at(), entry.sequence_no);
            let is_chosen = positions.contains(&position)
                && is_acknowledged(&position)
                && !choice.is_dropped(entry.device, uplink.epoch, number)
                && choice.has_times(time, time)
                && choice.has_numbers(entry.device, uplink.epoch, &(number..number + 1));
            (is_chosen && !take(reading, uplink.epoch, number)).then_some(position)
        })
    }

    /// An index has the times from before any correction, and one that is gone rules nothing out.
    fn may_hold(&mut self, place: usize, choice: &Choice<'_>) -> io::Result<bool> {
        let (segment, is_corrected) = (self.log.segments[place], self.ledger.eras.corrects(self.log.reach(place)));
        let index = self.index(segment)?;
        Ok(index.is_empty()
            || index.iter().any(|(device, (numbers, times))| {
                (is_corrected || choice.has_times(times.from, times.to))
                    && choice.has_numbers(device, segment.epoch, numbers)
            }))
    }
}

struct Choice<'a> {
    times: &'a Range<Timestamp>,
    only: BTreeMap<&'a DeviceId, BTreeMap<i64, RangeSet<i64>>>,
    /// They are still on disk if their eviction was cut short, and are in no set, as acknowledged records are.
    dropped: BTreeMap<DeviceId, BTreeMap<i64, RangeSet<i64>>>,
}

impl<'a> Choice<'a> {
    fn new<'l>(question: &'a Question, losses: impl Iterator<Item = &'l Loss>) -> Self {
        let mut choice = Self { times: &question.times, only: BTreeMap::new(), dropped: BTreeMap::new() };
        for Numbers { device, epoch, range } in &question.only {
            let numbers = choice.only.entry(device).or_default().entry(*epoch).or_default();
            numbers.extend(Some(range.clone()).filter(|range| !range.is_empty()));
        }
        for Loss { epoch, device, sequence, .. } in losses.filter(|loss| loss.kind == LossKind::Dropped) {
            if let Some((device, numbers)) = device.clone().zip(sequence.clone().filter(|range| !range.is_empty())) {
                choice.dropped.entry(device).or_default().entry(*epoch).or_default().insert(numbers);
            }
        }
        choice
    }

    fn is_dropped(&self, device: &DeviceId, epoch: i64, number: i64) -> bool {
        self.dropped.get(device).and_then(|epochs| epochs.get(&epoch)).is_some_and(|numbers| numbers.contains(&number))
    }

    fn has_times(&self, from: Timestamp, to: Timestamp) -> bool {
        from < self.times.end && self.times.start <= to
    }

    fn has_numbers(&self, device: &DeviceId, epoch: i64, numbers: &Range<i64>) -> bool {
        let chosen = self.only.get(device).and_then(|epochs| epochs.get(&epoch));
        self.only.is_empty() || chosen.is_some_and(|chosen| chosen.overlaps(numbers))
    }
}

#[derive(Default)]
struct Windows {
    all: Vec<Window>,
    /// The place and the ids of each device's latest window.
    open: BTreeMap<DeviceId, (usize, BTreeSet<EventId>)>,
    bytes_left: usize,
}

impl Windows {
    fn take(&mut self, reading: &Reading, epoch: i64, number: i64, records_max: u32) -> bool {
        let (device, time) = (reading.device(), reading.collected_at());
        let goes_on = |Window { numbers, from, .. }: &Window| {
            (numbers.epoch, numbers.range.end, from.floor(HOUR)) == (epoch, number, time.floor(HOUR))
                && number - numbers.range.start < records_max.into()
        };
        if !self.open.get(device).is_some_and(|(place, _)| goes_on(&self.all[*place])) {
            if self.bytes_left == 0 {
                return false;
            }
            self.bytes_left = self.bytes_left.saturating_sub(WINDOW_BYTES + device.as_str().len());
            self.open.insert(device.clone(), (self.all.len(), BTreeSet::new()));
            let numbers = Numbers { device: device.clone(), epoch, range: number..number };
            self.all.push(Window { numbers, from: time, to: time, fingerprint: Fingerprint::default() });
        }
        let (place, ids) = self.open.get_mut(device).expect("it was opened above");
        let window = &mut self.all[*place];
        (window.numbers.range.end, window.from, window.to) = (number + 1, window.from.min(time), window.to.max(time));
        if ids.insert(reading.id()) {
            window.fingerprint.add(reading.id());
        }
        true
    }
}

#[derive(Default)]
struct Resend {
    epoch: i64,
    readings: Vec<(i64, Reading)>,
    weight: usize,
}

impl Resend {
    fn take(&mut self, reading: &Reading, epoch: i64, number: i64, readings_max: usize) -> bool {
        self.weight += Record::Reading(reading).weight();
        let fits = self.readings.is_empty()
            || (epoch == self.epoch && self.readings.len() < readings_max && self.weight <= WEIGHT_MAX);
        if fits {
            self.epoch = epoch;
            self.readings.push((number, reading.clone()));
        }
        fits
    }

    fn pack(&self) -> Option<Vec<u8>> {
        let entries = self.readings.iter().map(|(sequence_no, reading)| Entry {
            device: reading.device(),
            sequence_no: *sequence_no,
            record: Record::Reading(reading),
        });
        (!self.readings.is_empty()).then(|| pack(self.epoch, true, &entries.collect::<Vec<_>>()).payload)
    }
}
