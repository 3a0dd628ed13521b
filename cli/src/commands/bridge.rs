//! `gapless bridge`

use std::sync::Arc;

use gapless_kafka::{KafkaDownlink, KafkaSink, follow_downlink};

use crate::{cluster::KafkaArgs, config::Config, intake::IntakeArgs, service::ServiceArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    kafka: KafkaArgs,
    #[command(flatten)]
    intake: IntakeArgs,
    #[command(flatten)]
    service: ServiceArgs,
}

pub(super) async fn run(args: Args, config: &Config) -> anyhow::Result<()> {
    let kafka = args.kafka.settings(config)?;
    let mut intake = args.intake.prepare(config, "bridge", None)?;
    let stop = args.service.start(config, 8081)?;
    let Some(sink) = stop.run_until_cancelled(KafkaSink::connect(&kafka)).await.transpose()? else { return Ok(()) };
    intake.pass_answers_to(Arc::new(KafkaDownlink::new(&kafka)?));
    let following = follow_downlink(&kafka, intake.downlink());
    let Some(_following) = stop.run_until_cancelled(following).await.transpose()? else { return Ok(()) };
    if config.commands.is_enabled()? {
        let signals = stop.run_until_cancelled(crate::commanding::signals(&kafka));
        let Some(signals) = signals.await.transpose()? else { return Ok(()) };
        intake.pass_replies(signals);
    }
    tokio::select! {
        drained = intake.run(sink.clone(), stop) => drained,
        fatal = sink.watch() => Err(fatal.into()),
    }
}
