//! Made-up devices, and a link that repeats and delays what they send. It does no I/O, and a seed repeats it.

mod plant;

use std::{cmp::Reverse, collections::BinaryHeap, fmt, ops::Range, time::Duration};

use fastrand::Rng;
use gapless_model::Timestamp;

pub(crate) use plant::Plant;

const LATE_MILLIS: Range<u64> = 5_000..60_000;
const REPEAT_MILLIS: Range<u64> = 0..5_000;

/// The shares of readings that the link repeats and delays.
pub(crate) struct Faults {
    pub(crate) duplicates: f64,
    pub(crate) late: f64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Message {
    pub(crate) device: String,
    pub(crate) payload: String,
}

#[derive(Default)]
pub(crate) struct Counts {
    readings: u64,
    duplicates: u64,
    late: u64,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sent {} readings, {} of them late, and {} duplicates", self.readings, self.late, self.duplicates)
    }
}

pub(crate) struct Simulation {
    plant: Plant,
    span: Range<Timestamp>,
    period: Duration,
    faults: Faults,
    random: Rng,
    delayed: BinaryHeap<Reverse<(Timestamp, Message)>>,
    pub(crate) counts: Counts,
}

impl Simulation {
    pub(crate) fn new(plant: Plant, span: Range<Timestamp>, period: Duration, faults: Faults, seed: u64) -> Self {
        Self {
            plant,
            span,
            period,
            faults,
            random: Rng::with_seed(seed),
            delayed: BinaryHeap::new(),
            counts: Counts::default(),
        }
    }

    /// Takes no more readings; those that are delayed still come.
    pub(crate) fn end(&mut self) {
        self.span.end = self.span.start;
    }

    /// The next message, and when it is due.
    pub(crate) fn next_message(&mut self) -> Option<(Timestamp, Message)> {
        loop {
            let devices = u64::from(self.plant.devices());
            let (round, device) = (self.counts.readings / devices, (self.counts.readings % devices) as u32);
            // The devices take their turns evenly through each period.
            let into_round = Duration::from_millis((self.period * device / self.plant.devices()).as_millis() as u64);
            let taken_at =
                self.span.start.plus(Duration::from_nanos(self.period.as_nanos() as u64 * round) + into_round);
            let over = taken_at >= self.span.end;
            if over || self.delayed.peek().is_some_and(|Reverse((due, _))| *due <= taken_at) {
                return self.delayed.pop().map(|Reverse((due, message))| (due.min(self.span.end), message));
            }
            let message = self.plant.read(device, taken_at, self.period, &mut self.random);
            self.counts.readings += 1;
            if self.random.f64() < self.faults.duplicates {
                self.counts.duplicates += 1;
                self.delay(taken_at, REPEAT_MILLIS, message.clone());
            }
            if self.random.f64() >= self.faults.late {
                return Some((taken_at, message));
            }
            self.counts.late += 1;
            self.delay(taken_at, LATE_MILLIS, message);
        }
    }

    fn delay(&mut self, from: Timestamp, millis: Range<u64>, message: Message) {
        self.delayed.push(Reverse((from.plus(Duration::from_millis(self.random.u64(millis))), message)));
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn run(faults: Faults, seconds: u64) -> Vec<serde_json::Value> {
        let start: Timestamp = "2026-03-01T12:00:00Z".parse().unwrap();
        let span = start..start.plus(Duration::from_secs(seconds));
        let mut simulation = Simulation::new(Plant::wind_farm(5), span, Duration::from_millis(500), faults, 3);
        std::iter::from_fn(|| simulation.next_message())
            .map(|(_, m)| serde_json::from_str(&m.payload).unwrap())
            .collect()
    }

    #[test]
    fn chosen_shares_are_repeated_and_late_and_none_is_lost() {
        let sent = run(Faults { duplicates: 0.2, late: 0.1 }, 1000);
        let times = sent.iter().unique().map(|reading| reading["collected_at"].as_str().unwrap().parse().unwrap());
        let times: Vec<Timestamp> = times.collect();
        assert_eq!(times.len(), 10_000);
        assert!((11_800..12_200).contains(&sent.len()), "{}", sent.len());
        let mut newest = Timestamp::MIN;
        let late = times
            .iter()
            .filter(|time| {
                **time < {
                    newest = newest.max(**time);
                    newest
                }
            })
            .count();
        assert!((850..1150).contains(&late), "{late}");
    }

    #[test]
    fn turbines_keep_to_their_power_curve() {
        let sent = run(Faults { duplicates: 0.0, late: 0.0 }, 3600);
        let value = |reading: &serde_json::Value, name| reading["values"][name].as_f64().unwrap();
        let (calm, windy): (Vec<_>, Vec<_>) = sent.iter().partition(|reading| value(reading, "wind_speed") < 8.0);
        let mean_power =
            |readings: &[&_]| readings.iter().map(|r| value(r, "power_kw")).sum::<f64>() / readings.len() as f64;
        assert!(mean_power(&windy) > 1.3 * mean_power(&calm));
        assert!(sent.iter().all(|r| (0.0..=2050.0).contains(&value(r, "power_kw")) && value(r, "rpm") < 18.0));
    }
}
