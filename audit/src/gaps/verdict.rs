//! Puts a device's sequence gaps and time gaps together, so that no reading is missed twice.

use std::time::Duration;

use gapless_decode::Entry;
use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_store::{GatewayState, HOUR, Retraction};
use gapless_wire::Heartbeat;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Arrivals, Cause, Gap, Kind, Told, Wanted, excused, is_backlogged, is_silent,
    rhythm::Rhythm,
    sequence::{Holes, IN_FLIGHT, Source},
    timeline::{Pause, Timeline},
};
use crate::summary::Timing;

/// What is undecided is looked at again this soon, and an open gap each time that it has grown by this part.
const AGAIN_AFTER: Duration = Duration::from_secs(2);
const AGAIN_AT_GROWTH: u32 = 20;

/// What a device's completeness rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckedBy {
    /// A gateway's exact count, and time too if it keeps an interval.
    Sequence,
    /// Time only.
    Time,
    /// It has no gateway, and keeps no interval.
    Nothing,
}

/// How a device's interval is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IntervalSource {
    /// The register states it.
    Registered,
    /// Its readings show it.
    Learned,
}

/// One gateway that collects the device under one name.
pub(crate) struct Route<'a> {
    pub(crate) name: &'a DeviceId,
    pub(crate) gateway: &'a GatewayState,
    pub(crate) told: &'a Told,
    pub(crate) arrivals: &'a Arrivals,
}

pub(crate) struct Evidence<'a> {
    pub(crate) device: &'a DeviceId,
    /// Some of its hours, with none left out between them.
    pub(crate) hours: &'a [Timing],
    /// The last of those is its latest.
    pub(crate) reaches_present: bool,
    pub(crate) entry: Option<&'a Entry>,
    pub(crate) retractions: &'a [Retraction],
    /// Under each of its names.
    pub(crate) arrivals: Vec<&'a Arrivals>,
    /// That of the gateway that was heard last is at the end.
    pub(crate) routes: Vec<Route<'a>>,
    /// The store has all that reached the centre by this time.
    pub(crate) as_of: Option<Timestamp>,
    /// Earlier readings are past retention, and not worth asking for.
    pub(crate) kept_from: Timestamp,
}

pub(crate) struct Verdict {
    /// In the order of time.
    pub(crate) gaps: Vec<Gap>,
    pub(crate) wanted: Vec<Wanted>,
    pub(crate) gateway: Option<GatewayId>,
    pub(crate) interval: Option<(Duration, IntervalSource)>,
    /// It can change by this time with no new reading and no new word from a gateway.
    pub(crate) stale_at: Timestamp,
}

impl Verdict {
    pub(crate) fn checked_by(&self) -> CheckedBy {
        match (&self.gateway, self.interval) {
            (Some(_), _) => CheckedBy::Sequence,
            (None, Some(_)) => CheckedBy::Time,
            (None, None) => CheckedBy::Nothing,
        }
    }
}

