//! The `gapless-edge` command.

mod commands;
mod config;
mod records;
mod run;
mod sources;
mod status;

use std::{
    io::{ErrorKind, Write},
    path::PathBuf,
};

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::Config;

/// Keeps each reading on the gateway until the centre's database has it.
///
/// Flags beat GAPLESS_* variables, which beat the configuration file. The exit status is 0 for success, 1 for a
/// failed self-check, and 2 for a wrong call or a failure to run.
#[derive(Parser)]
#[command(name = "gapless-edge", version)]
struct Cli {
    /// A TOML configuration file
    #[arg(long, global = true, env = "GAPLESS_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder that readings are kept in
    #[arg(long, global = true, env = "GAPLESS_SPOOL", value_name = "DIR")]
    spool: Option<PathBuf>,
    /// Print JSON Lines
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Collect readings and send them to the centre
    Run(Box<run::Args>),
    /// Show the backlog, the link, and what was lost; the agent may be running or not
    Status,
    /// List the oldest records that have no receipt yet
    List(records::ListArgs),
    /// List or retry the records that the centre refused
    #[command(subcommand)]
    Dead(records::Dead),
    /// Print the key to put in a node on a frame link
    FrameKey {
        /// The node's name
        name: String,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

/// How a command that ran to its end came out.
enum Outcome {
    Success = 0,
    Finding = 1,
}

fn main() {
    let cli = Cli::parse();
    gapless_service::logs::init();
    let status = match execute(cli) {
        Ok(outcome) => outcome as i32,
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::BrokenPipe) => 0,
        Err(error) => {
            eprintln!("error: {error:#}");
            2
        }
    };
    std::process::exit(status);
}

fn execute(cli: Cli) -> anyhow::Result<Outcome> {
    let config = Config::load(cli.config.as_deref())?;
    let unnamed = "no spool is named: give --spool DIR, or `path` under [spool] in the configuration";
    let spool = cli.spool.or(config.spool.path.clone()).ok_or_else(|| anyhow::anyhow!(unnamed));
    match cli.command {
        Command::Run(args) => run::run(*args, config, spool?),
        Command::Status => status::show(&spool?, cli.json),
        Command::List(args) => args.run(&spool?, cli.json),
        Command::Dead(command) => command.run(&spool?, cli.json),
        Command::FrameKey { name } => {
            println!("{}", config.frames.unwrap_or_default().node_key(&config.directory, &name)?);
            Ok(Outcome::Success)
        }
        Command::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut Cli::command(), "gapless-edge", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(Outcome::Success)
        }
    }
}

/// Asks the agent that has this spool, or the spool itself.
fn ask(spool: &std::path::Path, request: gapless_edge::Request) -> anyhow::Result<Vec<String>> {
    let answer = gapless_edge::control::ask(spool, request);
    answer.map_err(|error| anyhow::anyhow!("cannot read the spool in {}: {error}", spool.display()))
}
