//! The hub's metrics. Each series exists from the start, so that an alert sees its first increase.

use metrics::{Counter, Gauge, counter, gauge};

pub(crate) struct Meter {
    pub(crate) received: Counter,
    pub(crate) crc_failures: Counter,
    pub(crate) realignments: Counter,
    pub(crate) sync_requests: Counter,
    pub(crate) reassembly_failures: Counter,
    pub(crate) missing_bases: Counter,
    pub(crate) unsigned: Counter,
    pub(crate) refused_hellos: Counter,
    pub(crate) handshakes: Counter,
    pub(crate) skewed: Counter,
    pub(crate) acknowledged: Counter,
    pub(crate) repeats: Counter,
    pub(crate) deferred: Counter,
    /// As stale, and by folding.
    pub(crate) dropped: [Counter; 2],
    pub(crate) nodes: Gauge,
}

impl Meter {
    pub(crate) fn new() -> Self {
        Self {
            received: counter!("gapless_edge_frames_total"),
            crc_failures: counter!("gapless_edge_frame_crc_failures_total"),
            realignments: counter!("gapless_edge_frame_realignments_total"),
            sync_requests: counter!("gapless_edge_frame_sync_requests_total"),
            reassembly_failures: counter!("gapless_edge_frame_reassembly_failures_total"),
            missing_bases: counter!("gapless_edge_frame_missing_bases_total"),
            unsigned: counter!("gapless_edge_frames_unsigned_total"),
            refused_hellos: counter!("gapless_edge_frame_refused_hellos_total"),
            handshakes: counter!("gapless_edge_frame_handshakes_total"),
            skewed: counter!("gapless_edge_frame_skewed_heartbeats_total"),
            acknowledged: counter!("gapless_edge_frame_statuses_total"),
            repeats: counter!("gapless_edge_frame_repeated_statuses_total"),
            deferred: counter!("gapless_edge_frame_deferred_statuses_total"),
            dropped: ["stale", "folded"].map(|why| counter!("gapless_edge_frame_dropped_statuses_total", "why" => why)),
            nodes: gauge!("gapless_edge_frame_nodes"),
        }
    }
}
