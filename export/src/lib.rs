//! Readings and reports as files. `docs/export.md` gives their columns.

mod choice;
mod csv;
mod intervals;
mod parquet;
mod raw;
pub mod report;
mod run;
mod sheet;

pub use choice::Choice;
pub use run::{Export, Format, Progress, Wanted};

/// Why no whole file was made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was asked for makes no sense.
    #[error("{0}")]
    Wrong(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] gapless_store::StoreError),
    /// The file could not be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
}
