//! Records are a stored format.

use gapless_model::{
    Action, Arrival, Field, Message, Origin, Quality, Quarantined, Reading, Reason, Refusal, TimeSource, Timestamp,
    Value,
};
use gapless_schemas::{Frame, Kind, Record, write_quarantined, write_reading};
use proptest::prelude::*;

/// Written by `fastavro`.
const GOLDEN: &[u8] = include_bytes!("golden/reading-1.avro");
const LOGGED_AT: Timestamp = Timestamp(1_772_366_401_000_000_000);

fn origin() -> Result<Origin, Refusal> {
    Ok(Origin { gateway: "gw".parse()?, epoch: -1, sequence_no: 2 })
}

fn golden_reading() -> Result<Reading, Refusal> {
    let fields = vec![
        Field::good("n", Value::Integer(u64::MAX.into())),
        Field::good("nan", Value::Number(f64::NAN)),
        Field::good("t", Value::Text("é".into())),
        Field { name: "x".into(), value: None, quality: Quality::Bad },
    ];
    let mut reading =
        Reading::new("Süd".parse()?, "2026-03-01T12:00:00.050Z".parse()?, fields, Some("m-1".into()), LOGGED_AT)?;
    (reading.time_source, reading.possible_repeat, reading.origin) = (TimeSource::Arrival, true, Some(origin()?));
    reading.always_write = true;
    Ok(reading)
}

#[test]
fn reading_is_written_as_another_library_writes_it_and_read_back() {
    let (reading, mut value) = (golden_reading().unwrap(), Frame::prefix(Kind::Reading, None));
    write_reading(&reading, &mut value);
    assert_eq!(value, GOLDEN);
    assert_eq!(Kind::Reading.read_proven(Frame::parse(GOLDEN).datum, LOGGED_AT), Some(Record::Reading(reading)));
}

#[test]
fn later_version_with_more_fields_is_read_without_its_schema_and_a_changed_record_is_not() {
    let mut datum = [Frame::parse(GOLDEN).datum, b"\x0anorth"].concat();
    assert_eq!(Kind::Reading.read_proven(&datum, LOGGED_AT), golden_reading().ok().map(Record::Reading));
    datum[1] = b'N';
    assert_eq!(Kind::Reading.read_proven(&datum, LOGGED_AT), None);
    assert_eq!(Kind::Reading.read_exact(&datum, LOGGED_AT).unwrap_err().reason, Reason::FOREIGN_RECORD);
}

#[test]
fn largest_quarantined_item_fits_a_kafka_record_and_comes_back() {
    let (topic, arrival) = ("é".repeat(30_000), Arrival { at: LOGGED_AT, nonce: 5 });
    let message =
        Message { topic: &topic, payload: &vec![0xFF; 3_000_000], arrival, redelivered: false, retained: false };
    let mut item =
        Quarantined::new(&message, Refusal::new(Reason("from_a_later_version".into()), &topic), Action::Held);
    item.origin = Some(("wt-07".parse().unwrap(), origin().unwrap()));
    let mut value = Frame::prefix(Kind::Quarantined, Some(7));
    write_quarantined(&item, true, &mut value);
    assert!(value.len() + item.topic.len() < 1_040_000);
    let frame = Frame::parse(&value);
    assert!(
        frame.schema_id == Some(7)
            && Kind::Quarantined.read_proven(frame.datum, LOGGED_AT) == Some(Record::Replayed(item))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 5000, ..Default::default() })]

    #[test]
    fn damaged_record_is_never_proven_with_other_content(damage in prop::collection::vec((10..GOLDEN.len(), any::<u8>()), 1..4)) {
        let mut value = GOLDEN.to_vec();
        damage.into_iter().for_each(|(place, byte)| value[place] = byte);
        if let Some(Record::Reading(reading)) = Kind::Reading.read_proven(&value[10..], LOGGED_AT) {
            let golden = golden_reading()?;
            prop_assert_eq!((reading.fields(), reading.collected_at()), (golden.fields(), golden.collected_at()));
        }
    }
}
