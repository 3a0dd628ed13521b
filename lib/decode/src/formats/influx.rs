//! InfluxDB line protocol. Each line is a record, whose tags are captures.

use compact_str::ToCompactString;
use gapless_model::{FIELDS_MAX, Refusal, Value};
use influxdb_line_protocol::{FieldValue, ParsedLine, parse_lines, split_lines};

use crate::{
    groups::Groups,
    json,
    mapping::{Fields, Rule, Scope},
    time::{self, Unit},
};

/// The most tags on one line.
const TAGS_MAX: usize = 256;

pub(crate) fn decode(rule: &Rule, scope: &Scope<'_>, groups: &mut Groups<'_, '_>) -> Result<(), Refusal> {
    for (index, text) in split_lines(json::utf8(groups.message().payload)?).enumerate() {
        let text = text.trim_ascii_end();
        // Checked before parsing, which takes some forty times the line's size in memory.
        if text.len() > 4 * FIELDS_MAX {
            let pairs = text.bytes().filter(|byte| *byte == b'=').count();
            if pairs > FIELDS_MAX + TAGS_MAX {
                groups.refuse(Refusal::too_large("tags and fields on one line", pairs, FIELDS_MAX + TAGS_MAX))?;
                continue;
            }
        }
        match parse_lines(text).next() {
            Some(Ok(line)) => add_line(&line, rule, scope, groups)?,
            Some(Err(error)) => groups.refuse(Refusal::malformed(format!("line {}: {error}", index + 1)))?,
            None => {}
        }
    }
    Ok(())
}

fn add_line(line: &ParsedLine<'_>, rule: &Rule, scope: &Scope<'_>, groups: &mut Groups<'_, '_>) -> Result<(), Refusal> {
    let tags = line.series.tag_set.as_deref().unwrap_or_default();
    if tags.len() > TAGS_MAX {
        return groups.refuse(Refusal::too_large("tags on one line", tags.len(), TAGS_MAX));
    }
    let mut scope = scope.fork();
    scope.capture("measurement", line.series.measurement.as_str());
    for (key, value) in tags {
        scope.capture(key.as_str(), value.as_str());
    }
    let unit = rule.clock.unit.or(Some(Unit::Nanos));
    let source = line.timestamp.map(|count| time::from_epoch(&count.to_compact_string(), unit));
    let time = rule.clock.choose(source, 0, groups.message());
    let add_values = |fields: &mut Fields<'_>| {
        line.field_set.iter().try_for_each(|(key, value)| fields.under(key, |fields| fields.add(Some(typed(value)))))
    };
    rule.record(&mut scope, groups, |_| time, add_values)
}

fn typed(value: &FieldValue<'_>) -> Value {
    match value {
        FieldValue::I64(integer) => Value::Integer((*integer).into()),
        FieldValue::U64(integer) => Value::Integer((*integer).into()),
        FieldValue::F64(number) => Value::Number(*number),
        FieldValue::String(text) => Value::Text(text.as_str().into()),
        FieldValue::Boolean(boolean) => Value::Boolean(*boolean),
    }
}
