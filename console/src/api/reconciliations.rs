//! Starting reconciliations, and their reports.

use axum::{
    Json,
    extract::{Path, State},
};
use gapless_audit::reconcile::Report;
use gapless_model::{GatewayId, Timestamp};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Answer, Failure, Routes, Shared,
    request::{Asked, Limit, Posted},
};
use crate::{Console, Error, Role, access::Caller, actions::Action, when};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(reports, start)).routes(routes!(report))
}

#[derive(Serialize, ToSchema)]
struct Reports {
    reports: Vec<Report>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Whose {
    /// Only this gateway's.
    #[param(value_type = Option<String>)]
    gateway: Option<GatewayId>,
}

async fn gateways(console: &Console, only: Option<GatewayId>) -> Result<Vec<GatewayId>, Failure> {
    let all = console.store.gateways().await?.into_iter().map(|state| state.gateway).collect_vec();
    match only {
        Some(gateway) if !all.contains(&gateway) => Err(Error::no_gateway(&gateway).into()),
        only => Ok(only.map_or(all, |gateway| vec![gateway])),
    }
}

/// Reports, newest first, running ones included
#[utoipa::path(get, path = "/reconciliations", params(Whose, Limit), responses((status = OK, body = Reports)))]
async fn reports(
    State(console): Shared,
    Asked(Whose { gateway }): Asked<Whose>,
    Asked(limit): Asked<Limit>,
) -> Answer<Reports> {
    let (limit, gateways) = (limit.or(50, 1000)?, gateways(&console, gateway).await?);
    Ok(Json(Reports { reports: console.audit.reconciler.reports(&gateways, Timestamp::MAX, limit).await? }))
}

/// One report
#[utoipa::path(get, path = "/reconciliations/{id}", params(("id" = String, Path), Whose), responses((status = OK, body = Report)))]
async fn report(
    State(console): Shared,
    Path(id): Path<String>,
    Asked(Whose { gateway }): Asked<Whose>,
) -> Answer<Report> {
    let (started_at, gateways) = (Timestamp(id.parse().unwrap_or(0)), gateways(&console, gateway).await?);
    let found = console.audit.reconciler.reports(&gateways, started_at, 1).await?.pop();
    found.filter(|report| report.id == id).map(Json).ok_or_else(|| Failure::not_found("no report has that id"))
}

/// With nothing given, all that every gateway holds.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Scope {
    #[schema(value_type = Option<String>)]
    gateway: Option<GatewayId>,
    #[serde(deserialize_with = "when::optional")]
    #[schema(value_type = Option<String>)]
    from: Option<Timestamp>,
    #[serde(deserialize_with = "when::optional")]
    #[schema(value_type = Option<String>)]
    to: Option<Timestamp>,
}

/// Starts a reconciliation of each chosen gateway. For operators
#[utoipa::path(post, path = "/reconciliations", request_body = Scope, responses((status = OK, body = Reports)))]
async fn start(
    State(console): Shared,
    caller: Caller,
    Posted(Scope { gateway, from, to }): Posted<Scope>,
) -> Answer<Reports> {
    let (by, times) = (caller.as_a(Role::Operator)?, when::range(from, to).map_err(Failure::wrong)?);
    let detail = gateway.as_ref().map_or("every gateway".into(), ToString::to_string);
    let gateways = gateways(&console, gateway).await?;
    Action::begin(&*console.store, &by, "reconcile", detail).await?;
    Ok(Json(Reports {
        reports: gateways.iter().map(|gateway| console.audit.reconciler.request(gateway, &times, &by)).collect(),
    }))
}
