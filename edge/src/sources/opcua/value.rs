//! An OPC UA value as a reading. Each is a reading of its own, so the value that a server sends again to a new
//! subscription has the id that it had before.

use compact_str::{CompactString, format_compact};
use gapless_model::{DeviceId, Field, Quality, Reading, Reason, Refusal, TimeSource, Timestamp, Value};
use opcua::types::{DataValue, DateTime, StatusCode, Variant};

/// From 1601 to 1970, in OPC UA's ticks of 100 ns.
const UNIX_EPOCH_TICKS: i64 = 116_444_736_000_000_000;

/// Whose time a reading takes. Where that is missing, the next one's.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Clock {
    #[default]
    Source,
    Server,
    Arrival,
}

pub(super) fn reading(
    device: &DeviceId,
    name: &str,
    data: &DataValue,
    clock: Clock,
    now: Timestamp,
) -> Result<Reading, Refusal> {
    let status = data.status.unwrap_or(StatusCode::Good);
    let mut fields = vec![];
    add(name.into(), data.value.as_ref().unwrap_or(&Variant::Empty), &mut fields)?;
    let quality = match status {
        _ if status.is_uncertain() => Quality::Uncertain,
        _ if status.is_good() && !fields.is_empty() => Quality::Good,
        _ => Quality::Bad,
    };
    if fields.is_empty() {
        fields.push(Field { name: name.into(), value: None, quality });
    }
    fields.iter_mut().for_each(|field| field.quality = quality);
    // The low half holds flags, such as the overflow of the server's queue.
    if status.bits() >> 16 != 0 {
        fields.push(Field::good(format_compact!("{name}.status"), Value::Text(status.sub_code().name().into())));
    }
    let stated = [(Clock::Source, data.source_timestamp), (Clock::Server, data.server_timestamp)];
    let stated = stated.into_iter().find_map(|(whose, time)| time.filter(|time| whose >= clock && !time.is_null()));
    let hint = |why: Refusal| Refusal::new(why.reason, why.cause + "; `time` can choose another clock");
    let time = stated.map(|time| instant(time).plausible_at(now).map_err(hint)).transpose()?;
    let mut reading = Reading::new(device.clone(), time.unwrap_or(now), fields, None, now)?;
    reading.time_source = if time.is_some() { TimeSource::Source } else { TimeSource::Arrival };
    Ok(reading)
}

fn instant(time: DateTime) -> Timestamp {
    Timestamp((time.checked_ticks() - UNIX_EPOCH_TICKS).saturating_mul(100))
}

fn add(name: CompactString, variant: &Variant, fields: &mut Vec<Field>) -> Result<(), Refusal> {
    let text = |text: &dyn std::fmt::Display| Value::Text(format_compact!("{text}"));
    let value = match variant {
        Variant::Empty => return Ok(()),
        Variant::String(string) if string.is_null() => return Ok(()),
        Variant::Boolean(boolean) => Value::Boolean(*boolean),
        Variant::SByte(number) => Value::Integer((*number).into()),
        Variant::Byte(number) => Value::Integer((*number).into()),
        Variant::Int16(number) => Value::Integer((*number).into()),
        Variant::UInt16(number) => Value::Integer((*number).into()),
        Variant::Int32(number) => Value::Integer((*number).into()),
        Variant::UInt32(number) => Value::Integer((*number).into()),
        Variant::Int64(number) => Value::Integer((*number).into()),
        Variant::UInt64(number) => Value::Integer((*number).into()),
        Variant::Float(number) => Value::Number(crate::sources::widened(*number)),
        Variant::Double(number) => Value::Number(*number),
        Variant::String(string) => text(string),
        Variant::LocalizedText(localized) => text(&localized.text.as_ref()),
        Variant::DateTime(time) => text(&time.to_rfc3339()),
        Variant::Guid(guid) => text(guid),
        Variant::NodeId(node) => text(node),
        Variant::StatusCode(code) => text(&code.sub_code().name()),
        Variant::ByteString(bytes) => text(&bytes.as_base64()),
        Variant::Variant(inner) => return add(name, inner, fields),
        Variant::Array(array) => {
            let mut items = array.values.iter().enumerate();
            return items.try_for_each(|(index, item)| add(format_compact!("{name}.{index}"), item, fields));
        }
        _ => {
            let cause = format!("{name} is a structure, and no number, boolean or text; subscribe to its members");
            return Err(Refusal::new(Reason::WRONG_TYPE, cause));
        }
    };
    fields.push(Field::good(name, value));
    Ok(())
}
