//! Our own JSON, and topics that no mapping takes.

mod support;

use gapless_model::{Action, Message, Reason};
use support::*;

const TOPIC: &str = "gapless/readings/farm/wt-07";

#[test]
fn the_topic_names_the_device_unless_the_payload_does() {
    let payload = r#"[{"collected_at":"2026-03-01T11:00:00.050Z","values":{"rpm":14.2,"braking":false}},
        {"device":"a+b/#\"ü\"","values":{"rpm":1,"gone":null},"quality":{"rpm":"uncertain","oil":"bad"}}]"#;
    let expected =
        ["farm/wt-07 2026-03-01T11:00:00.050Z braking=false rpm=14.2", "a+b/#\"ü\" arrival oil=?bad rpm=1?uncertain"];
    assert_eq!(read(&unmapped(), TOPIC, payload), expected);
    assert_refused(&decode(&unmapped(), "gapless/readings", r#"{"values":{"a":1}}"#), Reason::NO_DEVICE, "`device`");
}

#[test]
fn numbers_stay_exact_and_only_bare_words_are_nan() {
    let values =
        r#""a":9007199254740993,"b":18446744073709551615,"c":-9223372036854775808,"d":NaN,"e":-Infinity,"f":"NaN""#;
    assert_eq!(
        read(&unmapped(), "gapless/readings/d", format!(r#"{{"values":{{{values}}}}}"#)),
        ["d arrival a=9007199254740993 b=18446744073709551615 c=-9223372036854775808 d=NaN e=-Infinity f='NaN'"]
    );
    assert_refused(
        &decode(&unmapped(), TOPIC, r#"{"values":{"a":18446744073709551617}}"#),
        Reason::WRONG_TYPE,
        "64 bits",
    );
}

#[test]
fn printed_readings_keep_their_ids_when_published_again() {
    let payload = r#"[{"values":{"a\n\u00e9":1.5},"quality":{"b":"bad"}},{"collected_at":1750000000.25,"values":{"a":2},"message_id":9}]"#;
    let first = decode(&unmapped(), TOPIC, payload).batch.readings;
    let again = decode(&unmapped(), "gapless/readings", serde_json::to_vec(&first).unwrap()).batch.readings;
    assert_eq!(first[1].message_id(), Some("9"));
    assert_eq!([first[0].id(), first[1].id()], [again[0].id(), again[1].id()]);
}

#[test]
fn sound_readings_of_a_partly_bad_message_are_stored() {
    let decoded = decode(&unmapped(), "gapless/readings/d", r#"[{"values":{"a":[1]}},{"values":{"a":2}},7]"#);
    assert_eq!(lines(&decoded), ["d arrival a=2"]);
    let [item] = &decoded.batch.refused[..] else { panic!("{decoded:?}") };
    assert_eq!((&item.refusal.reason, item.action), (&Reason::WRONG_TYPE, Action::PartlyStored));
    assert!(item.refusal.cause.ends_with("(the first of 2 faults in the message)"));
}

#[test]
fn what_is_not_a_reading_is_refused_with_its_cause() {
    for (payload, words) in [
        ("", "empty"),
        (r#"{"values":{"a":1}"#, "not JSON"),
        (r#"{"values":{"a":1}} x"#, "not JSON"),
        (r#"{"rpm":1}"#, "no `values`"),
        (r#"{"values":{}}"#, "no values"),
        (r#"{"values":{"a":1,"a":2}}"#, "two values"),
        (r#"{"values":{"a":1},"values":{"b":1}}"#, "twice"),
        (r#"{"values":{"a":1},"quality":{"a":"fine"}}"#, "not one of"),
        (r#"{"values":{"a":1},"collected_at":true}"#, "must be a time"),
    ] {
        assert_refused(&decode(&unmapped(), TOPIC, payload), Reason::MALFORMED, words);
    }
}

#[test]
fn equal_timeless_readings_stay_apart() {
    let readings = decode(&unmapped(), TOPIC, r#"[{"values":{"a":1}},{"values":{"a":1}}]"#).batch.readings;
    assert_ne!(readings[0].id(), readings[1].id());
}

#[test]
fn a_retained_message_gives_only_readings_with_their_own_time() {
    let retained = |topic, payload: &str| {
        decode_message(&unmapped(), &Message { retained: true, ..message(topic, payload.as_bytes()) })
    };
    let both = r#"[{"values":{"a":1}},{"collected_at":"2026-01-01T00:00:00Z","values":{"a":2}}]"#;
    assert_eq!(lines(&retained("gapless/readings/d", both)), ["d 2026-01-01T00:00:00Z a=2"]);
    let scalar = retained("tank/level", "5");
    assert_eq!((scalar.ignored, scalar.batch.len()), (1, 0));
}

#[test]
fn with_no_mapping_the_topic_is_the_device() {
    for (payload, expected) in [
        (r#"{"a":{"b":[1,2]},"c":null}"#, "arrival a.b.0=1 a.b.1=2"),
        ("\u{feff} {\"ts\":1750150800250,\"a\":1}", "2025-06-17T09:00:00.250Z a=1"),
        (r#"[{"timestamp":"2025-06-17T11:00:00+02:00","a":1}]"#, "2025-06-17T09:00:00Z a=1"),
        ("21.5\r\n", "arrival value=21.5"),
        ("+07.5\0", "arrival value=7.5"),
        ("007", "arrival value='007'"),
        ("true", "arrival value=true"),
        ("\"12\"", "arrival value='12'"),
        ("night cycle", "arrival value='night cycle'"),
    ] {
        assert_eq!(read(&unmapped(), "hall/1", payload), [format!("hall/1 {expected}")]);
    }
}

#[test]
fn with_no_mapping_nothing_is_guessed() {
    for (payload, reason, words) in [
        (&br#"{"time":"2025-06-17 09:00:00","a":1}"#[..], Reason::TIME_AMBIGUOUS, "timezone"),
        (br#"{"time":"1970-01-01T00:00:09","a":1}"#, Reason::TIME_OUT_OF_RANGE, "not set"),
        (br#"{"ts":81234,"a":1}"#, Reason::TIME_OUT_OF_RANGE, "before 1990"),
        (br#"{"a":"#, Reason::MALFORMED, "not JSON"),
        (b"\x08\x01", Reason::MALFORMED, "`format`"),
        (b"\xff", Reason::MALFORMED, "UTF-8"),
    ] {
        assert_refused(&decode(&unmapped(), "hall/1", payload), reason, words);
    }
}

#[test]
fn only_the_downlink_and_the_brokers_own_topics_are_ignored() {
    assert_eq!(read(&unmapped(), "$SYS/broker/uptime", "5"), [""; 0]);
    assert_eq!(read(&unmapped(), "gapless/downlink/gw", "{"), [""; 0]);
    assert_eq!(read(&unmapped(), "gapless/readingsx", "5"), ["gapless/readingsx arrival value=5"]);
}
