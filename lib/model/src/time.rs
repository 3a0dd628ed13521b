//! Instants.

use std::{
    cell::Cell,
    fmt,
    str::FromStr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Reason, Refusal};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

static OWN_CLOCK_IS_DOUBTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static THREAD_CLOCK: Cell<Option<fn() -> Timestamp>> = const { Cell::new(None) };
}

/// Nanoseconds since 1970 in UTC. It prints as RFC 3339 with 0, 3, 6 or 9 decimals.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Before every reading.
    pub const MIN: Self = Self(i64::MIN);
    /// After every reading.
    pub const MAX: Self = Self(i64::MAX);
    /// 1990-01-01. Anything earlier is a clock that was never set, or a number in the wrong unit.
    pub const EARLIEST_PLAUSIBLE: Self = Self(631_152_000 * NANOS_PER_SECOND);
    /// How far a device's clock may run ahead of ours.
    pub const AHEAD_MAX: Duration = Duration::from_secs(24 * 3600);

    /// 2026-01-01. Our own clock cannot rightly be earlier: it has started at 1970, or at its firmware's date.
    const OWN_CLOCK_MIN: Self = Self(1_767_225_600 * NANOS_PER_SECOND);
    /// 2100-01-01.
    const LATEST_PLAUSIBLE: Self = Self(4_102_444_800 * NANOS_PER_SECOND);

    /// The wall clock. Logic takes the time as an argument; only drivers call this.
    pub fn now() -> Self {
        match THREAD_CLOCK.get() {
            Some(clock) => clock(),
            None => Self(0).plus(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
        }
    }

    /// Makes [`now`](Self::now) read this clock on this thread, so that a simulation can run the drivers too.
    pub fn set_thread_clock(clock: fn() -> Self) {
        THREAD_CLOCK.set(Some(clock));
    }

    /// From whole milliseconds, saturating.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    /// Whole milliseconds, rounded down.
    pub fn millis(self) -> i64 {
        self.0.div_euclid(1_000_000)
    }

    /// This much later, saturating.
    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(i64::MAX)))
    }

    /// This much earlier, saturating.
    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_nanos().try_into().unwrap_or(i64::MAX)))
    }

    /// The time from `earlier` to this, or zero if it is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// The start of the stretch of this `width` that holds the instant.
    pub fn floor(self, width: Duration) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(Self(0).plus(width).0)))
    }

    /// The latest time that a reading may have when our own clock says this. A clock that was never set is no judge.
    pub fn horizon(self) -> Self {
        let is_judge = self.is_from_a_set_clock() && !OWN_CLOCK_IS_DOUBTED.load(Relaxed);
        if is_judge { self.plus(Self::AHEAD_MAX) } else { Self::LATEST_PLAUSIBLE }
    }

    /// Whether a machine that runs this program can rightly show this time.
    pub fn is_from_a_set_clock(self) -> bool {
        self >= Self::OWN_CLOCK_MIN
    }

    /// Makes this process leave it to the centre to say what is too far ahead. A gateway with no battery for its clock
    /// boots believing in the day on which it was switched off.
    pub fn doubt_own_clock() {
        OWN_CLOCK_IS_DOUBTED.store(true, Relaxed);
    }

    /// Refuses a time at which a reading that arrived at `arrival` cannot have been taken.
    /// Nothing is ahead of a clock that was never set, as a gateway's may be.
    pub fn plausible_at(self, arrival: Self) -> Result<Self, Refusal> {
        let fault = if self < Self::EARLIEST_PLAUSIBLE {
            "is before 1990: the device's clock is not set, or the time is in a larger unit than expected"
        } else if self > arrival.horizon() {
            "is over a day ahead: the device's clock is wrong, or the time is in a smaller unit than expected"
        } else {
            return Ok(self);
        };
        Err(Refusal::new(Reason::TIME_OUT_OF_RANGE, format!("{self} {fault}")))
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        Self::from_nanosecond(time.0.into()).expect("jiff's range holds every i64 of nanoseconds")
    }
}

impl TryFrom<jiff::Timestamp> for Timestamp {
    type Error = Refusal;

    fn try_from(time: jiff::Timestamp) -> Result<Self, Refusal> {
        let outside = |_| Refusal::new(Reason::TIME_OUT_OF_RANGE, format!("{time} is outside the years 1678 to 2261"));
        time.as_nanosecond().try_into().map(Self).map_err(outside)
    }
}

impl FromStr for Timestamp {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        text.parse::<jiff::Timestamp>().map_err(|error| Refusal::malformed(error.to_string()))?.try_into()
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = match self.0 {
            nanos if nanos % NANOS_PER_SECOND == 0 => 0,
            nanos if nanos % 1_000_000 == 0 => 3,
            nanos if nanos % 1_000 == 0 => 6,
            _ => 9,
        };
        write!(f, "{:.decimals$}", jiff::Timestamp::from(*self))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}
