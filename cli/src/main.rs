//! The `gapless` command.

mod choice;
mod client;
#[cfg(feature = "cluster")]
mod cluster;
mod commanding;
mod commands;
mod config;
mod console;
mod decoding;
mod files;
mod intake;
mod output;
mod print;
mod security;
mod service;
mod simulation;
mod stores;
mod upkeep;
mod when;

use std::{io::ErrorKind, path::PathBuf};

use clap::Parser;

use crate::{commands::Command, config::Config};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Industrial telemetry, stored once and in order.
///
/// Flags beat GAPLESS_* variables, which beat the configuration file. The exit status is 0 for success, 1 for a
/// finding such as a refused row, and 2 for a wrong call or a failure to run.
#[derive(Parser)]
#[command(name = "gapless", version)]
struct Cli {
    /// A TOML configuration file
    #[arg(long, global = true, env = "GAPLESS_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON Lines
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

/// How a command that ran to its end came out.
enum Outcome {
    Success = 0,
    Finding = 1,
}

#[tokio::main]
async fn main() {
    let cli = Cli::parse();
    // A drill's own clients would log each fault that it causes.
    if !matches!(cli.command, Command::Drill(_)) {
        gapless_service::logs::init();
    }
    gapless_security::tls::install_provider();
    let run = async { cli.command.run(Config::load(cli.config.as_deref())?, cli.json).await };
    let status = match run.await {
        Ok(outcome) => outcome as i32,
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == ErrorKind::BrokenPipe) => 0,
        Err(error) => {
            eprintln!("error: {error:#}");
            2
        }
    };
    // Returning would wait for threads that may be stuck on a server that is down.
    std::process::exit(status);
}
