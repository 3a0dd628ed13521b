//! Gateways, as their heartbeats describe them.

use axum::{Json, extract::State};
use gapless_model::GatewayId;
use gapless_store::{GatewayLine, GatewayState};
use gapless_wire::Loss;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Answer, Routes, Shared, request::Asked};
use crate::{Console, Error};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(gateways)).routes(routes!(gateway))
}

/// It also has the fields that `gapless gateways --json` prints: its counts, its backlog and its link.
#[derive(Serialize, ToSchema)]
struct Gateway {
    online: bool,
    devices: usize,
    #[serde(flatten)]
    #[schema(value_type = Object)]
    line: GatewayLine,
}

fn describe(console: &Console, is_chosen: impl Fn(&GatewayState) -> bool) -> Vec<Gateway> {
    let (board, watch) = (console.audit.board.read(), console.audit.watch.read());
    let chosen = watch.gateways.iter().filter(|(state, _)| is_chosen(state));
    let devices = |state: &GatewayState| board.totals.of_gateway.get(&state.gateway).copied().unwrap_or(0);
    chosen.map(|(state, online)| Gateway { online: *online, devices: devices(state), line: state.line() }).collect()
}

#[derive(Serialize, ToSchema)]
struct Gateways {
    gateways: Vec<Gateway>,
}

/// The gateways, by name
#[utoipa::path(get, path = "/gateways", responses((status = OK, body = Gateways)))]
async fn gateways(State(console): Shared) -> Json<Gateways> {
    Json(Gateways { gateways: describe(&console, |_| true) })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OfGateway {
    /// The gateway's name.
    #[param(value_type = String)]
    gateway: GatewayId,
}

#[derive(Serialize, ToSchema)]
struct GatewayDetail {
    #[serde(flatten)]
    gateway: Gateway,
    /// What it refused, dropped, thinned or lost: `kind`, `device`, `from`, `to` and `count`.
    #[schema(value_type = Vec<Object>)]
    losses: Vec<Loss>,
}

/// One gateway, with its losses
#[utoipa::path(get, path = "/gateway", params(OfGateway), responses((status = OK, body = GatewayDetail)))]
async fn gateway(
    State(console): Shared,
    Asked(OfGateway { gateway: name }): Asked<OfGateway>,
) -> Answer<GatewayDetail> {
    let gateway = describe(&console, |state| state.gateway == name).pop().ok_or_else(|| Error::no_gateway(&name))?;
    let mut losses = console.store.losses(&name).await?;
    losses.sort_by_key(|loss| std::cmp::Reverse(loss.from));
    Ok(Json(GatewayDetail { gateway, losses }))
}
