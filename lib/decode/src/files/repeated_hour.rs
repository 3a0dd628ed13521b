//! The hour that a zone repeats, settled by the order of each device's rows.
//! - A device's run of rows in that hour is settled only if its clock turns back exactly once. Otherwise it is refused.
//! - Later rows wait behind a run, so that rows still leave in the file's order.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, VecDeque},
};

use compact_str::CompactString;
use gapless_model::{DeviceId, Reading, Reason, Refusal, Timestamp};

use super::{
    Row,
    error::{Fault, FileError},
};
use crate::time::InZone;

/// With this much waiting, the oldest run is settled on the rows that it has.
const WAITING_BYTES_MAX: usize = 64 << 20;

/// A row whose time may not be final.
pub(super) struct Draft {
    pub row: Row,
    /// The other instant that its time can mean. The reading holds the earlier.
    later: Option<Timestamp>,
}

impl Draft {
    /// `build` makes the reading for an instant.
    pub(super) fn new(
        line: u64,
        time: Result<InZone, Fault>,
        build: impl FnOnce(Timestamp) -> Result<Reading, Fault>,
    ) -> Result<Self, FileError> {
        let (reading, later) = match time {
            Ok(InZone::Once(instant)) => (build(instant), None),
            Ok(InZone::Twice(earlier, later)) => (build(earlier), Some(later)),
            Err(fault) => (Err(fault), None),
        };
        match reading {
            Ok(reading) => Ok(Self { row: Row { line, reading: Ok(reading) }, later }),
            Err(Fault::Refused(refusal)) => Ok(Self::refused(line, refusal)),
            Err(Fault::Unsettled(cause)) => Err(FileError::unsettled(line, cause)),
        }
    }

    pub(super) fn refused(line: u64, refusal: Refusal) -> Self {
        Self { row: Row { line, reading: Err(refusal) }, later: None }
    }

    fn bytes(&self) -> usize {
        let held = |reading: &Reading| reading.bytes() + size_of_val(reading.fields());
        size_of::<Self>() + self.row.reading.as_ref().map_or_else(|refusal| refusal.cause.len(), held)
    }
}

/// A device and, in a long layout, one of its values.
type Series = (DeviceId, CompactString);

/// One series' consecutive rows in the repeated hour.
struct Run {
    /// Each row's place among all that have waited, and the earlier of its two instants.
    rows: Vec<(usize, Timestamp)>,
    shift_nanos: i64,
    before: Option<Timestamp>,
}

impl Run {
    /// Which rows are from the hour's second passing. `after` is the series' next time.
    fn second_passing(&self, after: Option<Timestamp>) -> Option<std::ops::Range<usize>> {
        let start = self.rows[0].1;
        let steps: Vec<Ordering> = self.rows.windows(2).map(|pair| pair[1].1.cmp(&pair[0].1)).collect();
        let trend = steps.iter().map(|&step| step as i64).sum::<i64>().cmp(&0);
        let direction = after.map_or(trend, |after| after.cmp(&start));
        let direction = direction.then(self.before.map_or(Ordering::Equal, |before| start.cmp(&before)));
        let turn = if steps == [Ordering::Equal] {
            // The same time twice is a turn in hourly data, but in faster data it is a duplicate.
            let neighbour = after.or(self.before)?;
            let distance = (neighbour.0 - start.0 - self.shift_nanos).max(start.0 - neighbour.0);
            (distance >= self.shift_nanos).then_some(0)?
        } else {
            let mut turns = (0..steps.len()).filter(|&index| steps[index] == direction.reverse());
            turns.next().filter(|_| turns.next().is_none())?
        };
        match direction {
            Ordering::Greater => Some(turn + 1..self.rows.len()),
            Ordering::Less => Some(0..turn + 1),
            Ordering::Equal => None,
        }
    }
}

#[derive(Default)]
pub(super) struct RepeatedHour {
    by_value_name: bool,
    /// Each draft with the bytes that it counts for.
    waiting: VecDeque<(Draft, usize)>,
    waiting_bytes: usize,
    released: usize,
    runs: BTreeMap<Series, Run>,
    last_certain: Option<Timestamp>,
}

impl RepeatedHour {
    pub(super) fn new(by_value_name: bool) -> Self {
        Self { by_value_name, ..Self::default() }
    }

    /// Whether a row need not wait. One that must goes to [`Self::hold`].
    pub(super) fn lets_pass(&mut self, draft: &Draft) -> bool {
        self.note_time(draft);
        self.waiting.is_empty() && draft.later.is_none()
    }

    fn note_time(&mut self, draft: &Draft) {
        if let (Ok(reading), None) = (&draft.row.reading, draft.later) {
            self.last_certain = Some(reading.collected_at());
        }
    }

    pub(super) fn hold(&mut self, draft: Draft) {
        self.note_time(&draft);
        if let Ok(reading) = &draft.row.reading {
            let (series, time) = (self.series(reading), reading.collected_at());
            let leaves = |run: &Run| draft.later.is_none() || (time.0 - run.rows[0].1.0).abs() >= run.shift_nanos;
            if self.runs.get(&series).is_some_and(leaves) {
                self.settle(&series, Some(time));
            }
            if let Some(later) = draft.later {
                let run = Run { rows: Vec::new(), shift_nanos: later.0 - time.0, before: self.last_certain };
                self.runs.entry(series).or_insert(run).rows.push((self.released + self.waiting.len(), time));
            }
        }
        let bytes = draft.bytes();
        self.waiting_bytes += bytes;
        self.waiting.push_back((draft, bytes));
    }

    /// The oldest row, if it is settled or can wait no longer.
    pub(super) fn release(&mut self, file_ended: bool) -> Option<Row> {
        if let (Draft { row: Row { reading: Ok(reading), .. }, later: Some(_) }, _) = self.waiting.front()? {
            if !file_ended && self.waiting_bytes < WAITING_BYTES_MAX {
                return None;
            }
            self.settle(&self.series(reading), None);
        }
        let (draft, bytes) = self.waiting.pop_front()?;
        self.waiting_bytes -= bytes;
        self.released += 1;
        Some(draft.row)
    }

    fn series(&self, reading: &Reading) -> Series {
        let name = reading.fields().first().filter(|_| self.by_value_name).map(|field| field.name.clone());
        (reading.device().clone(), name.unwrap_or_default())
    }

    fn settle(&mut self, series: &Series, after: Option<Timestamp>) {
        let Some(run) = self.runs.remove(series) else { return };
        let second_passing = run.second_passing(after);
        for (index, (place, earlier)) in run.rows.iter().enumerate() {
            let (draft, _) = &mut self.waiting[place - self.released];
            let (Some(later), Ok(reading)) = (draft.later.take(), &draft.row.reading) else { continue };
            draft.row.reading = match &second_passing {
                Some(rows) if rows.contains(&index) => remake(reading, reading.device().clone(), later),
                Some(_) => continue,
                None => Err(Refusal::new(
                    Reason::TIME_AMBIGUOUS,
                    format!(
                        "the time is in the hour that the zone repeats, and the rows' order does not tell \
                         {earlier} from {later}; read these rows with a fixed offset as --timezone"
                    ),
                )),
            };
        }
    }
}

/// The same values for another device or time.
pub(super) fn remake(reading: &Reading, device: DeviceId, time: Timestamp) -> Result<Reading, Refusal> {
    let message_id = reading.message_id().map(Into::into);
    Reading::new(device, time, reading.fields().to_vec(), message_id, reading.received_at)
}
