//! How one record gets its device, time and values, whatever format it came in.

use std::{borrow::Cow, collections::BTreeMap};

use compact_str::CompactString;
use gapless_model::{Field, Message, Quality, Reason, Refusal, Timestamp};

use super::{
    Format, Mapping,
    condition::Conditions,
    listed,
    path::{Each, Selector},
    quality::QualityCodes,
    scope::{Found, Scope},
    template::{Source, Split, Template},
    values::{Fields, ValueRules},
};
use crate::{
    clock::{ArrivalTime, Clock, When},
    groups::Groups,
    output::Identity,
    time::{self, Unit},
};

#[derive(Debug)]
pub(crate) struct Rule {
    pub(super) each: Each,
    split: BTreeMap<Selector, Split>,
    when: Conditions,
    unless: Conditions,
    device: Template,
    message_id: Option<Source>,
    time: Option<Source>,
    time_offset: Option<Source>,
    time_step: Option<Source>,
    offset_unit: Unit,
    pub(crate) clock: Clock,
    name: Option<Template>,
    pub(super) values: Vec<Selector>,
    value_rules: ValueRules,
    quality: Option<Source>,
    quality_codes: QualityCodes,
}

impl Rule {
    pub(super) fn new(mapping: Mapping, format: Format) -> Result<Self, String> {
        let topics = mapping.topic.iter().flat_map(|topics| &topics.0);
        let splits = mapping.split.iter().flat_map(BTreeMap::values);
        let captures: Vec<&str> = (topics.flat_map(|topic| topic.names()))
            .chain(mapping.each.iter().flat_map(Each::names))
            .chain(splits.flat_map(Split::names))
            .chain(format.captures().iter().copied())
            .collect();
        let capture = |name| captures.contains(&name).then(|| format!("{{{name}}}").parse()).transpose();
        let device = mapping.device.or(capture("device")?).ok_or(
            "nothing names the device: set `device` (--device on the command line), or capture {device} in the topic",
        )?;
        let name = mapping.name.or(capture("name")?).or(capture("measurement")?);
        if mapping.time.is_none() && format.needs_time_path() && mapping.arrival_time == Some(ArrivalTime::Never) {
            return Err("`arrival_time` is \"never\", so `time` must say where the time is".into());
        }
        let arrival_time = if mapping.time.is_some() { ArrivalTime::Never } else { ArrivalTime::IfMissing };
        Ok(Self {
            each: mapping.each.unwrap_or(Each(vec![Vec::new()])),
            split: mapping.split.unwrap_or_default(),
            when: mapping.when.unwrap_or_default(),
            unless: mapping.unless.unwrap_or_default(),
            device,
            message_id: mapping.message_id,
            time: mapping.time,
            time_offset: mapping.time_offset,
            time_step: mapping.time_step,
            offset_unit: mapping.offset_unit.or(mapping.time_unit).unwrap_or(Unit::Seconds),
            clock: Clock {
                unit: mapping.time_unit,
                format: mapping.time_format.map(|format| format.0),
                zone: mapping.timezone.map(|zone| zone.0),
                arrival_time: mapping.arrival_time.unwrap_or(arrival_time),
            },
            name,
            values: mapping.values.map_or(vec!["@".parse()?], |values| values.0),
            value_rules: ValueRules {
                include: listed(mapping.include),
                exclude: listed(mapping.exclude),
                rename: mapping.rename.unwrap_or_default(),
                as_number: listed(mapping.as_number),
                as_text: listed(mapping.as_text),
                absent: listed(mapping.absent),
            },
            quality: mapping.quality,
            quality_codes: mapping.quality_codes.unwrap_or_default(),
        })
    }

    /// Whether the device or the name cannot be made without this capture.
    pub(super) fn needs(&self, capture: &str) -> bool {
        self.device.needs(capture) || self.name.as_ref().is_some_and(|name| name.needs(capture))
    }

