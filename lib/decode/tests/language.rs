//! The mapping language. The reference's own examples are run here too.

mod support;

use gapless_model::{Action, Reason};
use support::*;

/// In the reference, a `text` block after a mapping is a topic, a payload, and the readings that they give.
#[test]
fn the_examples_in_the_reference_give_what_it_says() {
    let reference = include_str!("../../../docs/mappings.md");
    let (mut current, mut examples) = (unmapped(), 0);
    for block in reference.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("toml", text) if text.contains("[[mapping]]") => current = decoder(text),
            ("text", text) => {
                let [topic, payload, expected @ ..] = &text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
                let expected: Vec<_> = expected.iter().map(|line| line.trim_start_matches("→ ")).collect();
                assert_eq!(read(&current, topic, payload), expected);
                examples += 1;
            }
            _ => {}
        }
    }
    assert!(examples >= 6);
    assert!(gapless_decode::Mapping::preset_names().all(|name| reference.contains(&format!("| `{name}` |"))));
}

/// Reads a payload on the topic `t/d`, which names the device.
#[track_caller]
fn mapped(keys: &str, payload: &str) -> Vec<String> {
    read(&decoder(&format!("topic = 't/{{device}}'\n{keys}")), "t/d", payload)
}

#[test]
fn a_shadow_document_takes_each_time_from_a_parallel_tree() {
    let keys = "each = 'state.reported.{name}'\ntime = '$.metadata.reported[name].timestamp | $.timestamp'";
    let payload = r#"{"state":{"reported":{"a":1,"b":2}},"metadata":{"reported":{"a":{"timestamp":1750150800}}},"timestamp":1750150860}"#;
    assert_eq!(mapped(keys, payload), ["d 2025-06-17T09:00:00Z a=1", "d 2025-06-17T09:01:00Z b=2"]);
}

#[test]
fn columns_and_rows_become_readings() {
    let expected = ["d 2025-06-17T09:00:00Z a=1 b=3", "d 2025-06-17T09:01:00Z a=2 b=4"];
    let columns = r#"{"t":[1750150800,1750150860],"a":[1,2],"b":[3,4]}"#;
    assert_eq!(mapped("each = 't.{i}'\ntime = '@'\nvalues = ['$.a[i]', '$.b[i]']", columns), expected);
    let rows = r#"{"names":["t","a","b"],"rows":[[1750150800,1,3],[1750150860,2,4]]}"#;
    assert_eq!(mapped("each = 'rows.*.{i}'\nunless = { i = 0 }\nname = '{$.names[i]}'\ntime = '^.0'", rows), expected);
    let keys = "each = 'rows.*'\ntime = '0'\nvalues = ['1', '2']\nrename = { 1 = 'a', 2 = 'b' }";
    assert_eq!(mapped(keys, rows), expected);
}

#[test]
fn in_a_batch_of_messages_each_record_sees_its_own() {
    let payload = r#"[{"id":"x","tags":[{"n":"a","v":1}]},{"id":"y","tags":[{"n":"a","v":2}]}]"#;
    let keys = "each = 'tags'\ndevice = '{$.id}/{^.id}'\nname = '{n}'\nvalues = 'v'";
    assert_eq!(mapped(keys, payload), ["x/x arrival a=1", "y/y arrival a=2"]);
}

