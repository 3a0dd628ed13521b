//! Heartbeats in the SQLite store.

use async_trait::async_trait;
use gapless_model::{GatewayId, Report, Timestamp};
use gapless_wire::{Loss, Stream};
use rusqlite::{Row, Transaction};

use super::SqliteStore;
use crate::{
    Corrects, GatewayState, Gateways, Result,
    gateways::{loss_from, loss_row, readable, stream_from, stream_row},
};

const GATEWAY: &str = "INSERT INTO gateways VALUES (?1, ?2, ?3)
    ON CONFLICT DO UPDATE SET received_at = ?2, heartbeat = ?3 WHERE received_at < ?2";
const STREAM: &str = "INSERT INTO streams VALUES (?1, ?2, ?3, ?4, ?5, ?6)
    ON CONFLICT DO UPDATE SET first_no = ?4, newest_no = ?5, heard_at = ?6 WHERE (newest_no, ?6) < (?5, heard_at)";
const LOSS: &str = "INSERT INTO losses VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
    ON CONFLICT DO UPDATE SET (kind, device, first_no, end_no, from_time, to_time, readings) =
    (?4, ?5, ?6, ?7, ?8, ?9, ?10) WHERE readings < ?10";

pub(super) fn write_reports(transaction: &Transaction<'_>, reports: &[Report]) -> Result<()> {
    for (report, heartbeat) in readable(reports) {
        let gateway = report.gateway.as_str();
        transaction.prepare_cached(GATEWAY)?.execute((gateway, report.received_at.0, &report.heartbeat))?;
        for (epoch, device, first, newest, heard) in heartbeat.streams.iter().map(|stream| stream_row(stream, report)) {
            transaction.prepare_cached(STREAM)?.execute((gateway, epoch, device, first, newest, heard))?;
        }
        for (epoch, id, kind, device, first, end, from, to, count) in heartbeat.losses.iter().map(loss_row) {
            transaction
                .prepare_cached(LOSS)?
                .execute((gateway, epoch, id, kind, device, first, end, from, to, count))?;
        }
    }
    Ok(())
}

#[async_trait]
impl Gateways for SqliteStore {
    async fn gateways(&self) -> Result<Vec<GatewayState>> {
        let corrections = self.corrections().await?;
        self.read(move |connection| {
            let mut select = connection.prepare("SELECT * FROM gateways ORDER BY gateway")?;
            let states = select.query_and_then([], |row| {
                let (gateway, received_at, heartbeat): (String, i64, Vec<u8>) = row.try_into()?;
                GatewayState::from_row(&gateway, received_at, &heartbeat, &corrections)
            })?;
            states.collect()
        })
        .await
    }

    async fn streams(&self, gateway: &GatewayId) -> Result<Vec<(Stream, Timestamp)>> {
        let select =
            "SELECT epoch, device, first_no, newest_no, heard_at FROM streams WHERE gateway = ? ORDER BY epoch, device";
        self.rows_of(gateway, select, |row| stream_from(row.try_into()?)).await
    }

    async fn losses(&self, gateway: &GatewayId) -> Result<Vec<Loss>> {
        let select = "SELECT epoch, id, kind, device, first_no, end_no, from_time, to_time, readings FROM losses
                      WHERE gateway = ? ORDER BY epoch, id";
        self.rows_of(gateway, select, |row| loss_from(row.try_into()?)).await
    }
}

impl SqliteStore {
    async fn rows_of<T: Send + 'static>(
        &self,
        gateway: &GatewayId,
        select: &'static str,
        read: fn(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let gateway = gateway.clone();
        self.read(move |connection| {
            connection.prepare_cached(select)?.query_and_then([gateway.as_str()], read)?.collect()
        })
        .await
    }
}
