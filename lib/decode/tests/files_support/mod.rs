//! Reads made-up files, and shows their rows as short lines of text.
#![allow(dead_code, reason = "each test binary uses a part")]

use gapless_decode::files::{FileError, FileOptions, FileReader, Row};
use gapless_model::{Quality, Timestamp};

/// 2026-06-01.
pub(crate) const NOW: Timestamp = Timestamp(1_780_272_000_000_000_000);

/// Options from flags, as in `timezone=UTC;device=a`.
pub(crate) fn options(flags: &str) -> FileOptions {
    let flag = |name: &str| flags.split(';').find_map(|flag| Some(flag.strip_prefix(name)?.strip_prefix('=')?.into()));
    FileOptions {
        device: flag("device"),
        device_column: flag("device-column"),
        time_column: flag("time-column"),
        time_format: flag("time-format"),
        timezone: flag("timezone"),
        decimal: flag("decimal"),
        encoding: flag("encoding"),
    }
}

/// Opens `content` as a file named `log.csv`, and hands the reader to `read`.
pub(crate) fn with_reader<T>(
    content: impl AsRef<[u8]>,
    flags: &str,
    read: impl FnOnce(FileReader) -> Result<T, FileError>,
) -> Result<T, FileError> {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join("log.csv");
    std::fs::write(&path, content).expect("a temporary file");
    read(FileReader::open(&path, &options(flags), NOW)?)
}

/// `device time name=value…`, with text in quotes, or `line N reason: cause`.
pub(crate) fn show(row: &Row) -> String {
    let reading = match &row.reading {
        Ok(reading) => reading,
        Err(refusal) => return format!("line {} {}: {refusal}", row.line, refusal.reason),
    };
    let fields = reading.fields().iter().map(|field| {
        let value = serde_json::to_string(&field.value).expect("a value prints");
        let doubt =
            if field.quality == Quality::Good { String::new() } else { format!("({})", field.quality.as_str()) };
        format!(" {}={value}{doubt}", field.name)
    });
    format!("{} {}{}", reading.device(), reading.collected_at(), fields.collect::<String>())
}

#[track_caller]
pub(crate) fn rows(content: impl AsRef<[u8]>, flags: &str) -> Vec<String> {
    with_reader(content, flags, |reader| reader.map(|row| Ok(show(&row?))).collect()).expect("the file is read")
}

#[track_caller]
pub(crate) fn error(content: impl AsRef<[u8]>, flags: &str) -> String {
    with_reader(content, flags, Iterator::collect::<Result<Vec<_>, _>>).expect_err("the file is refused").to_string()
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{text:?} does not mention {part:?}");
    }
}
