//! `gapless query`

use std::io::Write;

use futures::TryStreamExt;
use gapless_model::DeviceId;
use gapless_store::Disputed;

use crate::{
    config::Config,
    print::{self, Table},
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

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let (range, store) = (args.between.range()?, args.store.open(config).await?);
    let format = if json {
        Format::Json
    } else if args.csv {
        Format::Csv
    } else {
        args.format
    };
    let (mut out, mut table, mut has_rows) = (print::stdout(), Table::default(), false);
    if format == Format::Csv {
        let mut parts = std::pin::pin!(gapless_console::csv::stream(&*store, &args.device, range).await?);
        out.write_all(&parts.try_next().await?.unwrap_or_default())?;
        while let Some(rows) = parts.try_next().await? {
            has_rows |= !rows.is_empty();
            out.write_all(&rows)?;
        }
    } else {
        let mut pages = gapless_store::readings(&*store, &args.device, range);
        while let Some(page) = pages.try_next().await? {
            has_rows |= !page.is_empty();
            match format {
                Format::Json => Disputed::all(&page).try_for_each(|line| print::json_line(&mut out, &line))?,
                _ => table
                    .readings(&mut out, Disputed::all(&page).map(|line| (line.reading, line.conflicts)).collect())?,
            }
        }
    }
    out.flush()?;
    if !has_rows {
        match store.span(&args.device).await? {
            Some((first, last)) => {
                eprintln!("no readings in that range; {} has some from {first} to {last}", args.device)
            }
            None => eprintln!("{} has no readings; `gapless devices` lists the devices that do", args.device),
        }
    }
    Ok(())
}
