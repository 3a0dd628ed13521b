//! Times as devices and loggers write them. Nothing here guesses a zone.

use gapless_model::{Reason, Refusal, Timestamp};
use jiff::{
    civil::DateTime,
    fmt::{strtime, temporal::Pieces},
    tz::{AmbiguousOffset, TimeZone},
};

/// The unit of a time that is a number since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Unit {
    /// Seconds.
    #[serde(rename = "s")]
    Seconds = 9,
    /// Milliseconds.
    #[serde(rename = "ms")]
    Millis = 6,
    /// Microseconds.
    #[serde(rename = "us")]
    Micros = 3,
    /// Nanoseconds.
    #[serde(rename = "ns")]
    Nanos = 0,
}

/// Reads a decimal count since 1970 exactly, with no float between. With no unit, its size tells:
/// the plausible years in one unit are far from those in any other.
pub fn from_epoch(text: &str, unit: Option<Unit>) -> Result<Timestamp, Refusal> {
    let malformed = || Refusal::malformed(format!("{text:?} is not a time"));
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i8>().map_err(|_| malformed())?),
        None => (text, 0),
    };
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or((1, mantissa), |rest| (-1, rest));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return Err(malformed());
    }
    let unit = unit.unwrap_or(match whole.trim_start_matches('0').len() as i64 + i64::from(exponent) {
        ..=11 => Unit::Seconds,
        12..=14 => Unit::Millis,
        15..=17 => Unit::Micros,
        _ => Unit::Nanos,
    });
    let places = (whole.len() as i64 + i64::from(exponent) + unit as i64).max(0) as usize;
    let mut digits = whole.bytes().chain(fraction.bytes()).chain(std::iter::repeat(b'0')).take(places);
    let nanos = digits.try_fold(0i64, |sum, digit| sum.checked_mul(10)?.checked_add(i64::from(digit - b'0')));
    nanos.map(|nanos| Timestamp(sign * nanos)).ok_or_else(|| {
        let cause = format!("{text} is past the year 2261: the time is in a smaller unit than expected");
        Refusal::new(Reason::TIME_OUT_OF_RANGE, cause)
    })
}

/// A written time: an instant if it states its offset, or else a wall clock's face.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// It states its offset.
    Instant(Timestamp),
    /// It needs a zone.
    Local(DateTime),
}

/// Reads RFC 3339 and its ISO 8601 kin, with or without an offset.
pub fn from_iso(text: &str) -> Result<Written, Refusal> {
    let malformed = |error: jiff::Error| Refusal::malformed(format!("{text:?} is not a time: {error}"));
    let pieces = Pieces::parse(text).map_err(malformed)?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    match pieces.to_numeric_offset() {
        Some(offset) => Ok(Written::Instant(offset.to_timestamp(local).map_err(malformed)?.try_into()?)),
        None => Ok(Written::Local(local)),
    }
}

/// Reads a time in a `strptime` format, such as `%d.%m.%Y %H:%M:%S`.
pub fn from_format(text: &str, format: &str) -> Result<Written, Refusal> {
    let malformed = |error| Refusal::malformed(format!("{text:?} is not a time in the format {format:?}: {error}"));
    let parsed = strtime::parse(format, text).map_err(malformed)?;
    if parsed.offset().is_some() || parsed.timestamp().is_some() {
        Ok(Written::Instant(parsed.to_timestamp().map_err(malformed)?.try_into()?))
    } else {
        Ok(Written::Local(parsed.to_datetime().map_err(malformed)?))
    }
}

/// Finds a zone by its name, such as `Europe/Berlin` or `UTC`, or by a fixed offset, such as `+02:00`.
pub fn zone_named(name: &str) -> Result<TimeZone, Refusal> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| {
        Refusal::malformed(format!("{name:?} is not a time zone: use a name such as Europe/Berlin, UTC or +02:00"))
    })
}

/// The instants that a wall clock's face can mean in a zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InZone {
    /// Just one.
    Once(Timestamp),
    /// Two, in the hour that the zone repeats: the earlier and the later.
    Twice(Timestamp, Timestamp),
}

/// Places a wall clock's face in a zone. The hour that the zone skips is refused.
pub fn in_zone(local: DateTime, zone: &TimeZone) -> Result<InZone, Refusal> {
    let at = |offset: jiff::tz::Offset| -> Result<Timestamp, Refusal> {
        offset
            .to_timestamp(local)
            .map_err(|error| Refusal::new(Reason::TIME_OUT_OF_RANGE, error.to_string()))?
            .try_into()
    };
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(InZone::Once(at(offset)?)),
        AmbiguousOffset::Fold { before, after } => Ok(InZone::Twice(at(before)?, at(after)?)),
        AmbiguousOffset::Gap { .. } => Err(Refusal::new(
            Reason::TIME_AMBIGUOUS,
            format!("{local} is in the hour that the zone skips: the clock does not follow this zone's summer time"),
        )),
    }
}
