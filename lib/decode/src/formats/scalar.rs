//! A payload that is one bare value, in JSON or not.

use gapless_model::Refusal;

use crate::{
    groups::Groups,
    json::{self, Kind, Tape},
    mapping::{Fields, Rule, Scope},
};

pub(crate) fn decode<'a>(
    rule: &'a Rule,
    tape: &mut Tape,
    scope: &mut Scope<'a>,
    groups: &mut Groups<'_, '_>,
) -> Result<(), Refusal> {
    let message = groups.message();
    // Firmware in C often sends the string's terminator too.
    let text = json::utf8(message.payload)?.trim_end_matches('\0').trim_ascii();
    if text.is_empty() || text.contains(char::is_control) {
        return Err(Refusal::malformed(
            "the payload is not one line of text: give its topic a mapping with a `format`",
        ));
    }
    rule.record(scope, groups, |scope| rule.time(scope, message), |fields| add(text, tape, fields))
}

fn add(text: &str, tape: &mut Tape, fields: &mut Fields<'_>) -> Result<(), Refusal> {
    match json::parse(text.as_bytes(), tape) {
        Ok(node) if node.kind() == Kind::Null => fields.add(None),
        Ok(node) if !node.is_container() => fields.add_written(node.text(), false, || node.value()),
        _ => {
            // A code such as 007 would lose its zeros as a number, though a padded 07.5 is still a measurement.
            let is_code = text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
            fields.add_written(text, !is_code, || Ok(None))
        }
    }
}
