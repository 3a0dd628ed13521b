//! One value of a Modbus device: where it lies, and how its registers become a number.

use gapless_model::Value;
use serde::Deserialize;

/// Modbus's four address spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Table {
    Coil,
    Discrete,
    Input,
    Holding,
}

impl Table {
    pub(super) fn holds_bits(self) -> bool {
        matches!(self, Self::Coil | Self::Discrete)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
}

/// Which end of a number comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Order {
    #[default]
    HighFirst,
    LowFirst,
}

/// A value as the configuration gives it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    coil: Option<u16>,
    discrete: Option<u16>,
    input: Option<u16>,
    holding: Option<u16>,
    #[serde(rename = "type")]
    kind: Option<Kind>,
    bit: Option<u8>,
    word_order: Option<Order>,
    byte_order: Option<Order>,
    scale: Option<f64>,
    offset: Option<f64>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Point {
    pub table: Table,
    pub address: u16,
    kind: Kind,
    bit: Option<u8>,
    word_order: Option<Order>,
    byte_order: Option<Order>,
    scale: f64,
    offset: f64,
}

impl TryFrom<Written> for Point {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let Written { coil, discrete, input, holding, kind, bit, word_order, byte_order, scale, offset } = written;
        let places =
            [(Table::Coil, coil), (Table::Discrete, discrete), (Table::Input, input), (Table::Holding, holding)];
        let mut places = places.into_iter().filter_map(|(table, address)| Some((table, address?)));
        let (Some((table, address)), None) = (places.next(), places.next()) else {
            return Err("give one of `holding`, `input`, `coil` and `discrete`, with an address counted from 0");
        };
        let is_scaled = scale.or(offset).is_some();
        if table.holds_bits() && (kind.is_some() || bit.is_some() || is_scaled) {
            return Err("a coil or a discrete input is a boolean, and takes no `type`, `bit`, `scale` or `offset`");
        }
        let (kind, scale, offset) = (kind.unwrap_or_default(), scale.unwrap_or(1.0), offset.unwrap_or(0.0));
        let point = Self { table, address, kind, bit, word_order, byte_order, scale, offset };
        let is_float = matches!(kind, Kind::F32 | Kind::F64);
        if bit.is_some_and(|bit| is_scaled || is_float || u32::from(bit) >= 16 * point.length()) {
            return Err("`bit` counts from 0 within an integer `type`, and takes no `scale` or `offset`");
        }
        if !scale.is_normal() || !offset.is_finite() {
            return Err("`scale` and `offset` must be finite, and `scale` must not be 0");
        }
        if point.end() > 1 << 16 {
            return Err("the value runs past the last address, 65535");
        }
        Ok(point)
    }
}

impl Point {
    fn length(&self) -> u32 {
        match self.kind {
            Kind::U16 | Kind::I16 => 1,
            Kind::U32 | Kind::I32 | Kind::F32 => 2,
            Kind::U64 | Kind::I64 | Kind::F64 => 4,
        }
    }

    /// The address after its last.
    pub(super) fn end(&self) -> u32 {
        u32::from(self.address) + self.length()
    }

    /// Takes the device's orders where it has none of its own.
    pub(super) fn inheriting(self, words: Order, bytes: Order) -> Self {
        Self { word_order: self.word_order.or(Some(words)), byte_order: self.byte_order.or(Some(bytes)), ..self }
    }

    /// `words` start at its address; a coil is a word of 0 or 1.
    pub(super) fn value(&self, words: &[u16]) -> Value {
        let mut words = words[..self.length() as usize].to_vec();
        if self.table.holds_bits() {
            return Value::Boolean(words[0] != 0);
        }
        if self.word_order == Some(Order::LowFirst) {
            words.reverse();
        }
        let ordered = |word: u16| if self.byte_order == Some(Order::LowFirst) { word.swap_bytes() } else { word };
        let bits = words.into_iter().fold(0, |bits, word| bits << 16 | u64::from(ordered(word)));
        if let Some(bit) = self.bit {
            return Value::Boolean(bits >> bit & 1 == 1);
        }
        let whole: i128 = match self.kind {
            Kind::U16 | Kind::U32 | Kind::U64 => bits.into(),
            Kind::I16 => (bits as i16).into(),
            Kind::I32 => (bits as i32).into(),
            Kind::I64 => (bits as i64).into(),
            Kind::F32 => return self.scaled(crate::sources::widened(f32::from_bits(bits as u32))),
            Kind::F64 => return self.scaled(f64::from_bits(bits)),
        };
        if self.is_scaled() { self.scaled(whole as f64) } else { Value::Integer(whole) }
    }

    pub(super) fn is_writable(&self) -> bool {
        matches!(self.table, Table::Coil | Table::Holding) && self.bit.is_none()
    }

