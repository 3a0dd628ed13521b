//! A first year's work with the data: exports, reports, corrections and the disk.

mod corrections;
mod disk;
mod files;
mod report;

use gapless_tests::{Pipeline, publish};

/// Publishes native readings, and waits until the last one's device has so many.
async fn store(pipeline: &Pipeline, lines: impl IntoIterator<Item = String>, device: &str, readings: usize) {
    let topic = |line: &str| format!("gapless/readings/{}", line.split('"').nth(3).unwrap());
    publish(&pipeline.url(), lines.into_iter().map(|line| (topic(&line), line))).await;
    pipeline.readings(device, readings).await;
}

/// Some columns of each row of CSV that has no quotes.
fn columns(csv: &str, names: &[&str]) -> Vec<String> {
    let mut rows = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let header = rows.next().unwrap();
    let place =
        |name| header.iter().position(|found| found == name).unwrap_or_else(|| panic!("{header:?} lacks {name}"));
    let places: Vec<_> = names.iter().map(place).collect();
    rows.map(|row| places.iter().map(|place| row[*place]).collect::<Vec<_>>().join(" ")).collect()
}
