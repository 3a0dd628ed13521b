//! `gapless devices`

use std::io::Write;

use futures::{StreamExt, stream};
use gapless_model::{DeviceId, Reading, Timestamp};
use itertools::Itertools;

use crate::{
    config::Config,
    print::{self, Table},
    stores::StoreArgs,
};

const LOOKUPS_AT_ONCE: usize = 64;
const PAGE: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    device: &'a DeviceId,
    first: Timestamp,
    last: Timestamp,
    latest: &'a Reading,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let store = args.store.open(config).await?;
    let devices = store.devices().await?;
    if devices.is_empty() {
        eprintln!("no device has sent a reading yet; `gapless quarantine list` shows what was refused");
    }
    let mut pages = stream::iter(&devices)
        .map(|device| gapless_store::latest(&*store, device))
        .buffered(LOOKUPS_AT_ONCE)
        .chunks(PAGE);
    let (mut out, mut table) = (print::stdout(), Table::default());
    while let Some(page) = pages.next().await {
        let found: Vec<_> = page.into_iter().flatten_ok().try_collect()?;
        let mut lines = found.iter().map(|(first, latest)| Line {
            device: latest.device(),
            first: *first,
            last: latest.collected_at(),
            latest,
        });
        if json {
            lines.try_for_each(|line| print::json_line(&mut out, &line))?;
        } else {
            table.rows(&mut out, &["device", "first", "last", "latest values"], lines.map(row).collect())?;
        }
    }
    Ok(out.flush()?)
}

fn row(line: Line<'_>) -> Vec<String> {
    let values = line.latest.fields().iter().map(|field| format!("{}={}", field.name, print::cell(field))).join(" ");
    vec![line.device.to_string(), line.first.to_string(), line.last.to_string(), print::shortened(&values, 100)]
}
