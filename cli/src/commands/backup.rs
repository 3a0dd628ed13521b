//! `gapless backup`

use std::path::PathBuf;

use anyhow::Context;
use gapless_store::sqlite::SqliteStore;

use crate::{config::Config, print};

#[derive(clap::Args)]
#[command(
    after_help = "To restore, stop standalone and start it with --data on the copy. ScyllaDB has its own snapshots."
)]
pub(crate) struct Args {
    /// The directory for the copy, which is made if need be
    #[arg(value_name = "TO")]
    target: PathBuf,
    /// The directory of the standalone store, which may be running
    #[arg(long, env = "GAPLESS_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let directory = args.data.or(config.data.clone()).context("name the standalone store with --data DIR")?;
    let file = SqliteStore::open(&directory, &config.store)?.back_up(&args.target).await?;
    let bytes = file.metadata()?.len();
    Ok(print::summary(
        json,
        &serde_json::json!({ "file": file, "bytes": bytes }),
        &format!("copied {bytes} bytes to {}", file.display()),
    )?)
}
