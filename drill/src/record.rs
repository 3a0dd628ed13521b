//! The drill's own record of what was collected. Each reading follows from its number, so the record is a count.

use std::time::Duration;

use gapless_model::{Field, Reading, Timestamp, Value};
use gapless_wire::Counts;

/// The gateway and the centre each call a clock right if it is this close.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(5);
const POISON_EVERY: u64 = 200;
const POISON_MARK: &str = "poison:";

/// One source's readings, numbered from zero.
#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) name: String,
    /// The gateway that collects them, if one does.
    pub(crate) gateway: Option<String>,
    pub(crate) devices: u64,
    pub(crate) start: Timestamp,
    pub(crate) step: Duration,
    pub(crate) is_poisoned: bool,
    /// For readings with no time of their own, when each was really taken.
    pub(crate) stamped_at: Vec<Timestamp>,
    /// How many were handed over.
    pub(crate) offered: u64,
    /// How many of those, from the first, were acknowledged.
    pub(crate) collected: u64,
    /// What the gateway says of itself at the end.
    pub(crate) gateway_counts: Counts,
}

impl Record {
    /// Devices that take turns from now on, at this rate in all.
    pub(crate) fn new(name: String, devices: u64, per_second: u32) -> Self {
        let (gateway, is_poisoned, stamped_at, offered, collected, gateway_counts) = Default::default();
        let (start, step) = (Timestamp::now(), Duration::from_secs(1) / per_second.max(1));
        Self { name, gateway, devices, start, step, is_poisoned, stamped_at, offered, collected, gateway_counts }
    }

    pub(crate) fn device(&self, number: u64) -> String {
        format!("{}/wt-{:02}", self.name, number % self.devices)
    }

    pub(crate) fn time(&self, number: u64) -> Timestamp {
        Timestamp(self.start.0 + self.step.as_nanos() as i64 * number as i64)
    }

    /// In the order of their names, as a stored reading has them.
    fn values(number: u64) -> [(&'static str, f64); 3] {
        let mut random = fastrand::Rng::with_seed(number);
        let mut hundredths = |most| f64::from(random.u32(..most)) / 100.0;
        [("n", number as f64), ("power_kw", hundredths(205_000)), ("wind_speed", hundredths(2_500))]
    }

    pub(crate) fn fields(number: u64) -> Vec<Field> {
        Self::values(number).map(|(name, value)| Field::good(name, Value::Number(value))).into()
    }

    pub(crate) fn is_poison(&self, number: u64) -> bool {
        self.is_poisoned && number % POISON_EVERY == POISON_EVERY / 2
    }

    /// Poison is in turn no JSON, which the first hop refuses, and from 2099, which only the centre does.
    pub(crate) fn json(&self, number: u64) -> String {
        let device = self.device(number);
        if self.is_poison(number) {
            let end = if (number / POISON_EVERY).is_multiple_of(2) { "" } else { "}}" };
            let values = format!(r#""values":{{"note":"{POISON_MARK}{}:{number}""#, self.name);
            return format!(r#"{{"device":"{device}","collected_at":"2099-01-01T00:00:00Z",{values}{end}"#);
        }
        let values = Self::values(number).map(|(name, value)| format!(r#""{name}":{value}"#)).join(",");
        format!(r#"{{"device":"{device}","collected_at":"{}","values":{{{values}}}}}"#, self.time(number))
    }

    /// The number of the reading that this row is in every respect.
    pub(crate) fn number_of(&self, row: &Reading) -> Option<u64> {
        let Some(Value::Number(number)) = row.fields().first()?.value else { return None };
        let number = Some(number as u64).filter(|number| *number < self.offered && !self.is_poison(*number))?;
        let is_on_time = match self.stamped_at.get(number as usize) {
            Some(taken) => (taken.minus(CLOCK_TOLERANCE)..=taken.plus(CLOCK_TOLERANCE)).contains(&row.collected_at()),
            None => row.collected_at() == self.time(number),
        };
        let is_whole = row.device().as_str() == self.device(number) && row.fields() == Self::fields(number);
        (is_on_time && is_whole).then_some(number)
    }

    /// The number of the poison that these quarantined bytes hold.
    pub(crate) fn number_in(&self, payload: &[u8]) -> Option<u64> {
        let (_, rest) = std::str::from_utf8(payload).ok()?.split_once(&format!("{POISON_MARK}{}:", self.name))?;
        rest.split('"').next()?.parse().ok().filter(|number| *number < self.offered)
    }
}
