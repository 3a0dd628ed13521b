//! A device's readings: one, a page, in steps, or those in conflict.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use futures::TryStreamExt;
use gapless_audit::{Grid, Stats};
use gapless_model::{DeviceId, Reading, Timestamp};
use gapless_store::{Between, Disputed, conflicts};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Answer, Failure, Routes, Shared,
    request::{Asked, Limit, OfDevice, Times, bounded},
};

/// A page ends early at about this size.
const PAGE_BYTES_MAX: usize = 16 << 20;

pub(super) fn routes() -> Routes {
    let routes = Routes::new().routes(routes!(latest)).routes(routes!(readings));
    routes.routes(routes!(series)).routes(routes!(conflicting))
}

/// What one device measured at one instant.
#[derive(ToSchema)]
#[schema(as = Reading)]
#[expect(dead_code, reason = "it describes what `Reading` serialises as")]
pub(super) struct ReadingSchema {
    device: String,
    #[schema(format = DateTime)]
    collected_at: String,
    /// Numbers, booleans and text. NaN and the infinities are the strings "NaN", "Infinity" and "-Infinity".
    values: BTreeMap<String, serde_json::Value>,
    /// `uncertain` or `bad`, for each value that is not good.
    quality: Option<BTreeMap<String, String>>,
    message_id: Option<String>,
    event_id: String,
    #[schema(format = DateTime)]
    received_at: String,
    /// `arrival`, `corrected` or `estimated`, unless the source stated the time.
    time_source: Option<String>,
    possible_repeat: Option<bool>,
    /// The gateway, epoch and sequence_no that it came with.
    #[schema(value_type = Option<Object>)]
    origin: (),
    /// Names for which another reading of this time has another value.
    conflicts: Option<Vec<String>>,
}

pub(super) fn no_readings(device: &DeviceId) -> Failure {
    Failure::not_found(format!("{device} has no readings; /api/v1/devices lists the devices that do"))
}

