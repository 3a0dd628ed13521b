//! Published files give the figures that were computed for them independently.
//! The files are not part of the project: the test looks for them in `../shared/data`, beside the checkout.

mod files_support;

use std::{collections::BTreeSet, path::Path};

use gapless_decode::files::FileReader;
use gapless_model::{Reading, Value};

fn read(name: &str, flags: &str) -> Option<Vec<Reading>> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(name);
    if !path.exists() {
        eprintln!("skipped: {} is absent", path.display());
        return None;
    }
    let reader = FileReader::open(&path, &files_support::options(flags), files_support::NOW).expect("it opens");
    Some(reader.map(|row| row.expect("it reads to the end").reading.expect("no row is refused")).collect())
}

fn figures(readings: &[Reading], summed: &str) -> String {
    let devices: BTreeSet<_> = readings.iter().map(|reading| reading.device().as_str()).collect();
    let keys: BTreeSet<_> = readings.iter().map(|reading| (reading.collected_at(), reading.device())).collect();
    let ids: BTreeSet<_> = readings.iter().map(Reading::id).collect();
    let fields = || readings.iter().flat_map(Reading::fields);
    let numbers = fields().filter(|field| field.name == summed).map(|field| match field.value {
        Some(Value::Number(number)) => number,
        _ => f64::NAN,
    });
    let (first, last) = (keys.first().expect("a row").0, keys.last().expect("a row").0);
    let (rows, values, sum) = (readings.len(), fields().count(), numbers.sum::<f64>());
    assert_eq!(ids.len(), rows, "conflicting duplicates stay apart");
    format!("{rows} rows, {} distinct, {devices:?}, {first} to {last}, {values} values, sum {sum:.5}", keys.len())
}

#[test]
fn published_files_give_their_known_figures() {
    for (name, flags, summed, expected) in [
        (
            "la-haute-borne-scada.csv",
            "",
            "P_avg",
            "9999 rows, 9999 distinct, {\"R80711\", \"R80721\", \"R80736\", \"R80790\"}, \
             2014-01-01T00:00:00Z to 2014-01-18T08:30:00Z, 69993 values, sum 5303958.20935",
        ),
        (
            "nab-machine-temperature.csv",
            "timezone=UTC",
            "value",
            "22695 rows, 22683 distinct, {\"nab-machine-temperature\"}, \
             2013-12-02T21:15:00Z to 2014-02-19T15:25:00Z, 22695 values, sum 1950101.87689",
        ),
        (
            "skab-anomaly-free.csv",
            "timezone=UTC",
            "Current",
            "9405 rows, 9405 distinct, {\"skab-anomaly-free\"}, \
             2020-02-08T13:30:47Z to 2020-02-08T16:16:47Z, 75240 values, sum 22600.31006",
        ),
        (
            "campbell-toa5-weather.dat",
            "timezone=UTC",
            "BattVolt",
            // 48 columns of values, less 68,659 cells of "NAN".
            "4600 rows, 4600 distinct, {\"31346\"}, \
             2022-05-16T12:30:00Z to 2022-06-18T04:50:00Z, 152141 values, sum 54393.18000",
        ),
        (
            "hobo-u23-temperature-rh.csv",
            "",
            "Temp, °F",
            "1000 rows, 1000 distinct, {\"10173910\"}, \
             2017-01-13T09:00:00Z to 2017-02-24T00:00:00Z, 4001 values, sum 31941.17000",
        ),
    ] {
        if let Some(readings) = read(name, flags) {
            assert_eq!(figures(&readings, summed), expected, "{name}");
        }
    }
}
