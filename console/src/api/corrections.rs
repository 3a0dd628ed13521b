//! Deleting readings, and retiring gateways.

use axum::{Json, extract::State};
use gapless_model::DeviceId;
use gapless_store::Retraction;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Answer, Routes, Shared, finished,
    request::{Asked, Posted},
};
use crate::{
    Role,
    access::Caller,
    corrections::{Delete, Deleted, Retire, Retired},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(deletions, delete)).routes(routes!(retire))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Whose {
    /// Only this device's.
    #[param(value_type = Option<String>)]
    device: Option<DeviceId>,
}

#[derive(Serialize, ToSchema)]
struct Deletions {
    /// Each has `device`, `from`, `to`, `readings`, `reason`, `by` and `at`.
    #[schema(value_type = Vec<Object>)]
    deletions: Vec<Retraction>,
}

/// The stretches that were deleted, newest first
#[utoipa::path(get, path = "/deletions", params(Whose), responses((status = OK, body = Deletions)))]
async fn deletions(State(console): Shared, Asked(Whose { device }): Asked<Whose>) -> Answer<Deletions> {
    let names = device.map(|device| console.names(&device));
    let all = console.store.corrections().await?.retractions.into_values().flatten();
    let mut deletions: Vec<_> =
        all.filter(|one| names.as_ref().is_none_or(|names| names.contains(&one.device))).collect();
    deletions.sort_by_key(|one| std::cmp::Reverse(one.at));
    Ok(Json(Deletions { deletions }))
}

/// Deletes a stretch of one device's readings for good. For operators
#[utoipa::path(post, path = "/deletions", request_body = Delete, responses((status = OK, body = Deleted)))]
async fn delete(State(console): Shared, caller: Caller, Posted(delete): Posted<Delete>) -> Answer<Deleted> {
    let by = caller.as_a(Role::Operator)?;
    finished(async move { Ok(delete.run(&*console.store, console.audit.auditor.register().as_deref(), &by).await?) })
        .await
}

/// Gives up a dead gateway: what it never sent is lost, and its alerts end. For operators
#[utoipa::path(post, path = "/gateways/retire", request_body = Retire, responses((status = OK, body = Retired)))]
async fn retire(State(console): Shared, caller: Caller, Posted(retire): Posted<Retire>) -> Answer<Retired> {
    let by = caller.as_a(Role::Operator)?;
    finished(async move { Ok(retire.run(&*console.store, &by).await?) }).await
}
