//! Numbers as locales and accountants write them.

use std::net::Ipv4Addr;

use compact_str::CompactString;
use gapless_model::{Refusal, Value};

use super::error::FileError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub(super) fn from_option(name: &str) -> Result<Self, FileError> {
        match name {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(FileError::wrong_option("--decimal", name, "is neither point nor comma")),
        }
    }

    pub(super) fn symbol(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }

    /// `None` means that the text is no number with this decimal mark.
    pub(super) fn parse(self, text: &str) -> Option<Result<Value, Refusal>> {
        if (self == Self::Point || !text.contains('.'))
            && let Some(number) = Value::parse_number(text)
        {
            return Some(number);
        }
        Value::parse_number(&self.plain(text)?)
    }

    /// Most cells: up to 15 digits and the mark. Both operands are exact, so the quotient is correctly rounded.
    #[inline]
    pub(super) fn parse_short(self, text: &str) -> Option<f64> {
        const POWERS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
        let (sign, unsigned) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
        if unsigned.len() > POWERS.len() || !unsigned.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let (mut digits, mut decimals) = (0i64, None);
        for (at, byte) in unsigned.bytes().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
                _ if char::from(byte) == self.symbol() && decimals.is_none() => {
                    decimals = Some(unsigned.len() - at - 1)
                }
                _ => return None,
            }
        }
        Some(sign * digits as f64 / POWERS[decimals.unwrap_or(0)])
    }

    /// The number with an ordinary sign, a point, and no thousands marks.
    fn plain(self, text: &str) -> Option<CompactString> {
        let negated = (text.strip_prefix(['-', '−', '–']).or_else(|| text.strip_suffix('-')))
            .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
        let unsigned = negated.unwrap_or(text.strip_prefix('+').unwrap_or(text));
        let (whole, fraction) = unsigned.split_once(self.symbol()).map_or((unsigned, None), |(w, f)| (w, Some(f)));
        let is_grouping = |c: char| c == self.other().symbol() || matches!(c, ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}');
        if whole.contains(is_grouping) {
            let mut groups = whole.split(is_grouping);
            let leads = groups.next().is_some_and(|first| matches!(first.len(), 1..=3) && !first.starts_with('0'));
            let in_threes = groups.all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
            if !leads || !in_threes || text.parse::<Ipv4Addr>().is_ok() {
                return None;
            }
        }
        let mut plain = CompactString::const_new(if negated.is_some() { "-" } else { "" });
        plain.extend(whole.chars().filter(|&c| !is_grouping(c)).map(narrow));
        if let Some(fraction) = fraction {
            plain.push('.');
            plain.extend(fraction.chars().map(narrow));
        }
        Some(plain)
    }
}

/// The ASCII form of a full-width digit or sign.
fn narrow(wide: char) -> char {
    if ('＋'..='９').contains(&wide) { char::from((wide as u32 - 0xFEE0) as u8) } else { wide }
}

/// What a cell says about the decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    NoNumber,
    /// `12`
    Unmarked,
    /// `1,5`, `0.125` or `1.234,5`
    Only(Mark),
    /// `1.234` or `1,234`
    Either,
}

impl Evidence {
    pub(super) fn of(text: &str) -> Self {
        match (Mark::Point.parse(text), Mark::Comma.parse(text)) {
            (None, None) => Self::NoNumber,
            (Some(_), None) => Self::Only(Mark::Point),
            (None, Some(_)) => Self::Only(Mark::Comma),
            (point, comma) if point == comma => Self::Unmarked,
            _ => Self::Either,
        }
    }
}

pub(super) fn is_number(text: &str) -> bool {
    Mark::Point.parse(text).is_some() || Mark::Comma.parse(text).is_some()
}

/// The mark that most of the evidence is for.
pub(super) fn majority(evidence: impl Iterator<Item = Evidence>) -> Option<Mark> {
    let vote = |evidence| match evidence {
        Evidence::Only(Mark::Point) => 1,
        Evidence::Only(Mark::Comma) => -1,
        _ => 0i64,
    };
    match evidence.map(vote).sum() {
        0 => None,
        1.. => Some(Mark::Point),
        _ => Some(Mark::Comma),
    }
}
