//! A file's written times to instants.

use std::borrow::Cow;

use gapless_model::{Reason, Refusal, Timestamp};
use jiff::{
    SignedDuration,
    civil::{DateTime, date},
    tz::{Offset, TimeZone},
};

use super::{
    FileOptions, Summary,
    date_order::{DateOrder, Order},
    error::{Fault, FileError, quoted},
    face::{Day, Face, Likeness},
    zones::Zone,
};
use crate::time::{InZone, Unit, Written, from_epoch, from_format, from_iso, in_zone};

enum Notation {
    /// Each time's own look tells.
    Evident,
    Epoch(Unit),
    Serial,
    Pattern(String),
}

pub(super) struct Clock {
    notation: Notation,
    pub order: DateOrder,
    zone: Option<Zone>,
    pub now: Timestamp,
    given_format: Option<String>,
    /// Once a time has stated its offset, one that states none is a faulty row, not a file that lacks its zone.
    saw_instant: bool,
}

impl Clock {
    pub(super) fn new(options: &FileOptions, now: Timestamp) -> Result<Self, FileError> {
        let format = options.time_format.as_deref();
        let order = Order::ALL.into_iter().find(|order| Some(order.name()) == format);
        let notation = match format.filter(|_| order.is_none()) {
            None => Notation::Evident,
            Some("serial") => Notation::Serial,
            Some("unix") => Notation::Epoch(Unit::Seconds),
            Some("unix_ms") => Notation::Epoch(Unit::Millis),
            Some("unix_us") => Notation::Epoch(Unit::Micros),
            Some("unix_ns") => Notation::Epoch(Unit::Nanos),
            Some(pattern) if pattern.contains('%') => Notation::Pattern(pattern.into()),
            Some(other) => {
                let cause = "is not dmy, mdy, ymd, serial, unix, unix_ms, unix_us, unix_ns, \
                             or a pattern such as \"%d/%m/%Y %H:%M\"";
                return Err(FileError::wrong_option("--time-format", other, cause));
            }
        };
        let unknown = |name| FileError::wrong_option("--timezone", name, "is not a zone, as UTC or Europe/Paris is");
        let zone =
            options.timezone.as_deref().map(|name| Zone::named(name).ok_or_else(|| unknown(name))).transpose()?;
        let year_max = Offset::UTC.to_datetime(now.horizon().into()).year();
        let given_format = options.time_format.clone();
        Ok(Self { notation, order: DateOrder::new(order, year_max), zone, now, given_format, saw_instant: false })
    }

    pub(super) fn likeness(&self, text: &str) -> Likeness {
        match &self.notation {
            Notation::Pattern(pattern) if from_format(text, pattern).is_ok() => Likeness::DateAndTime,
            _ => Likeness::of(text),
        }
    }

    /// Whether an option has said how times are written, beyond the order of day and month.
    pub(super) fn has_notation(&self) -> bool {
        !matches!(self.notation, Notation::Evident)
    }

