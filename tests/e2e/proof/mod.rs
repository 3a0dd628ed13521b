//! Gaps, reconciliation, alerts and the API.

mod api;
mod gaps;
mod reconcile;

use gapless_model::Timestamp;

const NOON: Timestamp = Timestamp(1_772_366_400_000_000_000);

pub(crate) fn after(seconds: u64) -> Timestamp {
    NOON.plus(std::time::Duration::from_secs(seconds))
}

pub(crate) fn line(device: &str, time: Timestamp, value: f64) -> String {
    format!(r#"{{"device":"{device}","collected_at":"{time}","values":{{"v":{value}}}}}"#)
}
