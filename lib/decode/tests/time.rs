//! Times are read exactly, or refused.

mod support;

use gapless_decode::Decoded;
use gapless_model::{Arrival, Message, Reason};
use support::*;

fn decode_at(keys: &str, time: &str, arrival: &str) -> Decoded {
    let payload = format!(r#"{{"t":{time},"a":1}}"#);
    let arrival = Arrival { at: at(arrival), nonce: 1 };
    let decoder = decoder(&format!("topic = '{{device}}'\ntime = 't'\n{keys}"));
    decode_message(&decoder, &Message { arrival, ..message("d", payload.as_bytes()) })
}

#[test]
fn every_way_of_writing_a_time_gives_the_exact_instant() {
    for (keys, time, expected) in [
        ("", "1750150800.123456789", "00.123456789"),
        ("", "1750150800123", "00.123"),
        ("", "\"1750150800123456\"", "00.123456"),
        ("", "1750150800123456789", "00.123456789"),
        ("time_unit = 'ms'", "1.750150800123e12", "00.123"),
        ("", "\"2025-06-17 11:00:07.5+0200\"", "07.500"),
        ("timezone = 'America/New_York'", "\"2025-06-17T05:00:00\"", "00"),
        ("timezone = 'America/New_York'", "\"2025-06-17T09:00:00Z\"", "00"),
        ("timezone = 'UTC'\ntime_format = '%Y%m%d%H%M%S'", "20250617090001", "01"),
        ("time_format = '%m/%d/%y %I:%M:%S %p %z'", "\"06/17/25 01:00:02 PM +0400\"", "02"),
    ] {
        assert_eq!(lines(&decode_at(keys, time, NOW)), [format!("d 2025-06-17T09:00:{expected}Z a=1")], "{time}");
    }
}

#[test]
fn a_time_in_the_wrong_unit_is_refused_and_the_cause_says_so() {
    for time in ["1750150800", "1750150800123456", "1750150800123456789"] {
        assert_refused(&decode_at("time_unit = 'ms'", time, NOW), Reason::TIME_OUT_OF_RANGE, "unit");
    }
}

#[test]
fn the_repeated_hour_is_settled_only_for_live_data() {
    let (berlin, face) = ("timezone = 'Europe/Berlin'", "\"2025-10-26T02:30:00\"");
    assert_eq!(lines(&decode_at(berlin, face, "2025-10-26T00:30:02Z")), ["d 2025-10-26T00:30:00Z a=1"]);
    assert_eq!(lines(&decode_at(berlin, face, "2025-10-26T01:29:58Z")), ["d 2025-10-26T01:30:00Z a=1"]);
    for late in ["2025-10-26T01:00:00Z", NOW] {
        assert_refused(&decode_at(berlin, face, late), Reason::TIME_AMBIGUOUS, "repeats");
    }
    assert_refused(&decode_at(berlin, "\"2025-03-30T02:30:00\"", NOW), Reason::TIME_AMBIGUOUS, "skips");
}

#[test]
fn arrival_time_stands_in_only_where_the_mapping_says() {
    let (own, arrival) = (Some("d 2025-06-17T09:00:00Z a=1"), Some("d arrival a=1"));
    for (choice, expected) in [
        ("never", [own, None, None, None]),
        ("if-missing", [own, arrival, None, None]),
        ("if-unusable", [own, arrival, arrival, arrival]),
        ("always", [arrival; 4]),
    ] {
        for (time, expected) in ["1750150800", "null", "12", "\"2025-06-17T09:00:00\""].into_iter().zip(expected) {
            let decoded = decode_at(&format!("arrival_time = '{choice}'"), time, NOW);
            assert_eq!(lines(&decoded).first().map(String::as_str), expected, "{choice} with {time}");
            assert_eq!(decoded.batch.len(), 1);
        }
    }
}

#[test]
fn an_offset_counts_from_the_time_or_else_from_arrival() {
    let decoder = decoder(
        "topic = '{device}'\neach = 'l'\ntime = '^.t'\ntime_offset = 'dt'\noffset_unit = 'ms'\narrival_time = 'if-missing'",
    );
    assert_eq!(read(&decoder, "d", r#"{"t":1750150800,"l":[{"dt":250,"a":1}]}"#), ["d 2025-06-17T09:00:00.250Z a=1"]);
    assert_eq!(read(&decoder, "d", r#"{"l":[{"dt":-1000,"a":1}]}"#), ["d arrival:2026-03-01T11:59:59Z a=1"]);
}

#[test]
fn our_own_unset_clock_does_not_put_a_right_time_in_the_future() {
    for arrival in ["1970-01-01T00:00:09Z", "2000-01-01T00:00:09Z", "2021-08-04T00:00:09Z"] {
        assert_eq!(lines(&decode_at("", "1772366400", arrival)), ["d 2026-03-01T12:00:00Z a=1"]);
        assert_refused(&decode_at("time_unit = 's'", "8772366400", arrival), Reason::TIME_OUT_OF_RANGE, "unit");
    }
}
