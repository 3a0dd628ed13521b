//! Devices, their completeness and their gaps. None of it reads readings, but for a device's latest.

use std::{cmp::Reverse, time::Duration};

use axum::{Json, extract::State};
use futures::{StreamExt, TryStreamExt, stream};
use gapless_audit::{Cell, Device, Gap, Grid, HourSummary};
use gapless_model::{DeviceId, GatewayId, Reading, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Answer, Failure, Routes, Shared,
    readings::{ReadingSchema, no_readings},
    request::{Asked, Limit, OfDevice, Times, bounded},
};
use crate::Console;

const DEVICES_AT_ONCE: usize = 16;
/// Gaps over a range of the caller's choice are looked for in at most so many devices.
const DEVICES_EXAMINED_MAX: usize = 5000;
const HOURS_RANGE_MAX: Duration = Duration::from_secs(2 * 366 * 24 * 3600);

pub(super) fn routes() -> Routes {
    let routes = Routes::new().routes(routes!(devices)).routes(routes!(device)).routes(routes!(completeness));
    routes.routes(routes!(hours)).routes(routes!(gaps))
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    /// Those that lack the greatest share of the last 24 hours come first.
    Worst,
    #[default]
    Name,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
struct Choice {
    /// A part of a name, site, group or gateway, in any case.
    search: String,
    #[param(inline)]
    order: Order,
    /// How many to pass over.
    offset: usize,
}

impl Choice {
    fn page(&self, console: &Console, limit: usize) -> (usize, Vec<Device>) {
        let page = self.offset..self.offset.saturating_add(limit);
        console.audit.board.read().devices(&self.search, self.order == Order::Worst, page)
    }
}

#[derive(Serialize, ToSchema)]
struct Devices {
    total: usize,
    devices: Vec<Device>,
}

/// The devices, with their last 24 hours
#[utoipa::path(get, path = "/devices", params(Choice, Limit), responses((status = OK, body = Devices)))]
async fn devices(State(console): Shared, Asked(choice): Asked<Choice>, Asked(limit): Asked<Limit>) -> Answer<Devices> {
    let (total, devices) = choice.page(&console, limit.or(100, 1000)?);
    Ok(Json(Devices { total, devices }))
}

#[derive(Serialize, ToSchema)]
struct DeviceDetail {
    #[serde(flatten)]
    device: Device,
    #[schema(value_type = Option<String>, format = DateTime)]
    first: Option<Timestamp>,
    #[schema(value_type = Option<ReadingSchema>)]
    latest: Option<Reading>,
}

/// One device, with its latest reading
#[utoipa::path(get, path = "/device", params(OfDevice), responses((status = OK, body = DeviceDetail)))]
async fn device(State(console): Shared, Asked(OfDevice { device }): Asked<OfDevice>) -> Answer<DeviceDetail> {
    let (first, latest) = gapless_audit::latest(&*console.store, &console.names(&device)).await?.unzip();
    let on_board = console.audit.board.read().device(&device);
    let device = match on_board {
        Some(device) => device,
        None if latest.is_none() => return Err(no_readings(&device)),
        None => console.audit.auditor.examine(&device, &(Timestamp::now()..Timestamp::MAX)).await?.describe(&[]),
    };
    Ok(Json(DeviceDetail { device, first, latest }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Columns {
    /// About the most steps to give.
    columns: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Completeness {
    #[schema(value_type = String, format = DateTime)]
    from: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    to: Timestamp,
    step_seconds: f64,
    total: usize,
    rows: Vec<Row>,
}

#[derive(Serialize, ToSchema)]
struct Row {
    #[serde(flatten)]
    device: Device,
    /// For each step: stored, missing, the cause of the most or null, and retracted.
    #[schema(value_type = Vec<Vec<serde_json::Value>>)]
    cells: Vec<Cell>,
}

/// Stored and missing readings, by device and time
#[utoipa::path(get, path = "/completeness", params(Times, Columns, Choice, Limit), responses((status = OK, body = Completeness)))]
async fn completeness(
    State(console): Shared,
    Asked(times): Asked<Times>,
    Asked(Columns { columns }): Asked<Columns>,
    Asked(choice): Asked<Choice>,
    Asked(limit): Asked<Limit>,
) -> Answer<Completeness> {
    let grid = Grid::covering(&times.or_last_day()?, bounded("columns", columns.unwrap_or(60), 200)?);
    let ((total, devices), auditor) = (choice.page(&console, limit.or(50, 200)?), &console.audit.auditor);
    let row = |Device { device, last, .. }| async move {
        let finding = auditor.examine(&device, &grid.range()).await?;
        let cells = finding.cells(&grid);
        Ok::<_, Failure>(Row { device: Device { last, ..finding.describe(&cells) }, cells })
    };
    let rows = stream::iter(devices).map(row).buffered(DEVICES_AT_ONCE).try_collect().await?;
    Ok(Json(Completeness { from: grid.from, to: grid.range().end, step_seconds: grid.step.as_secs_f64(), total, rows }))
}

#[derive(Serialize, ToSchema)]
struct Hours {
    hours: Vec<HourSummary>,
}

/// A device's stored hourly summaries
#[utoipa::path(get, path = "/hours", params(OfDevice, Times), responses((status = OK, body = Hours)))]
async fn hours(
    State(console): Shared,
    Asked(OfDevice { device }): Asked<OfDevice>,
    Asked(times): Asked<Times>,
) -> Answer<Hours> {
    let range = times.or_last_day()?;
    if range.end.since(range.start) > HOURS_RANGE_MAX {
        return Err(Failure::wrong("ask for at most two years at a time"));
    }
    Ok(Json(Hours { hours: console.audit.auditor.history(&device).await?.hours(&range).await? }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Whose {
    /// Only this device's.
    #[param(value_type = Option<String>)]
    device: Option<DeviceId>,
    /// Only those of this gateway's devices.
    #[param(value_type = Option<String>)]
    gateway: Option<GatewayId>,
}

#[derive(Serialize, ToSchema)]
struct Gaps {
    total: u64,
    gaps: Vec<Gap>,
}

/// Gaps, newest first
///
/// With no device and no times, it gives each device's newest twenty of the last 24 hours.
#[utoipa::path(get, path = "/gaps", params(Whose, Times, Limit), responses((status = OK, body = Gaps)))]
async fn gaps(
    State(console): Shared,
    Asked(whose): Asked<Whose>,
    Asked(times): Asked<Times>,
    Asked(limit): Asked<Limit>,
) -> Answer<Gaps> {
    let (range, limit) = (times.or_all()?, limit.or(1000, 10_000)?);
    let mut found = Gaps { total: 0, gaps: vec![] };
    let mut add = |gaps: &mut dyn Iterator<Item = &Gap>, total| {
        found.total += total;
        found.gaps.extend(gaps.cloned());
        if found.gaps.len() > 4 * limit {
            newest_first(&mut found.gaps, limit);
        }
    };
    let is_chosen = |gateway: &Option<GatewayId>| whose.gateway.is_none() || whose.gateway == *gateway;
    if whose.device.is_none() && times.from.or(times.to).is_none() {
        let board = console.audit.board.read();
        let chosen = board.gaps().filter(|(gaps, _)| gaps.last().is_some_and(|gap| is_chosen(&gap.gateway)));
        chosen.for_each(|(gaps, total)| add(&mut gaps.iter(), total));
    } else {
        let all = || console.audit.board.read().devices("", false, 0..usize::MAX).1.into_iter();
        let chosen = || all().filter(|device| is_chosen(&device.gateway)).map(|device| device.device).collect();
        let devices: Vec<_> = whose.device.clone().map_or_else(chosen, |device| vec![device]);
        if devices.len() > DEVICES_EXAMINED_MAX {
            return Err(Failure::wrong(
                "that is too many devices for one request: name one or a gateway, or use `gapless gaps`",
            ));
        }
        let (auditor, range) = (&console.audit.auditor, &range);
        let findings = stream::iter(devices).map(|device| async move { auditor.examine(&device, range).await });
        let mut findings = findings.buffered(DEVICES_AT_ONCE);
        while let Some(finding) = findings.try_next().await? {
            add(&mut finding.gaps(range), finding.gaps(range).count() as u64);
        }
    }
    newest_first(&mut found.gaps, limit);
    Ok(Json(found))
}

fn newest_first(gaps: &mut Vec<Gap>, limit: usize) {
    gaps.sort_by_key(|gap| Reverse(gap.to));
    gaps.truncate(limit);
}
