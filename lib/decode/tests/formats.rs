//! Line protocol and SenML.

mod support;

use gapless_model::Reason;
use support::*;

#[test]
fn a_bad_line_costs_only_itself() {
    let decoder =
        decoder("topic = 't'\nformat = 'influx'\ndevice = '{host}'\nname = '{measurement}.{cpu}'\ntime_unit = 's'");
    let payload = "# note\r\ncpu,host=a,cpu=0 n=18446744073709551615u 1750150800\r\nbroken\r\n\r\ncpu,host=a,cpu=1 s=\"x\ny\" 1750150800\r\n";
    let decoded = decode(&decoder, "t", payload);
    assert_eq!(lines(&decoded), ["a 2025-06-17T09:00:00Z cpu.0.n=18446744073709551615 cpu.1.s='x\ny'"]);
    assert!(decoded.batch.refused[0].refusal.cause.starts_with("line 3:"));
}

#[test]
fn a_line_needs_its_device_and_a_time_in_the_right_unit() {
    let decoder = decoder("preset = 'influx-line-protocol'");
    assert_refused(&decode(&decoder, "telegraf/x", "m v=1"), Reason::NO_DEVICE, "{host}");
    assert_refused(&decode(&decoder, "telegraf/x", "m,host=a v=1 1750150800"), Reason::TIME_OUT_OF_RANGE, "unit");
}

#[test]
fn senml_adds_its_bases_exactly() {
    let pack = r#"[{"bn":"m/","bt":1750150800.1,"bv":9007199254740992,"bs":10,"n":"e","t":0.2,"v":1,"s":5},{"n":"f","t":0.2,"s":1}]"#;
    let expected = ["m 2025-06-17T09:00:00.300Z e=9007199254740993 e.sum=15 f=11"];
    assert_eq!(read(&decoder("preset = 'senml-json'"), "senml/x", pack), expected);
}

#[test]
fn senml_counts_a_small_time_from_arrival_and_names_by_unit_at_need() {
    let pack = r#"[{"u":"Cel","t":-5,"v":1},{"v":2}]"#;
    let expected = ["senml/x arrival:2026-03-01T11:59:55Z Cel=1", "senml/x arrival value=2"];
    assert_eq!(read(&decoder("preset = 'senml-json'"), "senml/x", pack), expected);
}

#[test]
fn senml_that_cannot_be_trusted_is_refused() {
    for (pack, reason, words) in [
        (r#"[{"bt":120,"n":"a","v":1}]"#, Reason::TIME_OUT_OF_RANGE, "not set"),
        (r#"[{"bt":1750150800000,"n":"a","v":1}]"#, Reason::TIME_OUT_OF_RANGE, "unit"),
        (r#"[{"n":"a","v":"1"}]"#, Reason::WRONG_TYPE, "`v`"),
        (r#"[{"n":"a","v":1},{"scale_":2}]"#, Reason::MALFORMED, "must be understood"),
        (r#"{"n":"a","v":1}"#, Reason::MALFORMED, "array"),
    ] {
        assert_refused(&decode(&decoder("preset = 'senml-json'"), "senml/x", pack), reason, words);
    }
}