/// A device's latest reading: the greatest time, then sequence number
#[utoipa::path(get, path = "/latest", params(OfDevice), responses((status = OK, body = ReadingSchema)))]
async fn latest(State(console): Shared, Asked(OfDevice { device }): Asked<OfDevice>) -> Answer<Reading> {
    gapless_audit::latest(&*console.store, &console.names(&device))
        .await?
        .map(|(_, latest)| Json(latest))
        .ok_or_else(|| no_readings(&device))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct After {
    /// The previous page's `next`.
    #[param(value_type = Option<String>)]
    after: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
struct Readings<'a> {
    #[schema(value_type = Vec<ReadingSchema>)]
    readings: Vec<Disputed<'a>>,
    /// Null on the last page.
    #[schema(value_type = Option<String>)]
    next: Option<Timestamp>,
}

/// A page of a device's readings, in time order
///
/// The readings of one time are never split, so a page may be longer than its limit.
#[utoipa::path(get, path = "/readings", params(OfDevice, Times, Limit, After), responses((status = OK, body = Readings)))]
async fn readings(
    State(console): Shared,
    Asked(OfDevice { device }): Asked<OfDevice>,
    Asked(times): Asked<Times>,
    Asked(limit): Asked<Limit>,
    Asked(After { after }): Asked<After>,
) -> Result<Response, Failure> {
    let (mut range, limit) = (times.or_all()?, limit.or(1000, 10_000)?);
    range.start = after.map_or(range.start, |after| Timestamp(after.0.saturating_add(1)).clamp(range.start, range.end));
    let (mut pages, mut taken, mut bytes) =
        (gapless_audit::readings(&*console.store, &console.names(&device), range), Vec::<Reading>::new(), 0);
    let mut next = None;
    'pages: while let Some(page) = pages.try_next().await? {
        for reading in page {
            let last = taken.last().map(Reading::collected_at).filter(|last| *last != reading.collected_at());
            if last.is_some() && (taken.len() >= limit || bytes >= PAGE_BYTES_MAX) {
                next = last;
                break 'pages;
            }
            bytes += reading.bytes();
            taken.push(reading);
        }
    }
    Ok(Json(Readings { readings: Disputed::all(&taken).collect(), next }).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Points {
    /// About the most steps to give.
    points: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Series {
    #[schema(value_type = String, format = DateTime)]
    from: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    to: Timestamp,
    step_seconds: f64,
    /// Each step's start, in milliseconds since 1970.
    times_ms: Vec<i64>,
    values: BTreeMap<String, Lines>,
    /// Some names were left out, since names times steps may not exceed a million.
    partial: bool,
    /// The `from` and `to` of stretches whose readings came late.
    #[schema(value_type = Vec<Object>)]
    backfilled: Vec<Between>,
}

/// One entry for each step, which is null where there is no number.
#[derive(Serialize, ToSchema)]
struct Lines {
    min: Vec<Option<f64>>,
    mean: Vec<Option<f64>>,
    max: Vec<Option<f64>>,
    count: Vec<u64>,
}

/// A device's least, mean and greatest values in steps of time
///
/// Where readings of one time share a name, the last in the device's order counts, once. Bad quality, NaN, the
/// infinities and text are left out. Booleans count as 0 and 1.
#[utoipa::path(get, path = "/series", params(OfDevice, Times, Points), responses((status = OK, body = Series)))]
async fn series(
    State(console): Shared,
    Asked(OfDevice { device }): Asked<OfDevice>,
    Asked(times): Asked<Times>,
    Asked(Points { points }): Asked<Points>,
) -> Answer<Series> {
    let grid = Grid::covering(&times.or_last_day()?, bounded("points", points.unwrap_or(600), 5000)?);
    let series = console.audit.auditor.history(&device).await?.series(grid).await?;
    let lines = |steps: &[Stats]| {
        let line = |pick: fn(&Stats) -> f64| steps.iter().map(|stats| (stats.count > 0).then(|| pick(stats))).collect();
        let count = steps.iter().map(|stats| stats.count).collect();
        Lines { min: line(|stats| stats.min), mean: line(|stats| stats.mean), max: line(|stats| stats.max), count }
    };
    Ok(Json(Series {
        from: grid.from,
        to: grid.range().end,
        step_seconds: grid.step.as_secs_f64(),
        times_ms: (0..grid.columns).map(|column| grid.start(column).millis()).collect(),
        values: series.values.iter().map(|(name, steps)| (name.to_string(), lines(steps))).collect(),
        partial: series.is_partial,
        backfilled: series.backfilled,
    }))
}

#[derive(Serialize, ToSchema)]
struct Conflicts {
    conflicts: Vec<Conflict>,
}

#[derive(Serialize, ToSchema)]
struct Conflict {
    device: String,
    #[schema(value_type = String, format = DateTime)]
    collected_at: Timestamp,
    names: Vec<String>,
    /// In the device's order, so the last is the one that counts.
    #[schema(value_type = Vec<ReadingSchema>)]
    readings: Vec<Reading>,
}

/// The times at which a device's readings disagree, oldest first
#[utoipa::path(get, path = "/conflicts", params(OfDevice, Times, Limit), responses((status = OK, body = Conflicts)))]
async fn conflicting(
    State(console): Shared,
    Asked(OfDevice { device }): Asked<OfDevice>,
    Asked(times): Asked<Times>,
    Asked(limit): Asked<Limit>,
) -> Answer<Conflicts> {
    let (range, limit) = (times.or_all()?, limit.or(100, 1000)?);
    let finding = console.audit.auditor.examine(&device, &range).await?;
    let mut instants = finding.conflicts(&console.store, &range);
    let mut found = vec![];
    while found.len() < limit
        && let Some(readings) = instants.try_next().await?
    {
        let names = conflicts(&readings).into_iter().map(Into::into).collect();
        found.push(Conflict { device: device.to_string(), collected_at: readings[0].collected_at(), names, readings });
    }
    Ok(Json(Conflicts { conflicts: found }))
}
