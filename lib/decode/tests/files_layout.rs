//! A table gives the same readings however it was saved, and a damaged row costs only itself.

mod files_support;

use files_support::{assert_mentions, error, rows, with_reader};
use gapless_decode::files::{COLUMNS_MAX, LINE_BYTES_MAX};

const UTC: &str = "timezone=UTC";
const CLEAN: &str = "time,device,temp °C,rpm\n2024-01-31 10:00,a,1.5,20\n2024-01-31 10:10,b,-2.25,30\n";
const READINGS: [&str; 2] =
    ["a 2024-01-31T10:00:00Z rpm=20 temp °C=1.5", "b 2024-01-31T10:10:00Z rpm=30 temp °C=-2.25"];

#[test]
fn every_way_of_saving_a_table_gives_the_same_readings() {
    let (header, body) = CLEAN.split_once('\n').unwrap();
    let each_line = |change: &dyn Fn(&str) -> String| CLEAN.lines().map(|line| change(line) + "\n").collect::<String>();
    let quoted = each_line(&|line| format!("\"{}\"", line.replace(',', "\",\"")));
    for saved in [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.trim_end().into(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("time,device", "TIME,Device Name"),
        CLEAN.replace("temp °C", "\"temp\n°C\""),
        quoted.replace(',', ", "),
        quoted.replace('.', ","),
        each_line(&|line| line.rsplit(',').collect::<Vec<_>>().join(",")),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Plant report,,,\n\n{CLEAN}"),
        format!("Site,North\nExported,2024-02-01 08:00\nTime zone,UTC\n{CLEAN}"),
        format!("Serial,45123\n2024-01-31 09:00,10\n{CLEAN}"),
        format!("#group,true,true,false\n#datatype,dateTime,string,double\n{CLEAN}"),
        format!("# logger 7\n# {CLEAN}"),
        format!(",,Motor,Motor\n{CLEAN}"),
        format!("{header}\n,,°C,rpm\n{body}"),
        format!("{header}\nyyyy-mm-dd,name,celsius,turns\n{body}"),
        format!("{header}\n{}", body.replacen('\n', &format!("\n\u{feff}{header}\n"), 1)),
        format!("{CLEAN}Total,,-0.75,50\nEnd of report\n\x1a"),
        format!("```csv\n{CLEAN}```\n"),
        format!(",{header}\n0,{}", body.replacen('\n', "\n1,", 1)),
    ] {
        assert_eq!(rows(&saved, UTC), READINGS, "{saved}");
    }
}

#[test]
fn other_encodings_are_read_by_their_mark_or_their_name() {
    let marked = format!("\u{feff}{CLEAN}");
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(rows(marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>(), UTC), READINGS);
    }
    let latin: Vec<u8> = CLEAN.chars().map(|c| c as u8).collect();
    assert_eq!(rows(&latin, "timezone=UTC;encoding=windows-1252"), READINGS);
    assert_mentions(&error(&latin, UTC), &["line 1", "--encoding"]);
    assert_mentions(
        &error(CLEAN.replace('°', "").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), UTC),
        &["--encoding"],
    );
}

#[test]
fn invalid_text_is_refused_and_never_stored() {
    let read = rows(b"time,note\n2024-01-31 10:00,caf\xe9\n2024-01-31 10:10,tea\n", UTC);
    assert_mentions(&read[0], &["line 2 malformed", "--encoding"]);
    assert_eq!(read[1], "log 2024-01-31T10:10:00Z note=\"tea\"");
}

#[test]
fn a_damaged_row_is_named_and_costs_only_itself() {
    for (damaged, cause) in [
        ("2024-01-31 10:05,a,1,5,20", "5 cells"),
        ("2024-01-31 10:05,a,20", "3 cells"),
        ("2024-01-31 10:05,a,1.5,\"20", "never closed"),
        ("2024-01-32 10:05,a,1.5,20", "\"2024-01-32 10:05\""),
        (",a,1.5,20", "no time"),
        ("########,a,1.5,20", "not a date"),
        ("2024-01-31 10:05,,1.5,20", "no device"),
        ("2024-01-31 10:05,a,,", "no values"),
        ("1970-01-01 00:00,a,1.5,20", "before 1990"),
        ("2031-01-01 00:00,a,1.5,20", "ahead"),
        (&"x".repeat(LINE_BYTES_MAX + 1), "bytes in one line"),
        (&"1,".repeat(COLUMNS_MAX), "cells in one row"),
    ] {
        let read = rows(CLEAN.replace("20\n", &format!("20\n{damaged}\n")), UTC);
        assert_eq!([&read[0], &read[2]], READINGS, "{cause}");
        assert_mentions(&read[1], &["line 3 ", cause]);
    }
}

