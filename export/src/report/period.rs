//! The time that a report covers: whole days of a calendar in some zone, however many hours its clock gives them.

use std::ops::Range;

use gapless_model::Timestamp;
use jiff::{ToSpan, civil::Date, tz::TimeZone};

use crate::Error;

/// A month or a year in a zone.
pub struct Period {
    pub(super) words: String,
    pub(super) timezone: String,
    pub(super) range: Range<Timestamp>,
}

impl Period {
    /// Reads `2026-03`, or `2026` for a year. With neither, it is the month before `now`.
    pub fn new(month: Option<&str>, timezone: Option<&str>, now: Timestamp) -> Result<Self, Error> {
        let name = timezone.unwrap_or("UTC");
        let zone = TimeZone::get(name)
            .map_err(|_| Error::Wrong(format!("{name:?} is not a time zone such as UTC or Europe/Paris")))?;
        let wrong = || Error::Wrong("a month is written as 2026-03, and a whole year as 2026".into());
        let (first, length, words) =
            match month.map(|month| month.trim().split(['-', '/']).collect::<Vec<_>>()).as_deref() {
                None => {
                    let this_month = jiff::Timestamp::from(now).to_zoned_datetime(zone.clone()).date().first_of_month();
                    (Some(this_month.saturating_sub(1.month())), 1.month(), "%B %Y")
                }
                Some([year]) => (first_day(year, "1"), 1.year(), "%Y"),
                Some([year, month]) => (first_day(year, month), 1.month(), "%B %Y"),
                Some(_) => return Err(wrong()),
            };
        let first = first.ok_or_else(wrong)?;
        let start = |day: Date| day.to_zoned_datetime(zone.clone()).ok()?.timestamp().try_into().ok();
        let (from, to) = start(first).zip(start(first.saturating_add(length))).ok_or_else(wrong)?;
        Ok(Self {
            words: first.strftime(words).to_string(),
            timezone: zone.iana_name().unwrap_or(name).into(),
            range: from..to,
        })
    }
}

fn first_day(year: &str, month: &str) -> Option<Date> {
    Date::new(year.parse().ok().filter(|_| year.len() == 4)?, month.parse().ok()?, 1).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours(month: Option<&str>, zone: &str) -> Option<(String, f64)> {
        let period = Period::new(month, Some(zone), "2026-10-31T23:30:00Z".parse().unwrap()).ok()?;
        Some((period.words, period.range.end.since(period.range.start).as_secs_f64() / 3600.0))
    }

    #[test]
    fn month_has_the_hours_that_its_zone_gives_it() {
        assert_eq!(hours(Some("2026-03"), "Europe/Paris"), Some(("March 2026".into(), 743.0)));
        assert_eq!(hours(Some("2026/4"), "australia/lord_howe"), Some(("April 2026".into(), 720.5)));
        assert_eq!(hours(None, "Europe/Paris"), Some(("October 2026".into(), 745.0)));
        assert_eq!(hours(None, "UTC"), Some(("September 2026".into(), 720.0)));
        assert_eq!(hours(Some("2024"), "UTC"), Some(("2024".into(), 8784.0)));
        assert_eq!(
            [hours(Some("03-2026"), "UTC"), hours(Some("2026-13"), "UTC"), hours(Some("2026-03"), "Paris")],
            [None, None, None]
        );
    }
}
