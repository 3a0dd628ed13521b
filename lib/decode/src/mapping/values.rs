//! Which of a record's values are kept, and under what names and types.

use std::collections::BTreeMap;

use compact_str::{CompactString, ToCompactString};
use gapless_model::{FIELDS_MAX, Field, NAME_BYTES_MAX, Quality, Refusal, Value};

use super::{path::Selector, scope::Scope};
use crate::{
    glob,
    json::{Kind, Node},
};

/// The name of a value that nothing names.
const UNNAMED: &str = "value";

#[derive(Debug)]
pub(super) struct ValueRules {
    pub(super) include: Vec<String>,
    pub(super) exclude: Vec<String>,
    pub(super) rename: BTreeMap<CompactString, CompactString>,
    pub(super) as_number: Vec<String>,
    pub(super) as_text: Vec<String>,
    pub(super) absent: Vec<String>,
}

/// One record's fields, as they are gathered.
pub(crate) struct Fields<'a> {
    rules: &'a ValueRules,
    /// The record's name, and then the keys that lead to the value at hand.
    name: CompactString,
    record_name_bytes: usize,
    quality: Quality,
    fields: Vec<Field>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(rules: &'a ValueRules, name: &str, quality: Quality) -> Self {
        Self { rules, name: name.into(), record_name_bytes: name.len(), quality, fields: Vec::new() }
    }

    /// Runs `inner` with `key` added to the name, unless that name is excluded.
    pub(crate) fn under(
        &mut self,
        key: &str,
        inner: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let outer = self.name.len();
        let bytes = outer + usize::from(outer > 0) + key.len();
        if bytes > NAME_BYTES_MAX {
            return Err(Refusal::too_large("bytes in a value's name", bytes, NAME_BYTES_MAX));
        }
        if outer > 0 {
            self.name.push('.');
        }
        self.name.push_str(key);
        if !self.is_excluded() {
            inner(self)?;
        }
        self.name.truncate(outer);
        Ok(())
    }

    /// A pattern may give the whole name, or only the keys after the record's name.
    pub(crate) fn is_excluded(&self) -> bool {
        let keys = || self.name.get(self.record_name_bytes + 1..).filter(|_| self.record_name_bytes > 0);
        let exclude = &self.rules.exclude;
        !exclude.is_empty() && (glob::any(exclude, &self.name) || keys().is_some_and(|keys| glob::any(exclude, keys)))
    }

    pub(crate) fn set_quality(&mut self, quality: Quality) {
        self.quality = quality;
    }

    /// Adds a value whose format has settled its type, or the lack of one.
    pub(crate) fn add(&mut self, value: Option<Value>) -> Result<(), Refusal> {
        match value {
            Some(Value::Text(text)) => self.add_written(&text, false, || Ok(None)),
            Some(value) if !(self.rules.absent.is_empty() && self.rules.as_text.is_empty()) => {
                self.add_written(&value.to_compact_string(), false, || Ok(Some(value)))
            }
            value => self.push(value),
        }
    }

    /// Adds a value from its text. Unless a rule says otherwise it is what `typed` makes of it, or else a number if
    /// it may be one and reads as one, or else that text.
    pub(crate) fn add_written(
        &mut self,
        text: &str,
        may_be_number: bool,
        typed: impl FnOnce() -> Result<Option<Value>, Refusal>,
    ) -> Result<(), Refusal> {
        if !self.is_included() {
            return Ok(());
        }
        if self.rules.absent.iter().any(|absent| absent.eq_ignore_ascii_case(text)) {
            return self.push(None);
        }
        let mut value = None;
        if !glob::any(&self.rules.as_text, self.name_or_default()) {
            value = typed()?;
            if value.is_none() && (may_be_number || glob::any(&self.rules.as_number, self.name_or_default())) {
                value = Value::parse_number(text.trim_ascii()).transpose()?;
            }
        }
        self.push(Some(value.unwrap_or_else(|| Value::Text(text.into()))))
    }

    /// Adds a node's values, joining nested keys and positions with dots.
    pub(super) fn add_node(&mut self, node: Node<'_>, scope: &Scope<'_>) -> Result<(), Refusal> {
        match node.kind() {
            Kind::Null => self.push(None),
            Kind::Text => self.add_written(node.text(), false, || Ok(None)),
            Kind::Number | Kind::Boolean => self.add_written(node.text(), false, || node.value()),
            Kind::Object | Kind::Array => {
                self.fields.reserve(node.children().len().min(FIELDS_MAX));
                for (position, child) in node.children().enumerate().filter(|(_, child)| !scope.is_used(*child)) {
                    scope.spend(1 + self.name.len() + child.key().len() + child.text().len());
                    let add = |fields: &mut Self| fields.add_node(child, scope);
                    match node.kind() {
                        Kind::Array => self.under(&position.to_compact_string(), add)?,
                        _ => self.under(child.key(), add)?,
                    }
                }
                Ok(())
            }
        }
    }

    /// Adds what a `values` path leads to. With no name for the record, only an object's keys name themselves.
    pub(super) fn add_selected(
        &mut self,
        node: Node<'_>,
        selector: &Selector,
        scope: &Scope<'_>,
    ) -> Result<(), Refusal> {
        if node.kind() == Kind::Object || !self.name.is_empty() {
            return self.add_node(node, scope);
        }
        let key = Some(node.key()).filter(|key| !key.is_empty()).or_else(|| selector.last_key());
        self.under(key.unwrap_or(UNNAMED), |fields| fields.add_node(node, scope))
    }

    /// A named record with no value still says that its read failed.
    pub(super) fn finish(mut self) -> Result<Vec<Field>, Refusal> {
        if self.fields.is_empty() && !self.name.is_empty() {
            self.push(None)?;
        }
        Ok(self.fields)
    }

    fn name_or_default(&self) -> &str {
        if self.name.is_empty() { UNNAMED } else { &self.name }
    }

    fn is_included(&self) -> bool {
        self.rules.include.is_empty() || glob::any(&self.rules.include, self.name_or_default())
    }

    fn push(&mut self, value: Option<Value>) -> Result<(), Refusal> {
        if (value.is_none() && self.quality == Quality::Good) || !self.is_included() {
            return Ok(());
        }
        if self.fields.len() == FIELDS_MAX {
            return Err(Refusal::too_large("or more values in one reading", FIELDS_MAX + 1, FIELDS_MAX));
        }
        let name = self.name_or_default();
        let name = self.rules.rename.get(name).map_or(name, CompactString::as_str).into();
        self.fields.push(Field { name, value, quality: self.quality });
        Ok(())
    }
}