impl Evidence<'_> {
    pub(crate) fn weigh(&self) -> Verdict {
        let (as_of, mut holes) = (self.as_of, Holes::default());
        for route in &self.routes {
            Source { route, evidence: self }.find(&mut holes);
        }
        let mut numbered: Vec<_> = holes.gaps.iter().chain(&holes.in_flight).collect();
        numbered.sort_by_key(|gap| gap.from);
        let registered = self.entry.and_then(|entry| entry.interval);
        let timed = if self.entry.is_some_and(|entry| entry.on_change) { &[] } else { self.hours };
        let timeline = Timeline::new(timed, registered);
        let rhythm = timeline.last_rhythm();
        let mut gaps =
            self.unexplained(timeline.pauses().iter().flat_map(|pause| self.due(pause)).collect(), &numbered);

        let again = as_of.unwrap_or(Timestamp::MIN).plus(AGAIN_AFTER);
        let is_undecided = !holes.in_flight.is_empty() || holes.gaps.iter().any(|gap| gap.cause == Cause::Waiting);
        let mut stale_at = if is_undecided { again } else { Timestamp::MAX };
        if let Some((tail, tail_stale_at)) = rhythm.and_then(|rhythm| self.tail(rhythm, &numbered)) {
            gaps.extend(tail);
            stale_at = stale_at.min(tail_stale_at.max(again));
        }
        for gap in &holes.gaps {
            let parts =
                excused::outside(&Pause { from: gap.from, to: gap.to, missing: gap.missing }, &[], self.retractions);
            gaps.extend(parts.into_iter().map(|Pause { from, to, missing }| Gap { from, to, missing, ..gap.clone() }));
        }
        gaps.sort_by_key(|gap| (gap.from, gap.to));
        let learned = rhythm.map(|rhythm| (Duration::from_nanos(rhythm.interval as u64), IntervalSource::Learned));
        let interval = registered.map(|interval| (interval, IntervalSource::Registered)).or(learned);
        Verdict { gaps, wanted: holes.wanted, gateway: self.gateway(), interval, stale_at }
    }

    /// What is left of each pause beside the sequence gaps that share its time. Both are in the order of time.
    fn unexplained(&self, pauses: Vec<Pause>, numbered: &[&Gap]) -> Vec<Gap> {
        let (mut coming, mut current) = (numbered.iter().peekable(), vec![]);
        let remainder = |Pause { from, to, missing }| {
            current.extend(std::iter::from_fn(|| coming.next_if(|gap| gap.from < to)));
            current.retain(|gap: &&&Gap| gap.to > from);
            let explained: f64 = current.iter().map(|gap| gap.missing as f64 * share_within(gap, from, to)).sum();
            let left = (missing as f64 - explained).round();
            // Counts by time and by number never agree exactly.
            let noise = if current.is_empty() { 0.0 } else { 2.0 + missing as f64 / 10.0 };
            (left > noise).then(|| self.time_gap(from, to, left as u64, self.cause_between(from, to)))
        };
        pauses.into_iter().filter_map(remainder).collect()
    }

    /// The parts of a pause in which readings were due. One part ends where a gateway that died in it was retired.
    fn due(&self, pause: &Pause) -> Vec<Pause> {
        let parts = excused::outside(pause, self.entry.map_or(&[], |entry| &entry.out_of_service), self.retractions);
        let Some(at) = self.retired_after(pause.from, pause.to).filter(|at| *at < pause.to) else { return parts };
        let sides = [at..Timestamp::MAX, Timestamp::MIN..at];
        parts
            .iter()
            .flat_map(|part| sides.iter().flat_map(|other| excused::outside(part, std::slice::from_ref(other), &[])))
            .collect()
    }

    /// When a gateway was retired that was last heard before `to`, if that was after `from`.
    fn retired_after(&self, from: Timestamp, to: Timestamp) -> Option<Timestamp> {
        let dead = self.routes.iter().filter(|route| route.gateway.received_at < to);
        dead.filter_map(|route| route.gateway.retired_at).find(|at| *at > from)
    }

    fn cause_between(&self, from: Timestamp, to: Timestamp) -> Cause {
        let streams = self
            .routes
            .iter()
            .flat_map(|route| route.arrivals.streams.iter().filter(|((name, _), _)| *name == route.gateway.gateway));
        let mut epoch_starts = streams.filter_map(|(_, stream)| Some(stream.stored.first()?.times.from));
        let numbered_to = self.arrivals.iter().filter_map(|arrivals| arrivals.numbered_to()).max();
        if self.was_refused_between(from, to) {
            Cause::Quarantined
        } else if self.retired_after(from.plus(to.since(from) / 2), to).is_some() {
            Cause::Lost
        } else if epoch_starts.any(|start| from < start && start <= to) {
            Cause::GatewayOffline
        } else if !self.routes.is_empty() && numbered_to < Some(to) && self.as_of < Some(to) {
            // Its summary is ahead of its numbers for a moment.
            Cause::Waiting
        } else {
            Cause::DeviceSilent
        }
    }

    fn was_refused_between(&self, from: Timestamp, to: Timestamp) -> bool {
        let mut refusals = self.arrivals.iter().flat_map(|arrivals| &arrivals.refusals);
        self.routes.is_empty() && refusals.any(|times| times.from < to && from < times.to)
    }

    /// The gap since its last reading, and when to look again. A device that only ever had history has none.
    fn tail(&self, rhythm: Rhythm, numbered: &[&Gap]) -> Option<(Vec<Gap>, Timestamp)> {
        let (last, as_of) = (self.hours.last().filter(|_| self.reaches_present)?.last, self.as_of?);
        let delay = self.hours.iter().rev().filter_map(|hour| hour.live_delay).take(2).max();
        let delay = delay.or(self.routes.iter().any(|route| route.arrivals.was_live).then_some(Duration::ZERO));
        let offset = || self.hours.iter().rev().take(2).find_map(|hour| hour.clock_offset);
        let (delay, offset) = delay.map(|delay| (delay, 0)).or_else(|| Some((Duration::ZERO, offset()?)))?;
        // From here on, times are by the device's own clock.
        let (as_of, by_centre) =
            (Timestamp(as_of.0 - offset), |time: Timestamp| Timestamp(time.0.saturating_add(offset)));
        let from = numbered.iter().map(|gap| gap.to).fold(last, Timestamp::max);
        let due = from.plus(Duration::from_nanos(rhythm.threshold as u64)).plus(delay.mul_f64(1.5) + IN_FLIGHT);
        let gateway = self.routes.last().map(|route| route.gateway);
        let retired_at = gateway.and_then(|gateway| gateway.retired_at).filter(|at| *at > from);
        let cause = match gateway {
            _ if retired_at.unwrap_or(as_of) < due => None,
            None if self.was_refused_between(from, as_of) => Some(Cause::Quarantined),
            None => Some(Cause::DeviceSilent),
            Some(_) if retired_at.is_some() => Some(Cause::Lost),
            Some(gateway) if gateway.retired_at.is_some() => Some(Cause::DeviceSilent),
            Some(gateway) if is_silent(gateway, self.as_of) => Some(Cause::GatewayOffline),
            // Only its next heartbeat, or the lack of one, can tell whose silence it is.
            Some(gateway) if gateway.received_at.plus(IN_FLIGHT / 2) < due => None,
            // With so many devices, its heartbeats take turns to tell of them.
            Some(gateway) if is_backlogged(gateway) && gateway.heartbeat.streams.len() >= Heartbeat::PAGE => {
                Some(Cause::Waiting)
            }
            Some(_) => Some(Cause::DeviceSilent),
        };
        let Some(cause) = cause else { return Some((vec![], retired_at.map_or(by_centre(due), |_| Timestamp::MAX))) };
        let (to, silence) = (retired_at.unwrap_or(as_of), retired_at.unwrap_or(as_of).since(from));
        let whole = Pause { from, to, missing: ((silence.as_nanos() as f64 / rhythm.interval) as u64).max(1) };
        let gap =
            |part: Pause| Gap { open: part.to == as_of, ..self.time_gap(part.from, part.to, part.missing, cause) };
        let stale_at =
            retired_at.map_or(by_centre(as_of).plus((silence / AGAIN_AT_GROWTH).min(HOUR)), |_| Timestamp::MAX);
        Some((self.due(&whole).into_iter().map(gap).collect(), stale_at))
    }

    fn gateway(&self) -> Option<GatewayId> {
        self.routes.last().map(|route| route.gateway.gateway.clone())
    }

    fn time_gap(&self, from: Timestamp, to: Timestamp, missing: u64, cause: Cause) -> Gap {
        Gap {
            device: self.device.clone(),
            kind: Kind::Time,
            from,
            to,
            missing,
            cause,
            gateway: self.gateway(),
            open: false,
        }
    }
}

fn share_within(gap: &Gap, from: Timestamp, to: Timestamp) -> f64 {
    let overlap = gap.to.min(to).since(gap.from.max(from));
    if gap.from == gap.to { 1.0 } else { overlap.div_duration_f64(gap.to.since(gap.from)) }
}
