//! Zones as an option, a column's name or a cell writes them.

use jiff::tz::{Offset, TimeZone};

use crate::time::zone_named;

/// A zone, and the name to show for it.
#[derive(Clone)]
pub(super) struct Zone {
    pub name: String,
    pub rules: TimeZone,
}

impl Zone {
    /// `Europe/Paris`, `UTC`, `+01:00` or `GMT-8`.
    pub(super) fn named(name: &str) -> Option<Self> {
        let rules = match after_utc(name).unwrap_or(name) {
            "" if !name.is_empty() => TimeZone::UTC,
            offset if offset.starts_with(['+', '-']) => {
                TimeZone::fixed(leading_offset(offset).filter(|(_, rest)| rest.is_empty())?.0)
            }
            _ => zone_named(name).ok()?,
        };
        Some(Self { name: name.into(), rules })
    }

    /// The zone in a label such as `Date Time, GMT-08:00`, `time_utc` or `Time (Europe/Paris)`.
    /// `CET` and the like are passed over: in a label they may or may not include summer time.
    pub(super) fn in_label(label: &str) -> Option<Self> {
        let label = label.replace('−', "-").replace(" +", "+").replace("+ ", "+").replace(" -", "-").replace("- ", "-");
        let words: Vec<&str> = label.split(|c: char| !c.is_ascii_alphanumeric() && !"+-:/_".contains(c)).collect();
        words.iter().enumerate().find_map(|(at, word)| {
            // `GMT 08:00` has lost its sign, and is not GMT.
            if words.get(at + 1).is_some_and(|next| next.starts_with(|c: char| c.is_ascii_digit())) {
                return None;
            }
            let from_utc = word.char_indices().map(|(at, _)| &word[at..]).find(|rest| after_utc(rest).is_some());
            word.contains('/').then(|| Self::named(word)).flatten().or_else(|| Self::named(from_utc?))
        })
    }
}

fn after_utc(text: &str) -> Option<&str> {
    let (start, rest) = text.split_at_checked(3)?;
    (start.eq_ignore_ascii_case("utc") || start.eq_ignore_ascii_case("gmt")).then_some(rest)
}

/// Reads `+1`, `-08`, `+0530` or `+05:30`, and gives what follows it.
pub(super) fn leading_offset(text: &str) -> Option<(Offset, &str)> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let unsigned = text.strip_prefix(['+', '-'])?;
    let (written, rest) = unsigned.split_at(unsigned.bytes().take_while(|&b| b.is_ascii_digit() || b == b':').count());
    let (hours, minutes) = match written.split_once(':') {
        Some(parts) => parts,
        None if written.len() == 4 => written.split_at(2),
        None => (written, "0"),
    };
    let (hours, minutes) = (i32::from(hours.parse::<u8>().ok()?), i32::from(minutes.parse::<u8>().ok()?));
    let offset = Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok()?;
    (hours <= 14 && minutes < 60).then_some((offset, rest))
}

/// The offset that a time's own abbreviation states. Those that several regions share, as CST and IST are, state none.
pub(super) fn abbreviation(word: &str) -> Option<Offset> {
    let hours = match word.to_ascii_uppercase().as_str() {
        "Z" | "UTC" | "GMT" | "WET" => 0,
        "CET" | "MEZ" | "WEST" => 1,
        "CEST" | "MESZ" | "EET" => 2,
        "EEST" => 3,
        "JST" | "KST" => 9,
        "EDT" => -4,
        "EST" => -5,
        "MDT" => -6,
        "MST" | "PDT" => -7,
        "PST" => -8,
        _ => return None,
    };
    Offset::from_hours(hours).ok()
}
