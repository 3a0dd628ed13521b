//! What commands print. Whatever came from a device stays text: it moves no cursor and starts no formula.

mod table;

use std::{
    borrow::Cow,
    io::{self, BufWriter, Write},
};

use gapless_model::{Field, Quality};
use serde::Serialize;

pub(crate) use self::table::Table;

pub(crate) fn stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout())
}

pub(crate) fn json_line(out: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}

/// A command's one closing line, for programs or for people.
pub(crate) fn summary(json: bool, figures: &impl Serialize, words: &str) -> io::Result<()> {
    if json { json_line(&mut io::stdout(), figures) } else { writeln!(io::stdout(), "{words}") }
}

/// The text with its control characters escaped.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

pub(crate) fn shortened(text: &str, characters_max: usize) -> String {
    text.char_indices().nth(characters_max).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A value for people, with its quality unless that is good.
pub(crate) fn cell(field: &Field) -> String {
    match (&field.value, field.quality) {
        (Some(value), Quality::Good) => value.to_string(),
        (Some(value), quality) => format!("{value} ({})", quality.as_str()),
        (None, quality) => format!("({})", quality.as_str()),
    }
}
