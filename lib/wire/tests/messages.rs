//! Batches, receipts and heartbeats come back as they went in, and their bytes are pinned.

#[path = "support/invariants.rs"]
mod invariants;

use std::path::Path;

use gapless_model::{
    Action, Arrival, DeviceId, Field, Message, Origin, PAYLOAD_BYTES_MAX, Quality, Quarantined, Reading, Reason,
    Refusal, TimeSource, Timestamp, Value,
};
use gapless_wire::{
    Counts, Entry, Figures, Heartbeat, Loss, LossKind, Outline, REFUSED_BYTES_MAX, Receipt, Record, Stream, Uplink,
    envelope::{self, BODY_BYTES_MAX, Kind},
    pack,
    topic::{self, Channel},
};
use proptest::{collection::vec, prelude::*};

const AT: Timestamp = Timestamp(1_772_366_400_050_000_000);

fn name(text: &str) -> DeviceId {
    text.parse().expect("a name")
}

fn reading(device: &str, time: Timestamp, fields: Vec<Field>) -> Reading {
    Reading::new(name(device), time, fields, None, AT).expect("a reading")
}

fn refused(payload: &[u8]) -> Quarantined {
    let arrival = Arrival { at: AT, nonce: -7 };
    let message = Message { topic: "plant/7", payload, arrival, redelivered: false, retained: false };
    Quarantined::new(&message, Refusal::malformed("not JSON"), Action::Held)
}

fn numbered(readings: &[Reading]) -> Vec<Entry<'_>> {
    let entry = |(sequence_no, reading)| Entry {
        device: Reading::device(reading),
        sequence_no,
        record: Record::Reading(reading),
    };
    (1..).zip(readings).map(entry).collect()
}

fn decode(payload: &[u8]) -> Result<Uplink, Refusal> {
    Uplink::decode(payload, &name("site"), AT)
}

fn example_batch() -> Vec<u8> {
    let values = [
        Value::Number(14.2),
        Value::Number(7.119_999_900_000_001),
        Value::Number(std::f64::consts::PI),
        Value::Number(0.1_f32.into()),
        Value::Number(f64::NAN),
        Value::Integer(u64::MAX.into()),
        Value::Boolean(true),
        Value::Text("Störung".into()),
    ];
    let failed = Field { name: "oil".into(), value: None, quality: Quality::Bad };
    let each = |(step, value): (i64, _)| {
        reading("wt-07", Timestamp(AT.0 + step * 50_000_000), vec![Field::good("v", value), failed.clone()])
    };
    let mut readings: Vec<_> = (0..).zip(values).map(each).collect();
    readings.push(
        refused(b"")
            .message()
            .stamp(name("wt-08"), vec![Field::good("on", Value::Boolean(false))], 3)
            .expect("a reading"),
    );
    let (site, item) = (name("site"), refused(b"{oops"));
    let mut entries = numbered(&readings);
    entries.push(Entry { device: &site, sequence_no: 40, record: Record::Refused(&item) });
    pack(-5, true, &entries).payload
}

fn example_receipt() -> Receipt {
    let mut receipt = example_heartbeat().clock_reply(AT).expect("it asks for the time");
    receipt.store(&name("wt-07"), 1..5);
    receipt.store(&name("wt-07"), 6..9);
    receipt.refuse(&name("wt-07"), 5..6, &Refusal::new(Reason::WRONG_TYPE, "rpm is text"));
    receipt
}

fn example_heartbeat() -> Heartbeat {
    let (device, kind) = (name("wt-07"), LossKind::Dropped);
    Heartbeat {
        epoch: -5,
        uptime_ms: 1500,
        sent_at: AT,
        next_within_seconds: 12,
        wants_time: true,
        version: "0.1.0".into(),
        counts: Counts {
            collected: 21,
            acknowledged: 1,
            waiting: 2,
            dead: 3,
            dropped: 9,
            lost: 6,
            thinned: 4,
            refused: 7,
        },
        figures: Figures {
            backfill_rate: 2.5,
            seconds_to_full: Some(90),
            disk_bytes: 4096,
            restarts: 2,
            ..Figures::default()
        },
        streams: vec![Stream { epoch: -5, device: device.clone(), first: 1, newest: 17 }],
        losses: vec![Loss {
            epoch: -5,
            id: 0,
            kind,
            device: Some(device),
            sequence: Some(1..6),
            from: AT,
            to: AT,
            count: 5,
        }],
    }
}

