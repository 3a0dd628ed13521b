//! Readings as CSV that is safe to open in a spreadsheet.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{self, Write},
};

use gapless_model::{Quality, Reading, Value};

/// The names of the values, each with whether it needs a column for its quality.
#[derive(Default)]
pub(crate) struct Columns {
    values: BTreeMap<String, bool>,
    conflicts: bool,
}

impl Columns {
    pub(crate) fn add(&mut self, reading: &Reading, conflicts: &[&str]) {
        self.conflicts |= !conflicts.is_empty();
        for field in reading.fields() {
            let doubted = field.quality != Quality::Good;
            match self.values.get_mut(field.name.as_str()) {
                Some(has_quality) => *has_quality |= doubted,
                None => drop(self.values.insert(field.name.to_string(), doubted)),
            }
        }
    }

    pub(crate) fn header(&self, out: &mut impl Write) -> io::Result<()> {
        let values = self.values.iter().flat_map(|(name, has_quality)| {
            [Some(name.clone()), has_quality.then(|| format!("{name}.quality"))].into_iter().flatten()
        });
        let names = ["device".into(), "collected_at".into()].into_iter().chain(values);
        write(
            out,
            [names.chain(self.conflicts.then(|| "conflicts".into())).map(|name| text(&name).into_owned()).collect()],
        )
    }

    /// Each reading comes with the names of its values that are in conflict.
    pub(crate) fn rows(&self, out: &mut impl Write, page: Vec<(&Reading, Vec<&str>)>) -> anyhow::Result<()> {
        let rows: Option<Vec<_>> = page.iter().map(|(reading, conflicts)| self.row(reading, conflicts)).collect();
        let changed = "a value with a new name or quality arrived while printing; run it again, or give --to";
        Ok(write(out, rows.ok_or(anyhow::Error::msg(changed))?)?)
    }

    /// `None` if the header has no place for something in the reading.
    fn row(&self, reading: &Reading, conflicts: &[&str]) -> Option<Vec<String>> {
        let mut row = vec![text(reading.device().as_str()).into_owned(), reading.collected_at().to_string()];
        let mut fields = reading.fields().iter().peekable();
        for (name, has_quality) in &self.values {
            let field = fields.next_if(|field| field.name == *name && (*has_quality || field.quality == Quality::Good));
            row.push(match field.and_then(|field| field.value.as_ref()) {
                Some(Value::Text(value)) => text(value).into_owned(),
                value => value.map(Value::to_string).unwrap_or_default(),
            });
            row.extend(has_quality.then(|| field.map_or("", |field| field.quality.as_str()).into()));
        }
        row.extend(self.conflicts.then(|| text(&conflicts.join(" ")).into_owned()));
        fields.next().is_none().then_some(row)
    }
}

fn write(out: &mut impl Write, rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(vec![]);
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    writer.flush()?;
    out.write_all(writer.get_ref())
}

/// Puts an apostrophe wherever a spreadsheet would start a formula: at the start of the cell, or after a mark that a
/// spreadsheet in another locale takes for the start of one.
fn text(text: &str) -> Cow<'_, str> {
    const BREAKS: [char; 4] = [';', '\t', '\r', '\n'];
    let is_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    if !text.split(BREAKS).any(is_formula) {
        return text.into();
    }
    let lead = if text.starts_with(BREAKS) { "'" } else { "" };
    [lead]
        .into_iter()
        .chain(text.split_inclusive(BREAKS).flat_map(|part| [if is_formula(part) { "'" } else { "" }, part]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn no_part_of_a_text_can_start_a_formula() {
        let cases =
            [("=1+1", "'=1+1"), (" @SUM(A1)", "' @SUM(A1)"), ("a;=2", "a;'=2"), ("\t=2", "'\t'=2"), ("a-b=c", "a-b=c")];
        assert_eq!(cases.map(|(raw, _)| text(raw)), cases.map(|(_, safe)| safe));
    }
}
