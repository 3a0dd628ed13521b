//! Topic patterns: MQTT filters whose wildcards can have names.

use std::str::FromStr;

use compact_str::CompactString;

use super::path::capture_name;

#[derive(Clone, Debug)]
enum Level {
    Exact(CompactString),
    /// `+` or `{name}`.
    One(Option<CompactString>),
}

#[derive(Clone, Debug)]
pub(crate) struct TopicPattern {
    head: Vec<Level>,
    /// `#` or `{name#}`.
    many: Option<Option<CompactString>>,
    tail: Vec<Level>,
}

impl FromStr for TopicPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the topic is empty: `#` takes every topic".into());
        }
        let mut pattern = Self { head: Vec::new(), many: None, tail: Vec::new() };
        for level in text.split('/') {
            let braced = level.strip_prefix('{').and_then(|level| level.strip_suffix('}'));
            let many = braced.and_then(|name| name.strip_suffix('#'));
            if level == "#" || many.is_some() {
                if pattern.many.replace(many.map(capture_name).transpose()?).is_some() {
                    return Err(format!("{text:?} has more than one `#`"));
                }
                continue;
            }
            let level = match braced {
                Some(name) => Level::One(Some(capture_name(name)?)),
                None if level == "+" => Level::One(None),
                None if level.contains(['+', '#', '{', '}']) => {
                    return Err(format!("a wildcard must be a whole level, unlike {level:?}: `split` can cut one up"));
                }
                None => Level::Exact(level.into()),
            };
            if pattern.many.is_some() { &mut pattern.tail } else { &mut pattern.head }.push(level);
        }
        Ok(pattern)
    }
}

impl TopicPattern {
    pub(super) fn matches(&self, topic: &str) -> bool {
        self.capture(topic, |_, _| ()).is_some()
    }

    /// Reports each named level. If the answer is `None`, the topic does not match and the reports mean nothing.
    pub(super) fn capture<'a>(&'a self, topic: &'a str, mut found: impl FnMut(&'a str, &'a str)) -> Option<()> {
        let mut take = |level: &'a Level, text: &'a str| match level {
            Level::Exact(exact) => (exact == text).then_some(()),
            Level::One(name) => {
                name.iter().for_each(|name| found(name, text));
                Some(())
            }
        };
        // Levels are short, so a plain scan beats the setup of a vectorised search.
        let is_slash = |byte| byte == b'/';
        let mut rest = Some(topic);
        for level in &self.head {
            let text = rest?;
            let slash = text.bytes().position(is_slash);
            take(level, slash.map_or(text, |slash| &text[..slash]))?;
            rest = slash.map(|slash| &text[slash + 1..]);
        }
        for level in self.tail.iter().rev() {
            let text = rest?;
            let slash = text.bytes().rposition(is_slash);
            take(level, slash.map_or(text, |slash| &text[slash + 1..]))?;
            rest = slash.map(|slash| &text[..slash]);
        }
        match &self.many {
            None if rest.is_some() => return None,
            Some(Some(name)) => found(name, rest?),
            None | Some(None) => {}
        }
        Some(())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let levels = self.head.iter().chain(&self.tail).filter_map(|level| match level {
            Level::One(name) => name.as_deref(),
            Level::Exact(_) => None,
        });
        levels.chain(self.many.as_ref().and_then(Option::as_deref))
    }

    fn filter(&self) -> Vec<&str> {
        let head = self.head.iter().map(|level| match level {
            Level::Exact(exact) => exact.as_str(),
            Level::One(_) => "+",
        });
        head.chain(self.many.as_ref().map(|_| "#")).collect()
    }
}

/// MQTT filters for these patterns, without any that another covers: a broker may deliver once for each that matches.
pub(crate) fn filters<'a>(patterns: impl Iterator<Item = &'a TopicPattern>) -> Vec<String> {
    let mut kept: Vec<Vec<&str>> = Vec::new();
    for filter in patterns.map(TopicPattern::filter) {
        if !kept.iter().any(|wider| covers(wider, &filter)) {
            kept.retain(|narrower| !covers(&filter, narrower));
            kept.push(filter);
        }
    }
    kept.iter().map(|filter| filter.join("/")).collect()
}

fn covers(wider: &[&str], narrower: &[&str]) -> bool {
    match (wider, narrower) {
        ([], []) | (["#"], _) => true,
        ([wide, wider @ ..], [narrow, narrower @ ..]) => {
            (wide == narrow || (*wide == "+" && *narrow != "#")) && covers(wider, narrower)
        }
        _ => false,
    }
}
