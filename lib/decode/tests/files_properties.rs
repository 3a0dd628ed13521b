//! What holds for any file. The seed is fixed, and `PROPTEST_CASES` makes the run longer.

mod files_support;

use files_support::with_reader;
use gapless_model::Value;
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

const FILES: [&str; 6] = [
    "time,device,v,note\n2024-10-27 02:30:00,a,1.5,\"x\ny\"\n2024-10-27 02:00:00,a,2,z\n2024-10-27 03:00:00,a,3,\n",
    "sep=;\nTitle\nDatum;Zeit;kW\n;;[kW]\n31.01.24;10:00;1.234,5\n01.02.24;24:00;(2,5)\nSumme;;3\n",
    "\"TOA5\",\"s\"\n\"TIMESTAMP\",\"RECORD\",\"v\"\n\"TS\",\"RN\",\"\"\n\"\",\"\",\"Smp\"\n\"2024-01-31 10:00:00\",1,\"NAN\"\n",
    "#,\"Date Time, GMT-08:00\",\"T, °F (LGR S/N: 1, SEN S/N: 2)\"\n1,01/13/17 01:00:00 AM,3\n2,Jan 14 2017 1:00 p.m.,4 °F\n",
    "date\ttag\tvalue\tquality\n45322.627778\ta\t1e3\tGood\n1706713440\tb\tTRUE\tBad\n",
    "{\"ts\":\"31/01/2024 10:00\",\"id\":\"a\",\"m\":{\"v\":[1,2]}}\n{\"device\":\"a\",\"collected_at\":\"2024-01-31 10:00\",\"values\":{\"v\":1}}\n",
];
const PIECES: [&str; 18] = [
    "",
    "\"",
    ",",
    ";",
    "\t",
    "\n",
    "\r",
    " ",
    "\0",
    "-",
    ":",
    ".",
    "é",
    "９",
    "9",
    "99999999999999999999",
    "e99",
    "{",
];
const FLAGS: [&str; 5] = [
    "",
    "timezone=Europe/Paris",
    "timezone=UTC;time-column=1;time-format=serial",
    "timezone=UTC;time-column=1+2;device-column=3;time-format=%d.%m.%y %H:%M",
    "timezone=UTC;decimal=comma;encoding=windows-1252",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_mutated_file_never_panics_and_its_rows_stay_in_order(
        file in prop::sample::select(&FILES[..]),
        edits in prop::collection::vec((any::<Index>(), 0..4usize, prop::sample::select(&PIECES[..])), 1..6),
    ) {
        let mut bytes = file.as_bytes().to_vec();
        for (at, removed, piece) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + removed), piece.bytes());
        }
        for flags in FLAGS {
            let rows = with_reader(&bytes, flags, |reader| Ok(reader.flatten().collect::<Vec<_>>())).unwrap_or_default();
            prop_assert!(rows.is_sorted_by(|a, b| a.line < b.line));
        }
    }

    #[test]
    fn a_decimal_is_read_as_the_nearest_double(cells in prop::collection::vec("-?[0-9]{1,9}\\.[0-9]{0,12}", 20)) {
        let file: String = cells.iter().map(|cell| format!("2024-01-31T10:00Z,{cell}\n")).collect();
        let rows = with_reader(file, "", Iterator::collect::<Result<Vec<_>, _>>).unwrap();
        let read: Vec<_> = rows.into_iter().map(|row| row.reading.unwrap().fields()[0].value.clone().unwrap()).collect();
        prop_assert_eq!(read, cells.iter().map(|cell| Value::Number(cell.parse().unwrap())).collect::<Vec<_>>());
    }
}
