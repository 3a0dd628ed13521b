//! How a source's time is read, and when the arrival time stands in for it.

use std::time::Duration;

use gapless_model::{Message, Reason, Refusal, Timestamp};
use jiff::{civil::DateTime, tz::TimeZone};
use serde::Deserialize;

use crate::time::{self, InZone, Unit, Written};

/// A reading this close to its arrival is live, which settles the hour that a zone repeats.
const LIVE_WITHIN: Duration = Duration::from_secs(5 * 60);
const TIME_BYTES_MAX: usize = 128;

/// When a reading takes its arrival time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ArrivalTime {
    Never,
    #[default]
    IfMissing,
    IfUnusable,
    Always,
}

/// A reading's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum When {
    /// The source stated it.
    Source(Timestamp),
    /// It is the arrival time, or so many seconds from it as the source said.
    Arrival(Timestamp),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    pub(crate) unit: Option<Unit>,
    pub(crate) format: Option<String>,
    pub(crate) zone: Option<TimeZone>,
    pub(crate) arrival_time: ArrivalTime,
}

impl Clock {
    /// Reads a count since 1970 or a written time.
    pub(crate) fn read(&self, text: &str, message: &Message<'_>) -> Result<Timestamp, Refusal> {
        if text.len() > TIME_BYTES_MAX {
            return Err(Refusal::malformed(format!("a text of {} bytes is not a time", text.len())));
        }
        let text = text.trim_ascii();
        let is_count = || text.bytes().skip(1).all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+'));
        let written = match &self.format {
            Some(format) => time::from_format(text, format)?,
            None if is_count() => return time::from_epoch(text, self.unit),
            None => time::from_iso(text)?,
        };
        match written {
            Written::Instant(time) => Ok(time),
            Written::Local(local) => self.place(local, message),
        }
    }

    /// Decides between what the source said, if anything, and the arrival time moved by `offset_nanos`.
    #[inline]
    pub(crate) fn choose(
        &self,
        source: Option<Result<Timestamp, Refusal>>,
        offset_nanos: i64,
        message: &Message<'_>,
    ) -> Result<When, Refusal> {
        let arrival = message.arrival.at;
        let source = source.map(|time| time?.plausible_at(arrival));
        match (self.arrival_time, source) {
            (ArrivalTime::Never, None) => Err(Refusal::malformed(
                "the reading has no time: check the mapping's `time`, or set `arrival_time = \"if-missing\"`",
            )),
            (ArrivalTime::Always, _) | (ArrivalTime::IfUnusable, Some(Err(_))) | (_, None) => match offset_nanos {
                0 => Ok(When::Arrival(arrival)),
                // A gateway whose clock is not set corrects the stamp later, and the offset with it.
                _ if arrival < Timestamp::EARLIEST_PLAUSIBLE => {
                    Ok(When::Arrival(Timestamp(arrival.0.saturating_add(offset_nanos))))
                }
                _ => Timestamp(arrival.0.saturating_add(offset_nanos)).plausible_at(arrival).map(When::Arrival),
            },
            (_, Some(time)) => time.map(When::Source),
        }
    }

    fn place(&self, local: DateTime, message: &Message<'_>) -> Result<Timestamp, Refusal> {
        let arrival = message.arrival.at;
        let Some(zone) = &self.zone else {
            // A clock that was never set is wrong in every zone, and naming one would not help.
            if let InZone::Once(time) = time::in_zone(local, &TimeZone::UTC)? {
                time.plausible_at(arrival.plus(Timestamp::AHEAD_MAX))?;
            }
            let cause = format!("{local} has no zone: send an offset, or give the topic a mapping with a `timezone`");
            return Err(Refusal::new(Reason::TIME_AMBIGUOUS, cause));
        };
        let is_live =
            |time: Timestamp| !message.retained && time.since(arrival).max(arrival.since(time)) <= LIVE_WITHIN;
        match time::in_zone(local, zone)? {
            InZone::Once(time) => Ok(time),
            InZone::Twice(earlier, _) if is_live(earlier) => Ok(earlier),
            InZone::Twice(_, later) if is_live(later) => Ok(later),
            InZone::Twice(earlier, later) => Err(Refusal::new(
                Reason::TIME_AMBIGUOUS,
                format!("{local} is in the hour that the zone repeats, at {earlier} or {later}: send an offset"),
            )),
        }
    }
}
