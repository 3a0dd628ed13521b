//! Finds the column, or the columns, that hold the rows' time.

use jiff::civil::Time;

use super::{
    cells::Record,
    clock::Clock,
    error::{FileError, quoted},
    face::{Day, Face, Likeness},
    sample::Sample,
    vocabulary::{self, TimeName},
    zones::Zone,
};

/// The names of a time that is spread over a column for each part, and what is written before each.
const PARTS: [(&str, &str); 6] = [
    ("year yr yyyy", ""),
    ("month mo", "-"),
    ("day dy dd", "-"),
    ("hour hr hh", " "),
    ("minute min", ":"),
    ("second sec ss", ":"),
];

/// Each column with the text that joins it to the one before.
pub(super) struct TimeColumns {
    parts: Vec<(&'static str, usize)>,
    ending: &'static str,
}

impl TimeColumns {
    fn joined(columns: impl IntoIterator<Item = usize>) -> Self {
        let parts = columns.into_iter().enumerate().map(|(at, column)| (if at == 0 { "" } else { " " }, column));
        Self { parts: parts.collect(), ending: "" }
    }

    /// Also tells the clock if the times are a spreadsheet's serial numbers.
    pub(super) fn find(sample: &Sample, wanted: Option<&str>, clock: &mut Clock) -> Result<Self, FileError> {
        let kinds: Vec<Likeness> = sample.columns().map(|column| kind_of(sample, column, clock)).collect();
        let found = match wanted {
            Some(wanted) => match sample.find("--time-column", wanted) {
                Ok(column) => Self::joined([column]),
                Err(error) => {
                    let columns: Result<Vec<_>, _> = wanted.split('+').map(|part| sample.find("", part)).collect();
                    Self::joined(columns.map_err(|_| error)?)
                }
            },
            None => Self::in_parts(sample)
                .filter(|_| !kinds.contains(&Likeness::DateAndTime))
                .map_or_else(|| Self::with_time_of_day(sample, &kinds, likeliest(sample, &kinds, clock)?), Ok)?,
        };
        if kinds[found.first()] == Likeness::Serial && !clock.has_notation() {
            check_serials(sample, found.first())?;
            clock.expect_serials();
        }
        Ok(found)
    }

    fn in_parts(sample: &Sample) -> Option<Self> {
        let column_of = |names: &str| {
            let is_part = |name: &String| names.split(' ').any(|part| name.eq_ignore_ascii_case(part));
            sample.names.iter().position(is_part)
        };
        let parts: Vec<_> = PARTS.iter().map_while(|(names, joint)| Some((*joint, column_of(names)?))).collect();
        let has_other_time = sample.names.iter().any(|name| vocabulary::time_name(name) == TimeName::Wholly);
        let ending = if parts.len() == 4 { ":00" } else { "" };
        (parts.len() >= 3 && !has_other_time).then_some(Self { parts, ending })
    }

    /// A date alone would put a whole day's rows at midnight, so its time of day is looked for in another column.
    fn with_time_of_day(sample: &Sample, kinds: &[Likeness], date: usize) -> Result<Self, FileError> {
        let lacks_time = |cell: &str| match kinds[date] {
            Likeness::Serial => !cell.contains(['.', ',']),
            Likeness::Count => Face::parse(cell).is_some_and(|face| face.time.is_none()),
            _ => Face::parse(cell).and_then(|face| face.time).is_none_or(|time| time == Time::midnight()),
        };
        let dates: Vec<&str> = sample.filled(date).filter(|cell| Likeness::of(cell).is_dated()).collect();
        if dates.is_empty() || !dates.iter().all(|cell| lacks_time(cell)) {
            return Ok(Self::joined([date]));
        }
        let dates_repeat = dates.windows(2).any(|pair| pair[0] == pair[1]);
        let is_clock = |column: usize| kinds[column] == Likeness::TimeOfDay && kinds[date] != Likeness::Serial;
        let is_named = |column: usize| vocabulary::is_time_of_day(&sample.names[column]);
        let candidates = sample.columns().filter(|&column| match kinds[column] {
            _ if column == date => false,
            Likeness::Date | Likeness::DateAndTime => false,
            // Beside one row a day, an unnamed time such as sunrise is a value.
            Likeness::TimeOfDay => is_named(column) || dates_repeat || sample.names[column].is_empty(),
            _ => is_named(column) && kinds[date] != Likeness::DateAndTime,
        });
        match candidates.max_by_key(|&column| (is_clock(column), is_named(column), column == date + 1)) {
            None => Ok(Self::joined([date])),
            Some(time) if is_clock(time) => Ok(Self::joined([date, time])),
            Some(time) => {
                let (date, example, time) = (sample.name(date), example(sample, time), sample.name(time));
                let cause = format!(
                    "{example} in column {time:?} is not plainly a time of day; give --time-column \"{date}+{time}\" \
                     with a --time-format, or --time-column {date:?} for the date alone"
                );
                Err(FileError::unsettled(sample.line, cause))
            }
        }
    }

    pub(super) fn first(&self) -> usize {
        self.parts[0].1
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|(_, column)| *column)
    }

    pub(super) fn text<'a>(&self, record: &'a Record, joined: &'a mut String) -> &'a str {
        self.join(|column| record.cell(column), joined)
    }

