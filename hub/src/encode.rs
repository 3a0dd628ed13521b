//! A command as messages, in the words of the node that it goes to.
//! An argument goes exactly as it was written, or the command fails: nothing is rounded.

use std::collections::BTreeMap;

use gapless_commands::Order;
use gapless_frames::{
    MESSAGE_BYTES_MAX,
    tlv::{Item, PLACES_MAX, Value, Writer, integer, tag},
};
use serde_json::value::RawValue;

use crate::session::Session;

type Message = Writer<MESSAGE_BYTES_MAX>;

/// As few messages as the node's room allows. What the units share is written once in each.
pub(crate) fn messages(order: &Order, units: &[&str], session: &Session) -> Result<Vec<Vec<u8>>, String> {
    let too_long = || format!("it is longer than the {} bytes that {} takes", session.room, session.name);
    let word = |word: &str| {
        let place = session.words.iter().position(|known| known == word);
        place.map(|place| place as u8).ok_or_else(|| format!("{word:?} is not among the words of {}", session.name))
    };
    let bytes = |item: Item<'_>| Message::of([item]).map(|it| it.bytes().to_vec()).map_err(|_| too_long());
    let arguments: BTreeMap<String, &RawValue> =
        serde_json::from_str(&order.arguments).map_err(|error| error.to_string())?;
    let mut shared = bytes(integer(word(&order.name)?, order.id.0.0))?;
    for (name, json) in arguments {
        let text = serde_json::from_str::<String>(json.get());
        let value = match (json.get(), &text) {
            (_, Ok(text)) => Some(Value::Text(text)),
            ("true" | "false", _) => Some(Value::Boolean(json.get() == "true")),
            (json, _) => number(json),
        };
        let kinds = "text, true, false, or a number of at most 18 digits and 9 decimal places";
        shared.extend(bytes((word(&name)?, value.ok_or_else(|| format!("{name:?} must be {kinds}"))?))?);
    }
    let mut messages = vec![];
    for unit in units {
        let named = if units == [""] { vec![] } else { bytes((tag::UNIT, Value::Text(unit)))? };
        let fits = |message: &Vec<u8>| message.len() + named.len() <= session.room;
        match messages.last_mut().filter(|last| fits(last)) {
            Some(last) => last.extend(named),
            None if fits(&shared) => messages.push([&shared[..], &named].concat()),
            None => return Err(too_long()),
        }
    }
    Ok(messages)
}

/// A JSON number, with as few decimal places as hold it.
fn number(json: &str) -> Option<Value<'static>> {
    let (decimal, exponent) = json.split_once(['e', 'E']).unwrap_or((json, "0"));
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    let mut digits: i128 = [whole, fraction].concat().parse().ok()?;
    let mut places = fraction.len() as i64 - i64::from(exponent.parse::<i16>().ok()?);
    while places > 0 && digits % 10 == 0 {
        (digits, places) = (digits / 10, places - 1);
    }
    let digits = digits.checked_mul(10_i128.checked_pow((-places).max(0) as u32)?)?.try_into().ok()?;
    Some(Value::Number(digits, u8::try_from(places.max(0)).ok().filter(|places| *places <= PLACES_MAX)?))
}
