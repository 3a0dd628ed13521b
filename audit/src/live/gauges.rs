//! The audit's findings as metrics. Every series is always set, so that none keeps a value that has passed.

use std::time::Duration;

use gapless_model::Timestamp;
use itertools::iproduct;
use metrics::gauge;

use super::{AlertKind, Board, Extent, Watch};
use crate::{Cause, Kind, word};

pub(super) fn publish(board: &Board, watch: &Watch, now: Timestamp) {
    let totals = &board.totals;
    let complete = totals.devices - totals.with_gaps - totals.unchecked;
    for (state, devices) in [("complete", complete), ("gaps", totals.with_gaps), ("unchecked", totals.unchecked)] {
        gauge!("gapless_devices", "state" => state).set(devices as f64);
    }
    for (kind, cause) in iproduct!([Kind::Sequence, Kind::Time], Cause::ALL) {
        let labels = [("kind", word(kind)), ("cause", word(cause))];
        let (gaps, missing) = totals.gaps.get(&(kind, cause)).copied().unwrap_or_default();
        gauge!("gapless_gaps_open", &labels).set(gaps as f64);
        gauge!("gapless_readings_missing", &labels).set(missing as f64);
    }
    let (stored, missing) = (totals.counts.stored as f64, totals.counts.missing() as f64);
    gauge!("gapless_completeness_ratio").set(1.0 - missing / (stored + missing).max(1.0));
    gauge!("gapless_audit_age_seconds").set(board.checked_at.map_or(f64::NAN, |at| now.since(at).as_secs_f64()));
    for stage in &watch.stages {
        let labels = [("stage", word(stage.stage))];
        gauge!("gapless_backlog_readings", &labels).set(stage.backlog as f64);
        gauge!("gapless_backlog_seconds_to_clear", &labels).set(stage.seconds_to_clear.unwrap_or(f64::NAN));
    }
    for kind in AlertKind::ALL {
        let firing = watch.alerts.iter().filter(|alert| alert.alert == kind).count();
        gauge!("gapless_alerts", "alert" => word(kind)).set(firing as f64);
    }
    for (state, wanted) in [("online", true), ("silent", false)] {
        let gateways = watch
            .gateways
            .iter()
            .filter(|(gateway, is_online)| *is_online == wanted && gateway.retired_at.is_none())
            .count();
        gauge!("gapless_gateways", "state" => state).set(gateways as f64);
    }
    for (state, _) in &watch.gateways {
        let (labels, counts, figures) =
            ([("gateway", state.gateway.to_string())], state.heartbeat.counts, state.heartbeat.figures);
        gauge!("gapless_gateway_heard_seconds_ago", &labels)
            .set(state.retired_at.map_or(now.since(state.received_at).as_secs_f64(), |_| f64::NAN));
        gauge!("gapless_gateway_waiting", &labels).set(counts.waiting as f64);
        gauge!("gapless_gateway_dropped", &labels).set(counts.dropped as f64);
        gauge!("gapless_gateway_lost", &labels).set(counts.lost as f64);
        gauge!("gapless_gateway_oldest_unconfirmed_seconds", &labels)
            .set(figures.oldest_unconfirmed_seconds.unwrap_or(0) as f64);
        gauge!("gapless_gateway_spool_used_ratio", &labels)
            .set(figures.unconfirmed_bytes as f64 / figures.disk_bytes_max.max(1) as f64);
    }
}

pub(super) fn publish_lag(extent: &Extent, records: u64, age: Duration) {
    let labels = [("topic", extent.topic.clone()), ("partition", extent.partition.to_string())];
    gauge!("gapless_kafka_end_offset", &labels).set(extent.offsets.end as f64);
    gauge!("gapless_kafka_lag_records", &labels).set(records as f64);
    gauge!("gapless_kafka_lag_seconds", &labels).set(age);
}
