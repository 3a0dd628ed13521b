//! A metric's value and quality.

use compact_str::ToCompactString;
use gapless_model::{Quality, Reason, Refusal, Value};

use super::wire::{self, Datum, Metric, Properties};
use crate::mapping::{Fields, from_opc_da};

pub(super) fn add_values(metric: &Metric, fields: &mut Fields<'_>) -> Result<(), Refusal> {
    fields.set_quality(quality(metric)?);
    let value = match metric.datum.as_ref().filter(|_| !metric.is_null) {
        None => return fields.add(None),
        Some(Datum::Int(bits)) => integer((*bits).into(), metric.datatype, 32),
        Some(Datum::Long(bits)) => integer(*bits, metric.datatype, 64),
        Some(Datum::Float(number)) => Value::Number((*number).into()),
        Some(Datum::Double(number)) => Value::Number(*number),
        Some(Datum::Boolean(boolean)) => Value::Boolean(*boolean),
        Some(Datum::Text(text)) => Value::Text(text.as_str().into()),
        Some(Datum::Bytes(bytes)) => return add_array(metric, bytes, fields),
        Some(Datum::DataSet(_) | Datum::Template(_)) => return Err(unsupported(metric)),
    };
    fields.add(Some(value))
}

/// Whether it holds a data set, a file or raw bytes, none of which is a value.
pub(super) fn is_opaque(metric: &Metric) -> bool {
    match metric.datum {
        Some(Datum::DataSet(_)) => !metric.is_null,
        Some(Datum::Bytes(_)) => !metric.is_null && !(22..=34).contains(&metric.datatype),
        _ => false,
    }
}

/// Whether the value depends on a type that only the birth states.
pub(super) fn needs_type(metric: &Metric) -> bool {
    metric.datatype == 0 && matches!(metric.datum, Some(Datum::Int(0x80..) | Datum::Long(0x80..) | Datum::Bytes(_)))
}

/// Signed types travel as unsigned bits, which some senders extend to the width of the field and some do not.
fn integer(bits: u64, datatype: u32, field_width: u32) -> Value {
    Value::Integer(match datatype {
        1..=4 => {
            let unused = 64 - (4 << datatype).min(field_width);
            ((bits << unused) as i64 >> unused).into()
        }
        _ => bits.into(),
    })
}

/// Arrays are packed little-endian. Their items are named by position, as in JSON.
fn add_array(metric: &Metric, bytes: &[u8], fields: &mut Fields<'_>) -> Result<(), Refusal> {
    let malformed = || Refusal::malformed(format!("the array {:?} is cut short or not of its type", metric.name));
    let mut position = 0usize;
    let mut add = |value| {
        position += 1;
        fields.under(&(position - 1).to_compact_string(), |fields| fields.add(Some(value)))
    };
    let width: usize = match metric.datatype {
        22..=29 => 1 << ((metric.datatype - 22) % 4),
        30 => 4,
        31 | 34 => 8,
        32 => {
            let (count, bits) = bytes.split_first_chunk().ok_or_else(malformed)?;
            return (0..u32::from_le_bytes(*count) as usize).try_for_each(|at| {
                add(Value::Boolean(bits.get(at / 8).ok_or_else(malformed)? & (0x80 >> (at % 8)) != 0))
            });
        }
        33 => {
            let mut texts = str::from_utf8(bytes).map_err(|_| malformed())?.split_terminator('\0');
            return texts.try_for_each(|text| add(Value::Text(text.into())));
        }
        _ => return Err(unsupported(metric)),
    };
    if !bytes.len().is_multiple_of(width) {
        return Err(malformed());
    }
    bytes.chunks(width).try_for_each(|item| {
        let bits = item.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        add(match metric.datatype {
            30 => Value::Number(f32::from_bits(bits as u32).into()),
            31 => Value::Number(f64::from_bits(bits)),
            // Arrays of integers are numbered in the order of the integers themselves.
            datatype => integer(bits, datatype - 21, 64),
        })
    })
}

pub(super) fn unsupported(metric: &Metric) -> Refusal {
    let cause = format!("the metric {:?} is a data set, a file or raw bytes: list it in `exclude`", metric.name);
    Refusal::new(Reason::WRONG_TYPE, cause)
}

fn quality(metric: &Metric) -> Result<Quality, Refusal> {
    const STALE: i64 = 500;
    if metric.properties.is_empty() {
        return Ok(Quality::Good);
    }
    let Properties { keys, values } = wire::read(metric.properties.clone())?;
    let property = keys.iter().zip(&values).find(|(key, _)| *key == "Quality").map(|(_, property)| property);
    Ok(match property.and_then(|property| property.int.map(i64::from).or(property.long.map(|long| long as i64))) {
        None => Quality::Good,
        Some(STALE) => Quality::Uncertain,
        Some(code @ 0..=255) => from_opc_da(code),
        Some(_) => Quality::Bad,
    })
}
