//! Times as they are typed after a flag or in a URL.

use std::ops::Range;

use gapless_decode::time::{Written, from_iso};
use gapless_model::Timestamp;
use serde::{Deserialize, Deserializer, de::Error};

/// The range between two times, either of which may be left open.
pub fn range(from: Option<Timestamp>, to: Option<Timestamp>) -> Result<Range<Timestamp>, String> {
    let range = from.unwrap_or(Timestamp::MIN)..to.unwrap_or(Timestamp::MAX);
    if range.start <= range.end {
        Ok(range)
    } else {
        Err(format!("the start, {}, is after the end, {}", range.start, range.end))
    }
}

pub(crate) fn optional<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Option::<String>::deserialize(deserializer)?.map(|text| parse(&text).map_err(D::Error::custom)).transpose()
}

pub(crate) fn required<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

/// Reads a length of time.
pub fn length(text: &str) -> Result<std::time::Duration, String> {
    // The parser panics on a sum that just overflows, which takes more characters than this to write.
    let short = Some(text.trim()).filter(|text| text.len() <= 20);
    short
        .and_then(|text| humantime::parse_duration(text).ok())
        .ok_or_else(|| "write a length of time as 30s, 10m, 1h or 1d".into())
}

/// Reads a time, a date, `now`, or a length of time ago. With no offset, it is in UTC.
pub fn parse(text: &str) -> Result<Timestamp, String> {
    if text == "now" {
        return Ok(Timestamp::now());
    }
    if let Ok(ago) = length(text.trim_start_matches('-').trim_end_matches("ago")) {
        return Ok(Timestamp::now().minus(ago));
    }
    let instant = match from_iso(text) {
        Ok(Written::Instant(instant)) => Some(instant),
        Ok(Written::Local(local)) => {
            jiff::tz::Offset::UTC.to_timestamp(local).ok().and_then(|time| time.try_into().ok())
        }
        Err(_) => None,
    };
    instant.ok_or_else(|| "write a time between 1678 and 2261 as 2026-03-01T12:00:00Z, 2026-03-01, or 15m (ago)".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_offsets_and_lengths_of_time_are_read() {
        let noon: Timestamp = "2026-03-01T12:00:00Z".parse().unwrap();
        assert_eq!(parse("2026-03-01 13:00+01:00"), Ok(noon));
        assert_eq!(parse("2026-03-01T12:00"), Ok(noon));
        assert_eq!(parse("2026-03-01"), Ok(noon.minus(std::time::Duration::from_secs(12 * 3600))));
        assert_eq!(parse("2h").map(|time| Timestamp::now().since(time).as_secs() / 60), Ok(120));
        assert!(parse("01/03/2026").is_err() && parse("18446744073709551615s1000ms").is_err());
    }
}
