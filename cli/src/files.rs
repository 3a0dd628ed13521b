//! Data files, as `decode` and `import` both read them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use gapless_decode::{
    Register,
    files::{FileOptions, FileReader, Row},
};
use gapless_model::{Refusal, Timestamp};

use crate::{decoding::DecodingArgs, print};

#[derive(clap::Args)]
#[group(requires = "file")]
pub(crate) struct LayoutArgs {
    /// The column that names the device, by name or by number from 1
    #[arg(long, value_name = "COLUMN")]
    device_column: Option<String>,
    /// The column of the time, by name or by number from 1; Date+Time joins two
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// dmy, mdy, ymd, serial, unix, unix_ms, unix_us, unix_ns, or a pattern such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The decimal mark: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<String>,
    /// The encoding of a file that is not UTF-8 and has no byte-order mark, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl LayoutArgs {
    pub(crate) fn options(&self, decoding: &DecodingArgs) -> FileOptions {
        FileOptions {
            device: decoding.device.as_ref().map(ToString::to_string),
            timezone: decoding.timezone.clone(),
            device_column: self.device_column.clone(),
            time_column: self.time_column.clone(),
            time_format: self.time_format.clone(),
            decimal: self.decimal.clone(),
            encoding: self.encoding.clone(),
        }
    }
}

/// A file's rows, checked against the register.
pub(crate) struct Rows {
    pub(crate) path: PathBuf,
    pub(crate) reader: FileReader,
    register: Option<Arc<Register>>,
}

impl Rows {
    pub(crate) fn open(path: &Path, options: &FileOptions, register: Option<Arc<Register>>) -> anyhow::Result<Self> {
        let reader = FileReader::open(path, options, Timestamp::now()).with_context(|| path.display().to_string())?;
        Ok(Self { path: path.into(), reader, register })
    }

    /// Why a row was refused, for people.
    pub(crate) fn refusal(&self, line: u64, refusal: &Refusal) -> String {
        let words = format!("{}, line {line}: {}: {}", self.path.display(), refusal.reason, refusal.cause);
        print::printable(&words).into()
    }

    /// How the file is being read, for people.
    pub(crate) fn layout(&self) -> String {
        print::printable(&self.reader.summary().to_string()).into()
    }
}

impl Iterator for Rows {
    type Item = anyhow::Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        let row = self.reader.next()?.with_context(|| self.path.display().to_string());
        let check = |reading| self.register.as_ref().map_or(Ok(()), |known| known.check(&reading)).map(|()| reading);
        Some(row.map(|Row { line, reading }| Row { line, reading: reading.and_then(check) }))
    }
}
