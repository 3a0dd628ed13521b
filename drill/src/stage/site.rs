//! A centre, its gateways, and the devices of both, with readings flowing.

use std::net::SocketAddr;

use anyhow::ensure;

use super::{Centre, Gateway, Layout, Source, Stage};
use crate::record::Record;

const DEVICES: u64 = 5;
const PER_SECOND: u32 = 200;

pub(crate) struct Site<'a> {
    stage: &'a Stage<'a>,
    pub(crate) centre: Centre,
    pub(crate) gateways: Vec<Gateway>,
    pub(crate) sources: Vec<Source>,
    /// Gateways send here.
    uplink: SocketAddr,
}

impl<'a> Site<'a> {
    /// With a centre alone.
    pub(crate) async fn new(stage: &'a Stage<'a>, layout: Layout) -> anyhow::Result<Self> {
        let broker = layout.broker;
        let centre = Centre::start(stage, layout).await?;
        Ok(Self { stage, uplink: broker.unwrap_or(centre.address()), centre, gateways: vec![], sources: vec![] })
    }

    /// With a gateway, and plain devices that publish straight to the centre. Both are seen to flow.
    pub(crate) async fn usual(stage: &'a Stage<'a>, layout: Layout) -> anyhow::Result<Self> {
        let mut site = Self::new(stage, layout).await?;
        site.add_gateway(site.record("gateway"), 1, false).await?;
        site.add_plain(site.record("plain"), 1).await?;
        site.see_flow().await?;
        Ok(site)
    }

    /// The usual load, for a source of this name.
    pub(crate) fn record(&self, name: &str) -> Record {
        Record::new(self.stage.name(name), DEVICES, PER_SECOND)
    }

    pub(crate) async fn add_gateway(
        &mut self,
        record: Record,
        per_message: u64,
        has_small_disk: bool,
    ) -> anyhow::Result<()> {
        let name = if self.gateways.is_empty() { "gateway" } else { "second-gateway" };
        let gateway = Gateway::start(self.stage, name, self.uplink, has_small_disk).await?;
        let record = Record { gateway: Some(gateway.id.clone()), ..record };
        self.sources.push(Source::start(record, per_message, gateway.address()).await?);
        self.gateways.push(gateway);
        Ok(())
    }

    pub(crate) async fn add_plain(&mut self, record: Record, per_message: u64) -> anyhow::Result<()> {
        self.sources.push(Source::start(record, per_message, self.centre.address()).await?);
        Ok(())
    }

    pub(crate) fn gateway(&self) -> &Gateway {
        &self.gateways[0]
    }

    /// Waits until a second's worth more is collected from each source, and the gateway has receipts for it.
    pub(crate) async fn see_flow(&self) -> anyhow::Result<()> {
        let goals: Vec<_> = self.sources.iter().map(|source| source.collected() + u64::from(PER_SECOND)).collect();
        let flows = async || {
            self.sources.iter().zip(&goals).all(|(source, goal)| source.collected() >= *goal)
                && self.gateway().has(|counts| counts.acknowledged + counts.dead + counts.lost >= goals[0]).await
        };
        self.stage.see("readings flow, and receipts come back", flows).await
    }

    /// Waits until so many seconds' worth wait on the gateway.
    pub(crate) async fn see_backlog(&self, seconds: u64) -> anyhow::Result<()> {
        let count = seconds * u64::from(PER_SECOND);
        let waits = async || self.gateway().has(|counts| counts.waiting >= count).await;
        self.stage.see(&format!("the gateway keeps {count} readings that have no receipt"), waits).await
    }

    /// Ends the load, lets the gateways drain, and compares the store with what was collected.
    pub(crate) async fn settle(&self, is_damaged: bool) -> anyhow::Result<()> {
        let mut records = futures::future::join_all(self.sources.iter().map(|source| source.finish(self.stage))).await;

        for gateway in &self.gateways {
            self.stage.comes(async || gateway.has(|counts| counts.waiting == 0).await).await;
            gateway.process.check()?;
            let status = gateway.status().await?;
            ensure!(status.fault.is_none(), "a gateway's self-check failed: {}", status.fault.unwrap_or_default());
            let own = records.iter_mut().filter(|record| record.gateway.as_ref() == Some(&gateway.id));
            own.for_each(|record| record.gateway_counts = status.counts);
        }
        self.stage.note("the load has ended; comparing the store with the record");
        self.stage.compare(&self.centre, &records, is_damaged).await
    }
}