    /// Makes the captures of `split`, and tests `when` and `unless`.
    pub(super) fn admits<'a>(&'a self, scope: &mut Scope<'a>) -> Result<bool, Refusal> {
        let mut misfit = None;
        for (source, split) in &self.split {
            let Some(found) = scope.find(source) else { continue };
            scope.mark_used(found);
            let text = CompactString::from(found.text());
            if split.apply(&text, scope).is_none() {
                misfit = Some(Refusal::malformed(format!("`{source}` is {text:?}, which does not fit its `split`")));
            }
        }
        let admitted = self.when.test(scope).all(|holds| holds) && !self.unless.test(scope).any(|holds| holds);
        misfit.filter(|_| admitted).map_or(Ok(admitted), Err)
    }

    /// Adds a record whose format gives its time and values. An error ends the message.
    pub(crate) fn record<'a>(
        &'a self,
        scope: &mut Scope<'a>,
        groups: &mut Groups<'_, '_>,
        time: impl FnOnce(&Scope<'_>) -> Result<When, Refusal>,
        add_values: impl FnOnce(&mut Fields<'_>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        match self.admits(scope) {
            Ok(true) => groups.add(self.identity(scope, time(scope)), self.fields(scope, add_values)),
            Ok(false) => groups.skip(),
            Err(refusal) => groups.refuse(refusal),
        }
    }

    pub(super) fn identity(&self, scope: &Scope<'_>, time: Result<When, Refusal>) -> Result<Identity, Refusal> {
        let device = self.device.fill(scope)?.ok_or_else(|| {
            Refusal::new(Reason::NO_DEVICE, format!("the message has nothing for the device, `{}`", self.device))
        })?;
        Ok(Identity {
            device: device.parse()?,
            time: time?,
            message_id: fill(&self.message_id, scope)?.map(Into::into),
        })
    }

    /// The time that `time`, `time_offset` and `time_step` give.
    pub(crate) fn time(&self, scope: &Scope<'_>, message: &Message<'_>) -> Result<When, Refusal> {
        let nanos = |text: Cow<'_, str>| time::from_epoch(&text, Some(self.offset_unit)).map(|span| span.0);
        let mut offset = fill(&self.time_offset, scope)?.map_or(Ok(0), nanos)?;
        if let Some(Source(step)) = &self.time_step {
            let missing = || Refusal::malformed(format!("the message has nothing for the time step, `{step}`"));
            let step = nanos(step.fill(scope)?.ok_or_else(missing)?)?;
            offset = offset.saturating_add(step.saturating_mul(scope.position as i64));
        }
        let source = fill(&self.time, scope).transpose().map(|text| {
            let time = self.clock.read(&text?, message)?;
            Ok(Timestamp(time.0.saturating_add(offset)))
        });
        self.clock.choose(source, offset, message)
    }

    pub(super) fn fields(
        &self,
        scope: &Scope<'_>,
        add_values: impl FnOnce(&mut Fields<'_>) -> Result<(), Refusal>,
    ) -> Result<Vec<Field>, Refusal> {
        let missing = |name| Refusal::malformed(format!("the message has nothing for the value's name, `{name}`"));
        let name = self.name.as_ref().map(|name| name.fill(scope)?.ok_or_else(|| missing(name))).transpose()?;
        let quality = fill(&self.quality, scope)?.map_or(Ok(Quality::Good), |code| self.quality_codes.read(&code))?;
        let mut fields = Fields::new(&self.value_rules, name.as_deref().unwrap_or_default(), quality);
        if fields.is_excluded() {
            return Ok(Vec::new());
        }
        add_values(&mut fields)?;
        fields.finish()
    }

    /// Adds what the `values` paths lead to. What one path has taken, a later one passes over.
    pub(super) fn add_json_values(&self, scope: &Scope<'_>, fields: &mut Fields<'_>) -> Result<(), Refusal> {
        for selector in &self.values {
            let Some(found) = scope.find(selector) else { continue };
            match found {
                Found::Node(node) => fields.add_selected(node, selector, scope)?,
                Found::Text(text) => fields.add_written(text, false, || Ok(None))?,
            }
            scope.mark_used(found);
        }
        Ok(())
    }

    /// Whether the record has the shape that the rule expects: a place for its values, or a word on their quality.
    pub(super) fn fits(&self, scope: &Scope<'_>) -> bool {
        self.values.is_empty()
            || self.values.iter().any(|selector| scope.reaches(selector))
            || !matches!(fill(&self.quality, scope), Ok(None))
    }
}

fn fill<'s>(source: &'s Option<Source>, scope: &'s Scope<'_>) -> Result<Option<Cow<'s, str>>, Refusal> {
    source.as_ref().map_or(Ok(None), |source| source.0.fill(scope))
}
