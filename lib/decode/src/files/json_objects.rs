//! Lines of JSON as rows, so that their time and device are found as a table's are.

use std::{collections::BTreeMap, fmt::Write, ops::Range};

use gapless_model::{READING_BYTES_MAX, Refusal};

use super::{
    COLUMNS_MAX,
    cells::Record,
    error::FileError,
    lines::{Line, trim},
    sample::Sample,
};
use crate::json::{self, Kind, Node, Tape};

pub(super) const NATIVE_TIME: &str = "collected_at";
pub(super) const NATIVE_DEVICE: &str = "device";
/// The most cells in the table that is made of the first objects, whose keys may all differ.
const SAMPLE_CELLS_MAX: usize = 200_000;

pub(super) fn is_json(head: &[Line]) -> bool {
    // A title may be in brackets too, but no brace follows it.
    head.iter().filter_map(content).next().is_some_and(|text| text.trim_start_matches(['[', ' ']).starts_with('{'))
}

/// A line's JSON, without the brackets and commas of an array that has one object on each line.
pub(super) fn content(line: &Line) -> Option<&str> {
    let text = trim(&line.text);
    (!matches!(text, "" | "[" | "]") && !line.is_comment()).then(|| text.strip_suffix(',').unwrap_or(text))
}

pub(super) fn parse_object<'a>(line: &Line, text: &'a str, tape: &'a mut Tape) -> Result<Node<'a>, Refusal> {
    line.flaw.clone().map_or(Ok(()), Err)?;
    let root = json::parse(text.as_bytes(), tape)?;
    if root.kind() == Kind::Object { Ok(root) } else { Err(Refusal::malformed("the line is not a JSON object")) }
}

fn is_native(object: Node<'_>) -> bool {
    let has_object = |key| object.get(key).is_some_and(|member| member.kind() == Kind::Object);
    object.get(NATIVE_TIME).is_some() && (has_object("values") || has_object("quality"))
}

/// An object's numbers, booleans and strings, named by their paths: `motor.temp`, `phases.0`.
pub(super) struct Leaves<'a> {
    paths: String,
    leaves: Vec<(Range<usize>, Node<'a>)>,
}

impl<'a> Leaves<'a> {
    pub(super) fn of(object: Node<'a>) -> Result<Self, Refusal> {
        let mut all = Self { paths: String::with_capacity(256), leaves: Vec::with_capacity(object.children().len()) };
        all.add(object, 0..0)?;
        Ok(all)
    }

    fn add(&mut self, parent: Node<'a>, prefix: Range<usize>) -> Result<(), Refusal> {
        for (position, child) in parent.children().enumerate() {
            let start = self.paths.len();
            if !prefix.is_empty() {
                self.paths.extend_from_within(prefix.clone());
                self.paths.push('.');
            }
            match parent.kind() {
                Kind::Array => write!(self.paths, "{position}").expect("a string takes any text"),
                _ => self.paths.push_str(child.key()),
            }
            let path = start..self.paths.len();
            if path.end > READING_BYTES_MAX {
                return Err(Refusal::too_large("or more bytes of names in one reading", path.end, READING_BYTES_MAX));
            }
            if child.is_container() { self.add(child, path)? } else { self.leaves.push((path, child)) }
        }
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.leaves.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, Node<'a>)> {
        self.leaves.iter().map(|(path, node)| (&self.paths[path.clone()], *node))
    }

    pub(super) fn text(&self, path: &str) -> &'a str {
        self.iter().find(|(other, _)| *other == path).map_or("", |(_, node)| node.text())
    }
}

/// The first objects as a table with a column for each path, and whether they are our own readings.
pub(super) fn sample(head: &[Line]) -> Result<(Sample, bool), FileError> {
    let mut sample = Sample { line: head[0].number, names: Vec::new(), rows: Vec::new() };
    let (mut columns, mut tape, mut any_native) = (BTreeMap::new(), Tape::default(), false);
    let mut first_fault = None;
    for (line, text) in head.iter().filter_map(|line| Some((line, content(line)?))) {
        let (object, leaves) = match parse_object(line, text, &mut tape).and_then(|o| Ok((o, Leaves::of(o)?))) {
            Ok(parsed) => parsed,
            Err(refusal) => {
                first_fault.get_or_insert((line.number, refusal));
                continue;
            }
        };
        any_native |= is_native(object);
        let mut cells = Vec::new();
        for (path, node) in leaves.iter().take(COLUMNS_MAX) {
            let column = *columns.entry(path.to_owned()).or_insert_with(|| {
                sample.names.push(path.into());
                sample.names.len() - 1
            });
            cells.resize(cells.len().max(column + 1), "");
            cells[column] = node.text();
        }
        sample.rows.push(Record::of(line.number, cells));
        if sample.rows.len() * sample.names.len() > SAMPLE_CELLS_MAX {
            break;
        }
    }
    match first_fault.filter(|_| sample.rows.is_empty()) {
        None => Ok((sample, any_native)),
        Some((line, refusal)) => Err(FileError::unsettled(
            line,
            format!("{refusal}; JSON Lines has one object on each line, and `jq -c '.[]'` makes that of an array"),
        )),
    }
}
