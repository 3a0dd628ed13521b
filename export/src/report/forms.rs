//! A report as a table, as CSV, and as one page that needs nothing else.

use std::io::{self, Write};

use gapless_audit::{Cause, CheckedBy, word};
use maud::{DOCTYPE, PreEscaped, html};

use super::{Level, Line, Report};
use crate::{
    csv::CsvSheet,
    sheet::{self, Cell, Sheet, Type},
};

const STYLE: &str = include_str!("page.css");
const LEADING: [&str; 7] = ["site", "device", "checked by", "expected", "stored", "good", "missing"];

impl Report {
    /// What it is, in a line.
    pub fn title(&self) -> String {
        format!("Data availability, {} ({})", self.period, self.timezone)
    }

    /// Its header and rows for people. Causes that no device has are left out.
    pub fn table(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let total = &self.lines[self.lines.len() - 1];
        let causes: Vec<_> = Cause::ALL.into_iter().filter(|cause| total.by_cause[cause] > 0).collect();
        let trailing = causes
            .iter()
            .map(|cause| word(cause).replace('_', " "))
            .chain((total.retracted > 0).then(|| "retracted".into()));
        let is_partial = self.lines.iter().any(|line| line.only.is_some());
        let trailing = trailing.chain(["availability".into()]).chain(is_partial.then(|| "counted only".into()));
        let row = |line: &Line| {
            let name = match line.level {
                Level::Device => line.device.as_ref().map(ToString::to_string).unwrap_or_default(),
                Level::Site => "whole site".into(),
                Level::Total => "all devices".into(),
            };
            let names = [line.site.clone().unwrap_or_default(), name, line.checked_by.map(word).unwrap_or_default()];
            let counts = [line.expected, line.stored, line.good, line.missing].map(|count| count.to_string());
            let trailing =
                causes.iter().map(|cause| line.by_cause[cause]).chain((total.retracted > 0).then_some(line.retracted));
            let only = line.only.map(|part| {
                format!("{} to {}", self.local(part.from, "%-d %b %H:%M"), self.local(part.to, "%-d %b %H:%M"))
            });
            let ending = [percent(line.availability)].into_iter().chain(is_partial.then(|| only.unwrap_or_default()));
            names.into_iter().chain(counts).chain(trailing.map(|count| count.to_string())).chain(ending).collect()
        };
        (LEADING.map(Into::into).into_iter().chain(trailing).collect(), self.lines.iter().map(row).collect())
    }

    /// With a column for every cause, so that its columns never change.
    pub fn write_csv(&self, out: impl Write + Send) -> io::Result<()> {
        let names = [
            "level",
            "site",
            "device",
            "checked_by",
            "expected",
            "stored",
            "good",
            "missing",
            "retracted",
            "data_availability",
        ];
        let columns = sheet::columns(
            names.map(Into::into).into_iter().chain(Cause::ALL.map(word)).map(|name| (name, Type::Text)),
        );
        let mut sheet = Box::new(CsvSheet::new(&columns, out)?);
        for line in &self.lines {
            let texts = [
                Some(word(line.level)),
                line.site.clone(),
                line.device.as_ref().map(ToString::to_string),
                line.checked_by.map(word),
            ];
            let texts = texts.iter().map(|text| text.as_deref().map_or(Cell::Empty, Cell::Text));
            let counts = [line.expected, line.stored, line.good, line.missing, line.retracted].map(Cell::from);
            let causes = line.by_cause.values().map(|count| Cell::from(*count));
            sheet.row(&texts.chain(counts).chain([line.availability.into()]).chain(causes).collect::<Vec<_>>())?;
        }
        sheet.finish()
    }

    fn local(&self, time: gapless_model::Timestamp, form: &str) -> String {
        jiff::Timestamp::from(time)
            .in_tz(&self.timezone)
            .map_or(time.to_string(), |time| time.strftime(form).to_string())
    }

    /// To send or to print.
    pub fn page(&self) -> String {
        let ((header, rows), total) = (self.table(), &self.lines[self.lines.len() - 1]);
        let unchecked = self.lines.iter().filter(|line| line.checked_by == Some(CheckedBy::Nothing)).count();
        let local = |time| self.local(time, "%-d %B %Y, %H:%M %Z");
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title()) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { "Data availability" }
                    p.period { (self.period) ": " (local(self.from)) " to " (local(self.to)) " (" (self.timezone) ")" }
                    p.headline { strong { (percent(total.availability)) } " " (total.stored) " of " (total.expected) " expected readings are stored." }
                    @if let Some(time) = self.complete_to.filter(|time| *time < self.to) {
                        p { "The period was not over. This counts what had arrived by " (local(time)) "." }
                    }
                    @if self.lines.iter().any(|line| line.only.is_some()) { p { "Some devices are counted for only part of the period." } }
                    table { thead { tr { @for name in &header { th scope="col" { (name) } } } }
                        tbody {
                            @for (line, row) in self.lines.iter().zip(&rows) {
                                tr.sum[line.level != Level::Device].short[line.stored < line.expected] { @for cell in row { td { (cell) } } }
                            }
                        }
                    }
                    h2 { "How to read it" }
                    p { "This says how much of the data was received. It is not the availability of a turbine or of any other machine." }
                    p {
                        "Expected is stored plus missing plus retracted. Nothing is expected before a device's first reading, while it is out of service, or after the end of an imported file. "
                        "Good readings have no value of doubtful or bad quality. Retracted ones were deleted by an operator."
                    }
                    p { "A device is checked by its gateway's exact count (sequence), or by its reporting interval (time)." }
                    @if unchecked > 0 { p { (unchecked) " devices have neither, or have never reported, and are left out of the percentages." } }
                }
            }
        };
        page.into_string()
    }
}

/// Rounded down, so that only what is whole reads 100 %.
fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.2} %", (share * 1e4 + 1e-9).floor() / 100.0))
}
