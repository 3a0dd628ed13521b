//! `gapless standalone`

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use gapless_console::quarantine::Replayer;
use gapless_consumer::{LocalSink, Memory};

use gapless_store::{Store, sqlite::SqliteStore};

use crate::{
    config::Config,
    console::{self, Wiring},
    intake::IntakeArgs,
    service::ServiceArgs,
};

#[derive(clap::Args)]
#[command(after_help = "With neither --mqtt nor --broker, it listens on 127.0.0.1:1883.")]
pub(crate) struct Args {
    /// The directory of the store, which is made if need be
    #[arg(long, env = "GAPLESS_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    intake: IntakeArgs,
    #[command(flatten)]
    service: ServiceArgs,
}

pub(super) async fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let directory = args.data.or(config.data.clone()).context("name a directory for the store with --data DIR")?;
    let memory = Memory::new(config.dedup).map_err(anyhow::Error::msg)?;
    let mut intake = args.intake.prepare(config, "standalone", Some(([127, 0, 0, 1], 1883).into()))?;
    let stop = args.service.start(config, 8080)?;
    let prepared = console::prepare(config)?;
    let store = SqliteStore::create(&directory, &config.store)?;
    let stores: [Arc<dyn Store>; 2] = [Arc::new(store.with_own_reader()?), Arc::new(store.with_own_reader()?)];
    let replayer = Replayer { decoder: intake.decoder(), is_configured: true };
    let desk = config.commands.standalone(&store, &mut intake, &stop).await?;
    let audit = prepared.start(
        config,
        Wiring {
            stores,
            file: Some(store.with_own_reader()?),
            replayer,
            downlink: intake.downlink(),
            queue: None,
            desk,
        },
    );
    intake.pass_answers_to(audit.reconciler.answers());
    tokio::spawn(crate::upkeep::run(store.with_own_reader()?, audit));
    let (sink, ingest) = LocalSink::start(Arc::new(store), memory, intake.downlink());
    intake.run(Arc::new(sink), stop).await?;
    Ok(ingest.await?)
}
