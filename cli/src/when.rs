//! Times as they are typed after a flag.

use std::ops::Range;

use gapless_decode::time::{Written, from_iso};
use gapless_model::Timestamp;

/// A stretch of time.
#[derive(clap::Args)]
pub(crate) struct Between {
    /// From this time on: 2026-03-01T12:00:00Z, a date, or a length of time ago such as 15m. With no offset, UTC
    #[arg(long, value_name = "TIME", value_parser = parse, allow_hyphen_values = true)]
    from: Option<Timestamp>,
    /// Up to this time, which is left out
    #[arg(long, value_name = "TIME", value_parser = parse, allow_hyphen_values = true)]
    to: Option<Timestamp>,
}

impl Between {
    pub(crate) fn range(&self) -> anyhow::Result<Range<Timestamp>> {
        let range = self.from.unwrap_or(Timestamp::MIN)..self.to.unwrap_or(Timestamp::MAX);
        anyhow::ensure!(range.start <= range.end, "--from {} is after --to {}", range.start, range.end);
        Ok(range)
    }

    pub(crate) fn is_given(&self) -> bool {
        self.from.or(self.to).is_some()
    }
}

pub(crate) fn parse(text: &str) -> Result<Timestamp, String> {
    if text == "now" {
        return Ok(Timestamp::now());
    }
    if let Ok(ago) = humantime::parse_duration(text.trim_start_matches('-').trim_end_matches("ago").trim()) {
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
        assert!(parse("01/03/2026").is_err());
    }
}
