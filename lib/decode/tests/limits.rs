//! Each stated limit refuses a message, and a message just inside it is read.

mod support;

use gapless_decode::limits::{NESTING_MAX, READINGS_MAX};
use gapless_model::{Action, FIELDS_MAX, PAYLOAD_BYTES_MAX, Reason};
use support::*;

fn joined(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

#[test]
fn a_payload_past_the_limit_is_kept_in_part() {
    let decoded = decode(&unmapped(), "t", vec![b'1'; PAYLOAD_BYTES_MAX + 1]);
    assert_refused(&decoded, Reason::TOO_LARGE, "bytes in the payload");
    assert_eq!(decoded.batch.refused[0].action, Action::Truncated);
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    assert_eq!(read(&unmapped(), "t", nested(NESTING_MAX)).len(), 1);
    assert_refused(&decode(&unmapped(), "t", nested(NESTING_MAX + 1)), Reason::TOO_LARGE, "nests");
    assert_refused(&decode(&unmapped(), "t", "[".repeat(PAYLOAD_BYTES_MAX)), Reason::TOO_LARGE, "nests");
}

#[test]
fn values_in_a_reading_are_limited() {
    let object = |count| format!(r#"{{"values":{{{}}}}}"#, joined(count, |n| format!(r#""v{n}":1"#)));
    for topic in ["t", "gapless/readings/d"] {
        assert_eq!(decode(&unmapped(), topic, object(FIELDS_MAX)).batch.readings[0].fields().len(), FIELDS_MAX);
        assert_refused(&decode(&unmapped(), topic, object(FIELDS_MAX + 1)), Reason::TOO_LARGE, "in one reading");
    }
    let line = format!("m,host=a {}", joined(200_000, |_| "a=1".into()));
    let decoded = decode(&decoder("preset = 'influx-line-protocol'"), "telegraf/x", line);
    assert_refused(&decoded, Reason::TOO_LARGE, "on one line");
}

#[test]
fn readings_and_values_in_a_message_are_limited() {
    let samples = format!("[{}]", joined(READINGS_MAX + 1, |_| r#"{"a":1}"#.into()));
    assert_refused(&decode(&unmapped(), "t", samples), Reason::TOO_LARGE, "readings in one message");
    let wide = format!("[{}]", joined(21, |_| format!(r#"{{"a":[{}]}}"#, joined(FIELDS_MAX, |_| "1".into()))));
    assert_refused(&decode(&unmapped(), "t", wide), Reason::TOO_LARGE, "values in one message");
}

#[test]
fn a_long_key_cannot_multiply_a_small_payload() {
    let prefixed = |key_bytes| format!(r#"{{"{}":[{}]}}"#, "k".repeat(key_bytes), joined(9000, |_| "1".into()));
    assert_refused(&decode(&unmapped(), "t", prefixed(500_000)), Reason::TOO_LARGE, "value's name");
    let many = format!("[{}]", joined(50, |_| prefixed(500)));
    assert_refused(&decode(&unmapped(), "t", many), Reason::TOO_LARGE, "names and text");
}

#[test]
fn records_that_each_search_a_large_parent_are_cut_short() {
    let decoder = decoder("topic = '{device}'\neach = '*'\nwhen = { '$.missing' = '*' }");
    let payload = format!("{{{}}}", joined(100_000, |_| r#""k":1"#.into()));
    assert_refused(&decode(&decoder, "t", payload), Reason::TOO_LARGE, "steps");
}
