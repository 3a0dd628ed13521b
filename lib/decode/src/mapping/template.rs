//! Text with holes: filled to make a name, or matched to take one apart.

use std::{borrow::Cow, fmt, str::FromStr};

use compact_str::CompactString;
use gapless_model::{NAME_BYTES_MAX, Refusal};

use super::{
    path::{Selector, Start, capture_name, split_unquoted},
    scope::{Found, Scope},
};

/// Text in which `{path}` stands for what the path leads to, and a doubled brace for itself.
#[derive(Clone, Debug)]
pub(super) struct Template {
    head: String,
    /// Each hole, and the text after it.
    holes: Vec<(Selector, String)>,
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut template, mut rest) = (Self::fixed(""), text);
        while let Some(next) = rest.chars().next() {
            let literal = template.holes.last_mut().map_or(&mut template.head, |(_, after)| after);
            if rest.starts_with("{{") || rest.starts_with("}}") {
                literal.push(next);
                rest = &rest[2..];
            } else if next == '{' {
                let (hole, after) =
                    split_unquoted(&rest[1..], '}').ok_or(format!("a `{{` in {text:?} is not closed"))?;
                template.holes.push((hole.parse()?, String::new()));
                rest = after;
            } else if next == '}' {
                return Err(format!("a `}}` in {text:?} closes nothing: write `}}}}` for the character"));
            } else {
                literal.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        Ok(template)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.head)?;
        self.holes.iter().try_for_each(|(hole, after)| write!(f, "{{{hole}}}{after}"))
    }
}

impl Template {
    pub(super) fn fixed(text: &str) -> Self {
        Self { head: text.into(), holes: Vec::new() }
    }

    /// Whether a hole has no other way to be filled than a capture or key of this name.
    pub(super) fn needs(&self, name: &str) -> bool {
        self.holes.iter().any(|(hole, _)| matches!(&hole.paths[..], [path] if path.start == Start::Word(name.into())))
    }

    /// The filled text, or `None` if a hole's path leads nowhere.
    pub(super) fn fill<'s>(&'s self, scope: &'s Scope<'_>) -> Result<Option<Cow<'s, str>>, Refusal> {
        let mut filled = Cow::Borrowed(self.head.as_str());
        for (hole, after) in &self.holes {
            let Some(found) = scope.find(hole) else { return Ok(None) };
            if matches!(found, Found::Node(node) if node.is_container()) {
                return Err(Refusal::malformed(format!("`{hole}` is an object or a list, not a single value")));
            }
            let text = found.text();
            if text.len() > NAME_BYTES_MAX {
                return Err(Refusal::too_large(&format!("bytes in `{hole}`"), text.len(), NAME_BYTES_MAX));
            }
            scope.mark_used(found);
            // Adding to an empty `Cow` borrows, so a lone hole allocates nothing.
            filled += text;
            filled += after.as_str();
        }
        Ok(Some(filled))
    }
}

/// A path, or a template where it has a brace.
#[derive(Clone, Debug)]
pub(super) struct Source(pub(super) Template);

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('{') {
            return text.parse().map(Self);
        }
        Ok(Self(Template { head: String::new(), holes: vec![(text.parse()?, String::new())] }))
    }
}

/// A pattern such as `{line}.{machine}.{tag}`. Each capture takes as little as it can, and the last takes the rest.
#[derive(Clone, Debug)]
pub(super) struct Split {
    head: String,
    captures: Vec<(CompactString, String)>,
}

impl FromStr for Split {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Template { head, holes } = text.parse()?;
        if holes.is_empty() || holes.iter().rev().skip(1).any(|(_, after)| after.is_empty()) {
            return Err(format!("{text:?} must have captures with text between them, as in \"{{line}}.{{tag}}\""));
        }
        let captures = holes.into_iter().map(|(hole, after)| capture_name(&hole.to_string()).map(|name| (name, after)));
        Ok(Self { head, captures: captures.collect::<Result<_, _>>()? })
    }
}

impl Split {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.captures.iter().map(|(name, _)| name.as_str())
    }

    /// Adds the captures to the scope, or answers `None` if the text does not fit.
    pub(super) fn apply<'a>(&'a self, text: &str, scope: &mut Scope<'a>) -> Option<()> {
        let ((last, tail), others) = self.captures.split_last()?;
        let mut rest = text.strip_prefix(&self.head)?.strip_suffix(tail)?;
        for (name, separator) in others {
            let (piece, after) = rest.split_once(separator)?;
            scope.capture(name, piece);
            rest = after;
        }
        scope.capture(last, rest);
        Some(())
    }
}
