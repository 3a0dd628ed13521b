//! A file's times are read rightly or not at all.

mod files_support;

use files_support::{assert_mentions, error, rows};

const UTC: &str = "timezone=UTC";
const PARIS: &str = "timezone=Europe/Paris";

fn file(header: &str, times: &[&str]) -> String {
    format!("{header};v\n{}", times.iter().map(|time| format!("{time};1\n")).collect::<String>())
}

/// Each row's time, or its reason for refusal.
#[track_caller]
fn times(file: &str, flags: &str) -> Vec<String> {
    let time = |row: &String| row.split(' ').nth(if row.starts_with("line") { 2 } else { 1 }).map(String::from);
    rows(file, flags).iter().filter_map(time).collect()
}

#[test]
fn every_spelling_of_a_time_gives_the_same_instant() {
    for written in [
        "2024-01-31T15:04:00Z",
        "2024-01-31 16:04:00+0100",
        "2024-01-31 20:34:00 +05:30",
        "2024-01-31 15:04:00 UTC",
        "2024-01-31 16:04 CET",
        "2024/1/31 15:04",
        "31/01/2024 15:04:00,000",
        "1/31/2024 3:04 PM",
        "1/31/24 3:04:00\u{202f}p.m.",
        "31.01.24 15:04",
        "31-Jan-24 15:04",
        "January 31st, 2024 at 3:04pm",
        "Wed, 31 Jan 2024 07:04:00 GMT-8",
        "Wed Jan 31 15:04:00 UTC 2024",
        "15:04 31/01/2024",
        "2024年1月31日 15:04",
        "20240131T150400Z",
        "20240131150400",
        "1706713440",
        "1706713440000",
        "1706713440,0",
        "1706713440000000000",
        "45322.627778",
        "45322,6277777778",
    ] {
        assert_eq!(times(&file("time", &[written]), UTC), ["2024-01-31T15:04:00Z"], "{written}");
    }
}

#[test]
fn midnight_and_noon_land_on_the_right_day() {
    let read =
        times(&file("time", &["1/31/2024 12:00 AM", "1/31/2024 12:00 PM", "1/31/2024 24:00", "1/31/2024 24:01"]), UTC);
    assert_eq!(read, ["2024-01-31T00:00:00Z", "2024-01-31T12:00:00Z", "2024-02-01T00:00:00Z", "malformed:"]);
}

#[test]
fn a_time_is_put_together_from_its_columns() {
    for (header, cells, flags) in [
        ("Date;Time", "31/01/2024;15:04", UTC),
        ("Date;Time", "31/01/2024;15:04:00:000", UTC),
        ("Time;Date", "3:04 PM;2024-01-31", UTC),
        ("Date;Time", "2024-01-31 00:00:00;15:04:00", UTC),
        ("Year;Month;Day;Hour;Minute", "2024;1;31;15;4", UTC),
        ("Date;Time", "31012024;1504", "timezone=UTC;time-column=Date+Time;time-format=%d%m%Y %H%M"),
        ("when", "2024 031 15h04", "timezone=UTC;time-format=%Y %j %Hh%M"),
        ("when", "1706713440000", "time-column=1;time-format=unix_ms"),
    ] {
        assert_eq!(rows(file(header, &[cells]), flags), ["log 2024-01-31T15:04:00Z v=1"], "{cells}");
    }
    assert_eq!(times(&file("Date;Time", &["31/01/2024;18.00.00"]), UTC), ["2024-01-31T18:00:00Z"]);
    let daily = rows(file("Date;Sunrise;T", &["2024-01-31;07:50;3"]), UTC);
    assert_eq!(daily, ["log 2024-01-31T00:00:00Z Sunrise=\"07:50\" T=3 v=1"]);
    assert_mentions(&error(file("Date;Time", &["2024-01-31;1504"]), UTC), &["\"1504\"", "--time-column \"Date+Time\""]);
}

#[test]
fn of_several_time_columns_the_plainest_is_taken_or_the_flag_is_named() {
    let cells = ["2024-01-31 11:00;2024-01-31 10:00"];
    assert_eq!(times(&file("received_at;timestamp", &cells), UTC), ["2024-01-31T10:00:00Z"]);
    assert_eq!(times(&file("time_local;time_utc", &cells), ""), ["2024-01-31T10:00:00Z"]);
    assert_mentions(&error(file("start;end", &cells), UTC), &["\"start\", \"end\"", "--time-column"]);
}

