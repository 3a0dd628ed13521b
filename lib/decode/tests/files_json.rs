//! JSON Lines files, of our own readings and of anyone's objects.

mod files_support;

use files_support::{assert_mentions, error, rows, with_reader};

const NATIVE: &str = r#"{"device":"a","collected_at":"2024-01-31T10:00:00Z","values":{"time":1.5,"n":18446744073709551615},"quality":{"time":"uncertain"},"message_id":"7"}"#;
const READING: &str = "a 2024-01-31T10:00:00Z n=18446744073709551615 time=1.5(uncertain)";

#[test]
fn a_printed_reading_comes_back_with_its_id() {
    let first = |text: &str| with_reader(text, "", |mut reader| reader.next().unwrap()).unwrap().reading.unwrap();
    let reading = first(NATIVE);
    assert_eq!(reading.message_id(), Some("7"));
    assert_eq!(first(&serde_json::to_string(&reading).unwrap()), reading);
}

#[test]
fn comments_blank_lines_and_an_arrays_punctuation_are_passed_over() {
    for file in [format!("\u{feff}// export\r\n{NATIVE}\r\n\r\n{NATIVE}"), format!("[\n{NATIVE},\n{NATIVE}\n]\n")] {
        assert_eq!(rows(file, ""), [READING; 2]);
    }
    assert_mentions(&error(format!("[{NATIVE},{NATIVE}]"), ""), &["line 1", "one object on each line"]);
}

#[test]
fn our_own_readings_follow_the_files_options() {
    let local = NATIVE.replace("10:00:00Z", "11:00:00");
    assert_mentions(&error(&local, ""), &["line 1", "--timezone"]);
    assert_eq!(rows(&local, "timezone=Europe/Paris"), [READING]);
    assert_eq!(rows(NATIVE, "device=b"), [READING.replacen('a', "b", 1)]);
    assert_eq!(rows(NATIVE.replace("\"device\":\"a\",", ""), ""), [READING.replacen('a', "log", 1)]);
}

#[test]
fn a_faulty_line_is_named_and_costs_only_itself() {
    for (faulty, cause) in
        [(&NATIVE[..40], "not JSON"), ("12", "not a JSON object"), (r#"{"values":{"v":1}}"#, "no time")]
    {
        let read = rows(format!("{NATIVE}\n{faulty}\n{NATIVE}\n"), "");
        assert_eq!([&read[0], &read[2]], [READING; 2]);
        assert_mentions(&read[1], &["line 2 ", cause]);
    }
}

#[test]
fn any_objects_time_and_device_are_found_like_columns() {
    let file = r#"{"ts":1706695200000,"meta":{"deviceId":"a"},"motor":{"on":true,"amps":[1,2.5]},"code":"12","x":null}
                  {"rpm":NaN,"meta":{"deviceId":"b"},"ts":1706695201000}"#;
    let expected = [
        r#"a 2024-01-31T10:00:00Z code="12" motor.amps.0=1 motor.amps.1=2.5 motor.on=true"#,
        r#"b 2024-01-31T10:00:01Z rpm="NaN""#,
    ];
    assert_eq!(rows(file, ""), expected);
    let long = r#"{"time":"2024-01-31T10:00Z","host":"a","metric":"rpm","value":3}"#;
    assert_eq!(rows(long, ""), ["a 2024-01-31T10:00:00Z rpm=3"]);
    assert_mentions(&error(r#"{"rpm":3}"#, ""), &["--time-column"]);
}

#[test]
fn the_order_of_day_and_month_comes_from_the_whole_file() {
    let line = |date: &str| format!("{{\"date\":\"{date}\",\"time\":\"10:00\",\"v\":1}}\n");
    let file = line("01/02/2024").repeat(2000) + &line("13/02/2024");
    assert_eq!(rows(file, "timezone=UTC")[0], "log 2024-02-01T10:00:00Z v=1");
}
