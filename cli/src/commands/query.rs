//! `gapless query`

use std::io::Write;

use futures::TryStreamExt;
use gapless_audit::Auditor;
use gapless_export::{Export, Wanted};
use gapless_model::DeviceId;
use gapless_store::Disputed;

use crate::{
    config::Config,
    decoding::RegisterArgs,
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
    register: RegisterArgs,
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
    let register = args.register.or_stored(config, &*store).await?;
    let names = gapless_audit::names(register.as_deref(), &args.device);
    if format == Format::Csv {
        let (auditor, devices) = (Auditor::survey(store.clone(), register).await?.into(), vec![args.device.clone()]);
        let export =
            Export::plan(auditor, Wanted { devices, range, every: None, values: vec![], format: Default::default() })
                .await?;
        has_rows = export.write(std::io::stdout(), |_| ()).await.map_err(super::export::unwrapped)?.rows > 0;
    } else {
        let mut pages = gapless_audit::readings(&*store, &names, range);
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
        match gapless_audit::latest(&*store, &names).await?.map(|(first, last)| (first, last.collected_at())) {
            Some((first, last)) => {
                eprintln!("no readings in that range; {} has some from {first} to {last}", args.device)
            }
            None => eprintln!("{} has no readings; `gapless devices` lists the devices that do", args.device),
        }
    }
    Ok(())
}
