//! The numbers that a gateway gave out and the store lacks, and why.

use std::{ops::Range, time::Duration};

use gapless_model::{GatewayId, Timestamp};
use gapless_store::{Arrived, Between, GatewayState};
use gapless_wire::{Loss, LossKind, Numbers, Stream};
use rangemap::RangeMap;

use super::{Cause, Evidence, Gap, Kind, Route, arrivals::StreamArrivals, excused, timeline::Pause};

/// A reading that has been on its way for less than this is not yet missing.
pub(super) const IN_FLIGHT: Duration = Duration::from_secs(10);
/// A heartbeat's figures are a little older than its arrival.
const HEARTBEAT_AGE: Duration = Duration::from_secs(5);

/// What one gateway has said of one device.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Told {
    /// Each with when its newest number was first heard of.
    pub(crate) streams: Vec<(Stream, Timestamp)>,
    pub(crate) losses: Vec<Loss>,
}

/// Whether it is retired, or has missed two heartbeats by the time up to which the store is complete.
pub(crate) fn is_silent(gateway: &GatewayState, as_of: Option<Timestamp>) -> bool {
    let patience = 2 * Duration::from_secs(gateway.heartbeat.next_within_seconds.into());
    gateway.retired_at.is_some() || as_of.is_some_and(|as_of| as_of.since(gateway.received_at) > patience)
}

/// Whether more waits in its spool than is merely in flight.
pub(crate) fn is_backlogged(gateway: &GatewayState) -> bool {
    gateway.heartbeat.figures.oldest_unconfirmed_seconds.is_some_and(|oldest| oldest >= IN_FLIGHT.as_secs())
}

/// Missing readings that their gateway has had receipts for, and will not send unless it is asked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wanted {
    pub(crate) gateway: GatewayId,
    pub(crate) numbers: Numbers,
    pub(crate) times: Between,
}

#[derive(Default)]
pub(super) struct Holes {
    pub(super) gaps: Vec<Gap>,
    /// They explain a pause, but may still arrive in good time.
    pub(super) in_flight: Vec<Gap>,

    pub(super) wanted: Vec<Wanted>,
}

pub(super) struct Source<'a> {
    pub(super) route: &'a Route<'a>,
    pub(super) evidence: &'a Evidence<'a>,
}

/// What is known of a number that is not stored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unknown,
    Known(Cause, Between),
}