#[test]
fn the_order_of_day_and_month_comes_from_the_whole_file() {
    for (late, first) in [("13/02/2024 10:00", "2024-02-01T10:00:00Z"), ("01/13/2024 10:00", "2024-01-02T10:00:00Z")] {
        let written = [&["01/02/2024 10:00"; 3000][..], &[late]].concat();
        assert_eq!(times(&file("time", &written), UTC)[0], first);
    }
    let across_midnight = file("time", &["01/02/2024 22:00", "01/02/2024 23:00", "02/02/2024 00:00"]);
    assert_eq!(times(&across_midnight, UTC)[0], "2024-02-01T22:00:00Z");
}

#[test]
fn an_order_that_nothing_settles_is_asked_for() {
    let monthly = file("time", &["01/02/2024 10:00", "01/03/2024 10:00"]);
    assert_mentions(&error(&monthly, UTC), &["line 2", "01/02/2024 10:00", "--time-format dmy"]);
    assert_eq!(times(&monthly, "timezone=UTC;time-format=mdy")[1], "2024-01-03T10:00:00Z");
    assert_mentions(&error(file("time", &["24/01/23 10:00"]), UTC), &["--time-format ymd"]);
    assert_mentions(&error(file("time", &["13/01/2024", "01/14/2024"]), UTC), &["line 3", "different orders"]);
}

#[test]
fn numbers_that_only_look_like_times_are_not_taken_for_them() {
    assert_mentions(&error(file("time", &["43200.5", "43201.0"]), UTC), &["43200.5", "--time-format serial"]);
    assert_mentions(&error(file("time", &["0", "1"]), UTC), &["\"0\"", "--time-format"]);
    assert_mentions(&error(file("energy", &["1706713440"]), UTC), &["--time-column"]);
    assert_mentions(&rows(file("time", &["1.70671E+12"]), UTC)[0], &["rounded"]);
}

#[test]
fn a_zone_is_never_assumed() {
    let local = file("time", &["2024-07-01 12:00"]);
    assert_mentions(&error(&local, ""), &["line 2", "2024-07-01 12:00", "--timezone"]);
    assert_mentions(&error(&local, "timezone=Paris"), &["--timezone \"Paris\""]);
    for flags in [PARIS, "timezone=+02:00", "timezone=UTC+2"] {
        assert_eq!(times(&local, flags), ["2024-07-01T10:00:00Z"]);
    }
    for label in ["Time (Europe/Paris)", "Time [UTC +02:00]"] {
        assert_eq!(times(&local.replace("time", label), UTC), ["2024-07-01T10:00:00Z"]);
    }
    assert_eq!(times(&file("time", &["2024-07-01 12:00Z", "2024-07-01 12:10"]), "")[1], "time_ambiguous:");
    assert_eq!(times(&file("time", &["2024-03-31 02:30"]), PARIS), ["time_ambiguous:"]);
}

/// The hours in UTC, or `?`, of these times of day on the night when Paris repeats 02:00 to 03:00.
fn on_the_long_night(faces: &str) -> String {
    let written: Vec<_> = faces.split(' ').map(|face| format!("2024-10-27 {face}")).collect();
    let read = times(&file("time", &written.iter().map(String::as_str).collect::<Vec<_>>()), PARIS);
    read.iter().map(|time| if time == "time_ambiguous:" { "?" } else { &time[11..16] }).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_repeated_hour_is_settled_by_the_rows_order_or_refused() {
    for (faces, expected) in [
        ("01:30 02:00 02:30 02:00 02:30 03:00", "23:30 00:00 00:30 01:00 01:30 02:00"),
        ("03:00 02:30 02:00 02:30 02:00 01:30", "02:00 01:30 01:00 00:30 00:00 23:30"),
        ("02:40 02:50 02:00 02:10", "00:40 00:50 01:00 01:10"),
        ("01:00 02:00 02:00 03:00", "23:00 00:00 01:00 02:00"),
        ("01:30 02:00 02:30 03:00", "23:30 ? ? 02:00"),
        ("01:30 02:00 02:00 02:30 02:30 03:00", "23:30 ? ? ? ? 02:00"),
        ("02:50 02:50 03:00", "? ? 02:00"),
    ] {
        assert_eq!(on_the_long_night(faces), expected, "{faces}");
    }
}

#[test]
fn each_device_and_each_tag_passes_the_repeated_hour_by_itself() {
    let faces = ["02:00", "02:30", "02:00", "02:30", "03:00"];
    let body: String = faces.iter().map(|face| format!("2024-10-27 {face},a,1\n2024-10-27 {face},b,1\n")).collect();
    let expected = ["00:00", "00:30", "01:00", "01:30", "02:00"]
        .map(|time| [time; 2].map(|time| format!("2024-10-27T{time}:00Z")));
    for header in ["time,device,v", "time,tag,value"] {
        assert_eq!(times(&format!("{header}\n{body}"), PARIS), expected.concat());
    }
}
