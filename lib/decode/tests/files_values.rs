//! Cells become the values that their writer meant.

mod files_support;

use files_support::{assert_mentions, error, rows};

fn file(separator: char, cells: &[&str]) -> String {
    let rows = cells.iter().map(|cell| format!("2024-01-31T10:00Z{separator}0{separator}\"{cell}\"\n"));
    format!("time{separator}a{separator}v\n{}", rows.collect::<String>())
}

/// Each row's `v`, or its refusal.
#[track_caller]
fn values(separator: char, cells: &[&str], flags: &str) -> Vec<String> {
    let value = |row: &String| row.replace("log 2024-01-31T10:00:00Z a=0", "").replace(" v=", "");
    rows(file(separator, cells), flags).iter().map(value).collect()
}

#[test]
fn every_spelling_of_a_number_gives_the_same_value() {
    for written in [
        "-1234.5",
        "-1234,5",
        "-1,234.5",
        "-1.234,5",
        "-1 234,5",
        "-1\u{a0}234,50",
        "-1'234.5",
        "−1234.5",
        "1234.5-",
        "(1,234.50)",
        "-1.2345E+03",
        "-1,2345e3",
        "-１２３４.５",
        "-1234.5 kW",
        "-1234,5°C",
    ] {
        assert_eq!(values(';', &[written], ""), ["-1234.5"], "{written}");
    }
}

#[test]
fn a_mark_before_three_digits_is_settled_by_the_whole_file() {
    for (late, first) in [("0,5", "1234"), ("0.5", "1.234")] {
        assert_eq!(values(';', &[&["1.234"; 3000][..], &[late]].concat(), "")[0], first);
    }
    assert_eq!(values(',', &["1.234"], ""), ["1.234"]);
    assert_eq!(values(',', &["1,234", "1,234,567"], ""), ["1234", "1234567"]);
}

#[test]
fn a_mark_that_nothing_settles_is_asked_for() {
    assert_mentions(&error(file(';', &["12", "1.234"]), ""), &["line 3", "\"1.234\"", "--decimal"]);
    assert_mentions(&error(file(',', &["1,234"]), ""), &["line 2", "\"1,234\"", "--decimal"]);
    assert_eq!(values(';', &["1.234"], "decimal=comma"), ["1234"]);
    assert_eq!(values(';', &["1.234"], "decimal=point"), ["1.234"]);
    assert_mentions(&values(';', &["1,5", "2,5", "3.5"], "")[2], &["line 4 wrong_type", "\"3.5\"", "--decimal"]);
}

#[test]
fn counters_stay_exact() {
    let read = values(',', &["18446744073709551615", "9,007,199,254,740,993", "18446744073709551617"], "");
    assert_eq!(read[..2], ["18446744073709551615", "9007199254740993"]);
    assert_mentions(&read[2], &["line 4 wrong_type"]);
}

#[test]
fn words_among_numbers_are_absent_or_marked_and_never_zero() {
    for (word, expected) in [
        ("", ""),
        ("NA", ""),
        ("#N/A", ""),
        ("null", ""),
        ("-", ""),
        ("NaN", "\"NaN\""),
        ("-inf", "\"-Infinity\""),
        ("#DIV/0!", "null(bad)"),
        ("about 12", "\"about 12\"(bad)"),
    ] {
        assert_eq!(values(',', &["1", "2", word], "")[2], expected);
    }
}

#[test]
fn text_and_booleans_come_back_as_written() {
    assert_eq!(values(',', &["TRUE", "false"], ""), ["true", "false"]);
    for text in [&["High", "Low", "None"][..], &["A1", "B2", "007"], &["2A", "3A"], &["192.168.100.200"], &["温度 ✅"]]
    {
        assert_eq!(values(';', text, ""), text.iter().map(|cell| format!("\"{cell}\"")).collect::<Vec<_>>());
    }
}