#[test]
fn keys_with_dots_and_fallbacks_are_reached() {
    let keys = r#"device = "{['dev.id'] | 'spare'}-{{x}}""#;
    assert_eq!(mapped(keys, r#"{"dev.id":7,"a.b":1}"#), ["7-{x} arrival a.b=1"]);
    assert_eq!(mapped(keys, r#"{"dev.id":null,"a":1}"#), ["spare-{x} arrival a=1"]);
}

#[test]
fn values_are_filtered_renamed_and_retyped() {
    let keys = "exclude = ['meta', '*_raw']\nrename = { t = 'temp' }\nas_number = ['t', 'n*']\nas_text = 'iccid'\nabsent = ['-9999', 'n/a']";
    let payload = r#"{"meta":{"x":1},"t":" 21.50","t_raw":5,"n":"9007199254740993","note":"ok","sn":"007",
        "iccid":89490200001234567890,"rain":-9999,"wind":"N/A"}"#;
    assert_eq!(
        mapped(keys, payload),
        ["d arrival iccid='89490200001234567890' n=9007199254740993 note='ok' sn='007' temp=21.5"]
    );
    assert_eq!(mapped("include = 'a.*'", r#"{"a":{"b":1},"c":1e999}"#), ["d arrival a.b=1"]);
}

#[test]
fn every_scheme_of_quality_is_read() {
    for (codes, good, uncertain, bad) in [
        ("", "true", "\"Uncertain_LastKnownValue\"", "\"BAD\""),
        ("quality_codes = 'opc-da'", "216", "\"64\"", "24"),
        ("quality_codes = 'opc-ua'", "0", "\"0x40900000\"", "-2144272384"),
        ("quality_codes = { good = [2, 3], uncertain = 'old*' }", "3.0", "\"older\"", "0"),
    ] {
        let payload = format!(r#"{{"a":{{"v":1,"q":{good}}},"b":{{"v":2,"q":{uncertain}}},"c":{{"q":{bad}}}}}"#);
        let found = mapped(&format!("each = '{{name}}'\nvalues = 'v'\nquality = 'q'\n{codes}"), &payload);
        assert_eq!(found, ["d arrival a=1 b=2?uncertain c=?bad"]);
    }
}

#[test]
fn a_faulty_tag_holds_back_its_whole_reading_so_that_a_replay_doubles_nothing() {
    let keys = "topic = 't/{device}'\neach = 'tags'\nname = '{n}'\nvalues = 'v'\nquality = 'q'\ntime = 't'\narrival_time = 'if-missing'";
    let payload = r#"{"tags":[{"n":"a","v":1,"t":1750150800},{"n":"b","v":2,"q":192,"t":1750150800},{"n":"a","v":3}]}"#;
    let first = decode(&decoder(keys), "t/d", payload);
    assert_eq!(lines(&first), ["d arrival a=3"]);
    assert_eq!(first.batch.refused[0].action, Action::PartlyStored);
    let fixed =
        decode_message(&decoder(&format!("{keys}\nquality_codes = 'opc-da'")), &first.batch.refused[0].message());
    assert_eq!(lines(&fixed), ["d 2025-06-17T09:00:00Z a=1 b=2", "d arrival a=3"]);
    assert_eq!(fixed.batch.readings[1].id(), first.batch.readings[0].id());
}

#[test]
fn conflicting_values_are_both_kept_and_a_repeat_is_kept_once() {
    let payload = r#"[{"ts":1750150800,"a":1},{"ts":1750150800,"a":1,"b":2},{"ts":1750150800,"a":5,"c":6}]"#;
    assert_eq!(mapped("time = 'ts'", payload), ["d 2025-06-17T09:00:00Z a=1 b=2", "d 2025-06-17T09:00:00Z a=5 c=6"]);
    assert_eq!(mapped("", r#"[{"a":1},{"a":1}]"#), ["d arrival a=1", "d arrival a=1"]);
}

#[test]
fn tags_of_many_devices_find_their_readings() {
    let tags: Vec<_> = (0..200).map(|n| format!(r#"{{"d":{},"v{}":{n}}}"#, n % 100, n / 100)).collect();
    let expected: Vec<_> = (0..100).map(|n| format!("{n} arrival v0={n} v1={}", n + 100)).collect();
    assert_eq!(mapped("device = '{d}'", &format!("[{}]", tags.join(","))), expected);
}

#[test]
fn a_message_id_tells_equal_readings_apart() {
    let decoder = decoder("topic = 't/{device}'\ntime = 'ts'\nmessage_id = '{boot}-{n}'");
    let decoded =
        decode(&decoder, "t/d", r#"[{"ts":1750150800,"boot":4,"n":1,"a":1},{"ts":1750150800,"boot":4,"n":2,"a":1}]"#);
    assert_eq!(lines(&decoded), ["d 2025-06-17T09:00:00Z a=1"; 2]);
    assert_eq!(decoded.batch.readings[1].message_id(), Some("4-2"));
}

#[test]
fn conditions_set_records_aside_without_quarantine() {
    let keys = "when = { kind = ['data', 'hist*'], 'h.ok' = true }\nunless = { test = '*' }\nvalues = 'v'";
    assert_eq!(mapped(keys, r#"{"kind":"history","h":{"ok":true},"v":1}"#), ["d arrival v=1"]);
    assert_eq!(mapped(keys, r#"{"kind":"ping","h":{"ok":true}}"#), [""; 0]);
    assert_eq!(mapped(keys, r#"{"kind":"data","h":{"ok":true},"test":0,"v":1}"#), [""; 0]);
}

#[test]
fn a_message_that_does_not_fit_its_mapping_is_refused() {
    for (keys, payload, reason, words) in [
        ("values = 'dta'", r#"{"data":1}"#, Reason::MALFORMED, "check those paths"),
        ("each = 'list'", r#"{"data":1}"#, Reason::MALFORMED, "check those paths"),
        ("time = 'ts'", r#"{"a":1}"#, Reason::MALFORMED, "no time"),
        ("time = 'ts'", r#"{"ts":{},"a":1}"#, Reason::MALFORMED, "not a single value"),
        ("device = '{id}'", r#"{"a":1}"#, Reason::NO_DEVICE, "{id}"),
        ("name = '{n}'", r#"{"a":1}"#, Reason::MALFORMED, "{n}"),
        ("split = { id = '{a}.{b}' }", r#"{"id":"x","v":1}"#, Reason::MALFORMED, "`split`"),
        ("", "5", Reason::MALFORMED, "scalar"),
    ] {
        assert_refused(&decode(&decoder(&format!("topic = 't/{{device}}'\n{keys}")), "t/d", payload), reason, words);
    }
}

#[test]
fn a_wrong_value_is_reported_with_its_line() {
    for (key, words) in [
        ("devcie = 'x'", "unknown field"),
        ("preset = 'tasmota'", "tasmota-sensor"),
        ("timezone = 'Berlin'", "Europe/Berlin"),
        ("time = 'a..b'", "a key is missing"),
        ("time_unit = 'sec'", "`ms`"),
        ("time_format = 'yyyy-MM-dd'", "%d.%m.%Y"),
        ("values = ['a', 'b.*']", "belong in `each`"),
        ("device = '{a'", "not closed"),
        ("ignore = 'a/b+'", "whole level"),
        ("when = { a.b = 1 }", "quote a path"),
        ("quality_codes = 'opc'", "opc-da"),
    ] {
        let error = try_decoder(&format!("topic = 't/{{device}}'\n{key}")).unwrap_err();
        assert!(error.contains("line 3") && error.contains(words), "{error}");
    }
}

#[test]
fn keys_that_do_not_go_together_are_reported() {
    for (keys, words) in [
        ("device = 'd'", "needs a `topic`"),
        ("preset = 'thingsboard-device'", "set `device`"),
        ("preset = 'tasmota-sensor'\ntopic = 'tele/+/SENSOR'", "capture {device}"),
        ("preset = 'esphome-scalar'\ntopic = '{device}/#'\nname = '{name}'", "must capture {name}"),
        ("preset = 'senml-json'\ntime = 'ts'", "`time` has no meaning"),
        ("topic = '{device}'\narrival_time = 'never'", "`time` must say"),
        ("topic = '{device}'\n[[mapping.part]]\ntopic = 'x'", "cannot be in a part"),
    ] {
        let error = try_decoder(keys).unwrap_err();
        assert!(error.contains("mapping 1") && error.contains(words), "{error}");
    }
}