    /// The registers that read as this number. An integer type is never rounded into.
    pub(super) fn words(&self, number: &serde_json::Number) -> Result<Vec<u16>, &'static str> {
        let raw = (number.as_f64().unwrap_or(f64::NAN) - self.offset) / self.scale;
        let exact = number.as_i128().filter(|_| !self.is_scaled());
        let whole = exact.or(((raw - raw.round()).abs() < 1e-6).then_some(raw.round() as i128));
        let whole = || whole.ok_or("it lies between two of the register's steps");
        let bits = match self.kind {
            Kind::U16 => u16::try_from(whole()?).ok().map(u64::from),
            Kind::I16 => i16::try_from(whole()?).ok().map(|whole| whole as u64),
            Kind::U32 => u32::try_from(whole()?).ok().map(u64::from),
            Kind::I32 => i32::try_from(whole()?).ok().map(|whole| whole as u64),
            Kind::U64 => u64::try_from(whole()?).ok(),
            Kind::I64 => i64::try_from(whole()?).ok().map(|whole| whole as u64),
            Kind::F32 => (raw as f32).is_finite().then(|| (raw as f32).to_bits().into()),
            Kind::F64 => raw.is_finite().then(|| raw.to_bits()),
        };
        let bits = bits.ok_or("it does not fit the register's type")?;
        let ordered = |word: u16| if self.byte_order == Some(Order::LowFirst) { word.swap_bytes() } else { word };
        let mut words: Vec<_> = (0..self.length()).map(|place| ordered((bits >> (16 * place)) as u16)).collect();
        if self.word_order != Some(Order::LowFirst) {
            words.reverse();
        }
        Ok(words)
    }

    fn is_scaled(&self) -> bool {
        (self.scale, self.offset) != (1.0, 0.0)
    }

    /// Keeps 15 digits of the larger term, so that 2301 tenths are 230.1, and not 230.10000000000002.
    fn scaled(&self, raw: f64) -> Value {
        let product = raw * self.scale;
        if !self.is_scaled() || !product.is_normal() {
            return Value::Number(product + self.offset);
        }
        let decimals = (14.0 - product.abs().max(self.offset.abs()).log10().floor()).max(0.0) as usize;
        let sum = product + self.offset;
        Value::Number(format!("{sum:.decimals$}").parse().unwrap_or(sum))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(keys: &str) -> Result<Point, toml::de::Error> {
        toml::from_str(&keys.replace(", ", "\n"))
    }

    #[test]
    fn registers_become_the_number_that_the_device_means() {
        let cases: [(&str, &[u16], &str); 12] = [
            ("type = 'u16'", &[0xFFFE], "65534"),
            ("type = 'i16'", &[0xFFFE], "-2"),
            ("type = 'i32', word_order = 'low-first'", &[0xFFFE, 0xFFFF], "-2"),
            ("type = 'u32', byte_order = 'low-first'", &[0x0100, 0x0200], "65538"),
            ("type = 'u64'", &[0xFFFF; 4], "18446744073709551615"),
            ("type = 'i64'", &[0x8000, 0, 0, 1], "-9223372036854775807"),
            ("type = 'f32'", &[0x4163, 0x3333], "14.2"),
            ("type = 'f32', scale = 10", &[0x7FC0, 0], "NaN"),
            ("type = 'f64', word_order = 'low-first'", &[0x999A, 0x9999, 0x9999, 0x3FB9], "0.1"),
            ("scale = 0.1", &[2301], "230.1"),
            ("scale = 0.01, offset = -273.15", &[27316], "0.01"),
            ("type = 'u32', bit = 17", &[2, 0], "true"),
        ];
        for (keys, words, expected) in cases {
            let point = point(&format!("holding = 0, {keys}")).unwrap();
            assert_eq!(point.value(words).to_string(), expected, "{keys}");
            if let Ok(number) = expected.parse() {
                assert_eq!(point.words(&number).as_deref(), Ok(words), "{keys}");
            }
        }
    }

    #[test]
    fn number_that_the_registers_cannot_hold_is_never_rounded_or_wrapped() {
        let cases =
            [("type = 'u16'", "-1"), ("type = 'i16'", "32768"), ("scale = 0.1", "0.25"), ("type = 'f32'", "1e39")];
        for (keys, number) in cases {
            assert!(point(&format!("holding = 0, {keys}")).unwrap().words(&number.parse().unwrap()).is_err(), "{keys}");
        }
    }

    #[test]
    fn value_that_cannot_be_read_as_written_is_refused() {
        for keys in [
            "type = 'u16'",
            "holding = 1, input = 1",
            "coil = 1, scale = 2",
            "holding = 1, bit = 16",
            "holding = 1, scale = 0",
            "holding = 65535, type = 'u32'",
        ] {
            assert!(point(keys).is_err(), "{keys}");
        }
    }
}
