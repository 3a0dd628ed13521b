//! Dates and times of day as people and spreadsheets write them, taken apart but not yet placed in a zone.

use std::ops::Range;

use jiff::{
    civil::{Date, Time},
    tz::Offset,
};

use super::zones;
use crate::time::from_epoch;

const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
/// The years 1990 to 2099 as a spreadsheet counts days, and as nanoseconds since 1970.
const SERIAL_DAYS: Range<f64> = 32_874.0..73_051.0;
const EPOCH_NANOS: Range<i64> = gapless_model::Timestamp::EARLIEST_PLAUSIBLE.0..4_102_444_800_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Day {
    Known(Date),
    /// Three numbers, as in 01/02/24, whose order the text does not tell.
    Unordered {
        numbers: [i16; 3],
        dotted: bool,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Face {
    pub day: Option<Day>,
    pub time: Option<Time>,
    /// It is 24:00, the midnight that ends the day.
    pub ends_day: bool,
    pub offset: Option<Offset>,
}

/// What kind of time a cell could be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Likeness {
    DateAndTime,
    Date,
    TimeOfDay,
    /// A number the size of a count since 1970, or a date in bare digits.
    Count,
    /// A number the size of a spreadsheet's date.
    Serial,
    Nothing,
}

impl Likeness {
    pub(super) fn of(text: &str) -> Self {
        let pointed = text.replacen(',', ".", 1);
        match (pointed.parse::<f64>(), Face::parse(text)) {
            (Ok(days), _) if SERIAL_DAYS.contains(&days) => Self::Serial,
            (Ok(_), Some(_)) => Self::Count,
            (Ok(_), _) if from_epoch(&pointed, None).is_ok_and(|time| EPOCH_NANOS.contains(&time.0)) => Self::Count,
            (_, None) => Self::Nothing,
            (_, Some(Face { day: None, .. })) => Self::TimeOfDay,
            (_, Some(Face { time: None, .. })) => Self::Date,
            (_, Some(_)) => Self::DateAndTime,
        }
    }

    pub(super) fn is_dated(self) -> bool {
        !matches!(self, Self::TimeOfDay | Self::Nothing)
    }
}

/// A year of two digits is one from 1970 to 2069.
pub(super) fn date(year: i16, month: i16, day: i16) -> Option<Date> {
    let century = match year {
        ..70 => 2000,
        70..100 => 1900,
        _ => 0,
    };
    Date::new(century + year, month.try_into().ok()?, day.try_into().ok()?).ok()
}

impl Face {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut scan = Scan { rest: text, ..Scan::default() };
        while let Some(first) = scan.rest.chars().next() {
            match first {
                '0'..='9' => scan.number()?,
                'a'..='z' | 'A'..='Z' => scan.word()?,
                '+' | '-' if scan.clock.is_some() && matches!(scan.count, 0 | 3) => {
                    let (offset, rest) = zones::leading_offset(scan.rest)?;
                    (scan.offset, scan.rest) = (Some(offset), rest);
                }
                ' ' | '/' | '-' | '.' | ',' | '_' | '\u{a0}' | '\u{202f}' | '年' | '月' | '日' => {
                    scan.dotted |= first == '.' && scan.count == 1;
                    scan.rest = &scan.rest[first.len_utf8()..];
                }
                _ => return None,
            }
        }
        scan.finish()
    }
}

#[derive(Default)]
struct Scan<'a> {
    rest: &'a str,
    /// The date's parts as written, and how many digits each has. A month's name has none.
    parts: [(i16, usize); 3],
    count: usize,
    dotted: bool,
    /// Hour, minute, second and nanosecond.
    clock: Option<(i8, i8, i8, i32)>,
    afternoon: Option<bool>,
    offset: Option<Offset>,
}

