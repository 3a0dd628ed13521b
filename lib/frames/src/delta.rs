//! Numbers as one-byte differences.
//! A delta is from a *base* that its status names by id, never from "the last one". A receiver that lacks the base
//! refuses the status, so a lost frame cannot yield a wrong value.

use crate::tlv::{Item, Items, Value, Writer, width};

/// The longest status that may be a base.
pub const BASE_BYTES_MAX: usize = 128;

/// A status that others are deltas from.
pub type Base = Writer<BASE_BYTES_MAX>;

/// The item as a delta, if that is shorter. `None` for a long number that is too far from the base's.
pub fn shorten<'a>((tag, value): Item<'a>, base: Items<'_>) -> Option<Item<'a>> {
    match (value, base.get(tag)) {
        (Value::Number(digits, _), _) if width(digits) <= 1 => Some((tag, value)),
        (Value::Number(digits, places), Some(Value::Number(from, same))) if places == same => {
            Some((tag, Value::Delta(digits.checked_sub(from)?.try_into().ok()?)))
        }
        (Value::Number(..), _) => None,
        _ => Some((tag, value)),
    }
}

/// The item in full. `None` for a delta that the base has no number for.
pub fn restore<'a>((tag, value): Item<'a>, base: Items<'_>) -> Option<Item<'a>> {
    let Value::Delta(delta) = value else { return Some((tag, value)) };
    let Value::Number(from, places) = base.get(tag)? else { return None };
    Some((tag, Value::Number(from.checked_add(delta.into())?, places)))
}
