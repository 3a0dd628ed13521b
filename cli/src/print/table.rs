//! A table that is printed a page at a time. Its header comes again whenever its columns change.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use gapless_model::Reading;

use super::{cell, printable};

/// A longer cell pushes its own row out of line, not the whole column.
const WIDTH_MAX: usize = 48;

#[derive(Default)]
pub(crate) struct Table {
    header: Vec<String>,
    widths: Vec<usize>,
}

impl Table {
    pub(crate) fn rows(&mut self, out: &mut impl Write, header: &[&str], rows: Vec<Vec<String>>) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut changed = self.header != header;
        if changed {
            self.header = header.iter().map(ToString::to_string).collect();
            self.widths = vec![0; header.len()];
        }
        for row in rows.iter().chain([&self.header]) {
            for (width, cell) in self.widths.iter_mut().zip(row).take(header.len() - 1) {
                let needed = cell.chars().count().min(WIDTH_MAX);
                changed |= needed > *width;
                *width = needed.max(*width);
            }
        }
        for row in changed.then_some(&self.header).into_iter().chain(&rows) {
            let line: String =
                row.iter().zip(&self.widths).map(|(cell, width)| format!("{:width$}  ", printable(cell))).collect();
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    /// A column for each value. Each reading comes with the names of its values that are in conflict.
    pub(crate) fn readings(&mut self, out: &mut impl Write, page: Vec<(&Reading, Vec<&str>)>) -> io::Result<()> {
        let names: BTreeSet<&str> =
            page.iter().flat_map(|(reading, _)| reading.fields()).map(|f| f.name.as_str()).collect();
        let row = |(reading, conflicts): &(&Reading, Vec<&str>)| {
            let mut fields = reading.fields().iter().peekable();
            let cells = names.iter().map(|name| match fields.next_if(|field| field.name == *name) {
                Some(field) if conflicts.contains(name) => cell(field) + " (conflict)",
                field => field.map(cell).unwrap_or_default(),
            });
            [reading.collected_at().to_string()].into_iter().chain(cells).collect()
        };
        let header: Vec<_> = ["collected_at"].into_iter().chain(names.iter().copied()).collect();
        self.rows(out, &header, page.iter().map(row).collect())
    }
}
