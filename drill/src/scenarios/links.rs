//! Faults between a gateway and the centre.

use anyhow::{Result, ensure};

use crate::{
    faults::{Loss, broker::Broker},
    record::Record,
    stage::{Layout, Site, Stage},
};

pub(super) async fn cut(stage: &Stage<'_>) -> Result<()> {
    let site = Site::usual(stage, Layout::default()).await?;
    site.gateway().link.cut();
    stage.note("cut the link");
    site.see_backlog(2).await?;
    site.gateway().process.kill_and_start().await?;
    stage.note("killed the gateway, and started it again");
    site.gateway().process.ready(stage, &["link"]).await?;
    site.see_backlog(4).await?;
    site.gateway().link.mend();
    stage.note("mended the link");
    site.see_flow().await?;
    site.settle(false).await
}

pub(super) async fn lossy(stage: &Stage<'_>) -> Result<()> {
    let site = Site::usual(stage, Layout::default()).await?;
    let link = &site.gateway().link;
    link.lose(Loss { uplink: 0.2, downlink: 0.2 });
    stage.note("the link loses a fifth of the messages each way, to the end");
    stage.see("ten messages are lost each way", async || link.lost().iter().all(|lost| *lost >= 10)).await?;
    site.settle(false).await
}

pub(super) async fn kill_before_receipt(stage: &Stage<'_>) -> Result<()> {
    let site = Site::usual(stage, Layout::default()).await?;
    let (gateway, writer) = (site.gateway(), site.centre.writer());
    let before = writer.duplicates().await;
    gateway.link.lose(Loss { uplink: 0.0, downlink: 1.0 });
    stage.see("receipts are given, and lost on the way", async || gateway.link.lost()[1] >= 3).await?;
    gateway.process.kill().await?;
    gateway.link.lose(Loss::default());

    gateway.process.start_again()?;
    stage.note("killed the gateway, and started it again");
    gateway.process.ready(stage, &[]).await?;
    stage.see("the centre gets readings that it has", async || writer.duplicates().await > before).await?;
    site.see_flow().await?;

    writer.freeze(true)?;
    stage.note(format!("froze the {}", writer.name));
    site.see_backlog(1).await?;
    for process in site.centre.processes() {
        process.kill_and_start().await?;
        stage.note(format!("killed the {}, and started it again", process.name));
    }
    site.see_flow().await?;
    site.settle(false).await
}

pub(super) async fn poison(stage: &Stage<'_>) -> Result<()> {
    let mut site = Site::new(stage, Layout::default()).await?;
    site.add_gateway(Record { is_poisoned: true, ..site.record("gateway") }, 1, false).await?;
    site.add_plain(Record { is_poisoned: true, ..site.record("plain") }, 1).await?;
    stage.note("one message in 200 is broken JSON, or is dated 2099");
    let is_refused = async || site.gateway().has(|counts| counts.dead >= 4).await;
    stage.see("the gateway is told of four refusals", is_refused).await?;
    site.see_flow().await?;
    site.settle(false).await
}

pub(super) async fn half_open(stage: &Stage<'_>) -> Result<()> {
    let site = Site::usual(stage, Layout::default()).await?;
    let link = &site.gateway().link;
    link.lose(Loss { uplink: 0.0, downlink: 1.0 });
    site.see_backlog(2).await?;
    let before = link.connections();
    link.silence();
    link.lose(Loss::default());
    stage.note("the connection carries nothing more, and stays open");
    stage.see("the gateway has replaced it", async || link.connections() > before).await?;
    site.see_flow().await?;
    site.settle(false).await
}

/// Plain devices are left out: behind a broker, their promises begin at the bridge.
pub(super) async fn dropping_broker(stage: &Stage<'_>) -> Result<()> {
    let broker = Broker::start()?;
    let mut site = Site::new(stage, Layout { broker: Some(broker.address), ..Layout::default() }).await?;
    site.add_gateway(site.record("gateway"), 1, false).await?;
    site.see_flow().await?;
    let intake = &site.centre.intake;
    intake.kill().await?;
    let before = broker.dropped();
    stage.note(format!("killed the {}; the broker forgets it", intake.name));
    stage.see("the broker drops messages", async || broker.dropped() > before).await?;
    site.see_backlog(2).await?;
    site.sources[0].finish(stage).await;
    stage.note("the devices have fallen silent, so no later reading shows what is missing");
    ensure!(site.gateway().has(|counts| counts.waiting > 0).await, "the gateway let go of readings with no receipt");
    intake.start_again()?;
    stage.note(format!("started the {} again", intake.name));
    site.settle(false).await
}
