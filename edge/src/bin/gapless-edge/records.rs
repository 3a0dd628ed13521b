//! `gapless-edge list` and `gapless-edge dead`.

use std::{io::Write, path::Path};

use gapless_edge::{Request, Selection};
use serde_json::{Value, json};

use crate::{Outcome, ask};

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// List acknowledged and dead records too
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    limit: Limit,
}

#[derive(clap::Args)]
pub(crate) struct Limit {
    /// The most records to list
    #[arg(long, default_value_t = 100, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
}

#[derive(clap::Subcommand)]
pub(crate) enum Dead {
    /// List them, oldest first, with the centre's reasons
    List(Limit),
    /// Send them all again
    Retry {
        /// Only count them
        #[arg(long)]
        dry_run: bool,
    },
}

impl ListArgs {
    pub(crate) fn run(self, spool: &Path, json: bool) -> anyhow::Result<Outcome> {
        list(spool, if self.all { Selection::All } else { Selection::Waiting }, self.limit, json)
    }
}

impl Dead {
    pub(crate) fn run(self, spool: &Path, json: bool) -> anyhow::Result<Outcome> {
        let dry_run = match self {
            Self::List(limit) => return list(spool, Selection::Dead, limit, json),
            Self::Retry { dry_run } => dry_run,
        };
        let answer: Value = serde_json::from_str(&ask(spool, Request::RetryDead { dry_run })?.concat())?;
        let line = match (json, dry_run) {
            (true, _) => json!({ "dry_run": dry_run, "retried": answer }).to_string(),
            (false, true) => format!("would send {answer} again"),
            (false, false) => format!("{answer} will be sent again"),
        };
        writeln!(std::io::stdout(), "{line}")?;
        Ok(Outcome::Success)
    }
}

fn list(spool: &Path, selection: Selection, Limit { limit }: Limit, json: bool) -> anyhow::Result<Outcome> {
    let lines = ask(spool, Request::List(selection, limit))?;
    if lines.is_empty() && !json {
        eprintln!("there are none");
    }
    let mut out = std::io::stdout().lock();
    for line in lines {
        writeln!(out, "{}", if json { line } else { describe(&serde_json::from_str(&line)?) })?;
    }
    Ok(Outcome::Success)
}

fn describe(record: &Value) -> String {
    let text = |key: &str| record[key].as_str().unwrap_or_default().escape_debug().to_string();
    let what = record.get("values").unwrap_or(&record["payload"]);
    let why = match &record["retries"] {
        _ if record.get("reason").is_some() => format!("  {}: {}", text("reason"), text("cause")),
        retries if record["next_retry_at"].is_string() => {
            format!("  {retries} retries, next at {}", text("next_retry_at"))
        }
        _ => String::new(),
    };
    let number = &record["origin"]["sequence_no"];
    format!("{:<7}  {} #{number}  {}  {what}{why}", text("state"), text("device"), text("collected_at"))
}
