//! Readings as CSV that is safe to open in a spreadsheet.

use std::{borrow::Cow, collections::BTreeMap, io, ops::Range};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use gapless_model::{DeviceId, Quality, Reading, Timestamp, Value};
use gapless_store::{Disputed, Store, StoreError};

/// The file, a part at a time. The header must name every value, and a range can be larger than memory, so the range
/// is read twice. The second time it stops at the last reading that the first found.
pub async fn stream(
    store: &dyn Store,
    device: &DeviceId,
    mut range: Range<Timestamp>,
) -> Result<impl Stream<Item = io::Result<Vec<u8>>> + use<>, StoreError> {
    let (mut columns, mut pages) = (Columns::default(), gapless_store::readings(store, device, range.clone()));
    range.end = range.start;
    while let Some(page) = pages.try_next().await? {
        Disputed::all(&page).for_each(|line| columns.add(line.reading, &line.conflicts));
        range.end = page.last().map_or(range.end, |last| Timestamp(last.collected_at().0 + 1));
    }
    let header = stream::iter([columns.header()]);
    Ok(header.chain(
        gapless_store::readings(store, device, range).map(move |page| columns.rows(&page.map_err(io::Error::other)?)),
    ))
}

/// The names of the values, each with whether it needs a column for its quality.
#[derive(Default)]
struct Columns {
    values: BTreeMap<String, bool>,
    conflicts: bool,
}

impl Columns {
    fn add(&mut self, reading: &Reading, conflicts: &[&str]) {
        self.conflicts |= !conflicts.is_empty();
        for field in reading.fields() {
            let doubted = field.quality != Quality::Good;
            match self.values.get_mut(field.name.as_str()) {
                Some(has_quality) => *has_quality |= doubted,
                None => drop(self.values.insert(field.name.to_string(), doubted)),
            }
        }
    }

    fn header(&self) -> io::Result<Vec<u8>> {
        let values = self.values.iter().flat_map(|(name, has_quality)| {
            [Some(name.clone()), has_quality.then(|| format!("{name}.quality"))].into_iter().flatten()
        });
        let names = ["device".into(), "collected_at".into()].into_iter().chain(values);
        write([names.chain(self.conflicts.then(|| "conflicts".into())).map(|name| text(&name).into_owned()).collect()])
    }

    fn rows(&self, page: &[Reading]) -> io::Result<Vec<u8>> {
        let rows: Option<Vec<_>> = Disputed::all(page).map(|line| self.row(line.reading, &line.conflicts)).collect();
        write(rows.ok_or(io::Error::other("late data with a new name or quality arrived meanwhile; ask again"))?)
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

fn write(rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(vec![]);
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    writer.into_inner().map_err(|error| error.into_error())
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
