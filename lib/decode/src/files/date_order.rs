//! Whether 01/02/03 has the day, the month or the year first.
//! - A date that is impossible in an order rules that order out.
//! - Failing that, the order wins in which the rows keep their pace across midnight.
//! - Failing that, dots mean day first, as they do wherever they are used.

use jiff::{
    SignedDuration,
    civil::{Date, Time},
};

use super::{
    error::{Fault, quoted},
    face::{Day, Face, date},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Dmy,
    Mdy,
    Ymd,
}

impl Order {
    pub(super) const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    /// Its name as a `--time-format`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Dmy => "dmy",
            Self::Mdy => "mdy",
            Self::Ymd => "ymd",
        }
    }

    fn date(self, [a, b, c]: [i16; 3]) -> Option<Date> {
        match self {
            Self::Dmy => date(c, b, a),
            Self::Mdy => date(c, a, b),
            Self::Ymd => date(a, b, c),
        }
    }
}

/// The orders that the dates seen so far leave possible.
pub(super) struct DateOrder {
    possible: Vec<Order>,
    /// A date in a later year is no evidence for an order.
    year_max: i16,
    /// The date that last ruled an order out.
    witness: Option<String>,
    dotted: bool,
    previous: Option<([i16; 3], Time)>,
    pace: SignedDuration,
    kept_pace: [bool; 3],
}

impl DateOrder {
    pub(super) fn new(given: Option<Order>, year_max: i16) -> Self {
        Self {
            possible: given.map_or(Order::ALL.into(), |order| vec![order]),
            year_max,
            witness: None,
            dotted: false,
            previous: None,
            pace: SignedDuration::ZERO,
            kept_pace: [false; 3],
        }
    }

    pub(super) fn settled(&self) -> Option<Order> {
        (self.possible.len() == 1).then(|| self.possible[0])
    }

    /// Whether dates have been seen that need an order, and more than one is left.
    pub(super) fn is_open(&self) -> bool {
        self.previous.is_some() && self.settled().is_none()
    }

    /// Takes one time as evidence. Fails if it fits only an order that another date ruled out.
    pub(super) fn observe(&mut self, text: &str) -> Result<(), String> {
        let Some(Face { day: Some(Day::Unordered { numbers, dotted }), time, .. }) = Face::parse(text) else {
            return Ok(());
        };
        self.dotted = dotted;
        self.follow_pace(numbers, time.unwrap_or_default());
        let year_max = self.year_max;
        let fits = |order: &Order| order.date(numbers).is_some_and(|date| date.year() <= year_max);
        if self.possible.iter().any(fits) {
            if !self.possible.iter().all(fits) {
                self.possible.retain(fits);
                self.witness = Some(quoted(text));
            }
        } else if let Some(witness) = &self.witness
            && [Order::Dmy, Order::Mdy].iter().any(|order| fits(order) && !self.possible.contains(order))
            && self.possible.iter().all(|order| order.date(numbers).is_none())
        {
            return Err(format!(
                "{} and {witness} put day and month in different orders; say which to read with --time-format dmy or mdy",
                quoted(text)
            ));
        }
        Ok(())
    }

    fn follow_pace(&mut self, numbers: [i16; 3], time: Time) {
        let Some((numbers_before, time_before)) = self.previous.replace((numbers, time)) else { return };
        if numbers == numbers_before {
            if time != time_before {
                self.pace = time.duration_since(time_before).abs();
            }
            return;
        }
        for order in Order::ALL {
            if let (Some(before), Some(after)) = (order.date(numbers_before), order.date(numbers)) {
                let step = after.to_datetime(time).duration_since(before.to_datetime(time_before)).abs();
                self.kept_pace[order as usize] |= !step.is_zero() && step <= self.pace + self.pace / 2;
            }
        }
    }

    /// Weighs the weaker evidence, once no more dates will be seen.
    pub(super) fn conclude(&mut self) {
        let paced: Vec<_> = self.possible.iter().copied().filter(|&order| self.kept_pace[order as usize]).collect();
        if paced.len() == 1 {
            self.possible = paced;
        } else if self.dotted && self.possible.contains(&Order::Dmy) {
            self.possible = vec![Order::Dmy];
        }
    }

    /// The date on which every possible order agrees, or `None` if it is a date in none.
    pub(super) fn date(&self, numbers: [i16; 3], text: &str) -> Result<Option<Date>, Fault> {
        let mut dates = self.possible.iter().filter_map(|order| Some((order.name(), order.date(numbers)?)));
        let Some((name, date)) = dates.next() else { return Ok(None) };
        match dates.find(|(_, other)| *other != date) {
            None => Ok(Some(date)),
            Some((other_name, other)) => Err(Fault::Unsettled(format!(
                "{} can be {date} or {other}; say which with --time-format {name} or --time-format {other_name}",
                quoted(text)
            ))),
        }
    }
}
