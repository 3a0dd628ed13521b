//! `gapless drill`

#[cfg(feature = "cluster")]
mod cluster;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use clap::builder::{PossibleValue, PossibleValuesParser};
use futures::future::select_all;
use gapless_drill::{Plan, Report, Run, SCENARIOS, Scenario, Usage, Verdict};
use gapless_model::Timestamp;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Outcome, config::Config, output::Output, print};

#[derive(clap::Args)]
#[command(
    after_help = "It starts processes of its own, and leaves a running pipeline alone. With no --kafka the centre is \
                        standalone. With --kafka and --scylla it makes topics and a keyspace whose names start with \
                        gapless_drill, and removes them afterwards. The exit status is 1 if a scenario fails."
)]
pub(crate) struct Args {
    /// The scenarios to run [default: all but the soak]
    #[arg(value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|s| PossibleValue::new(s.name).help(s.about))))]
    scenario: Vec<String>,
    /// Save the report here, as JSON [default: gapless-drill-TIME.json]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep spools, the store and logs under this directory while it runs
    #[arg(long, value_name = "DIR", default_value = ".")]
    scratch: PathBuf,
    /// The gapless-edge program [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    edge: Option<PathBuf>,
    /// How long to wait for each thing that should happen
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, default_value = "2m")]
    patience: Duration,
    /// How long the soak lasts
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration, default_value = "30m")]
    soak_for: Duration,
    /// The soak's readings a second
    #[arg(long, value_name = "COUNT", default_value_t = 12_000, value_parser = clap::value_parser!(u32).range(100..=1_000_000))]
    rate: u32,
    /// Draws the soak's faults [default: at random]
    #[arg(long, value_name = "NUMBER")]
    seed: Option<u64>,
    /// For leader-kill: a shell command that kills the Kafka broker whose id is in $BROKER_ID. It is not started again
    #[arg(long, value_name = "COMMAND")]
    kill_broker: Option<String>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    servers: cluster::Args,
}

#[cfg_attr(not(feature = "cluster"), expect(unused_variables, unused_mut, reason = "they serve only for a cluster"))]
pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<Outcome> {
    let (from, gapless) = (Timestamp::now(), std::env::current_exe()?);
    let edge = args.edge.unwrap_or_else(|| gapless.with_file_name("gapless-edge"));
    let mut on = BTreeMap::from([
        ("gapless", env!("CARGO_PKG_VERSION").into()),
        ("gapless-edge", version_of(&edge)?),
        ("machine", format!("{} {}", std::env::consts::OS, std::env::consts::ARCH)),
        ("centre", "standalone".into()),
    ]);
    let usual = || format!("gapless-drill-{}.json", jiff::Timestamp::from(from).strftime("%Y%m%dT%H%M%SZ")).into();
    let path = args.output.unwrap_or_else(usual);
    let (output, mut file) = Output::open(Some(path.clone()))?;
    let cannot = || format!("cannot write in {}; --scratch chooses another directory", args.scratch.display());
    let scratch = tempfile::Builder::new().prefix("gapless-drill-").tempdir_in(&args.scratch).with_context(cannot)?;
    let mut signals =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
    #[cfg(feature = "cluster")]
    let servers = args.servers.connect(config, &mut on).await?;
    let plan = Plan {
        gapless,
        edge,
        directory: scratch.path().canonicalize()?,
        #[cfg(feature = "cluster")]
        cluster: servers.clone().map(|servers| servers as _),
        #[cfg(not(feature = "cluster"))]
        cluster: None,
        kill_broker: args.kill_broker,
        patience: args.patience,
        soak_for: args.soak_for,
        soak_rate: args.rate,
        seed: args.seed.unwrap_or_else(|| fastrand::u32(..).into()),
        watcher: Box::new(|step| eprintln!("  {}  {}", jiff::Timestamp::from(step.at).strftime("%T"), step.what)),
    };
    let played = tokio::select! {
        // As an I/O error, a closed pipe would pass for success.
        runs = play(&plan, &args.scenario, json) => runs.map_err(|error| anyhow!("cannot print the outcome: {error}")),
        _ = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => {
            Err(anyhow!("the drill was interrupted, and has no verdict"))
        }
    };
    #[cfg(feature = "cluster")]
    if let Some(servers) = servers {
        servers.clean_up().await;
    }

    let report = Report::new(from, on, played?);
    serde_json::to_writer_pretty(&mut file, &report)?;
    writeln!(file)?;
    output.finish()?;
    let count = |verdict| report.runs.iter().filter(|run| run.verdict == verdict).count();
    let [passed, failed, not_run] = [Verdict::Passed, Verdict::Failed, Verdict::NotRun].map(count);
    eprintln!("{passed} passed, {failed} failed, {not_run} not run; the report is {}", path.display());
    if failed > 0 {
        eprintln!("the logs and files of those that failed are in {}", scratch.keep().canonicalize()?.display());
        return Ok(Outcome::Finding);
    }
    if let Some(run) = report.runs.iter().find(|run| run.verdict == Verdict::NotRun && !args.scenario.is_empty()) {
        bail!("{} was not run: {}", run.scenario, run.findings.join("; "));
    }
    Ok(Outcome::Success)
}

fn version_of(edge: &Path) -> anyhow::Result<String> {
    let output = std::process::Command::new(edge).arg("--version").output();
    let output =
        output.with_context(|| format!("cannot run {}; name gapless-edge with --edge FILE", edge.display()))?;
    let version = String::from_utf8_lossy(&output.stdout).trim().strip_prefix("gapless-edge ").map(Into::into);
    version.with_context(|| format!("{} is not gapless-edge", edge.display()))
}

async fn play(plan: &Plan, named: &[String], json: bool) -> io::Result<Vec<Run>> {
    let mut runs = vec![];
    let is_chosen = |scenario: &&Scenario| match named {
        [] => scenario.is_usual(),
        _ => named.iter().any(|name| name == scenario.name),
    };
    for scenario in SCENARIOS.iter().filter(is_chosen) {
        eprintln!("{}. {}.", scenario.name, scenario.about);
        let run = scenario.run(plan).await;
        if json { print::json_line(&mut io::stdout(), &run) } else { describe(&mut io::stdout(), &run) }?;
        runs.push(run);
    }
    Ok(runs)
}

fn describe(out: &mut impl Write, run: &Run) -> io::Result<()> {
    writeln!(out, "{}: {}", run.scenario, run.verdict)?;
    run.equation.iter().try_for_each(|equation| writeln!(out, "  {equation}"))?;
    for Usage { process, of, medians: [first, second, last], peak } in &run.usage {
        writeln!(out, "  {process} {of}: {first}, {second} and {last} by thirds; at most {peak}")?;
    }
    run.findings.iter().try_for_each(|finding| writeln!(out, "  {}", print::printable(finding)))
}