impl Source<'_> {
    pub(super) fn find(&self, holes: &mut Holes) {
        let arrived = self.route.arrivals.streams.keys().filter(|(gateway, _)| *gateway == self.route.gateway.gateway);
        let told = self.route.told.streams.iter().map(|(stream, _)| stream.epoch);
        for epoch in arrived.map(|(_, epoch)| *epoch).chain(told).collect::<std::collections::BTreeSet<_>>() {
            self.find_in(epoch, holes);
        }
        let unnumbered = self.route.told.losses.iter().filter(|loss| loss.sequence.is_none());
        holes.gaps.extend(unnumbered.map(|loss| self.gap(times_of(loss), loss.count, cause_of(loss))));
    }

    fn find_in(&self, epoch: i64, holes: &mut Holes) {
        let nothing = StreamArrivals::default();
        let arrivals =
            self.route.arrivals.streams.get(&(self.route.gateway.gateway.clone(), epoch)).unwrap_or(&nothing);
        let told = self.route.told.streams.iter().find(|(stream, _)| stream.epoch == epoch);
        let mut runs: Vec<_> = arrivals.stored.iter().chain(&arrivals.refused).collect();
        runs.sort_by_key(|run| run.numbers.start);
        let known = runs.iter().map(|run| run.numbers.clone());
        let known = known.chain(told.map(|(stream, _)| stream.first..stream.newest.saturating_add(1)));
        let all = known.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));

        let losses = self.route.told.losses.iter().filter(|loss| loss.epoch == epoch);
        let losses =
            losses.filter_map(|loss| Some((loss.sequence.clone()?, Fate::Known(cause_of(loss), times_of(loss)))));
        let refused =
            arrivals.refused.iter().map(|run| (run.numbers.clone(), Fate::Known(Cause::Quarantined, run.times)));
        let fates = all.map(|all| (all, Fate::Unknown)).into_iter().chain(losses).chain(refused);
        let mut fates: RangeMap<_, _> = fates.filter(|(numbers, _)| !numbers.is_empty()).collect();
        arrivals.stored.iter().filter(|run| !run.numbers.is_empty()).for_each(|run| fates.remove(run.numbers.clone()));

        for (numbers, fate) in fates {
            let missing = numbers.end.abs_diff(numbers.start);
            match fate {
                Fate::Known(cause, times) => holes.gaps.push(self.gap(times, missing, cause)),
                Fate::Unknown => self.judge(epoch, numbers, &runs, told, holes),
            }
        }
        let refused = arrivals.forgotten_refused;
        for (missing, cause) in
            [(refused, Cause::Quarantined), (arrivals.forgotten.saturating_sub(refused), Cause::Lost)]
        {
            holes
                .gaps
                .extend(arrivals.stored.first().filter(|_| missing > 0).map(|run| self.gap(run.times, missing, cause)));
        }
    }

    fn judge(
        &self,
        epoch: i64,
        numbers: Range<i64>,
        runs: &[&Arrived],
        told: Option<&(Stream, Timestamp)>,
        holes: &mut Holes,
    ) {
        let (before, after) = runs.split_at(runs.partition_point(|run| run.numbers.start < numbers.end));
        let (before, after) = (before.iter().rev().take(2).max_by_key(|run| run.numbers.end), after.first());
        let told_at = told.filter(|(stream, _)| stream.newest >= numbers.end - 1).map(|(_, at)| *at);
        // By the centre's clock, they had all been collected by then.
        let known_at = after.map(|run| run.received_at).into_iter().chain(told_at).min();
        let known_at = known_at.unwrap_or(self.route.gateway.received_at);

        let heartbeat = &self.route.gateway.heartbeat;
        let oldest = Duration::from_secs(heartbeat.figures.oldest_unconfirmed_seconds.unwrap_or(0));
        let to = after.map_or(known_at, |run| run.times.from);
        let from = before.map(|run| run.times.to).or_else(|| self.last_time_before(to));
        let from = from.unwrap_or(to.min(self.route.gateway.received_at.minus(oldest)));

        let is_late = self.evidence.as_of.is_some_and(|as_of| known_at.plus(IN_FLIGHT) <= as_of);
        let age = if heartbeat.counts.waiting == 0 { Duration::ZERO } else { oldest.saturating_add(HEARTBEAT_AGE) };
        let was_confirmed = known_at <= self.route.gateway.received_at.minus(age);
        let is_retired = self.route.gateway.retired_at.is_some();
        let cause = match () {
            () if was_confirmed || is_retired => Cause::Lost,
            () if is_silent(self.route.gateway, self.evidence.as_of) => Cause::GatewayOffline,
            () => Cause::Waiting,
        };
        let gap = self.gap(Between { from, to }, numbers.end.abs_diff(numbers.start), cause);
        if self.is_retracted(&gap) {
            return;
        }
        if !(is_late || is_retired || (!was_confirmed && is_backlogged(self.route.gateway))) {
            return holes.in_flight.push(gap);
        }
        let (gateway, times) = (self.route.gateway.gateway.clone(), Between { from: gap.from, to: gap.to });
        if was_confirmed && !is_retired && times.to >= self.evidence.kept_from {
            holes.wanted.push(Wanted {
                gateway,
                numbers: Numbers { device: self.route.name.clone(), epoch, range: numbers },
                times,
            });
        }
        holes.gaps.push(gap);
    }

    fn is_retracted(&self, &Gap { from, to, missing, .. }: &Gap) -> bool {
        excused::outside(&Pause { from, to, missing }, &[], self.evidence.retractions).is_empty()
    }

    /// For a hole at the start of an epoch: the end of the latest run of another.
    fn last_time_before(&self, time: Timestamp) -> Option<Timestamp> {
        let ends = self.route.arrivals.streams.values().filter_map(|stream| stream.stored.last());
        ends.map(|run| run.times.to).filter(|end| *end < time).max()
    }

    fn gap(&self, Between { from, to }: Between, missing: u64, cause: Cause) -> Gap {
        let (device, gateway) = (self.evidence.device.clone(), Some(self.route.gateway.gateway.clone()));
        Gap { device, kind: Kind::Sequence, from: from.min(to), to: to.max(from), missing, cause, gateway, open: false }
    }
}

fn times_of(loss: &Loss) -> Between {
    Between { from: loss.from, to: loss.to }
}

fn cause_of(loss: &Loss) -> Cause {
    match loss.kind {
        LossKind::Refused | LossKind::Dropped => Cause::Dropped,
        LossKind::Thinned => Cause::Thinned,
        LossKind::Lost => Cause::Lost,
    }
}
