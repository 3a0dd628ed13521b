//! What heartbeats leave in the store. Each row has a rank, and a row is replaced only by one of a higher rank,
//! so heartbeats may be written in any order and any number of times.
//! - A gateway's latest heartbeat ranks by when the centre received it.
//! - A stream ranks by its newest number and then by how early that was heard, and a loss by its count.
//!   Readers get the union of all that were reported.

use gapless_model::{GatewayId, Report, Timestamp};
use gapless_wire::{Counts, Figures, Heartbeat, Loss, Stream};
use serde_json::{from_value, json};
use tracing::warn;

use crate::{Corrections, Result, StoreError};

/// The last that was heard from a gateway.
#[derive(Clone, Debug, PartialEq)]
pub struct GatewayState {
    /// The gateway.
    pub gateway: GatewayId,
    /// When its latest heartbeat reached the centre.
    pub received_at: Timestamp,
    /// That heartbeat.
    pub heartbeat: Heartbeat,
    /// When it was retired, unless it has been heard since.
    pub retired_at: Option<Timestamp>,
}

/// A gateway as commands and the API show it.
#[derive(serde::Serialize)]
pub struct GatewayLine {
    gateway: GatewayId,
    heard_at: Timestamp,
    retired_at: Option<Timestamp>,
    version: String,
    epoch: i64,
    uptime_seconds: u64,
    #[serde(flatten)]
    counts: Counts,
    #[serde(flatten)]
    figures: Figures,
}

impl GatewayState {
    /// As commands and the API show it.
    pub fn line(&self) -> GatewayLine {
        let Heartbeat { version, epoch, uptime_ms, counts, figures, .. } = &self.heartbeat;
        let (gateway, version) = (self.gateway.clone(), version.clone());
        GatewayLine {
            gateway,
            heard_at: self.received_at,
            retired_at: self.retired_at,
            version,
            epoch: *epoch,
            uptime_seconds: uptime_ms / 1000,
            counts: *counts,
            figures: *figures,
        }
    }

    pub(crate) fn from_row(
        gateway: &str,
        received_at: i64,
        heartbeat: &[u8],
        corrections: &Corrections,
    ) -> Result<Self> {
        let (gateway, received_at, mut heartbeat) =
            (gateway.parse()?, Timestamp(received_at), Heartbeat::decode(heartbeat)?);
        let retired_at = corrections.retirements.get(&gateway).copied().filter(|at| *at >= received_at);
        if retired_at.is_some() {
            heartbeat.counts.lost = heartbeat.counts.lost.saturating_add(std::mem::take(&mut heartbeat.counts.waiting));
            heartbeat.figures = Figures::default();
        }
        Ok(Self { gateway, received_at, heartbeat, retired_at })
    }
}

/// The bridge has read each of them, so only another writer's record can be unreadable. The next one makes it good.
pub(crate) fn readable(reports: &[Report]) -> impl Iterator<Item = (&Report, Heartbeat)> {
    reports.iter().filter_map(|report| {
        let passed_over = |cause: &_| warn!(gateway = %report.gateway, %cause, "passed over a heartbeat");
        Some((report, Heartbeat::decode(&report.heartbeat).inspect_err(passed_over).ok()?))
    })
}

/// Epoch, device, first, newest, and when that was heard.
pub(crate) type StreamRow = (i64, String, i64, i64, i64);

pub(crate) fn stream_row(stream: &Stream, report: &Report) -> StreamRow {
    (stream.epoch, stream.device.to_string(), stream.first, stream.newest, report.received_at.0)
}

pub(crate) fn stream_from((epoch, device, first, newest, heard): StreamRow) -> Result<(Stream, Timestamp)> {
    Ok((Stream { epoch, device: device.parse()?, first, newest }, Timestamp(heard)))
}

/// Epoch, id, kind, device, first number, end of the numbers, from, to, count.
pub(crate) type LossRow = (i64, i64, String, Option<String>, Option<i64>, Option<i64>, i64, i64, i64);

pub(crate) fn loss_row(loss: &Loss) -> LossRow {
    let (first, end) = loss.sequence.as_ref().map(|numbers| (numbers.start, numbers.end)).unzip();
    let kind = json!(loss.kind).as_str().unwrap_or_default().into();
    let (device, count) = (loss.device.as_ref().map(ToString::to_string), loss.count.try_into().unwrap_or(i64::MAX));
    (loss.epoch, loss.id.cast_signed(), kind, device, first, end, loss.from.0, loss.to.0, count)
}

pub(crate) fn loss_from((epoch, id, kind, device, first, end, from, to, count): LossRow) -> Result<Loss> {
    Ok(Loss {
        epoch,
        id: id.cast_unsigned(),
        kind: from_value(kind.into()).map_err(StoreError::damaged)?,
        device: device.map(|device| device.parse()).transpose()?,
        sequence: first.zip(end).map(|(first, end)| first..end),
        from: Timestamp(from),
        to: Timestamp(to),
        count: count.cast_unsigned(),
    })
}
