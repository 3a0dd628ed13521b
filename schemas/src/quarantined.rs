//! `quarantined.avsc`.

use compact_str::CompactString;
use gapless_model::{Arrival, Quarantined, Reason, Refusal, Timestamp};
use serde_bytes::{ByteBuf, Bytes};

use crate::{Kind, Parsed, Record, origin_from, origin_parts};

/// Appends the item's datum.
pub fn write_quarantined(item: &Quarantined, replayed: bool, out: &mut Vec<u8>) {
    let id = item.id();
    let record = (
        &item.topic,
        Bytes::new(&item.payload),
        item.arrival.at.0,
        item.arrival.nonce,
        item.refusal.reason.0.as_str(),
        &item.refusal.cause,
        item.action.as_str(),
        replayed,
        item.origin.as_ref().map(|(device, _)| device.as_str()),
        item.origin.as_ref().map(|(_, origin)| origin_parts(origin)),
        Bytes::new(&id.0),
    );
    Kind::Quarantined.codec().writer.write_ser(out, &record).expect("an item fits its schema");
}

type Layout = (
    String,
    ByteBuf,
    i64,
    i64,
    CompactString,
    String,
    CompactString,
    bool,
    Option<CompactString>,
    Option<(CompactString, i64, i64)>,
    ByteBuf,
);

pub(crate) fn parse(datum: &mut &[u8]) -> Result<Parsed, apache_avro::Error> {
    let mut layout: Layout = Kind::Quarantined.codec().reader.read_deser(datum)?;
    let claimed_id = std::mem::take(&mut layout.10).into_vec();
    Ok(Parsed { record: build(layout), claimed_id })
}

fn build(layout: Layout) -> Result<Record, Refusal> {
    let (topic, payload, at, nonce, reason, cause, action, replayed, device, origin, _) = layout;
    let origin = match device.zip(origin) {
        Some((device, origin)) => Some((device.parse()?, origin_from(origin)?)),
        None => None,
    };
    let item = Quarantined {
        topic,
        payload: payload.into_vec(),
        arrival: Arrival { at: Timestamp(at), nonce },
        refusal: Refusal::new(Reason(reason), cause),
        action: action.parse()?,
        origin,
    };
    Ok(if replayed { Record::Replayed(item) } else { Record::Refused(item) })
}
