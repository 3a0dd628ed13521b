//! `gapless reconcile`

mod file;

use std::{io::Write, path::PathBuf, time::Duration};

use anyhow::Context;
use gapless_audit::{
    reconcile::{Equation, Outcome as Result, Report},
    word,
};
use gapless_model::GatewayId;
use indicatif::ProgressBar;
use serde_json::json;

use crate::{
    Outcome, client::UrlArgs, config::Config, decoding::DecodingArgs, files::LayoutArgs, print, stores::StoreArgs,
    when::Between,
};

const POLL_MAX: Duration = Duration::from_millis(500);
const DIFFERENCES_PRINTED_MAX: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "With no file, the console compares each gateway with the store, has it send again what is \
                        missing, and keeps the report. The exit status is 1 if anything was missing, even if it has \
                        been healed, or if a gateway did not answer.")]
pub(crate) struct Args {
    /// Compare these data files with the store, which --data or --scylla names, and change nothing
    #[arg(conflicts_with = "gateway")]
    file: Vec<PathBuf>,
    /// Only this gateway
    #[arg(long, value_name = "NAME")]
    gateway: Option<GatewayId>,
    #[command(flatten)]
    between: Between,
    /// Also save the report here, as JSON
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    url: UrlArgs,
    #[command(flatten, next_help_heading = "Files")]
    store: StoreArgs,
    #[command(flatten)]
    decoding: DecodingArgs,
    #[command(flatten)]
    layout: LayoutArgs,
}

#[derive(serde::Deserialize)]
struct Started {
    reports: Vec<Report>,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    let output = args.output.clone();
    let (lines, outcome) =
        if args.file.is_empty() { gateways(&args, config, json)? } else { file::run(args, config, json).await? };
    if let Some(path) = output {
        std::fs::write(&path, serde_json::to_vec_pretty(&lines)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(outcome)
}

fn gateways(args: &Args, config: &Config, json: bool) -> anyhow::Result<(serde_json::Value, Outcome)> {
    let (client, (from, to)) = (args.url.client(config), args.between.ends());
    let Started { mut reports } =
        client.post("/reconciliations", &json!({"gateway": args.gateway, "from": from, "to": to}))?;
    if reports.is_empty() {
        eprintln!(
            "no gateway has sent a heartbeat, so there is nothing to compare; `gapless gaps` checks devices by time"
        );
    }
    for report in &mut reports {
        let (spinner, mut pause) = (ProgressBar::new_spinner(), Duration::from_millis(20));
        while report.outcome == Result::Running {
            spinner.set_message(format!("{}: {} readings compared", report.gateway, report.compared));
            std::thread::sleep(pause);
            pause = (pause * 2).min(POLL_MAX);
            *report =
                client.get(&format!("/reconciliations/{}", report.id), &[("gateway", report.gateway.as_str())])?;
        }
        spinner.finish_and_clear();
        let mut out = print::stdout();
        if json {
            print::json_line(&mut out, report)?
        } else {
            describe(&mut out, report)?
        }
        out.flush()?;
    }
    let is_clean = reports.iter().all(|report| matches!(report.outcome, Result::Matched | Result::Retired));
    Ok((json!(reports), if is_clean { Outcome::Success } else { Outcome::Finding }))
}

fn describe(out: &mut impl Write, report: &Report) -> std::io::Result<()> {
    let Report { id, gateway, outcome, compared, windows, missing, healed, differences, .. } = report;
    let (outcome, counts) = (word(outcome), format!("{compared} readings compared in {windows} windows"));
    writeln!(out, "{gateway}: {outcome}; {counts}, {missing} missing, {healed} healed (report {id})")?;
    match report.equation {
        Some(Equation { collected, stored, duplicate, retracted, quarantined, waiting, dropped, lost, missing }) => {
            writeln!(
                out,
                "  collected {collected} = stored {stored} + duplicate {duplicate} + quarantined {quarantined} + waiting \
             {waiting} + dropped {dropped} + lost {lost} + missing {missing}{}",
                if retracted > 0 { format!(" + retracted {retracted}") } else { String::new() }
            )?
        }
        None => writeln!(out, "  it does not answer; `gapless gateways` says when it was last heard")?,
    }
    for row in differences.iter().take(DIFFERENCES_PRINTED_MAX) {
        writeln!(out, "  {}  {} to {}  {} missing, {} healed", row.device, row.from, row.to, row.missing, row.healed)?;
    }
    if differences.len() > DIFFERENCES_PRINTED_MAX {
        writeln!(out, "  and more, which --json lists")?;
    }
    Ok(())
}
