//! The values of one name. Each has a tag, and comes back bit for bit.
//!
//! Sensors mostly give short decimals, so a number is kept as the step from the one before it, counted in its own
//! last decimal place. The tag also allows for a double that is one off the nearest, as sloppy parsers leave them.

use gapless_model::{Field, Quality, Value};
use serde::{Deserialize, Serialize};

const POWERS: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
/// With more digits, the double itself is as short.
const DIGITS_BELOW: f64 = 1e14;
/// Below this, a tag is three times the decimal places, plus one, plus the error in the last bit.
const DOUBLE: u8 = 48;
const SINGLE: u8 = 49;
const INTEGER: u8 = 50;
const FALSE: u8 = 51;
const TRUE: u8 = 52;
const TEXT: u8 = 53;
const ABSENT: u8 = 54;
const QUALITY_SHIFT: u8 = 6;
const QUALITIES: [Quality; 3] = [Quality::Good, Quality::Uncertain, Quality::Bad];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Column<'a> {
    name: &'a str,
    tags: Vec<u8>,
    steps: Vec<i64>,
    raw: Vec<u8>,
    texts: Vec<&'a str>,
    #[serde(skip)]
    previous: f64,
}

impl<'a> Column<'a> {
    pub(super) fn named(name: &'a str) -> Self {
        Self { name, ..Self::default() }
    }

    pub(super) fn name(&self) -> &'a str {
        self.name
    }

    pub(super) fn push(&mut self, field: &'a Field) {
        let tag = match &field.value {
            None => ABSENT,
            Some(Value::Number(number)) => self.push_number(*number),
            Some(Value::Integer(integer)) => self.push_raw(INTEGER, &integer.to_le_bytes()),
            Some(Value::Boolean(boolean)) => FALSE + u8::from(*boolean),
            Some(Value::Text(text)) => {
                self.texts.push(text);
                TEXT
            }
        };
        self.tags.push(tag | (field.quality as u8) << QUALITY_SHIFT);
    }

    fn push_number(&mut self, number: f64) -> u8 {
        for (places, power) in (0..).zip(POWERS).take_while(|(_, power)| (number * power).abs() < DIGITS_BELOW) {
            let digits = rounded(number * power);
            let error = number.to_bits().wrapping_sub((digits as f64 / power).to_bits()) as i64;
            if (-1..=1).contains(&error) {
                self.steps.push(digits.wrapping_sub(rounded(self.previous * power)));
                self.previous = number;
                return 3 * places + (error + 1) as u8;
            }
        }
        match number as f32 {
            single if f64::from(single) == number => self.push_raw(SINGLE, &single.to_le_bytes()),
            _ => self.push_raw(DOUBLE, &number.to_le_bytes()),
        }
    }

    fn push_raw(&mut self, tag: u8, bytes: &[u8]) -> u8 {
        self.raw.extend_from_slice(bytes);
        tag
    }

    pub(super) fn fields(&self) -> Fields<'_> {
        let Self { name, tags, steps, raw, texts, .. } = self;
        Fields { name, tags, steps, raw, texts, previous: 0.0 }
    }
}

/// What is left of a column. It ends early if the column is not sound.
pub(super) struct Fields<'a> {
    name: &'a str,
    tags: &'a [u8],
    steps: &'a [i64],
    raw: &'a [u8],
    texts: &'a [&'a str],
    previous: f64,
}

impl Fields<'_> {
    fn raw<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.raw.split_off(..N)?.try_into().ok()
    }
}

impl Iterator for Fields<'_> {
    type Item = Field;

    fn next(&mut self) -> Option<Field> {
        let tag = *self.tags.split_off_first()?;
        let value = match tag % (1 << QUALITY_SHIFT) {
            decimal @ ..DOUBLE => {
                let power = POWERS[usize::from(decimal / 3)];
                let digits = self.steps.split_off_first()?.wrapping_add(rounded(self.previous * power));
                let bits = (digits as f64 / power).to_bits().wrapping_add_signed(i64::from(decimal % 3) - 1);
                self.previous = f64::from_bits(bits);
                Some(Value::Number(self.previous))
            }
            DOUBLE => Some(Value::Number(f64::from_le_bytes(self.raw()?))),
            SINGLE => Some(Value::Number(f32::from_le_bytes(self.raw()?).into())),
            INTEGER => Some(Value::Integer(i128::from_le_bytes(self.raw()?))),
            boolean @ (FALSE | TRUE) => Some(Value::Boolean(boolean == TRUE)),
            TEXT => Some(Value::Text((*self.texts.split_off_first()?).into())),
            ABSENT => None,
            _ => return None,
        };
        Some(Field { name: self.name.into(), value, quality: *QUALITIES.get(usize::from(tag >> QUALITY_SHIFT))? })
    }
}

/// Plain IEEE arithmetic and a saturating cast, so that every machine gets the same.
fn rounded(number: f64) -> i64 {
    (number + 0.5_f64.copysign(number)) as i64
}
