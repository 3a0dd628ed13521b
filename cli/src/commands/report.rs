//! `gapless report`

use std::{
    io::{BufWriter, Write},
    path::PathBuf,
};

use gapless_export::report::{Period, Report};
use gapless_model::Timestamp;

use crate::{
    choice::{ChoiceArgs, format_of},
    config::Config,
    output::Output,
    print::{self, Table},
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    #[value(alias = "htm")]
    Html,
}

#[derive(clap::Args)]
#[command(after_help = "It says how much of the data was received, and nothing of whether a machine was running.")]
pub(crate) struct Args {
    /// Such as 2026-03, or 2026 for a whole year [default: last month]
    #[arg(long, value_name = "MONTH")]
    month: Option<String>,
    /// Whose calendar the month is in, such as Europe/Paris [default: UTC]
    #[arg(long, env = "GAPLESS_TIMEZONE", value_name = "ZONE")]
    timezone: Option<String>,
    #[command(flatten)]
    choice: ChoiceArgs,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: by the file's name, or table]
    #[arg(long, value_enum, conflicts_with = "json")]
    format: Option<Format>,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let format =
        format_of(args.format.or(json.then_some(Format::Table)), args.output.as_ref())?.unwrap_or(Format::Table);
    let period = Period::new(args.month.as_deref(), args.timezone.as_deref(), Timestamp::now())?;
    let (auditor, devices) = args.choice.survey(config).await?;
    let report = Report::make(&auditor, devices, period).await?;
    if report.lines.iter().all(|line| line.expected == 0) {
        eprintln!("nothing was due in {}; `gapless devices` gives each device's first and last reading", report.period);
    }
    let (output, out) = Output::open(args.output)?;
    let mut out = BufWriter::new(out);
    match format {
        _ if json => report.lines.iter().try_for_each(|line| print::json_line(&mut out, line))?,
        Format::Csv => report.write_csv(&mut out)?,
        Format::Html => out.write_all(report.page().as_bytes())?,
        Format::Table => {
            let (header, rows) = report.table();
            writeln!(out, "{}\n", report.title())?;
            Table::default().rows(&mut out, &header.iter().map(String::as_str).collect::<Vec<_>>(), rows)?;
        }
    }
    out.flush()?;
    output.finish()
}
