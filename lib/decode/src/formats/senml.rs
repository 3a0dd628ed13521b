//! SenML in JSON (RFC 8428). A base field holds for its own record and all after it, until it is replaced.

use gapless_model::{NAME_BYTES_MAX, Reason, Refusal, Timestamp, Value};

use crate::{
    groups::Groups,
    json::{Kind, Node},
    mapping::{Fields, Rule, Scope},
    time::{self, Unit},
};

/// A time under 2^28 seconds counts from now.
const RELATIVE_BELOW_NANOS: i64 = (1 << 28) * 1_000_000_000;

#[derive(Default)]
struct Base<'a> {
    name: &'a str,
    unit: &'a str,
    time_nanos: i64,
    value: Option<Value>,
    sum: Option<Value>,
}

#[derive(Default)]
struct Record<'a> {
    name: &'a str,
    unit: Option<&'a str>,
    time_nanos: i64,
    value: Option<Value>,
    sum: Option<Value>,
}

pub(crate) fn decode<'a>(
    root: Node<'a>,
    rule: &'a Rule,
    scope: &mut Scope<'a>,
    groups: &mut Groups<'_, '_>,
) -> Result<(), Refusal> {
    if root.kind() != Kind::Array {
        return Err(Refusal::malformed("a SenML pack is a JSON array of records"));
    }
    let mut base = Base::default();
    for node in root.children() {
        // A faulty base would misplace every later record, so it refuses the pack.
        base.update(node)?;
        match Record::read(node) {
            Ok(record) => scope.nested(|scope| add(record, &base, rule, scope, groups))?,
            Err(refusal) => groups.refuse(refusal)?,
        }
    }
    Ok(())
}

fn add<'a>(
    record: Record<'_>,
    base: &Base<'_>,
    rule: &'a Rule,
    scope: &mut Scope<'a>,
    groups: &mut Groups<'_, '_>,
) -> Result<(), Refusal> {
    let message = groups.message();
    let unit = record.unit.unwrap_or(base.unit);
    scope.capture("device", or_else(base.name.trim_end_matches([':', '/']), message.topic));
    // Where the base name is the whole name, only units tell the values apart.
    scope.capture("name", or_else(record.name, or_else(unit, "value")));
    scope.capture("unit", unit);
    let nanos = base.time_nanos.saturating_add(record.time_nanos);
    // A small base time above zero is no forecast: it is a clock that was never set, and is refused as one.
    let time = if nanos < RELATIVE_BELOW_NANOS && base.time_nanos <= 0 {
        rule.clock.choose(None, nanos, message)
    } else {
        rule.clock.choose(Some(Ok(Timestamp(nanos))), 0, message)
    };
    let add_values = |fields: &mut Fields<'_>| {
        let has_value = record.value.is_some();
        fields.add(record.value.map(|value| plus(value, &base.value)))?;
        match record.sum.map(|sum| plus(sum, &base.sum)) {
            Some(sum) if has_value => fields.under("sum", |fields| fields.add(Some(sum))),
            sum => fields.add(sum),
        }
    };
    rule.record(scope, groups, |_| time, add_values)
}

fn or_else<'a>(text: &'a str, fallback: &'a str) -> &'a str {
    if text.is_empty() { fallback } else { text }
}

/// Whole numbers are added exactly.
fn plus(value: Value, base: &Option<Value>) -> Value {
    let parts = |value: &Value| match *value {
        Value::Integer(integer) => Some((integer as f64, Some(integer))),
        Value::Number(number) => {
            Some((number, (number.fract() == 0.0 && number.abs() < 1e19).then_some(number as i128)))
        }
        Value::Boolean(_) | Value::Text(_) => None,
    };
    match (parts(&value), base.as_ref().and_then(parts)) {
        (Some((_, Some(a))), Some((_, Some(b)))) => Value::Integer(a + b),
        (Some((a, _)), Some((b, _))) => Value::Number(a + b),
        _ => value,
    }
}

impl<'a> Base<'a> {
    fn update(&mut self, node: Node<'a>) -> Result<(), Refusal> {
        for member in members(node) {
            match member.key() {
                "bn" => self.name = name(member)?,
                "bu" => self.unit = name(member)?,
                "bt" => self.time_nanos = nanos(member)?,
                "bv" => self.value = of_kind(member, Kind::Number)?.value()?,
                "bs" => self.sum = of_kind(member, Kind::Number)?.value()?,
                key if key.ends_with('_') => {
                    return Err(Refusal::malformed(format!("the SenML field {key:?} must be understood, and is not")));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl<'a> Record<'a> {
    fn read(node: Node<'a>) -> Result<Self, Refusal> {
        if node.kind() != Kind::Object {
            return Err(Refusal::malformed("a SenML record is a JSON object"));
        }
        let mut record = Self::default();
        for member in members(node) {
            match member.key() {
                "n" => record.name = name(member)?,
                "u" => record.unit = Some(name(member)?),
                "t" => record.time_nanos = nanos(member)?,
                "v" => record.value = of_kind(member, Kind::Number)?.value()?,
                "vb" => record.value = of_kind(member, Kind::Boolean)?.value()?,
                "vs" | "vd" => record.value = of_kind(member, Kind::Text)?.value()?,
                "s" => record.sum = of_kind(member, Kind::Number)?.value()?,
                _ => {}
            }
        }
        Ok(record)
    }
}

fn members(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    node.children().filter(|member| member.kind() != Kind::Null)
}

fn of_kind(member: Node<'_>, kind: Kind) -> Result<Node<'_>, Refusal> {
    if member.kind() == kind {
        return Ok(member);
    }
    let cause = format!("the SenML field `{}` must be of type {kind:?}, not {:?}", member.key(), member.kind());
    Err(Refusal::new(Reason::WRONG_TYPE, cause))
}

fn name(member: Node<'_>) -> Result<&str, Refusal> {
    match of_kind(member, Kind::Text)?.text() {
        text if text.len() > NAME_BYTES_MAX => Err(Refusal::too_large("bytes in a name", text.len(), NAME_BYTES_MAX)),
        text => Ok(text),
    }
}

fn nanos(member: Node<'_>) -> Result<i64, Refusal> {
    Ok(time::from_epoch(of_kind(member, Kind::Number)?.text(), Some(Unit::Seconds))?.0)
}
