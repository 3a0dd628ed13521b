//! A gateway's batch at the bridge, into quarantine, and back.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::time::Duration;

use gapless_bridge::{decode_again, unpack};
use gapless_decode::Decoder;
use gapless_model::{Batch, Field, Origin, Quality, Reading, Reason, TimeSource, Timestamp, Value};
use gapless_wire::{Entry, Record, pack};

const NOON: Timestamp = Timestamp(1_772_366_400_000_000_000);
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

fn plain(time: Timestamp) -> Reading {
    Reading::new("pump".parse().unwrap(), time, vec![Field::good("v", Value::Number(1.0))], None, NOON).unwrap()
}

fn packed(readings: &[Reading], always_write: bool) -> Vec<u8> {
    let entry = |(sequence_no, r)| Entry { device: Reading::device(r), sequence_no, record: Record::Reading(r) };
    pack(7, always_write, &(0..).zip(readings).map(entry).collect::<Vec<_>>()).payload
}

fn decoder() -> Decoder {
    Decoder::new(&[], None).unwrap()
}

fn received(payload: &[u8], at: Timestamp) -> Batch {
    unpack(&decoder(), &"north".parse().unwrap(), None, payload, at)
}

#[test]
fn refused_reading_costs_only_itself_and_a_resend_makes_the_same_item() {
    let payload = packed(&[plain(NOON), plain(Timestamp(-5)), plain(NOON.plus(WEEK)), plain(NOON)], true);
    let (first, again) = (received(&payload, NOON), received(&payload, NOON.plus(Duration::from_secs(7200))));
    assert!(first.readings.len() == 2 && first.readings.iter().all(|reading| reading.always_write));
    let numbers: Vec<_> = first.refused.iter().map(|item| item.origin.as_ref().unwrap().1.sequence_no).collect();
    assert_eq!(numbers, [1, 2]);
    assert!(first.refused.iter().all(|item| item.refusal.reason == Reason::TIME_OUT_OF_RANGE));
    assert!(first.refused.iter().map(|item| item.id()).eq(again.refused.iter().map(|item| item.id())));
}

#[test]
fn replay_gives_back_the_very_reading_but_only_once_it_is_acceptable() {
    let numbers = [0.1, -2.0, 1e300, 1e20, 5e-324, f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(Value::Number);
    let others = [Value::Integer(u64::MAX.into()), Value::Boolean(true), Value::Text("NaN".into())];
    let values = numbers.into_iter().chain(others).chain([Value::Text("'\"\0\n😀".into())]);
    let mut fields: Vec<_> = values.enumerate().map(|(n, value)| Field::good(format!("é\"{n}"), value)).collect();
    Field::apply_quality(&mut fields, [("é\"3".into(), Quality::Uncertain), ("failed".into(), Quality::Bad)]);
    let later = Timestamp(NOON.plus(WEEK).0 + 1);
    let mut reading = Reading::new("a/\"#".parse().unwrap(), later, fields, Some("007".into()), later).unwrap();
    (reading.time_source, reading.possible_repeat) = (TimeSource::Estimated, true);

    let item = received(&packed(&[reading.clone()], false), NOON).refused.remove(0);
    assert_eq!(decode_again(&decoder(), &item, NOON).refused[0].refusal.reason, Reason::TIME_OUT_OF_RANGE);
    reading.origin = Some(Origin { gateway: "north".parse().unwrap(), epoch: 7, sequence_no: 0 });
    assert_eq!(decode_again(&decoder(), &item, later), Batch { readings: vec![reading], ..Batch::default() });
}

#[test]
fn damaged_batch_is_quarantined_whole_and_once() {
    let mut payload = packed(&[plain(NOON)], false);
    *payload.last_mut().unwrap() ^= 1;
    let batch = received(&payload, NOON);
    let [item] = &batch.refused[..] else { panic!("{batch:?}") };
    assert_eq!((batch.len(), &item.topic[..], &item.payload), (1, "gapless/uplink/north/batch", &payload));
    assert_eq!(received(&payload, NOON.plus(Duration::from_secs(60))), batch);
}
