//! Heartbeats in the CQL store. A row's rank is its write timestamp, so the server keeps the highest with no read.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::{GatewayId, Report, Timestamp};
use gapless_wire::{Heartbeat, Loss, Stream};
use itertools::Itertools;
use scylla::serialize::row::SerializeRow;

use super::{CqlStore, REQUESTS_MAX};
use crate::{
    Corrects, GatewayState, Gateways, Result,
    gateways::{StreamRow, loss_from, loss_row, readable, stream_from, stream_row},
};

/// ScyllaDB refuses a timestamp in the future. As microseconds, this is in 2005.
const RANK_MAX: i64 = 1 << 50;

impl CqlStore {
    pub(super) async fn write_reports(&self, reports: &[Report], now: Timestamp) -> Result<()> {
        let writes = readable(reports).map(|(report, heartbeat)| self.write_report(report, heartbeat, now));
        stream::iter(writes).boxed().buffer_unordered(REQUESTS_MAX).try_collect().await
    }

    async fn write_report(&self, report: &Report, heartbeat: Heartbeat, now: Timestamp) -> Result<()> {
        let gateway = report.gateway.as_str();
        // Of two cells with one timestamp the greater wins, so the time is counted backwards to keep the earlier.
        let streams = heartbeat.streams.iter().map(|stream| {
            let (epoch, device, first, newest, heard) = stream_row(stream, report);
            (gateway, epoch, device, first, newest, i64::MAX - heard.max(0), newest.clamp(0, RANK_MAX))
        });
        let insert = "INSERT INTO $.streams (gateway, epoch, device, first_no, newest_no, heard_backwards_ns) \
                      VALUES (?, ?, ?, ?, ?, ?) USING TIMESTAMP ?";
        self.insert_each(insert, streams.collect()).await?;
        let losses = heartbeat.losses.iter().map(loss_row).map(|(epoch, id, kind, device, first, end, from, to, n)| {
            (gateway, epoch, id, kind, device, first, end, from, to, n, n.min(RANK_MAX))
        });
        let insert = "INSERT INTO $.losses (gateway, epoch, id, kind, device, first_no, end_no, from_ns, to_ns, \
                      readings) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) USING TIMESTAMP ?";
        self.insert_each(insert, losses.collect()).await?;
        // In one cell, so that two of the same microsecond are not mixed, and the later one wins.
        let (latest, micros) = ((report.received_at.0, &report.heartbeat), report.received_at.min(now).0 / 1000);
        let insert = "INSERT INTO $.gateways (gateway, latest) VALUES (?, ?) USING TIMESTAMP ?";
        self.cql.execute(insert, (gateway, latest, micros)).await
    }

    async fn insert_each(&self, insert: &str, rows: Vec<impl SerializeRow + Send + Sync>) -> Result<()> {
        stream::iter(rows).map(Ok).try_for_each_concurrent(REQUESTS_MAX, |row| self.cql.execute(insert, row)).await
    }
}

#[async_trait]
impl Gateways for CqlStore {
    async fn gateways(&self) -> Result<Vec<GatewayState>> {
        let rows: Vec<(String, (i64, Vec<u8>))> =
            self.cql.select("SELECT gateway, latest FROM $.gateways", ()).try_collect().await?;
        let corrections = self.corrections().await?;
        rows.iter()
            .sorted()
            .map(|(gateway, (at, heartbeat))| GatewayState::from_row(gateway, *at, heartbeat, &corrections))
            .collect()
    }

    async fn streams(&self, gateway: &GatewayId) -> Result<Vec<(Stream, Timestamp)>> {
        let select = "SELECT epoch, device, first_no, newest_no, heard_backwards_ns FROM $.streams WHERE gateway = ?";
        let stream = |(epoch, device, first, newest, backwards): StreamRow| {
            stream_from((epoch, device, first, newest, i64::MAX - backwards))
        };
        self.cql.select(select, (gateway.to_string(),)).map(|row| stream(row?)).try_collect().await
    }

    async fn losses(&self, gateway: &GatewayId) -> Result<Vec<Loss>> {
        let select = "SELECT epoch, id, kind, device, first_no, end_no, from_ns, to_ns, readings FROM $.losses \
                      WHERE gateway = ?";
        self.cql.select(select, (gateway.to_string(),)).map(|row| loss_from(row?)).try_collect().await
    }
}
