//! What stops a file, as against what refuses one row.

use std::{io, path::PathBuf};

use gapless_model::Refusal;

/// Why a file cannot be read, or cannot be read further.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The system cannot read it.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// An option makes no sense, or does not fit this file.
    #[error("{flag} {value:?} {cause}")]
    WrongOption {
        /// The flag, with its dashes.
        flag: &'static str,
        /// What was given.
        value: String,
        /// What is wrong with it.
        cause: String,
    },
    /// To go on would take a guess.
    #[error("line {line}: {cause}")]
    Unsettled {
        /// Where it shows, from 1.
        line: u64,
        /// What is open, and the flag or the step that settles it.
        cause: String,
    },
    /// It holds nothing but blank lines.
    #[error("the file is empty")]
    Empty,
}

impl FileError {
    pub(super) fn wrong_option(flag: &'static str, value: &str, cause: impl Into<String>) -> Self {
        Self::WrongOption { flag, value: value.into(), cause: cause.into() }
    }

    pub(super) fn unsettled(line: u64, cause: impl Into<String>) -> Self {
        Self::Unsettled { line, cause: cause.into() }
    }
}

/// Why a row gave no reading.
pub(super) enum Fault {
    /// The row is wrong, and the next may be sound.
    Refused(Refusal),
    /// The file is ambiguous, so no later row can be trusted either.
    Unsettled(String),
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// Quotes a file's text for a message, cut short if it is long.
pub(super) fn quoted(text: &str) -> String {
    const SHOWN_BYTES_MAX: usize = 80;
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES_MAX)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
