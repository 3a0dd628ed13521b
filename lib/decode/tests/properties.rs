//! Random payloads, from a fixed seed.

#[path = "support/invariants.rs"]
#[allow(unreachable_pub)]
mod invariants;
mod support;

use gapless_decode::json::{self, Kind, Node};
use gapless_model::{Field, Reading, Timestamp, Value};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value as Json, json};
use support::*;

/// JSON whose keys are mostly ones that the mappings look for.
fn any_json() -> impl Strategy<Value = Json> {
    let known = "values ts t v q id name n bn bt Time timestamp tags host fields node errors Messages Payload device";
    let key = prop_oneof![9 => select(known.split(' ').collect::<Vec<_>>()).prop_map(String::from), 1 => ".{0,4}"];
    let leaf = prop_oneof![
        select(vec![json!(null), json!(true), json!(1750150800), json!(1750150800250u64), json!(NOW), json!("a.b.c")]),
        any::<i64>().prop_map(Json::from),
        any::<f64>().prop_map(Json::from),
        "(?s).{0,6}".prop_map(Json::from),
    ];
    leaf.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            1 => vec(inner.clone(), 0..4).prop_map(Json::from),
            2 => vec((key.clone(), inner), 0..6).prop_map(Json::from_iter),
        ]
    })
}

fn rebuilt(node: Node<'_>) -> Json {
    match node.kind() {
        Kind::Null => Json::Null,
        Kind::Text => node.text().into(),
        Kind::Boolean | Kind::Number => node.text().parse().unwrap_or_default(),
        Kind::Array => node.children().map(rebuilt).collect(),
        Kind::Object => node.children().map(|member| (member.key(), rebuilt(member))).collect(),
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        any::<f64>().prop_map(Value::Number),
        any::<u64>().prop_map(|integer| Value::Integer(integer.into())),
        any::<i64>().prop_map(|integer| Value::Integer(integer.into())),
        any::<bool>().prop_map(Value::Boolean),
        "(?s).{0,30}".prop_map(|text| Value::Text(text.into())),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_tape_holds_what_was_written(value in any_json()) {
        let text = format!("{value:#}");
        prop_assert_eq!(rebuilt(json::parse(text.as_bytes(), &mut json::Tape::default())?), value);
    }

    #[test]
    fn any_json_is_accounted_for_on_every_topic(value in any_json()) {
        let text = value.to_string();
        invariants::check((0..invariants::TOPICS.len() as u8).map(|topic| (topic, text.as_bytes())));
    }

    #[test]
    fn any_bytes_are_accounted_for(messages in vec((any::<u8>(), vec(any::<u8>(), 0..40)), 8)) {
        invariants::check(messages.iter().map(|(topic, payload)| (*topic, &payload[..])));
    }

    #[test]
    fn a_printed_reading_decodes_to_itself(
        device in "\\PC{1,20}",
        nanos in Timestamp::EARLIEST_PLAUSIBLE.0..at(NOW).0,
        values in proptest::collection::btree_map("(?s).{1,8}", any_value(), 1..6),
    ) {
        let fields = values.into_iter().map(|(name, value)| Field::good(name, value)).collect();
        let reading = Reading::new(device.parse()?, Timestamp(nanos), fields, None, at(NOW))?;
        prop_assert_eq!(decode(&unmapped(), "gapless/readings", serde_json::to_vec(&reading)?).batch.readings, [reading]);
    }

    #[test]
    fn any_path_is_refused_or_can_be_followed(key in select(vec!["each", "time", "device", "values"]), path in "[a0.|*^$@'{}\\[\\] é]{0,8}") {
        match try_decoder(&format!("topic = '{{device}}'\n{key} = \"{path}\"")) {
            Ok(decoder) => {
                let decoded = decode(&decoder, "d", r#"{"a":[{"a":1}]}"#);
                prop_assert!(decoded.ignored == 1 || !decoded.batch.is_empty());
            }
            Err(error) => prop_assert!(error.contains("line 3"), "{}", error),
        }
    }
}
