//! What was detected in a file, so that a person can check it.

use std::fmt;

/// A file's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// CSV, TSV and their kin.
    #[default]
    Delimited,
    /// A Campbell Scientific logger's table.
    Toa5,
    /// One JSON object on each line.
    JsonLines,
}

/// How a file is being read. It prints as one line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// The format.
    pub format: Format,
    /// What separates cells.
    pub separator: Option<char>,
    /// The decimal mark, if any number shows it.
    pub decimal_mark: Option<char>,
    /// The line that names the columns.
    pub header_line: Option<u64>,
    /// The columns or keys that hold the time.
    pub time_columns: Vec<String>,
    /// How times are read, as `--time-format` would say it, where that took a decision.
    pub time_format: Option<String>,
    /// The zone of times that state none.
    pub zone: Option<String>,
    /// The column or key that names the device.
    pub device_column: Option<String>,
    /// The device of rows that name none.
    pub device: Option<String>,
    /// In a long layout, the column that names each row's value.
    pub name_column: Option<String>,
    /// Titles, units, comments, repeated headers and footers so far.
    pub lines_without_data: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.format, self.separator) {
            (Format::Delimited, Some('\t')) => "TSV",
            (Format::Delimited, _) => "CSV",
            (Format::Toa5, _) => "Campbell TOA5",
            (Format::JsonLines, _) => "JSON Lines",
        })?;
        let quote = |text: &String| format!("{text:?}");
        let parts = [
            ("separator", self.separator.map(|separator| format!("{separator:?}"))),
            ("decimal mark", self.decimal_mark.map(|mark| format!("{mark:?}"))),
            ("header on line", self.header_line.map(|line| line.to_string())),
            ("time from", self.time_columns.iter().map(quote).reduce(|all, next| format!("{all} + {next}"))),
            ("time format", self.time_format.clone()),
            ("zone", self.zone.clone()),
            ("device from", self.device_column.as_ref().map(quote)),
            ("device", self.device.as_ref().map(quote)),
            ("value names from", self.name_column.as_ref().map(quote)),
            ("lines without data:", (self.lines_without_data > 0).then(|| self.lines_without_data.to_string())),
        ];
        parts.iter().try_for_each(|(label, part)| part.as_ref().map_or(Ok(()), |part| write!(f, ", {label} {part}")))
    }
}