impl<'a> Scan<'a> {
    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.bytes().take_while(|&byte| wanted(byte)).count());
        taken
    }

    fn digits_after(&mut self, marks: &[u8]) -> Option<&'a str> {
        matches!(self.rest.as_bytes(), [mark, b'0'..=b'9', ..] if marks.contains(mark)).then(|| {
            self.rest = &self.rest[1..];
            self.take(|byte| byte.is_ascii_digit())
        })
    }

    fn part(&mut self, value: i16, digits: usize) -> Option<()> {
        *self.parts.get_mut(self.count)? = (value, digits);
        self.count += 1;
        Some(())
    }

    fn number(&mut self) -> Option<()> {
        let digits = self.take(|byte| byte.is_ascii_digit());
        if let Some(minute) = self.digits_after(b":") {
            let second = self.digits_after(b":");
            return self.set_clock(digits, minute, second);
        }
        if self.count == 3
            && let Some(minute) = self.digits_after(b".")
        {
            let second = self.digits_after(b".");
            return self.set_clock(digits, minute, Some(second?));
        }
        match (self.count, digits.len()) {
            (0, 8 | 12 | 14) if matches!(&digits[..2], "19" | "20") => {
                for part in [&digits[..4], &digits[4..6], &digits[6..8]] {
                    self.part(part.parse().ok()?, part.len())?;
                }
                if digits.len() > 8 { self.set_bare_clock(&digits[8..]) } else { Some(()) }
            }
            (3, 4 | 6) => self.set_bare_clock(digits),
            (_, 1 | 2 | 4) => self.part(digits.parse().ok()?, digits.len()),
            _ => None,
        }
    }

    fn set_bare_clock(&mut self, digits: &str) -> Option<()> {
        self.set_clock(&digits[..2], &digits[2..4], Some(&digits[4..]).filter(|second| !second.is_empty()))
    }

    fn set_clock(&mut self, hour: &str, minute: &str, second: Option<&str>) -> Option<()> {
        let fraction = second.and_then(|_| self.digits_after(b".,")).unwrap_or_default();
        // Some loggers put a colon before the milliseconds.
        let fraction = match second.and_then(|_| self.digits_after(b":")) {
            Some(millis) if millis.len() == 3 => millis,
            Some(_) => return None,
            None => fraction,
        };
        let places = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
        let nanos = places.fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'));
        let clock = (hour.parse().ok()?, minute.parse().ok()?, second.map_or(Ok(0), str::parse).ok()?, nanos);
        // A spreadsheet may give a date a time of midnight, with the true time in the next column.
        matches!(self.clock.replace(clock), None | Some((0, 0, 0, 0))).then_some(())
    }

    fn word(&mut self) -> Option<()> {
        let dotted_half = self.rest.get(..4).filter(|half| half.as_bytes()[1..].eq_ignore_ascii_case(b".m."));
        let word = self.take(|byte| byte.is_ascii_alphabetic());
        let is = |name: &str| word.eq_ignore_ascii_case(name);
        let abbreviates = |name: &str| word.len() >= 3 && name.get(..word.len()).is_some_and(is);
        if is("am") || is("pm") || (dotted_half.is_some() && (is("a") || is("p"))) {
            self.afternoon = Some(word.starts_with(['p', 'P']));
            self.rest = &self.rest[dotted_half.map_or(0, |_| 3)..];
        } else if ["t", "at", "st", "nd", "rd", "th"].into_iter().any(is) {
            // These only join parts or make ordinals.
        } else if let Some(month) = MONTHS.split(' ').position(abbreviates) {
            self.part(month as i16 + 1, 0)?;
        } else if !WEEKDAYS.split(' ').any(abbreviates) {
            self.offset.get_or_insert(zones::abbreviation(word)?);
        }
        Some(())
    }

    fn day(&self) -> Option<Day> {
        Some(match self.parts {
            [(year, 4), (month, 0..=2), (day, 1 | 2)]
            | [(day, 1 | 2), (month, 0), (year, 2 | 4)]
            | [(month, 0), (day, 1 | 2), (year, 2 | 4)] => Day::Known(date(year, month, day)?),
            [(a, 1 | 2), (b, 1 | 2), (c, 2 | 4)] => Day::Unordered { numbers: [a, b, c], dotted: self.dotted },
            _ => return None,
        })
    }

    fn finish(self) -> Option<Face> {
        let day = if self.count == 0 { None } else { Some(self.day()?) };
        let Some((hour, minute, second, nanos)) = self.clock else {
            return day.map(|_| Face { day, offset: self.offset, ..Face::default() });
        };
        let ends_day = (hour, minute, second, nanos) == (24, 0, 0, 0);
        let hour = match (self.afternoon, hour) {
            (None, 24) if ends_day => 0,
            (None, _) | (Some(true), 13..=23) => hour,
            (Some(afternoon), ..=12) => hour % 12 + 12 * i8::from(afternoon),
            (Some(_), _) => return None,
        };
        let time = Time::new(hour, minute, second, nanos).ok()?;
        Some(Face { day, time: Some(time), ends_day, offset: self.offset })
    }
}