/// `BLESS=1` writes a missing file. One that exists is what gateways in the field send, and is never changed.
#[test]
fn the_bytes_are_those_of_the_golden_files() {
    let examples = [
        ("batch-1.bin", Kind::Batch, example_batch()),
        ("receipt-1.bin", Kind::Receipt, example_receipt().encode().concat()),
        ("heartbeat-1.bin", Kind::Heartbeat, example_heartbeat().encode()),
    ];
    for (file, kind, payload) in examples {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(file);
        if std::env::var_os("BLESS").is_some() && !path.exists() {
            std::fs::write(&path, &payload).unwrap();
        }
        // Another release of zstd may compress the same body otherwise.
        let golden = std::fs::read(&path).unwrap();
        assert_eq!(
            envelope::open(kind, &golden, BODY_BYTES_MAX).unwrap(),
            envelope::open(kind, &payload, BODY_BYTES_MAX).unwrap()
        );
    }
}

#[test]
fn each_message_comes_back_as_it_went_in() {
    let Uplink { epoch, always_write, batch } = decode(&example_batch()).unwrap();
    assert_eq!((epoch, always_write, batch.readings.len()), (-5, true, 9));
    assert_eq!(batch.readings[1].fields()[1].value, Some(Value::Number(7.119_999_900_000_001)));
    assert_eq!(
        (batch.readings[8].time_source, batch.readings[8].message_id()),
        (TimeSource::Arrival, Some("fffffffffffffff9.3"))
    );
    let origin = Some((name("site"), Origin { gateway: name("site"), epoch: -5, sequence_no: 40 }));
    assert_eq!(batch.refused, [Quarantined { origin, ..refused(b"{oops") }]);
    assert_eq!(Receipt::decode(&example_receipt().encode().concat()), Ok(example_receipt()));
    assert_eq!(Heartbeat::decode(&example_heartbeat().encode()), Ok(example_heartbeat()));
    let json = serde_json::to_value(example_heartbeat()).unwrap();
    assert_eq!((&json["losses"][0]["kind"], &json["sent_at"]), (&"dropped".into(), &"2026-03-01T12:00:00.050Z".into()));
}

#[test]
fn any_changed_bit_and_any_cut_is_noticed() {
    let payload = example_batch();
    for bit in 0..payload.len() * 8 {
        let mut damaged = payload.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(decode(&damaged).is_err() && decode(&payload[..bit / 8]).is_err());
    }
}

#[test]
fn a_later_format_another_kind_and_a_bomb_are_refused_by_name() {
    assert!(decode(&invariants::wrap(2, 1, b"")).unwrap_err().cause.contains("upgrade"));
    assert!(decode(&example_heartbeat().encode()).unwrap_err().cause.contains("kind 3"));
    assert_eq!(decode(&envelope::seal(Kind::Batch, &"0".repeat(20_000_000))).unwrap_err().reason, Reason::TOO_LARGE);
}

#[test]
fn the_largest_records_receipts_and_heartbeats_fit_a_message() {
    let mut state = 1_u64;
    let mut noise = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        state >> 24
    };
    let mut long_name = || name(&(0..512).map(|_| char::from(48 + (noise() % 75) as u8)).collect::<String>());
    let (mut receipt, mut heartbeat) = (Receipt::new(1), example_heartbeat());
    (0..3000).for_each(|_| receipt.refuse(&long_name(), 0..i64::MAX, &Refusal::malformed("é".repeat(900))));
    let parts = receipt.encode();
    assert_eq!(parts.iter().map(|part| Receipt::decode(part).unwrap().devices.len()).sum::<usize>(), 3000);
    heartbeat.streams =
        vec![Stream { epoch: i64::MAX, device: long_name(), first: i64::MAX, newest: i64::MAX }; Heartbeat::PAGE];
    heartbeat.losses =
        vec![Loss { device: Some(long_name()), epoch: i64::MAX, ..heartbeat.losses[0].clone() }; Heartbeat::PAGE];
    assert_eq!(Heartbeat::decode(&heartbeat.encode()), Ok(heartbeat));

    let (device, mut item) = (long_name(), refused(&(0..REFUSED_BYTES_MAX).map(|_| noise() as u8).collect::<Vec<_>>()));
    (item.topic, item.refusal.cause) = ("t".repeat(2048), "c".repeat(2048));
    let mut wide = |row| {
        let field = |column| Field::good(format!("{row}.{column}"), Value::Integer((1 << 62) + i128::from(noise())));
        reading("wide", AT, (0..10_000).map(field).collect())
    };
    let readings: Vec<_> = (0..5).map(&mut wide).collect();
    for entries in
        [vec![Entry { device: &device, sequence_no: 1, record: Record::Refused(&item) }], numbered(&readings)]
    {
        let packed = pack(1, false, &entries);
        assert!(packed.payload.len() <= PAYLOAD_BYTES_MAX);
        assert_eq!(decode(&packed.payload).unwrap().batch.len(), packed.outline.times.len());
    }
}

