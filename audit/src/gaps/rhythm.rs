//! How often a device reports, and how long a step must be to be a gap.

use crate::summary::Steps;

/// An interval is learned from the hours on either side, until they have this many steps or are this many.
pub(crate) const POOL_STEPS: u64 = 48;
pub(crate) const POOL_HOURS: usize = 24;
/// With fewer steps than these, agreement must be closer, since it is more likely to be chance.
const STEPS_MIN: u64 = 4;
const STEPS_FEW: u64 = 12;
const STEPS_FOR_JITTER: u64 = 30;
/// How far from the interval a step is on time, and what share of a steady device's are.
const STEADY: (f64, f64) = (0.03, 0.66);
/// Skips that are fewer readings apart than this may be less even, as when a loop's own work slows it.
const SKIPS_OFTEN: f64 = 100.0;
/// Intervals at which a clock's own resolution may be the interval, in nanoseconds.
const CLOCK_UNITS: [f64; 5] = [1e6, 1e7, 1e8, 1e9, 6e10];

/// In nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rhythm {
    pub(super) interval: f64,
    /// A step must be longer than this to be a gap.
    pub(super) threshold: f64,
    /// Most of its steps are the interval itself, so it has no jitter to speak of.
    is_steady: bool,
}

impl Rhythm {
    /// The steps say how much it jitters: a reading comes as far late as others come early.
    pub(super) fn of(interval: f64, steps: &Steps) -> Self {
        let (on_time, _) = steps.within(interval * (1.0 - STEADY.0)..=interval * (1.0 + STEADY.0));
        let is_steady = on_time as f64 >= STEADY.1 * steps.count() as f64;
        let jitters = !is_steady && steps.count() >= STEPS_FOR_JITTER;
        let early = steps.quantile(0.05).filter(|_| jitters).map_or(0.0, |short| interval - short);
        Self { interval, threshold: (interval + 2.5 * early).clamp(1.5 * interval, 2.5 * interval), is_steady }
    }

    /// Whether the step begins and ends on a steady device's own beat, so that neither end was early or late.
    pub(super) fn is_on_beat(&self, step: i64) -> bool {
        let slots = step as f64 / self.interval;
        self.is_steady && (slots - slots.round()).abs() < 0.02
    }

    /// None for a device that keeps no interval, such as one that reports on change.
    pub(super) fn learn(steps: &Steps) -> Option<Self> {
        let (count, median) = (steps.count(), steps.quantile(0.5)?);
        let agreeing = |(spread, share): (f64, f64)| {
            let (near, mean) = steps.within(median * (1.0 - spread)..=median * (1.0 + spread));
            (near >= STEPS_MIN && near as f64 >= share * count as f64).then_some(mean)
        };
        let tests = [(STEADY, 0), ((0.12, 0.75), STEPS_FEW), ((0.5, 0.78), STEPS_FOR_JITTER)];
        let interval = tests.into_iter().filter(|(_, least)| count >= *least).find_map(|(test, _)| agreeing(test))?;
        Some(Self::of(interval, steps))
    }

    /// Whether the step is what a clock shows when it samples a little slowly, and counts in whole intervals.
    pub(super) fn is_skipped_tick(&self, step: i64) -> bool {
        CLOCK_UNITS.contains(&self.interval) && step as f64 == 2.0 * self.interval
    }
}

/// Whether ticks are skipped so evenly that it is drift. Lost readings come at random.
/// A skip comes with how many readings and how many longer pauses are before it, since a pause may have hidden one.
pub(super) fn is_drift(skips: &[(u64, usize)], interval: f64) -> bool {
    let in_a_row = skips.windows(2).filter(|pair| pair[0].1 == pair[1].1);
    let spacings: Vec<_> = in_a_row.map(|pair| (pair[1].0 - pair[0].0) as f64).collect();
    let mean = spacings.iter().sum::<f64>() / spacings.len() as f64;
    let variance = spacings.iter().map(|spacing| (spacing - mean).powi(2)).sum::<f64>() / spacings.len() as f64;
    let spread_max = match mean < SKIPS_OFTEN {
        true if spacings.len() >= 8 => 0.55,
        // A logger that counts in minutes and misses one now and then, such as each midnight, has missed it.
        false if interval > 1e9 => 0.0,
        _ => 0.1,
    };
    spacings.len() >= 3 && variance.sqrt() / mean < spread_max
}
