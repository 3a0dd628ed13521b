//! `heartbeat.avsc`.

use compact_str::CompactString;
use gapless_model::{Report, Timestamp};
use serde_bytes::{ByteBuf, Bytes};

use crate::{Kind, Parsed, Record};

/// Appends the report's datum.
pub fn write_report(report: &Report, out: &mut Vec<u8>) {
    let id = report.id();
    let record = (report.gateway.as_str(), report.received_at.0, Bytes::new(&report.heartbeat), Bytes::new(&id.0));
    Kind::Heartbeat.codec().writer.write_ser(out, &record).expect("a report fits its schema");
}

pub(crate) fn parse(datum: &mut &[u8]) -> Result<Parsed, apache_avro::Error> {
    let (gateway, received_at, heartbeat, id): (CompactString, i64, ByteBuf, ByteBuf) =
        Kind::Heartbeat.codec().reader.read_deser(datum)?;
    let report = |gateway| Report { gateway, received_at: Timestamp(received_at), heartbeat: heartbeat.into_vec() };
    Ok(Parsed { record: gateway.parse().map(report).map(Record::Report), claimed_id: id.into_vec() })
}
