//! Records to a batch.

use foldhash::HashMap;
use gapless_model::{Field, Reading};

use super::{
    ACTIONS, Entry, Head, MARK_MESSAGE_ID, MARK_REFUSED, MARK_REPEAT, Outline, Packed, RECORDS_MAX, Record,
    RefusedMessage, Rest, Run, TIME_SOURCES, WEIGHT_MAX, column::Column,
};
use crate::envelope::{self, Kind};

/// Encodes as many of the entries as fit one batch, from the first on: `outline.times.len()` says how many.
///
/// # Panics
/// If the first alone does not fit, which takes a refused message of over [`REFUSED_BYTES_MAX`](crate::REFUSED_BYTES_MAX).
pub fn pack(epoch: i64, always_write: bool, entries: &[Entry<'_>]) -> Packed {
    let mut weight = 0;
    let fits = |entry: &&Entry<'_>| {
        weight += entry.record.weight();
        weight <= WEIGHT_MAX
    };
    let mut taken: Vec<_> = entries.iter().take(RECORDS_MAX).take_while(fits).collect();
    assert!(entries.is_empty() || !taken.is_empty(), "a record is too large for a batch");
    taken.sort_by_key(|entry| (entry.device, entry.sequence_no));

    let mut writer = Writer::default();
    taken.iter().for_each(|entry| writer.push(entry.record));
    let runs = taken.chunk_by(|a, b| a.device == b.device && a.sequence_no + 1 == b.sequence_no).map(|run| Run {
        device: run[0].device.clone(),
        sequence: run[0].sequence_no..run[0].sequence_no + run.len() as i64,
    });
    let outline = Outline { epoch, runs: runs.collect(), times: taken.iter().map(|e| e.record.time()).collect() };
    Packed { payload: envelope::seal(Kind::Batch, &(head(&outline, always_write), writer.rest)), outline }
}

fn head(Outline { epoch, runs, times }: &Outline, always_write: bool) -> Head {
    let divides = |unit: &u32| times.iter().all(|time| time.0 % i64::from(*unit) == 0);
    let time_unit = [1_000_000_000, 1_000_000, 1000].into_iter().find(divides).unwrap_or(1);
    let mut previous = 0;
    let step = |time: i64| time.wrapping_sub(std::mem::replace(&mut previous, time));
    Head {
        epoch: *epoch,
        always_write,
        devices: runs.iter().map(|run| run.device.clone()).collect(),
        firsts: runs.iter().map(|run| run.sequence.start).collect(),
        counts: runs.iter().map(|run| (run.sequence.end - run.sequence.start) as u16).collect(),
        time_unit,
        time_steps: times.iter().map(|time| time.0 / i64::from(time_unit)).map(step).collect(),
    }
}

#[derive(Default)]
struct Writer<'a> {
    rest: Rest<'a>,
    column_named: HashMap<&'a str, u32>,
    shape_places: HashMap<Vec<u32>, u16>,
}

impl<'a> Writer<'a> {
    fn push(&mut self, record: Record<'a>) {
        match record {
            Record::Reading(reading) => self.push_reading(reading),
            Record::Refused(item) => {
                self.rest.marks.push(MARK_REFUSED);
                self.rest.refused.push(RefusedMessage {
                    topic: &item.topic,
                    payload: &item.payload,
                    nonce: item.arrival.nonce,
                    refusal: item.refusal.clone(),
                    action: place(&ACTIONS, &item.action),
                });
            }
        }
    }

    fn push_reading(&mut self, reading: &'a Reading) {
        let shape = self.shape(reading.fields());
        let rest = &mut self.rest;
        let repeat = if reading.possible_repeat { MARK_REPEAT } else { 0 };
        let message_id = if reading.message_id().is_some() { MARK_MESSAGE_ID } else { 0 };
        rest.marks.push(place(&TIME_SOURCES, &reading.time_source) | repeat | message_id);
        rest.message_ids.extend(reading.message_id());
        rest.shape_of_reading.push(shape);
        for (column, field) in rest.shapes[usize::from(shape)].iter().zip(reading.fields()) {
            rest.columns[*column as usize].push(field);
        }
    }

    fn shape(&mut self, fields: &'a [Field]) -> u16 {
        let Rest { shapes, shape_of_reading, columns, .. } = &mut self.rest;
        let names = || fields.iter().map(|field| field.name.as_str());
        if let Some(&last) = shape_of_reading.last()
            && shapes[usize::from(last)].iter().map(|column| columns[*column as usize].name()).eq(names())
        {
            return last;
        }
        let column = |name| {
            *self.column_named.entry(name).or_insert_with(|| {
                columns.push(Column::named(name));
                columns.len() as u32 - 1
            })
        };
        *self.shape_places.entry(names().map(column).collect()).or_insert_with_key(|shape| {
            shapes.push(shape.clone());
            shapes.len() as u16 - 1
        })
    }
}

fn place<T: PartialEq>(all: &[T], one: &T) -> u8 {
    all.iter().position(|each| each == one).expect("the table lists every variant") as u8
}
