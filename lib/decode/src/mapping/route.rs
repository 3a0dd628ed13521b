//! A mapping made ready for use: its preset and parts resolved, and its keys checked against each other.

use serde::Deserialize;

use super::{Mapping, listed, rule::Rule, scope::Scope, topic::TopicPattern};

/// Keys that concern the whole message, and so cannot be in a part.
const MESSAGE_KEYS: [&str; 6] = ["preset", "topic", "ignore", "namespace", "format", "part"];
/// Keys that lead into a JSON payload.
const JSON_KEYS: [&str; 3] = ["part", "each", "values"];
/// Keys that say where the time is.
const TIME_KEYS: [&str; 4] = ["time", "time_format", "time_offset", "time_step"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    #[default]
    Json,
    Scalar,
    JsonOrScalar,
    Influx,
    Senml,
    Sparkplug,
}

impl Format {
    /// The captures that the format gives each record.
    pub(super) fn captures(self) -> &'static [&'static str] {
        match self {
            Self::Json | Self::Scalar | Self::JsonOrScalar => &[],
            Self::Influx => &["measurement"],
            Self::Senml | Self::Sparkplug => &["device", "name"],
        }
    }

    pub(super) fn needs_time_path(self) -> bool {
        matches!(self, Self::Json | Self::Scalar | Self::JsonOrScalar)
    }
}

#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) topics: Vec<TopicPattern>,
    ignore: Vec<TopicPattern>,
    namespace: Vec<TopicPattern>,
    pub(crate) format: Format,
    /// One for each part, or just the one. Never empty.
    pub(crate) rules: Vec<Rule>,
}

impl Route {
    pub(crate) fn new(written: &Mapping) -> Result<Self, String> {
        let Some(preset) = &written.preset else { return Self::from_whole(written.clone()) };
        let mut whole = written.over(&preset.mapping);
        if written.topic.is_some() {
            // The preset's namespace goes with its topics.
            whole.namespace.clone_from(&written.namespace);
        }
        let in_preset = |cause| format!("with the preset {}, {cause}", preset.name);
        let route = Self::from_whole(whole).map_err(in_preset)?;
        let mut expected = preset.mapping.topic.iter().flat_map(|topics| &topics.0).flat_map(TopicPattern::names);
        let is_lost = |name: &&str| {
            route.rules.iter().any(|rule| rule.needs(name))
                && route.topics.iter().any(|topic| topic.names().all(|captured| captured != *name))
        };
        match expected.find(is_lost) {
            Some(name) => Err(in_preset(format!("`topic` must capture {{{name}}}"))),
            None => Ok(route),
        }
    }

    fn from_whole(mut whole: Mapping) -> Result<Self, String> {
        let format = whole.format.unwrap_or_default();
        let is_json = matches!(format, Format::Json | Format::JsonOrScalar);
        let is_foreign = |key: &&str| {
            (!is_json && JSON_KEYS.contains(key)) || (!format.needs_time_path() && TIME_KEYS.contains(key))
        };
        if let Some(key) = whole.keys_set().find(is_foreign) {
            return Err(format!("`{key}` has no meaning in this `format`: remove it"));
        }
        if whole.topic.as_ref().is_none_or(|topics| topics.0.is_empty()) {
            return Err("it needs a `topic`, or a `preset` that has one".into());
        }
        let parts = whole.part.take().filter(|parts| !parts.is_empty()).unwrap_or_else(|| vec![Mapping::default()]);
        if let Some(key) = parts.iter().flat_map(Mapping::keys_set).find(|key| MESSAGE_KEYS.contains(key)) {
            return Err(format!("`{key}` cannot be in a part: move it above the first [[mapping.part]]"));
        }
        Ok(Self {
            rules: parts.iter().map(|part| Rule::new(part.over(&whole), format)).collect::<Result<_, _>>()?,
            topics: listed(whole.topic),
            ignore: listed(whole.ignore),
            namespace: listed(whole.namespace),
            format,
        })
    }

    /// The pattern by which it takes this topic, if it does.
    pub(crate) fn takes(&self, topic: &str) -> Option<&TopicPattern> {
        let pattern = self.topics.iter().find(|pattern| pattern.matches(topic))?;
        (!self.ignore.iter().any(|ignored| ignored.matches(topic))).then_some(pattern)
    }

    /// Whether the topic belongs to its source, as telemetry or not.
    pub(crate) fn owns(&self, topic: &str) -> bool {
        self.topics.iter().chain(&self.namespace).any(|pattern| pattern.matches(topic))
    }
}

impl<'a> Scope<'a> {
    /// Adds the captures of a topic that matches the pattern.
    pub(crate) fn capture_topic(&mut self, pattern: &'a TopicPattern, topic: &'a str) {
        pattern.capture(topic, |name, text| self.capture(name, text));
    }
}
