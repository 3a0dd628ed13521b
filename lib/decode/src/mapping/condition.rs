//! Tests on a record, for `when` and `unless`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{path::Selector, scope::Scope};
use crate::glob;

/// What a text may be: a string with `*` wildcards, a number, a boolean, or a list of these.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Accepted {
    patterns: Vec<String>,
    numbers: Vec<f64>,
}

impl TryFrom<toml::Value> for Accepted {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let items = match value {
            toml::Value::Array(items) => items,
            one => vec![one],
        };
        let mut accepted = Self::default();
        for item in items {
            match item {
                toml::Value::String(pattern) => accepted.patterns.push(pattern),
                toml::Value::Boolean(boolean) => accepted.patterns.push(boolean.to_string()),
                toml::Value::Integer(integer) if integer.unsigned_abs() >= 1 << 53 => {
                    accepted.patterns.push(integer.to_string());
                }
                toml::Value::Integer(integer) => accepted.numbers.push(integer as f64),
                toml::Value::Float(number) => accepted.numbers.push(number),
                other => {
                    let found = other.type_str();
                    return Err(format!("expected text, a number or a boolean, not a {found}: quote a path with dots"));
                }
            }
        }
        Ok(accepted)
    }
}

impl Accepted {
    pub(super) fn includes(&self, text: &str) -> bool {
        glob::any(&self.patterns, text)
            || (!self.numbers.is_empty() && text.parse().is_ok_and(|number| self.numbers.contains(&number)))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Conditions(BTreeMap<Selector, Accepted>);

impl Conditions {
    /// Whether each condition holds.
    pub(super) fn test(&self, scope: &Scope<'_>) -> impl Iterator<Item = bool> {
        self.0.iter().map(|(path, accepted)| scope.find(path).is_some_and(|found| accepted.includes(found.text())))
    }
}