#[test]
fn an_unclosed_quote_does_not_pair_with_a_later_one() {
    for later in ["2024-01-31 10:10,5\"", "\"2024-01-31 10:10\",\"5\"\"\""] {
        let read = rows(format!("time,note\n2024-01-31 10:00,\"open\n{later}\n"), UTC);
        assert_mentions(&read[0], &["line 2 ", "never closed"]);
        assert_eq!(read[1], r#"log 2024-01-31T10:10:00Z note="5\"""#);
    }
}

#[test]
fn a_quoted_cell_keeps_its_lines_and_later_rows_their_numbers() {
    let read = rows("time,note\r\n2024-01-31 10:00,\"one, \"\"two\"\"\r\nthree\"\r\nlater,x\r\n", UTC);
    assert_eq!(read[0], r#"log 2024-01-31T10:00:00Z note="one, \"two\"\nthree""#);
    assert_mentions(&read[1], &["line 4 "]);
}

#[test]
fn a_truncated_last_line_is_refused() {
    assert_mentions(&rows(format!("{CLEAN}2024-01-31 10:20,a,1."), UTC)[2], &["line 4 ", "ends in the middle"]);
}

#[test]
fn empty_cells_may_be_left_off_the_end() {
    let read = rows("time,v,event\n2024-01-31 10:00,1,start\n2024-01-31 10:01,2\n2024-01-31 10:02,3\n", UTC);
    assert_eq!(read[1], "log 2024-01-31T10:01:00Z v=2");
}

#[test]
fn a_note_beside_the_table_is_kept_but_a_shifted_row_is_not() {
    let file = "time,v,\n2024-01-31 10:00,1,\n2024-01-31 10:01,2,x\n2024-01-31 10:02,3,\n2024-01-31 10:03,4,5,\n";
    let read = rows(file, UTC);
    assert_eq!(read[1], "log 2024-01-31T10:01:00Z column_3=\"x\" v=2");
    assert_mentions(&read[3], &["line 5 ", "4 cells"]);
}

#[test]
fn a_second_table_is_not_read_under_the_first_ones_names() {
    let two = format!("{CLEAN}time,device,rpm,temp °C\n2024-01-31 10:20,a,20,1.5\n");
    assert_mentions(&error(two, UTC), &["line 4", "another table"]);
}

#[test]
fn missing_and_repeated_names_are_made_from_the_columns_numbers() {
    assert_eq!(rows("2024-01-31 10:00,1,2\n", UTC), ["log 2024-01-31T10:00:00Z column_2=1 column_3=2"]);
    assert_eq!(rows("time,v,v\n2024-01-31 10:00,1,2\n", UTC), ["log 2024-01-31T10:00:00Z v=1 v (column 3)=2"]);
}

#[test]
fn the_device_is_found_by_name_or_by_shared_times_and_never_among_measurements() {
    let devices = |header: &str, first: &str, second: &str, flags: &str| {
        let file = format!("time,{header},v\n2024-01-31T10:00Z,{first},1\n2024-01-31T10:00Z,{second},2\n");
        rows(file, flags).iter().map(|row| row.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(devices("stationId", "007", "008", ""), "007 008");
    assert_eq!(devices("site,machine", "x,a/1", "x,b#2", ""), "a/1 b#2");
    assert_eq!(devices("pump", "ON", "OFF", ""), "log log");
    assert_eq!(devices("sensor", "1.5", "2.5", ""), "log log");
    assert_eq!(devices("device", "a", "b", "device=mine"), "mine mine");
    assert_eq!(devices("Line", "a", "", "device-column=line;device=mine"), "a mine");

    let foreign =
        "time,Ort,v\n2024-01-31T10:00Z,a,1\n2024-01-31T10:00Z,b,1\n2024-01-31T11:00Z,a,1\n2024-01-31T11:00Z,b,1\n";
    assert_eq!(rows(foreign, "")[3], "b 2024-01-31T11:00:00Z v=1");
    let two = "time,pump,motor,v\n2024-01-31T10:00Z,a,x,1\n2024-01-31T10:00Z,a,y,1\n";
    assert_mentions(&error(two, ""), &["\"pump\", \"motor\"", "--device-column"]);
}

#[test]
fn a_long_layout_names_each_value_from_its_row() {
    let file = "time,asset,tag,value,quality,unit\n2024-01-31T10:00Z,a,rpm,20,Good,\n\
                2024-01-31T10:00Z,a,temp,1.5,Uncertain,°C\n2024-01-31T10:00Z,a,mode,auto,Good,\n";
    let expected = ["rpm=20", "temp=1.5(uncertain) temp.unit=\"°C\"", "mode=\"auto\""];
    assert_eq!(rows(file, ""), expected.map(|values| format!("a 2024-01-31T10:00:00Z {values}")));
}

#[test]
fn toa5_gives_its_station_and_counter_and_no_value_for_nan() {
    let header =
        "\"TIMESTAMP\",\"RECORD\",\"Batt\",\"T\"\n\"TS\",\"RN\",\"Volts\",\"Deg C\"\n\"\",\"\",\"Min\",\"Avg\"\n";
    let table = format!("{header}\"2024-01-31 24:00:00\",7,12.5,\"NAN\"\n");
    let station = "\"TOA5\",\"North\",\"CR300\",\"1\",\"os\",\"CPU:a\",\"40000\",\"Table1\"\n";
    for file in [format!("{station}{table}"), format!("{station}# Exported: 2024-02-01\n{table}")] {
        assert_eq!(rows(&file, UTC), ["North 2024-02-01T00:00:00Z Batt=12.5"]);
        let first = with_reader(&file, UTC, |mut reader| reader.next().unwrap()).unwrap();
        assert_eq!(first.reading.unwrap().message_id(), Some("7"));
    }
    assert_eq!(rows(format!("{station}{header}"), UTC), [""; 0]);
    let other = station.replace("North", "South");
    assert_mentions(&error(format!("{station}{table}{other}{table}"), UTC), &["line 6", "another table"]);
}

#[test]
fn hobo_gives_its_serial_zone_and_short_unique_names() {
    let file = "\"Plot Title: x\"\n\"#\",\"Date Time, GMT+02:00\",\"Temp, °C (LGR S/N: 55, SEN S/N: 1)\",\
                \"Temp, °C (LGR S/N: 55, SEN S/N: 2, LBL: out)\",\"Batt, V (LGR S/N: 55)\"\n1,01/13/17 12:00:00 AM,1.5,2.5,3.4\n";
    assert_eq!(rows(file, UTC), ["55 2017-01-12T22:00:00Z Batt, V=3.4 Temp, °C (1)=1.5 Temp, °C (out)=2.5"]);
    assert_mentions(&error(file.replace("GMT+", "GMT "), ""), &["--timezone"]);
}

#[test]
fn what_is_no_table_is_said_to_be_none() {
    assert_eq!(error("\n \n", UTC), "the file is empty");
    assert_mentions(&error(b"PK\x03\x04\x14\0\xff", UTC), &["save the table as CSV"]);
    assert_mentions(&error("a,b\n1,2\n", UTC), &["\"a\", \"b\"", "--time-column"]);
    assert_mentions(&error(CLEAN, "time-column=when"), &["--time-column \"when\"", "\"rpm\""]);
    assert_eq!(rows("time,v\n", UTC), [""; 0]);
}

#[test]
fn the_summary_says_what_was_detected() {
    let file = "Report\nDatum;Zeit;Anlage;kW\n31.01.2024;10:00;a;1,5\nSumme;;;1,5\n";
    let (summary, bytes) = with_reader(file, "timezone=Europe/Berlin", |mut reader| {
        assert_eq!(reader.by_ref().count(), 1);
        Ok((reader.summary().to_string(), reader.bytes_read()))
    })
    .unwrap();
    let expected = "CSV, separator ';', decimal mark ',', header on line 2, time from \"Datum\" + \"Zeit\", \
                    time format dmy, zone Europe/Berlin, device from \"Anlage\", lines without data: 2";
    assert_eq!((summary.as_str(), bytes), (expected, file.len() as u64));
}

#[cfg(unix)]
#[test]
fn a_pipe_is_read_like_a_file() {
    use std::{io::Write, os::fd::AsRawFd};

    let (output, mut input) = std::io::pipe().unwrap();
    let writer = std::thread::spawn(move || {
        input.write_all(format!("time;v\n{}", "2024-01-31T10:00Z;1\n".repeat(9000)).as_bytes()).unwrap();
    });
    let path = format!("/dev/fd/{}", output.as_raw_fd());
    let options = files_support::options("device=a");
    let reader = gapless_decode::files::FileReader::open(path.as_ref(), &options, files_support::NOW).unwrap();
    let read: Vec<_> = reader.map(|row| files_support::show(&row.unwrap())).collect();
    writer.join().unwrap();
    assert_eq!(read, ["a 2024-01-31T10:00:00Z v=1"; 9000]);
}
