//! The flags that choose a stretch of time.

use std::ops::Range;

pub(crate) use gapless_console::when::parse;
use gapless_model::Timestamp;

/// A stretch of time.
#[derive(clap::Args)]
pub(crate) struct Between {
    /// From this time on: 2026-03-01T12:00:00Z, a date, or a length of time ago such as 15m. With no offset, UTC
    #[arg(long, value_name = "TIME", value_parser = parse, allow_hyphen_values = true)]
    from: Option<Timestamp>,
    /// Up to this time, which is left out
    #[arg(long, value_name = "TIME", value_parser = parse, allow_hyphen_values = true)]
    to: Option<Timestamp>,
}

impl Between {
    pub(crate) fn range(&self) -> anyhow::Result<Range<Timestamp>> {
        gapless_console::when::range(self.from, self.to).map_err(anyhow::Error::msg)
    }

    pub(crate) fn ends(&self) -> (Option<Timestamp>, Option<Timestamp>) {
        (self.from, self.to)
    }
}
