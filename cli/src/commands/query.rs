//! `gapless query`

use std::io::Write;

use futures::TryStreamExt;
use gapless_model::{DeviceId, Reading};
use gapless_store::conflicts;

use crate::{
    config::Config,
    print::{self, Columns, Table},
    stores::StoreArgs,
    when::Between,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The device's name, as `gapless devices` lists it
    device: DeviceId,
    #[command(flatten)]
    between: Between,
    /// How to print the readings
    #[arg(long, value_enum, default_value = "table", conflicts_with_all = ["json", "csv"])]
    format: Format,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(serde::Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    reading: &'a Reading,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conflicts: Vec<&'a str>,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let (range, store) = (args.between.range()?, args.store.open(config).await?);
    let format = if json {
        Format::Json
    } else if args.csv {
        Format::Csv
    } else {
        args.format
    };
    let read = || gapless_store::readings(&*store, &args.device, range.clone());
    let (mut out, mut count) = (print::stdout(), 0);

    let (mut columns, mut table) = (Columns::default(), Table::default());
    if format == Format::Csv {
        // The header must name every value, and a range can be larger than memory, so it is read twice.
        let mut pages = read();
        while let Some(page) = pages.try_next().await? {
            with_conflicts(&page).for_each(|(reading, conflicts)| columns.add(reading, &conflicts));
        }
        columns.header(&mut out)?;
    }
    let mut pages = read();
    while let Some(page) = pages.try_next().await? {
        count += page.len();
        let mut lines = with_conflicts(&page);
        match format {
            Format::Json => {
                lines.try_for_each(|(reading, conflicts)| print::json_line(&mut out, &Line { reading, conflicts }))?
            }
            Format::Csv => columns.rows(&mut out, lines.collect())?,
            Format::Table => table.readings(&mut out, lines.collect())?,
        }
    }
    out.flush()?;
    if count == 0 {
        match store.span(&args.device).await? {
            Some((first, last)) => {
                eprintln!("no readings in that range; {} has some from {first} to {last}", args.device)
            }
            None => eprintln!("{} has no readings; `gapless devices` lists the devices that do", args.device),
        }
    }
    Ok(())
}

/// Each reading, with the names for which another reading of its instant has another value.
fn with_conflicts(page: &[Reading]) -> impl Iterator<Item = (&Reading, Vec<&str>)> {
    page.chunk_by(|a, b| a.collected_at() == b.collected_at()).flat_map(|instant| {
        let disputed = conflicts(instant);
        instant.iter().map(move |reading| {
            let names = reading.fields().iter().map(|field| field.name.as_str());
            (reading, names.filter(|name| disputed.contains(name)).collect())
        })
    })
}
