//! A file that is followed as it grows gives the rows that it would give when whole.

mod files_support;

use std::{fs::File, io::Write, sync::Arc};

use files_support::{NOW, options, rows, show};
use gapless_decode::files::{Follower, Lineage, Position};
use gapless_model::Timestamp;

struct Growing {
    file: tempfile::NamedTempFile,
    flags: &'static str,
    header: &'static str,
    now: Timestamp,
    follower: Option<Follower>,
    position: Position,
}

impl Growing {
    fn new(flags: &'static str) -> Self {
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        Self { file, flags, header: "", now: NOW, follower: None, position: Position::default() }
    }

    fn append(&mut self, bytes: impl AsRef<[u8]>) -> Vec<String> {
        self.file.write_all(bytes.as_ref()).expect("it is written");
        self.read(false)
    }

    fn read(&mut self, ended: bool) -> Vec<String> {
        if self.follower.is_none() {
            let file = (Arc::new(File::open(self.file.path()).expect("it opens")), self.file.path());
            let lineage = Lineage { name: Some("log"), header: self.header };
            self.follower =
                Follower::open(file, lineage, &options(self.flags), self.position, self.now).expect("it has a layout");
        }
        let mut shown = vec![];
        while let Some(follower) = &mut self.follower
            && let Some(rows) = follower.read(ended, self.now).expect("it is read")
        {
            shown.extend(rows.iter().map(|(row, _)| show(row)));
            self.position = follower.position();
        }
        shown
    }
}

#[track_caller]
fn assert_follows(content: &[u8], flags: &'static str) {
    let whole = rows(content, flags);
    assert!(whole.len() > 1);
    for (step, restarts) in [(1, false), (1, true), (7, true), (40, false), (40, true), (content.len(), false)] {
        let (mut growing, mut followed) = (Growing::new(flags), vec![]);
        for piece in content.chunks(step) {
            followed.extend(growing.append(piece));
            growing.follower.take_if(|_| restarts);
        }
        assert_eq!(followed, whole, "written {step} bytes at a time; restarts: {restarts}");
    }
}

#[test]
fn tables_give_each_row_once_wherever_writes_and_restarts_fall() {
    let table = "Site report\ntime,rpm,note\n,1/min,\n2026-03-01T12:00:00Z,14.25,a\n\n2026-03-01T12:00:01Z,15,\"b\nc\"\n\
                 2026-03-01T12:00:02Z,1,x,y,z\n2026-03-01T12:00:03Z,16,\"open\n2026-03-01T12:00:04Z,17,é\n";
    for end in ["\n", "\r\n", "\r"] {
        assert_follows(table.replace('\n', end).as_bytes(), "");
    }
    let utf16: Vec<u8> = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_follows(&utf16, "");
    assert_follows(b"1772366400,1.5\n1772366401,2.5\n", "");
    assert_follows(b"Date;Time;v\n13.03.2026;12:00;1,5\n13.03.2026;12:01;2,5\n", "timezone=UTC");
    assert_follows(b"year,month,day,hour,v\n2026,3,1,12,5\n2026,3,1,13,6\n", "timezone=UTC");
}

#[test]
fn toa5_and_json_lines_give_each_row_once() {
    let toa5 = "\"TOA5\",\"mast\",\"CR1000\",\"12345\",\"CR1000.Std.32\",\"CPU:a.CR1\",\"40211\",\"Ten\"\r\n\
                \"TIMESTAMP\",\"RECORD\",\"WS\"\r\n\"TS\",\"RN\",\"m/s\"\r\n\"\",\"\",\"Avg\"\r\n\
                \"2026-03-01 12:00:00\",0,5.5\r\n\"2026-03-01 12:10:00\",1,6.5\r\n";
    assert_follows(toa5.as_bytes(), "timezone=UTC");
    assert_follows(b"{\"time\":1772366400,\"v\":1}\nnot json\n{\"time\":1772366401,\"v\":22}\n", "");
}

#[test]
fn repeated_hour_is_settled_across_restarts() {
    let times = ["01:40", "02:00", "02:20", "02:40", "02:00", "02:20", "02:40", "03:00", "03:20"];
    let lines: String = times.iter().enumerate().map(|(n, time)| format!("2025-10-26 {time},{n}.5\n")).collect();
    assert_follows(format!("time,v\n{lines}").as_bytes(), "timezone=Europe/Paris");
}

#[test]
fn device_that_falls_silent_in_the_repeated_hour_holds_up_the_others_for_hours_only() {
    let mut growing = Growing::new("timezone=Europe/Paris");
    assert_eq!(growing.append("device,time,v\na,2025-10-26 02:30,1\nb,2025-10-26 03:30,2\n"), [""; 0]);
    let rows = growing.append("b,2025-10-26 05:00,3\n");
    assert!(rows[0].starts_with("line 2 time_ambiguous"), "{rows:?}");
    assert_eq!(rows[1..], ["b 2025-10-26T02:30:00Z v=2", "b 2025-10-26T04:00:00Z v=3"]);
}

#[test]
fn last_line_waits_for_its_end_and_is_uncertain_if_that_never_comes() {
    let mut growing = Growing::new("");
    assert_eq!(growing.append("time,v\n1772366400,1\n1772366401,2"), ["log 2026-03-01T12:00:00Z v=1"]);
    assert_eq!(growing.append("5\n1772366402,3"), ["log 2026-03-01T12:00:01Z v=25"]);
    assert_eq!(growing.read(true), ["log 2026-03-01T12:00:02Z v=3(uncertain)"]);
    assert_eq!(growing.read(true), [""; 0]);
}

#[test]
fn file_with_no_header_takes_the_earlier_one_and_a_file_with_its_own_keeps_that() {
    for (content, name) in [("1772366400,1\n", "rpm"), ("time,kw\n1772366400,1\n", "kw")] {
        let mut growing = Growing { header: "time,rpm\n", ..Growing::new("") };
        assert_eq!(growing.append(content), [format!("log 2026-03-01T12:00:00Z {name}=1")]);
        assert_eq!(growing.follower.unwrap().header(), format!("time,{name}\n"));
    }
}

#[test]
fn rows_are_judged_by_the_clock_of_the_moment_and_not_by_one_that_was_never_set() {
    let mut growing = Growing { now: Timestamp(5), ..Growing::new("timezone=UTC") };
    assert_eq!(growing.append("time,v\n13/03/2026 12:00,1\n"), ["log 2026-03-13T12:00:00Z v=1"]);
    growing.now = NOW;
    assert!(growing.append("13/03/2027 12:00,2\n")[0].starts_with("line 3 time_out_of_range"));
    growing.now = "2027-04-01T00:00:00Z".parse().unwrap();
    assert_eq!(growing.append("13/03/2027 12:00,3\n"), ["log 2027-03-13T12:00:00Z v=3"]);
}