#[test]
fn a_gateway_is_one_level_of_its_topics() {
    for channel in [Channel::Batch, Channel::Heartbeat, Channel::Receipt] {
        assert_eq!(topic::parse(&channel.of(&name("site-a"))), Some((name("site-a"), channel)));
    }
    for other in ["gapless/uplink/a/b/batch", "gapless/uplink//batch", "gapless/uplink/a/receipt", "gapless/readings/a"]
    {
        assert_eq!(topic::parse(other), None);
    }
}

fn any_reading() -> impl Strategy<Value = Reading> {
    let decimal = |(digits, places, error): (i64, i32, i64)| {
        Value::Number(f64::from_bits((digits as f64 / 10_f64.powi(places)).to_bits().wrapping_add_signed(error)))
    };
    let value = prop_oneof![
        any::<u64>().prop_map(|bits| Value::Number(f64::from_bits(bits))),
        any::<f32>().prop_map(|single| Value::Number(single.into())),
        (prop_oneof![-9999..9999_i64, -(1_i64 << 50)..1 << 50], 0..18, -2..3_i64).prop_map(decimal),
        any::<i64>().prop_map(|integer| Value::Integer(integer.into())),
        any::<bool>().prop_map(Value::Boolean),
        ".{0,9}".prop_map(|text| Value::Text(text.into())),
    ];
    let quality = proptest::sample::select(vec![Quality::Good, Quality::Uncertain, Quality::Bad]);
    let fields = proptest::collection::btree_map("[a-d]", (proptest::option::of(value), quality), 1..4);
    let time = prop_oneof![any::<i64>(), (0..99_i64).prop_map(|second| second * 1_000_000_000)];
    let source = proptest::sample::select(vec![
        TimeSource::Source,
        TimeSource::Arrival,
        TimeSource::Corrected,
        TimeSource::Estimated,
    ]);
    let parts = ("[xyz]", time, fields, ".{0,3}", source, any::<bool>());
    parts.prop_filter_map("no values", |(device, time, fields, id, source, repeat)| {
        let fields = fields.into_iter().map(|(name, (value, quality))| Field { name: name.into(), value, quality });
        let mut reading = Reading::new(name(&device), Timestamp(time), fields.collect(), Some(id.into()), AT).ok()?;
        (reading.time_source, reading.possible_repeat) = (source, repeat);
        Some(reading)
    })
}

proptest! {
    #[test]
    fn readings_keep_their_ids_and_gain_their_origins(mut readings in vec(any_reading(), 0..40), epoch: i64) {
        let packed = pack(epoch, false, &numbered(&readings));
        for (sequence_no, reading) in (1..).zip(&mut readings) {
            reading.origin = Some(Origin { gateway: name("site"), epoch, sequence_no });
        }
        readings.sort_by_key(|reading| reading.device().clone());
        prop_assert_eq!(decode(&packed.payload).unwrap().batch.readings, readings);
        prop_assert_eq!(Outline::decode(&packed.payload).unwrap(), packed.outline);
    }

    #[test]
    fn no_body_makes_a_decoder_panic(kind in 1..4_u8, changes in vec(any::<(usize, u8)>(), 1..4)) {
        let (expected, payload) = match kind {
            1 => (Kind::Batch, example_batch()),
            2 => (Kind::Receipt, example_receipt().encode().concat()),
            _ => (Kind::Heartbeat, example_heartbeat().encode()),
        };
        let mut body = envelope::open(expected, &payload, BODY_BYTES_MAX).unwrap().into_owned();
        let length = body.len();
        changes.into_iter().for_each(|(at, byte)| body[at % length] = byte);
        invariants::check(kind, &body);
    }
}