    /// A zone that the time's labels state is the file's own, and overrules the option as a time's offset does.
    pub(super) fn take_zone_from<'a>(&mut self, mut labels: impl Iterator<Item = &'a str>) {
        self.zone = labels.find_map(Zone::in_label).or(self.zone.take());
    }

    pub(super) fn expect_serials(&mut self) {
        self.notation = Notation::Serial;
    }

    /// Takes one time as evidence of the order of day and month.
    pub(super) fn observe(&mut self, line: u64, text: &str) -> Result<(), FileError> {
        match self.given_format {
            Some(_) => Ok(()),
            None => self.order.observe(text).map_err(|cause| FileError::unsettled(line, cause)),
        }
    }

    pub(super) fn describe(&self, rest: Summary) -> Summary {
        let found = if self.has_notation() { Some("serial") } else { self.order.settled().map(Order::name) };
        Summary {
            time_format: self.given_format.clone().or(found.map(String::from)),
            zone: self.zone.as_ref().map(|zone| zone.name.clone()),
            ..rest
        }
    }

    pub(super) fn read(&mut self, text: &str) -> Result<InZone, Fault> {
        if text.is_empty() {
            return Err(Refusal::malformed("the row has no time").into());
        }
        let written = match &self.notation {
            Notation::Evident => self.evident(text)?,
            Notation::Epoch(unit) => from_count(text, Some(*unit))?,
            Notation::Serial => from_serial(text).ok_or_else(|| not_a_time(text))?,
            Notation::Pattern(pattern) => from_format(text, pattern)?,
        };
        let placed = match (written, &self.zone) {
            (Written::Instant(instant), _) => {
                self.saw_instant = true;
                InZone::Once(instant)
            }
            (Written::Local(local), Some(zone)) => in_zone(local, &zone.rules)?,
            (Written::Local(_), None) => return Err(self.lacks_zone(text)),
        };
        let (InZone::Once(latest) | InZone::Twice(_, latest)) = placed;
        latest.plausible_at(self.now)?;
        Ok(placed)
    }

    fn lacks_zone(&self, text: &str) -> Fault {
        let cause = format!(
            "the time {} has no zone; name the one that the clock kept, as in --timezone UTC or --timezone Europe/Paris",
            quoted(text)
        );
        if self.saw_instant { Refusal::new(Reason::TIME_AMBIGUOUS, cause).into() } else { Fault::Unsettled(cause) }
    }

    fn evident(&self, text: &str) -> Result<Written, Fault> {
        if matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', ..])
            && let Ok(written) = from_iso(text)
        {
            return Ok(written);
        }
        let Some(face) = Face::parse(text) else { return Ok(from_count(text, None)?) };
        let date = match face.day {
            Some(Day::Known(date)) => Some(date),
            Some(Day::Unordered { numbers, .. }) => self.order.date(numbers, text)?,
            None => None,
        };
        let date = date.and_then(|date| if face.ends_day { date.tomorrow().ok() } else { Some(date) });
        let local = date.ok_or_else(|| not_a_time(text))?.to_datetime(face.time.unwrap_or_default());
        Ok(at_offset(local, face.offset)?)
    }
}

fn not_a_time(text: &str) -> Refusal {
    Refusal::malformed(format!("{} is not a date and time; if it is meant as one, give --time-format", quoted(text)))
}

fn with_point(number: &str) -> Cow<'_, str> {
    if number.contains(',') { number.replace(',', ".").into() } else { number.into() }
}

fn at_offset(local: DateTime, offset: Option<Offset>) -> Result<Written, Refusal> {
    let Some(offset) = offset else { return Ok(Written::Local(local)) };
    let (InZone::Once(instant) | InZone::Twice(instant, _)) = in_zone(local, &TimeZone::fixed(offset))?;
    Ok(Written::Instant(instant))
}

fn from_count(text: &str, unit: Option<Unit>) -> Result<Written, Refusal> {
    let instant = from_epoch(&with_point(text), unit)
        .map_err(|refusal| if refusal.reason == Reason::MALFORMED { not_a_time(text) } else { refusal })?;
    // A spreadsheet saves a long number as it shows it, 1.70407E+12, which is hours from the truth.
    if text.find("E+").is_some_and(|mantissa| mantissa <= "1.70407".len()) {
        return Err(Refusal::malformed(format!("the time {text} has been rounded; export it with all its digits")));
    }
    Ok(Written::Instant(instant))
}

/// Days since 1899-12-30. No decimal is exactly a second, so it is the whole second that its digits could stand for.
fn from_serial(text: &str) -> Option<Written> {
    const DAY_MILLIS: f64 = 86_400_000.0;
    let text = with_point(text);
    let millis = text.parse::<f64>().ok().filter(|days| days.is_finite())? * DAY_MILLIS;
    let decimals = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let rounding = DAY_MILLIS / 2.0 / 10f64.powi(decimals as i32);
    let whole_second = (millis / 1000.0).round() * 1000.0;
    let millis = if (millis - whole_second).abs() <= rounding { whole_second } else { millis.round() };
    date(1899, 12, 30).at(0, 0, 0, 0).checked_add(SignedDuration::from_millis(millis as i64)).ok().map(Written::Local)
}
