//! One file for each subcommand.

mod backup;
#[cfg(feature = "cluster")]
mod bridge;
mod command;
mod completions;
#[cfg(feature = "cluster")]
mod console;
#[cfg(feature = "cluster")]
mod consumer;
mod credentials;
mod decode;
mod delete;
mod devices;
#[cfg(feature = "cluster")]
mod dispatcher;
mod doctor;
mod drill;
mod export;
mod flaky_link;
mod gaps;
mod gateway;
mod gateways;
mod import;
#[cfg(feature = "cluster")]
mod migrate;
mod quarantine;
mod query;
mod reconcile;
mod report;
mod simulate;
mod standalone;

use crate::{Outcome, config::Config};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the whole pipeline in one process, on SQLite
    Standalone(standalone::Args),
    /// Take MQTT into Kafka
    #[cfg(feature = "cluster")]
    Bridge(bridge::Args),
    /// Take Kafka into ScyllaDB; start more to share the work
    #[cfg(feature = "cluster")]
    Consumer(consumer::Args),
    /// Serve the web page and the API of a Kafka pipeline, and audit it
    #[cfg(feature = "cluster")]
    Console(console::Args),
    /// List the readings that are missing, and why
    Gaps(gaps::Args),
    /// Compare the store with the gateways and heal it, or compare it with a logger's file
    Reconcile(reconcile::Args),
    /// Send commands to devices, and see what became of them
    #[command(name = "command")]
    Commanding(command::Args),
    /// Send commands to gateways and devices; start more to share the work
    #[cfg(feature = "cluster")]
    Dispatcher(dispatcher::Args),
    /// Print a device's readings in time order
    Query(query::Args),
    /// List the devices, each with its latest reading
    Devices(devices::Args),
    /// List the gateways, each with where its readings are
    Gateways(gateways::Args),
    /// Act on one gateway
    #[command(subcommand)]
    Gateway(gateway::Command),
    /// Write readings to CSV or Parquet, raw or in intervals
    Export(export::Args),
    /// Report a month's data availability, by device and site
    Report(report::Args),
    /// Delete a stretch of one device's readings, and record who did it and why
    Delete(delete::Args),
    /// Copy a standalone store while it runs
    Backup(backup::Args),
    /// Look at refused messages, and replay or discard them
    #[command(subcommand)]
    Quarantine(quarantine::Command),
    /// Print the readings in a file, a payload or live traffic, and store nothing
    Decode(decode::Args),
    /// Send data files to the centre, and wait until it has stored them
    Import(import::Args),
    /// Issue and revoke what gateways and devices connect with
    #[command(subcommand)]
    Credentials(credentials::Command),
    /// Publish a made-up wind farm or fleet
    Simulate(simulate::Args),
    /// Run fault scenarios against real processes, and check that every reading is stored once
    Drill(drill::Args),
    /// Pass MQTT through a link that drops out and loses messages, to rehearse on
    FlakyLink(flaky_link::Args),
    /// Check a configuration and its servers for what would lose data or stop a start
    Doctor(doctor::Args),
    /// Make or update the topics, schemas and tables, and exit
    #[cfg(feature = "cluster")]
    Migrate(migrate::Args),
    /// Print a shell's completions
    Completions(completions::Args),
}

impl Command {
    pub(crate) async fn run(self, config: Config, json: bool) -> anyhow::Result<Outcome> {
        match self {
            Self::Standalone(args) => standalone::run(args, &config).await?,
            #[cfg(feature = "cluster")]
            Self::Bridge(args) => bridge::run(args, &config).await?,
            #[cfg(feature = "cluster")]
            Self::Consumer(args) => consumer::run(args, &config).await?,
            #[cfg(feature = "cluster")]
            Self::Console(args) => console::run(args, &config).await?,
            Self::Gaps(args) => return gaps::run(args, &config, json).await,
            Self::Reconcile(args) => return reconcile::run(args, &config, json).await,
            Self::Commanding(args) => return command::run(args, &config, json).await,
            #[cfg(feature = "cluster")]
            Self::Dispatcher(args) => dispatcher::run(args, &config).await?,
            Self::Query(args) => query::run(args, &config, json).await?,
            Self::Devices(args) => devices::run(args, &config, json).await?,
            Self::Gateways(args) => gateways::run(args, &config, json).await?,
            Self::Gateway(command) => gateway::run(command, &config, json).await?,
            Self::Export(args) => export::run(args, &config, json).await?,
            Self::Report(args) => report::run(args, &config, json).await?,
            Self::Delete(args) => delete::run(args, &config, json).await?,
            Self::Backup(args) => backup::run(args, &config, json).await?,
            Self::Quarantine(command) => return quarantine::run(command, &config, json).await,
            Self::Decode(args) => return decode::run(args, &config).await,
            Self::Import(args) => return import::run(args, &config, json).await,
            Self::Credentials(command) => credentials::run(command, &config, json)?,
            Self::Doctor(args) => return doctor::run(args, &config, json).await,
            #[cfg(feature = "cluster")]
            Self::Migrate(args) => migrate::run(args, &config, json).await?,
            Self::Completions(args) => completions::run(&args)?,
            Self::Drill(args) => return drill::run(args, &config, json).await,
            Self::FlakyLink(args) => flaky_link::run(args, &config).await?,
            Self::Simulate(args) => simulate::run(args, &config, json).await?,
        }
        Ok(Outcome::Success)
    }
}
