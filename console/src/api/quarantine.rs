//! Quarantined messages.

use axum::{
    Json,
    extract::{Path, State},
};
use futures::TryStreamExt;
use gapless_model::QuarantineId;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Answer, Failure, Routes, Shared, finished,
    request::{Asked, Limit, Posted, Times},
};
use crate::{
    Role,
    access::Caller,
    quarantine::{self, Discarded, Item, Replayed, Selection, Wanted},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(items)).routes(routes!(item)).routes(routes!(replay)).routes(routes!(discard))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only those refused for this reason.
    reason: Option<String>,
    /// Only those from this topic; + and # are wildcards.
    topic: Option<String>,
    /// Only those in this state. Without it, open ones.
    #[param(inline)]
    status: Option<Wanted>,
    /// The previous page's `next`.
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Items {
    items: Vec<Item>,
    /// Null on the last page.
    next: Option<String>,
}

/// A page of items, oldest first, without their payloads
#[utoipa::path(get, path = "/quarantine", params(Filter, Times, Limit), responses((status = OK, body = Items)))]
async fn items(
    State(console): Shared,
    Asked(filter): Asked<Filter>,
    Asked(times): Asked<Times>,
    Asked(limit): Asked<Limit>,
) -> Answer<Items> {
    let Filter { reason, topic, status, after } = filter;
    let after = after.map(|id| id.parse::<QuarantineId>()).transpose().map_err(Failure::wrong)?;
    let (from, limit) = (times.from.max(after.map(QuarantineId::arrived_at)), limit.or(100, 1000)?);
    let selection =
        Selection { reason: reason.into_iter().collect(), topic, status, from, to: times.to, ..Selection::default() };
    let (mut pages, mut items) = (selection.open(&*console.store).await?, vec![]);
    while items.len() <= limit
        && let Some(page) = pages.try_next().await?
    {
        items.extend(page.iter().filter(|entry| Some(entry.item.id()) > after).map(|entry| Item::new(entry, false)));
    }
    let next = (items.len() > limit).then(|| items[limit - 1].id.clone());
    items.truncate(limit);
    Ok(Json(Items { items, next }))
}

/// One item, with its payload
#[utoipa::path(get, path = "/quarantine/{id}", params(("id" = String, Path)), responses((status = OK, body = Item)))]
async fn item(State(console): Shared, Path(id): Path<String>) -> Answer<Item> {
    let found = Selection { ids: vec![id], ..Selection::default() }.open(&*console.store).await?.try_concat().await?;
    found.first().map(|entry| Json(Item::new(entry, true))).ok_or_else(|| Failure::not_found("no item has that id"))
}

/// Decodes items again with today's mappings, and stores their readings. For operators
#[utoipa::path(post, path = "/quarantine/replay", request_body = Selection, responses((status = OK, body = Replayed)))]
async fn replay(State(console): Shared, caller: Caller, Posted(selection): Posted<Selection>) -> Answer<Replayed> {
    let by = caller.as_a(Role::Operator)?;
    finished(async move {
        let replayed = console.replayer.replay(&console.store, &selection, &by).await;
        console.open_items.doubt();
        Ok(replayed?)
    })
    .await
}

/// Marks open items as not wanted. For operators
#[utoipa::path(post, path = "/quarantine/discard", request_body = Selection, responses((status = OK, body = Discarded)))]
async fn discard(State(console): Shared, caller: Caller, Posted(selection): Posted<Selection>) -> Answer<Discarded> {
    let by = caller.as_a(Role::Operator)?;
    finished(async move {
        let discarded = quarantine::discard(&*console.store, &selection, &by).await;
        console.open_items.doubt();
        Ok(discarded?)
    })
    .await
}
