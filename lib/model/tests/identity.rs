//! A reading's id is a stored format.

use gapless_model::{FIELDS_MAX, Field, Origin, Quality, Reading, Reason, Refusal, Timestamp, Value};
use proptest::prelude::*;

const TIME: Timestamp = Timestamp(1_772_366_400_050_000_000);

fn reading(device: &str, fields: Vec<Field>, message_id: Option<&str>) -> Result<Reading, Refusal> {
    Reading::new(device.parse()?, TIME, fields, message_id.map(Into::into), Timestamp::now())
}

/// The expected ids were worked out from `docs/formats.md` with Python's `hashlib`.
#[test]
fn ids_match_the_documented_vectors() {
    let rpm = Field { quality: Quality::Uncertain, ..Field::good("rpm", Value::Number(14.2)) };
    let mut plain = reading("wt-07", vec![rpm, Field::good("braking", Value::Boolean(false))], None).unwrap();
    plain.origin = Some(Origin { gateway: "gw".parse().unwrap(), epoch: 1, sequence_no: 2 });
    assert_eq!(plain.id().to_string(), "5c2f2e2402fe0a6076588b4422a30cee");

    let fields = vec![
        Field { name: "x".into(), value: None, quality: Quality::Bad },
        Field { name: "null".into(), value: None, quality: Quality::Good },
        Field::good("t", Value::Text("é".into())),
        Field::good("nan", Value::Number(-f64::NAN)),
        Field::good("n", Value::Integer(u64::MAX.into())),
    ];
    assert_eq!(reading("Süd", fields, Some("m-1")).unwrap().id().to_string(), "390a910c31451101921fb76b3499dd38");
}

fn number(text: &str) -> Result<Reading, Refusal> {
    reading("d", vec![Field::good("v", Value::parse_number(text).expect("a number")?)], None)
}

#[test]
fn one_number_has_one_id_however_it_is_written() {
    let spellings =
        [["21", "21.0"], ["0", "-0.0"], ["1e18", "1000000000000000000"], ["9007199254740993", "9007199254740993.0"]];
    for [one, other] in spellings {
        assert_eq!(number(one).unwrap().id(), number(other).unwrap().id(), "{one} and {other}");
    }
    assert_ne!(number("9007199254740993").unwrap().id(), number("9007199254740992").unwrap().id());
}

#[test]
fn what_cannot_be_kept_exactly_or_is_past_a_limit_is_refused() {
    let many = (0..=FIELDS_MAX).map(|index| Field::good(index.to_string(), Value::Boolean(true))).collect();
    let twice = vec![Field::good("v", Value::Number(1.0)), Field::good("v", Value::Number(2.0))];
    let one = || vec![Field::good("v", Value::Number(1.0))];
    for (refused, reason) in [
        (number("18446744073709551617"), Reason::WRONG_TYPE),
        (number("1e999"), Reason::WRONG_TYPE),
        (reading("d", many, None), Reason::TOO_LARGE),
        (reading("d", vec![Field::good("v", Value::Text("x".repeat(400_000).into()))], None), Reason::TOO_LARGE),
        (reading("d", twice, None), Reason::MALFORMED),
        (reading("d", vec![], None), Reason::MALFORMED),
        (reading("", one(), None), Reason::NO_DEVICE),
        (reading("a\nb", one(), None), Reason::MALFORMED),
    ] {
        assert_eq!(refused.map_err(|refusal| refusal.reason).err(), Some(reason));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

    #[test]
    fn printed_number_reads_back_as_itself(value in prop_oneof![
        any::<u64>().prop_map(|bits| Value::Number(f64::from_bits(bits))),
        (i128::from(i64::MIN)..=u64::MAX.into()).prop_map(Value::Integer),
    ]) {
        let original = reading("d", vec![Field::good("v", value)], None)?;
        let value = original.fields()[0].value.as_ref().expect("it has one");
        for text in [value.to_string(), serde_json::to_string(value)?.replace('"', "")] {
            prop_assert_eq!(number(&text)?.id(), original.id(), "{}", text);
        }
    }

    #[test]
    fn printed_time_reads_back_as_itself(nanos: i64, decimals in 0..10u32) {
        let time = Timestamp(nanos / 10i64.pow(decimals) * 10i64.pow(decimals));
        prop_assert_eq!(time.to_string().parse(), Ok(time));
    }
}
