//! A device's hours end to end, and the steps in them that are too long.

use std::{cell::OnceCell, time::Duration};

use gapless_model::Timestamp;

use super::rhythm::{self, POOL_HOURS, POOL_STEPS, Rhythm};
use crate::summary::{Steps, Stride, Timing};

/// So many equal long steps in a row are a new interval, unless the register says otherwise or the old one comes back.
const NEW_PACE_STEPS: u64 = 5;
/// Drift is judged by this many skipped ticks on either side.
const DRIFT_NEIGHBOURS: usize = 12;

/// A stretch with too few readings.
pub(super) struct Pause {
    pub(super) from: Timestamp,
    pub(super) to: Timestamp,
    pub(super) missing: u64,
}

struct Leg {
    stride: Stride,
    from: Timestamp,
    /// The place of the hour that it ends in.
    hour: usize,
    steps_before: u64,
}

pub(super) struct Timeline<'a> {
    hours: &'a [Timing],
    registered: Option<Duration>,
    legs: Vec<Leg>,
    rhythms: Vec<OnceCell<Option<Rhythm>>>,
    overall: OnceCell<Option<Rhythm>>,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(hours: &'a [Timing], registered: Option<Duration>) -> Self {
        let mut timeline = Self {
            hours,
            registered,
            legs: vec![],
            overall: OnceCell::new(),
            rhythms: vec![OnceCell::new(); hours.len()],
        };
        let (mut from, mut steps_before) = (hours.first().map_or(Timestamp::MIN, |hour| hour.first), 0);
        for (hour, timing) in hours.iter().enumerate() {
            for stride in timeline.step_into(hour).map(Stride::one).into_iter().chain(timing.strides.iter().copied()) {
                timeline.legs.push(Leg { stride, from, hour, steps_before });
                (from.0, steps_before) = (from.0 + stride.length, steps_before + stride.steps);
            }
        }
        timeline
    }

    /// The rhythm that it ends in.
    pub(super) fn last_rhythm(&self) -> Option<Rhythm> {
        let rhythm = self.rhythm(self.hours.len().checked_sub(1)?)?;
        let last = self.legs.len().checked_sub(1).filter(|last| self.is_new_pace(*last));
        let slower = last.map(|last| self.legs[last].stride.mean()).filter(|pace| *pace > rhythm.threshold);
        Some(slower.map_or(rhythm, |pace| Rhythm::of(pace, &Steps::default())))
    }

    pub(super) fn pauses(&self) -> Vec<Pause> {
        // No interval is shorter than the shortest steps, which spares most hours the learning.
        let shortest = self.legs.iter().map(|leg| leg.stride.mean()).fold(f64::INFINITY, f64::min);
        let least = 1.4 * self.registered.map_or(shortest, |interval| interval.as_nanos() as f64);
        let long = self.legs.iter().enumerate().filter(|(_, leg)| leg.stride.longest as f64 > least);
        let long: Vec<_> = long.filter_map(|(place, leg)| Some((place, leg, self.rhythm(leg.hour)?))).collect();
        let is_skip = |leg: &Leg, rhythm: &Rhythm| rhythm.is_skipped_tick(leg.stride.longest);
        let skips = long.iter().enumerate().filter(|(_, (_, leg, rhythm))| is_skip(leg, rhythm));
        let skips: Vec<_> =
            skips.enumerate().map(|(skips, (all, (_, leg, _)))| (leg.steps_before, all - skips)).collect();
        let is_drift = |leg: &Leg, rhythm: &Rhythm| match leg.stride.steps {
            1 => {
                let at = skips.partition_point(|(place, _)| *place < leg.steps_before);
                rhythm::is_drift(
                    &skips[at.saturating_sub(DRIFT_NEIGHBOURS)..skips.len().min(at + DRIFT_NEIGHBOURS + 1)],
                    rhythm.interval,
                )
            }
            // They were too many to keep apart.
            _ => leg.stride.mean() < 1.5 * rhythm.interval,
        };
        let real = long.iter().filter(|(_, leg, rhythm)| !(is_skip(leg, rhythm) && is_drift(leg, rhythm)));
        real.filter_map(|(place, leg, rhythm)| {
            let to = Timestamp(leg.from.0 + leg.stride.length);
            Some(Pause { from: leg.from, to, missing: self.missing(*place, rhythm) }).filter(|pause| pause.missing > 0)
        })
        .collect()
    }

    fn missing(&self, place: usize, rhythm: &Rhythm) -> u64 {
        let Rhythm { interval, threshold, .. } = *rhythm;
        let Leg { stride, hour, .. } = self.legs[place];
        let is_gap = match stride.steps {
            1 if rhythm.is_on_beat(stride.length) => stride.length as f64 > threshold,
            1 => stride.length as f64 - self.made_up(place, interval) > threshold,
            _ => stride.mean() > threshold || stride.longest as f64 > threshold.max(1.9 * interval),
        };
        let is_neighbours_pace = || {
            let neighbours = [hour.wrapping_sub(1), hour + 1].into_iter().filter(|hour| *hour < self.hours.len());
            neighbours.filter_map(|hour| self.rhythm(hour)).any(|other| are_alike(other.interval, stride.mean()))
        };
        if !is_gap || self.is_new_pace(place) || is_neighbours_pace() {
            return 0;
        }
        ((stride.length as f64 / interval).round() as u64).saturating_sub(stride.steps)
    }

    /// How much of a long step the short ones beside it give back, as when one reading is late, or a few come at once.
    fn made_up(&self, place: usize, interval: f64) -> f64 {
        let shortfall = |leg: &Leg| Some(interval - leg.stride.length as f64).filter(|short| *short > 0.2 * interval);
        let before = self.legs[..place].last().and_then(shortfall);
        self.legs[place + 1..].iter().map_while(shortfall).chain(before).sum()
    }

    fn is_new_pace(&self, place: usize) -> bool {
        let own = self.legs[place].stride;
        let alike = |leg: &&Leg| are_alike(leg.stride.longest as f64, own.mean());
        let before = self.legs[..place].iter().rev().take(POOL_STEPS as usize).take_while(alike).count();
        let from_here = self.legs[place..].iter().take(POOL_STEPS as usize).take_while(alike).count();
        let steps: u64 = self.legs[place - before..place + from_here].iter().map(|leg| leg.stride.steps).sum();
        let is_at_an_end = before == place || place + from_here == self.legs.len();
        self.registered.is_none() && steps >= if is_at_an_end { NEW_PACE_STEPS } else { POOL_STEPS }
    }

    fn step_into(&self, hour: usize) -> Option<i64> {
        Some(self.hours[hour].first.0 - self.hours[hour.checked_sub(1)?].last.0)
    }

    fn rhythm(&self, hour: usize) -> Option<Rhythm> {
        *self.rhythms[hour].get_or_init(|| {
            let pool = self.pool(hour, POOL_STEPS, 2 * POOL_HOURS);
            match self.registered {
                Some(interval) => Some(Rhythm::of(interval.as_nanos() as f64, &pool)),
                None => {
                    let overall =
                        *self.overall.get_or_init(|| Rhythm::learn(&self.pool(0, u64::MAX, self.hours.len())));
                    // Where a device is flaky, its steps agree on nothing, or on a multiple of the interval that it keeps.
                    let shows =
                        |overall: &Rhythm| pool.quantile(0.1).is_some_and(|short| are_alike(short, overall.interval));
                    let fits =
                        |overall: &Rhythm| pool.quantile(0.1).is_some_and(|short| short > 0.5 * overall.interval);
                    match Rhythm::learn(&pool) {
                        Some(local) => overall
                            .filter(|overall| {
                                !are_alike(local.interval, overall.interval)
                                    && local.interval > overall.interval
                                    && shows(overall)
                            })
                            .or(Some(local)),
                        None => overall.filter(fits),
                    }
                }
            }
        })
    }

    /// The steps of the hours on either side of one, until they are so many or reach so far.
    fn pool(&self, hour: usize, steps: u64, reach_max: usize) -> Steps {
        let (mut pool, mut reach) = (Steps::default(), 0);
        while reach <= reach_max && pool.count() < steps {
            let places = [hour.checked_sub(reach), Some(hour + reach).filter(|_| reach > 0)];
            for place in places.into_iter().flatten().filter(|place| *place < self.hours.len()) {
                pool.merge(&self.hours[place].steps);
                self.step_into(place).into_iter().for_each(|step| pool.add(step));
            }
            reach += 1;
        }
        pool
    }
}

fn are_alike(a: f64, b: f64) -> bool {
    (a - b).abs() <= 0.1 * b
}
