//! All that has arrived for one device, besides its readings. It only grows, so a change may be added twice.

use std::{collections::BTreeMap, time::Duration};

use gapless_model::{GatewayId, Timestamp};
use gapless_store::{Arrived, Between};
use serde::{Deserialize, Serialize};

use crate::summary::LIVE_WITHIN;

/// Past this many separate runs of one stream, its oldest holes are only counted.
const RUNS_MAX: usize = 20_000;
const REFUSALS_MAX: usize = 2000;
const REFUSALS_JOIN_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Arrivals {
    /// By gateway and epoch.
    pub(super) streams: BTreeMap<(GatewayId, i64), StreamArrivals>,
    /// When messages on a topic that names the device went to quarantine.
    pub(super) refusals: Vec<Between>,
    /// A gateway has sent a reading of it soon after its time, so it is no mere history.
    pub(super) was_live: bool,
}

/// Each list is in order, and no two of its runs touch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct StreamArrivals {
    pub(super) stored: Vec<Arrived>,
    pub(super) refused: Vec<Arrived>,
    /// How many numbers of the first stored run had not arrived when their holes were forgotten.
    pub(super) forgotten: u64,
    /// How many of those had been refused.
    pub(super) forgotten_refused: u64,
}

impl Arrivals {
    pub(crate) fn add_numbers(&mut self, gateway: GatewayId, epoch: i64, arrivals: Vec<Arrived>) {
        let stream = self.streams.entry((gateway, epoch)).or_default();
        for arrived in arrivals {
            self.was_live |= arrived.received_at.0.abs_diff(arrived.times.to.0) <= LIVE_WITHIN.as_nanos() as u64;
            if arrived.refused { &mut stream.refused } else { &mut stream.stored }.push(arrived);
        }
        join(&mut stream.stored);
        join(&mut stream.refused);

        if let Some(excess) = stream.stored.len().checked_sub(RUNS_MAX) {
            for next in stream.stored.drain(1..=excess).collect::<Vec<_>>() {
                let first = &mut stream.stored[0];
                stream.forgotten += next.numbers.start.abs_diff(first.numbers.end);
                for refused in
                    stream.refused.drain(..stream.refused.partition_point(|run| run.numbers.end <= next.numbers.end))
                {
                    let (start, end) =
                        (refused.numbers.start.max(first.numbers.end), refused.numbers.end.min(next.numbers.start));
                    stream.forgotten_refused += end.max(start).abs_diff(start);
                }
                (first.numbers.end, first.times.to) = (next.numbers.end, next.times.to);
            }
        }
    }

    pub(crate) fn add_refusal(&mut self, times: Between) {
        self.refusals.push(times);
        self.refusals.sort();
        self.refusals.dedup_by(|later, earlier| {
            let joins = later.from <= earlier.to.plus(REFUSALS_JOIN_WITHIN);
            earlier.to = if joins { earlier.to.max(later.to) } else { earlier.to };
            joins
        });
        self.refusals.drain(..self.refusals.len().saturating_sub(REFUSALS_MAX));
    }

    pub(crate) fn gateways(&self) -> impl Iterator<Item = &GatewayId> {
        self.streams.keys().map(|(gateway, _)| gateway)
    }

    /// The time of the latest reading whose number is known to have arrived.
    pub(super) fn numbered_to(&self) -> Option<Timestamp> {
        self.streams.values().filter_map(|stream| stream.stored.last()).map(|run| run.times.to).max()
    }
}

fn join(runs: &mut Vec<Arrived>) {
    runs.sort_by_key(|run| (run.numbers.start, run.received_at));
    runs.dedup_by(|later, earlier| {
        let joins = later.numbers.start <= earlier.numbers.end;
        if joins && later.numbers.end > earlier.numbers.end {
            (earlier.numbers.end, earlier.times.to) = (later.numbers.end, later.times.to);
        }
        joins
    });
}
