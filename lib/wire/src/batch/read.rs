//! A batch to records. It is taken whole or refused whole.

use gapless_model::{Arrival, Batch, FIELDS_MAX, GatewayId, Message, Origin, Quarantined, Reading, Refusal, Timestamp};

use super::{
    ACTIONS, Head, MARK_MESSAGE_ID, MARK_REFUSED, MARK_REPEAT, Outline, RECORDS_MAX, Record, RefusedMessage, Rest, Run,
    TIME_SOURCES, Uplink, WEIGHT_MAX, column::Column, inconsistent,
};
use crate::envelope::{self, BODY_BYTES_MAX, Kind};

impl Outline {
    /// Reads what a batch holds, at a small part of the cost of [`Uplink::decode`].
    pub fn decode(payload: &[u8]) -> Result<Self, Refusal> {
        Self::from_head(envelope::parse(&envelope::open(Kind::Batch, payload, BODY_BYTES_MAX)?)?)
    }

    fn from_head(head: Head) -> Result<Self, Refusal> {
        let Head { epoch, devices, firsts, counts, time_unit, time_steps, .. } = head;
        if time_steps.len() > RECORDS_MAX {
            return Err(Refusal::too_large("records in one batch", time_steps.len(), RECORDS_MAX));
        }
        let records: u64 = counts.iter().copied().map(u64::from).sum();
        if devices.len() != firsts.len() || devices.len() != counts.len() || records != time_steps.len() as u64 {
            return Err(inconsistent());
        }
        let run = |((device, first), count): ((_, i64), u16)| {
            let end = first.checked_add(count.into()).filter(|end| first >= 0 && *end > first)?;
            Some(Run { device, sequence: first..end })
        };
        let runs: Option<Vec<_>> = devices.into_iter().zip(firsts).zip(counts).map(run).collect();
        let in_order = |a: &Run, b: &Run| (&a.device, a.sequence.end) <= (&b.device, b.sequence.start);
        let runs = runs.filter(|runs| runs.is_sorted_by(in_order)).ok_or_else(inconsistent)?;
        let times = time_steps.into_iter().scan(0_i64, |time, step| {
            *time = time.wrapping_add(step);
            Some(Timestamp(time.wrapping_mul(time_unit.into())))
        });
        Ok(Self { epoch, runs, times: times.collect() })
    }
}

impl Uplink {
    /// Reads a batch that came on this gateway's topic. Whether its times are plausible is the caller's question.
    pub fn decode(payload: &[u8], gateway: &GatewayId, received_at: Timestamp) -> Result<Self, Refusal> {
        let body = envelope::open(Kind::Batch, payload, BODY_BYTES_MAX)?;
        let (head, rest): (Head, Rest<'_>) = envelope::parse(&body)?;
        let always_write = head.always_write;
        let Outline { epoch, runs, times } = Outline::from_head(head)?;
        if rest.marks.len() != times.len() || rest.shapes.iter().any(|shape| shape.len() > FIELDS_MAX) {
            return Err(inconsistent());
        }
        let mut columns: Vec<_> = rest.columns.iter().map(Column::fields).collect();
        let (mut shapes, mut message_ids) = (rest.shape_of_reading.iter(), rest.message_ids.iter());
        let mut refused = rest.refused.into_iter();
        let mut batch = Batch { readings: Vec::with_capacity(times.len()), ..Batch::default() };
        let mut weight = 0;
        let numbers = runs.iter().flat_map(|run| run.sequence.clone().map(|number| (&run.device, number)));
        for (((device, sequence_no), time), mark) in numbers.zip(times).zip(rest.marks) {
            let origin = Origin { gateway: gateway.clone(), epoch, sequence_no };
            if mark == MARK_REFUSED {
                let mut item = refused.next().and_then(|item| quarantined(item, time)).ok_or_else(inconsistent)?;
                item.origin = Some((device.clone(), origin));
                weight += Record::Refused(&item).weight();
                batch.refused.push(item);
            } else {
                let shape = shapes.next().and_then(|at| rest.shapes.get(usize::from(*at))).ok_or_else(inconsistent)?;
                let (mut fields, mut name_bytes) = (Vec::with_capacity(shape.len()), 0);
                for column in shape {
                    let field = columns.get_mut(*column as usize).and_then(Iterator::next).ok_or_else(inconsistent)?;
                    name_bytes += field.name.len();
                    check_weight(name_bytes)?;
                    fields.push(field);
                }
                let message_id = match mark & MARK_MESSAGE_ID {
                    0 => None,
                    _ => Some((*message_ids.next().ok_or_else(inconsistent)?).into()),
                };
                let mut reading = Reading::new(device.clone(), time, fields, message_id, received_at)?;
                if reading.fields().len() != shape.len() {
                    return Err(inconsistent());
                }
                reading.time_source = TIME_SOURCES[usize::from(mark) % TIME_SOURCES.len()];
                reading.possible_repeat = mark & MARK_REPEAT != 0;
                reading.origin = Some(origin);
                weight += Record::Reading(&reading).weight();
                batch.readings.push(reading);
            }
            check_weight(weight)?;
        }
        Ok(Self { epoch, always_write, batch })
    }
}

fn check_weight(weight: usize) -> Result<(), Refusal> {
    if weight > WEIGHT_MAX { Err(Refusal::too_large("or more bytes in one batch", weight, WEIGHT_MAX)) } else { Ok(()) }
}

fn quarantined(item: RefusedMessage<'_>, at: Timestamp) -> Option<Quarantined> {
    let RefusedMessage { topic, payload, nonce, refusal, action } = item;
    let message = Message { topic, payload, arrival: Arrival { at, nonce }, redelivered: false, retained: false };
    Some(Quarantined::new(&message, refusal, *ACTIONS.get(usize::from(action))?))
}
