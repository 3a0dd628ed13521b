//! `gapless export`

use std::{io::IsTerminal, path::PathBuf, time::Duration};

use gapless_export::{Export, Progress, Wanted};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    choice::{ChoiceArgs, format_of},
    config::Config,
    output::Output,
    when::Between,
};

const BAR: &str = "{wide_bar} {percent:>3}% {msg} rows, {eta} left";
const STEPS: u64 = 10_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Parquet,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    between: Between,
    /// Sum up intervals of this length, such as 10m: mean, min, max, std and count, and how complete each is
    #[arg(long, visible_alias = "interval", value_name = "LENGTH", value_parser = gapless_console::when::length)]
    every: Option<Duration>,
    /// Only values of this name, in which * stands for any run of characters; may be repeated
    #[arg(long, value_name = "NAME")]
    value: Vec<String>,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: by the file's name, or csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let format = format_of(args.format, args.output.as_ref())?.unwrap_or(Format::Csv);
    let (range, to_stdout) = (args.between.range()?, args.output.as_ref().is_none_or(|path| path.as_os_str() == "-"));
    anyhow::ensure!(
        !(to_stdout && json),
        "--json prints a summary, so name the file with --output; `gapless query --json` prints readings"
    );
    let to_screen = to_stdout && std::io::stdout().is_terminal();
    anyhow::ensure!(!(to_screen && format == Format::Parquet), "Parquet is not text; name a file with --output");
    let (auditor, devices) = args.choice.survey(config).await?;
    let format = if format == Format::Csv { gapless_export::Format::Csv } else { gapless_export::Format::Parquet };
    let export =
        Export::plan(auditor, Wanted { devices, range, every: args.every, values: args.value, format }).await?;

    let bar = if to_screen { ProgressBar::hidden() } else { ProgressBar::new(STEPS) }
        .with_style(ProgressStyle::with_template(BAR)?);
    let ((output, out), shown) = (Output::open(args.output)?, bar.clone());
    let writing = export.write(out, move |Progress { rows, share }| {
        shown.set_position((share * STEPS as f64) as u64);
        shown.set_message(rows.to_string());
    });
    let outcome = tokio::select! {
        written = writing => written.map_err(unwrapped),
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted, and no file was made")),
    };
    bar.finish_and_clear();
    let Progress { rows, .. } = outcome?;
    output.finish()?;
    match rows {
        _ if json => println!("{}", serde_json::json!({ "rows": rows })),
        0 => eprintln!("those devices have no readings in that range, whose end is left out"),
        _ => eprintln!("{rows} rows"),
    }
    Ok(())
}

/// So that a closed pipe is known for what it is.
pub(super) fn unwrapped(error: gapless_export::Error) -> anyhow::Error {
    match error {
        gapless_export::Error::Write(error) => error.into(),
        other => other.into(),
    }
}
