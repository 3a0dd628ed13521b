//! The whole fleet at a glance.

use std::collections::BTreeMap;

use axum::{Json, extract::State};
use gapless_audit::{Alert, Cause, Stage};
use gapless_model::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Answer, Routes, Shared,
    request::{Asked, Limit},
};
use crate::{Role, access::Caller, actions::Action};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(session)).routes(routes!(overview)).routes(routes!(alerts)).routes(routes!(actions))
}

#[derive(Serialize, ToSchema)]
struct Session {
    name: String,
    role: Role,
    /// `standalone` or `cluster`.
    deployment: &'static str,
    version: &'static str,
}

/// Who is calling
#[utoipa::path(get, path = "/session", responses((status = OK, body = Session)))]
async fn session(State(console): Shared, Caller { name, role }: Caller) -> Json<Session> {
    Json(Session {
        name,
        role,
        deployment: if console.file.is_some() { "standalone" } else { "cluster" },
        version: env!("CARGO_PKG_VERSION"),
    })
}

/// Counts of readings and of devices with gaps are for the last 24 hours, from the start of an hour.
#[derive(Serialize, ToSchema)]
struct Overview {
    #[schema(value_type = String, format = DateTime)]
    now: Timestamp,
    /// All that reached the centre by this time has been checked.
    #[schema(value_type = Option<String>, format = DateTime)]
    checked_at: Option<Timestamp>,
    devices: usize,
    devices_with_gaps: usize,
    devices_unchecked: usize,
    stored: u64,
    missing: u64,
    retracted: u64,
    by_cause: BTreeMap<Cause, u64>,
    /// The earliest reading of any day.
    #[schema(value_type = Option<String>, format = DateTime)]
    first: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    last: Option<Timestamp>,
    /// Open items, counted up to 1,000.
    quarantined: usize,
    gateways: usize,
    gateways_online: usize,
    stages: Vec<Stage>,
    alerts: Vec<Alert>,
}

/// Whether the data is complete and, if not, where it is
#[utoipa::path(get, path = "/overview", responses((status = OK, body = Overview)))]
async fn overview(State(console): Shared) -> Json<Overview> {
    let (board, watch) = (console.audit.board.read(), console.audit.watch.read());
    let totals = &board.totals;
    Json(Overview {
        now: Timestamp::now(),
        checked_at: board.checked_at,
        devices: totals.devices,
        devices_with_gaps: totals.with_gaps,
        devices_unchecked: totals.unchecked,
        stored: totals.counts.stored,
        missing: totals.counts.missing(),
        retracted: totals.counts.retracted,
        by_cause: totals.counts.causes().collect(),
        first: totals.span.map(|span| span.from),
        last: totals.span.map(|span| span.to),
        quarantined: console.open_items.get(&console.store),
        gateways: watch.gateways.iter().filter(|(state, _)| state.retired_at.is_none()).count(),
        gateways_online: watch.gateways.iter().filter(|(_, is_online)| *is_online).count(),
        stages: watch.stages.clone(),
        alerts: watch.alerts.clone(),
    })
}

#[derive(Serialize, ToSchema)]
struct Alerts {
    alerts: Vec<Alert>,
}

/// The alerts that are firing
#[utoipa::path(get, path = "/alerts", responses((status = OK, body = Alerts)))]
async fn alerts(State(console): Shared) -> Json<Alerts> {
    Json(Alerts { alerts: console.audit.watch.read().alerts.clone() })
}

#[derive(Serialize, ToSchema)]
struct Actions {
    actions: Vec<Action>,
}

/// Who changed what, newest first
#[utoipa::path(get, path = "/actions", params(Limit), responses((status = OK, body = Actions)))]
async fn actions(State(console): Shared, Asked(limit): Asked<Limit>) -> Answer<Actions> {
    Ok(Json(Actions { actions: Action::latest(&*console.store, limit.or(100, 10_000)?).await? }))
}
