//! One value of a reading, and its quality.
//! Each number has one form, whichever way it was written, so that equal readings hash alike.

use std::fmt;

use compact_str::CompactString;

use crate::{Reason, Refusal, words};

/// Up to here a double holds every integer.
const EXACT_MAX: i128 = 1 << 53;
const INTEGERS: std::ops::RangeInclusive<i128> = i64::MIN as i128..=u64::MAX as i128;

/// A number, boolean or text. [`Reading::new`](crate::Reading::new) brings numbers to their one form.
#[derive(Clone, Debug)]
pub enum Value {
    /// Any number that is not an [`Integer`](Self::Integer); NaN and the infinities too.
    Number(f64),
    /// A whole number beyond ±2^53 that fits 64 bits, signed or not.
    Integer(i128),
    /// True or false.
    Boolean(bool),
    /// Text.
    Text(CompactString),
}

impl Value {
    /// Reads a decimal number, or `NaN`, `inf` or `Infinity` in any case. `None` means that the text is no number.
    /// A number that could only be stored rounded to another integer, or to an infinity, is refused.
    pub fn parse_number(text: &str) -> Option<Result<Self, Refusal>> {
        let number: f64 = text.parse().ok()?;
        if number.abs() < EXACT_MAX as f64 || !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return Some(Ok(Self::Number(number)));
        }
        let whole = text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|b| b == b'0')).map_or(text, |p| p.0);
        let mut value = match whole.parse::<i128>() {
            Ok(integer) if INTEGERS.contains(&integer) => Self::Integer(integer),
            _ if number.is_infinite() => return Some(Err(beyond_64_bits(text))),
            // An integer in plain digits is kept only if the double prints as those same digits.
            _ if !text.contains(['.', 'e', 'E']) && number.to_string() != text => {
                return Some(Err(beyond_64_bits(text)));
            }
            _ => Self::Number(number),
        };
        Some(value.canonicalise().map(|()| value))
    }

    #[inline]
    pub(crate) fn canonicalise(&mut self) -> Result<(), Refusal> {
        match self {
            // Adding zero turns -0 into 0.
            Self::Number(number) if number.abs() <= EXACT_MAX as f64 => *number += 0.0,
            Self::Number(number) if number.is_nan() => *number = f64::NAN,
            Self::Number(number) if INTEGERS.contains(&(*number as i128)) => *self = Self::Integer(*number as i128),
            Self::Integer(integer) if !INTEGERS.contains(integer) => return Err(beyond_64_bits(integer)),
            Self::Integer(integer) if integer.abs() <= EXACT_MAX => *self = Self::Number(*integer as f64),
            Self::Number(_) | Self::Integer(_) | Self::Boolean(_) | Self::Text(_) => {}
        }
        Ok(())
    }
}

fn beyond_64_bits(number: impl fmt::Display) -> Refusal {
    Refusal::new(Reason::WRONG_TYPE, format!("the number {number} does not fit 64 bits; send it as text"))
}

/// NaN equals NaN here: it is the same reading.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a == b || (a.is_nan() && b.is_nan()),
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Boolean(a), Self::Boolean(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => false,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(f64::INFINITY) => f.write_str("Infinity"),
            Self::Number(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Self::Number(number) if *number != 0.0 && !(1e-7..1e21).contains(&number.abs()) => write!(f, "{number:e}"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Boolean(boolean) => write!(f, "{boolean}"),
            Self::Text(text) => f.write_str(text),
        }
    }
}

/// How far the source trusts a value. The numbers are part of a reading's canonical bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quality {
    /// Nothing is said against it.
    #[default]
    Good = 0,
    /// Stale or doubtful.
    Uncertain = 1,
    /// Not to be used; there may be no value at all.
    Bad = 2,
}

words!(Quality { Good = "good", Uncertain = "uncertain", Bad = "bad" });
