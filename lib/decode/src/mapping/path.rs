//! The syntax of paths into a payload, such as `params.ts`, `^.Timestamp` or `$['a.b'][i] | 'unknown'`.

use std::{fmt, str::FromStr};

use compact_str::CompactString;

/// Where a path starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Start {
    /// A lone word: the capture of that name if there is one, or else the record's key.
    Word(CompactString),
    /// The record after this many `^`.
    Up(usize),
    /// `$`.
    Root,
    /// `$topic`.
    Topic,
    /// `'text'`.
    Literal(CompactString),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// A key, or a position in an array.
    Key(CompactString),
    /// `[name]`: the key or position that a capture holds.
    Captured(CompactString),
    /// `*` or `{name}`: every child, in `each` only.
    Every(Option<CompactString>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path {
    pub(super) start: Start,
    pub(super) steps: Vec<Step>,
}

/// Paths to try in turn, each of which leads to one place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Selector {
    pub(super) paths: Vec<Path>,
    written: String,
}

/// Ways from the top of a payload to its records, to try in turn.
#[derive(Clone, Debug)]
pub(super) struct Each(pub(super) Vec<Vec<Step>>);

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl Selector {
    /// The last key that it spells out.
    pub(super) fn last_key(&self) -> Option<&str> {
        let path = self.paths.first()?;
        let key = path.steps.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(key) } else { None });
        key.or(if let Start::Word(word) = &path.start { Some(word) } else { None }).map(CompactString::as_str)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let paths = alternatives(text)?;
        if paths.iter().flat_map(|path| &path.steps).any(|step| matches!(step, Step::Every(_))) {
            return Err(format!("{text:?} must lead to one place: `*` and `{{name}}` belong in `each`"));
        }
        Ok(Self { paths, written: text.trim().into() })
    }
}

impl FromStr for Each {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let steps = |path: Path| match path.start {
            Start::Word(word) => Ok(vec![Step::Key(word)]),
            Start::Up(0) | Start::Root => Ok(path.steps),
            _ => Err(format!("{text:?} must lead down from the top of the payload")),
        };
        alternatives(text)?.into_iter().map(steps).collect::<Result<_, _>>().map(Self)
    }
}

impl Each {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().filter_map(|step| match step {
            Step::Every(name) => name.as_deref(),
            Step::Key(_) | Step::Captured(_) => None,
        })
    }
}

pub(super) fn capture_name(name: &str) -> Result<CompactString, String> {
    if name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-')) {
        Ok(name.into())
    } else {
        Err(format!("{name:?} cannot name a capture: use a word, and put a key in quotes as in ['a.b']"))
    }
}

/// Cuts `text` at the first `separator` that is not between quotes.
pub(super) fn split_unquoted(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut quoted = false;
    text.split_once(|c| {
        quoted ^= c == '\'';
        c == separator && !quoted
    })
}

fn alternatives(text: &str) -> Result<Vec<Path>, String> {
    let (mut paths, mut rest) = (Vec::new(), Some(text));
    while let Some(left) = rest {
        let cut = split_unquoted(left, '|');
        rest = cut.map(|(_, rest)| rest);
        let one = cut.map_or(left, |(one, _)| one).trim();
        paths.push(path(one).map_err(|cause| format!("{text:?} is not a path: {cause}"))?);
    }
    Ok(paths)
}

fn unquoted(text: &str) -> Option<&str> {
    text.strip_prefix('\'')?.strip_suffix('\'')
}

fn path(text: &str) -> Result<Path, String> {
    let word = |text: &str| text.find(['.', '[']).unwrap_or(text.len());
    let (first, mut rest) = text.split_at(word(text));
    let mut steps = Vec::new();
    let mut start = match (unquoted(text), first) {
        (Some(literal), _) => return Ok(Path { start: Start::Literal(literal.into()), steps }),
        (_, "$topic") if rest.is_empty() => Start::Topic,
        (_, "$") => Start::Root,
        (_, "^") => Start::Up(1),
        (_, "@") => Start::Up(0),
        (_, "") if rest.starts_with('[') => Start::Up(0),
        _ => match dotted(first)? {
            Step::Key(word) if rest.is_empty() => Start::Word(word),
            step => {
                steps.push(step);
                Start::Up(0)
            }
        },
    };
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('[') {
            let (inner, after) = split_unquoted(after, ']').ok_or("a `[` is not closed")?;
            steps.push(bracketed(inner)?);
            rest = after;
        } else {
            let after = rest.strip_prefix('.').ok_or("a `.` must follow the `]`")?;
            let (name, after) = after.split_at(word(after));
            match &mut start {
                Start::Up(levels @ 1..) if name == "^" && steps.is_empty() => *levels += 1,
                _ => steps.push(dotted(name)?),
            }
            rest = after;
        }
    }
    Ok(Path { start, steps })
}

fn dotted(text: &str) -> Result<Step, String> {
    match text.strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
        Some(name) => Ok(Step::Every(Some(capture_name(name)?))),
        None if text == "*" => Ok(Step::Every(None)),
        None if text.is_empty() => Err("a key is missing".into()),
        None if text.contains(['{', '}', ']', '\'']) => Err("write an unusual key as in ['a.b']".into()),
        None => Ok(Step::Key(text.into())),
    }
}

fn bracketed(text: &str) -> Result<Step, String> {
    match unquoted(text) {
        Some(key) => Ok(Step::Key(key.into())),
        None if text == "*" => Ok(Step::Every(None)),
        None if text.parse::<usize>().is_ok() => Ok(Step::Key(text.into())),
        None => capture_name(text).map(Step::Captured),
    }
}