    /// A row's time as one text, which is empty if any part is.
    pub(super) fn join<'a>(&self, cell: impl Fn(usize) -> &'a str, joined: &'a mut String) -> &'a str {
        if let [(_, column)] = self.parts[..] {
            return cell(column);
        }
        joined.clear();
        if self.columns().all(|column| !cell(column).is_empty()) {
            joined.extend(self.parts.iter().flat_map(|&(joint, column)| [joint, cell(column)]));
            joined.push_str(self.ending);
        }
        joined
    }
}

fn example(sample: &Sample, column: usize) -> String {
    quoted(sample.filled(column).next().unwrap_or_default())
}

/// What most of a column's times are. A column named as the time may have many faulty cells; another may not.
fn kind_of(sample: &Sample, column: usize, clock: &Clock) -> Likeness {
    use Likeness::{Count, Date, DateAndTime, Nothing, Serial, TimeOfDay};
    let all: Vec<Likeness> = sample.filled(column).map(|cell| clock.likeness(cell)).collect();
    let count = |kind: Likeness| all.iter().filter(|&&other| other == kind).count();
    let commonest = [Serial, Count, TimeOfDay, Date, DateAndTime].into_iter().max_by_key(|&kind| count(kind));
    let is_named = vocabulary::time_name(&sample.names[column]) == TimeName::Wholly;
    let is_enough = |&kind: &Likeness| count(kind) * 2 > all.len() || (is_named && kind != Serial && count(kind) > 0);
    // 18.30.00 looks like a date until a minute turns up that is no month.
    let has_minute = |cell: &str| {
        matches!(
            Face::parse(cell).and_then(|face| face.day),
            Some(Day::Unordered { numbers: [..24, 0 | 32..60, ..60], dotted: true })
        )
    };
    match commonest.filter(is_enough) {
        Some(Date) if is_named && sample.filled(column).any(has_minute) => TimeOfDay,
        kind => kind.unwrap_or(Nothing),
    }
}

fn likeliest(sample: &Sample, kinds: &[Likeness], clock: &Clock) -> Result<usize, FileError> {
    let rank = |column: usize| {
        let name = &sample.names[column];
        let named = vocabulary::time_name(name);
        let is_written = matches!(kinds[column], Likeness::DateAndTime | Likeness::Date);
        let qualifies = match kinds[column] {
            Likeness::DateAndTime | Likeness::Date => true,
            // Any counter can have a time's size.
            Likeness::Count => named != TimeName::No || (column == 0 && name.is_empty()),
            Likeness::Serial => named == TimeName::Wholly || vocabulary::mentions(name, "date"),
            Likeness::TimeOfDay => false,
            Likeness::Nothing => named == TimeName::Wholly && (sample.rows.is_empty() || clock.has_notation()),
        };
        let is_zoned = kinds[column] == Likeness::Count
            || Zone::in_label(name).is_some()
            || sample.mostly(column, |cell| Face::parse(cell).is_some_and(|face| face.offset.is_some()));
        let has_times = kinds[column] != Likeness::Nothing;
        qualifies.then_some((has_times, named, kinds[column] != Likeness::Date, is_zoned, is_written))
    };
    let ranks: Vec<_> = sample.columns().map(rank).collect();
    let best = ranks.iter().max().and_then(Option::as_ref);
    let tied: Vec<usize> =
        sample.columns().filter(|&column| best.is_some() && ranks[column].as_ref() == best).collect();
    let cause = match tied[..] {
        [first, ..] if tied.iter().all(|&other| sample.filled(other).eq(sample.filled(first))) => return Ok(first),
        [_, ..] => format!("the columns {} all hold times; choose one with --time-column", sample.list(tied)),
        [] => no_time(sample),
    };
    Err(FileError::unsettled(sample.line, cause))
}

fn no_time(sample: &Sample) -> String {
    match sample.columns().find(|&column| vocabulary::time_name(&sample.names[column]) == TimeName::Wholly) {
        _ if sample.names.iter().any(|name| name.contains('\0')) => {
            "the text holds NULs, as UTF-16 with no byte-order mark does; try --encoding utf-16le".into()
        }
        Some(column) => format!(
            "{} in column {:?} is not a date and time; describe it with --time-format, or choose another --time-column",
            example(sample, column),
            sample.name(column)
        ),
        None => format!(
            "none of the columns {} holds a date and time; name it with --time-column, and describe it with --time-format",
            sample.list(sample.columns())
        ),
    }
}

/// Seconds since midnight, or since a run began, have the size of serial dates too.
fn check_serials(sample: &Sample, column: usize) -> Result<(), FileError> {
    let name = &sample.names[column];
    let has_long_fraction = |cell: &str| cell.split_once(['.', ',']).is_some_and(|(_, fraction)| fraction.len() > 3);
    let is_dated = vocabulary::mentions(name, "date datetime datum") || sample.filled(column).any(has_long_fraction);
    if is_dated && !vocabulary::mentions(name, "s sec seconds ms us ns elapsed") {
        return Ok(());
    }
    let example = example(sample, column);
    let cause =
        format!("{example} in column {name:?} may be a spreadsheet's date; if it is, give --time-format serial");
    Err(FileError::unsettled(sample.line, cause))
}
