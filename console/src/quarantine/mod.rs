//! Choosing, showing, replaying and discarding quarantined items.

mod count;
mod replay;
mod selection;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::TryStreamExt;
use gapless_model::Timestamp;
use gapless_store::{QuarantineEntry, Status, Store, StoreError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    count::OpenCount,
    replay::{Replayed, Replayer},
    selection::{Selection, Wanted, reason},
};
use crate::{Error, actions::Action};

/// A quarantined message.
#[derive(Serialize, ToSchema)]
pub struct Item {
    /// Ids sort by time of arrival.
    pub id: String,
    /// When it arrived.
    #[schema(value_type = String, format = DateTime)]
    pub arrived_at: Timestamp,
    /// Its topic.
    pub topic: String,
    /// A code for why it was refused.
    pub reason: String,
    /// Why, in words.
    pub cause: String,
    /// `held`, `partly_stored` or `truncated`.
    pub action: &'static str,
    /// `open`, `replayed` or `discarded`.
    pub status: &'static str,
    /// Its payload's size.
    pub bytes: usize,
    /// Its payload, if that is text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<String>,
    /// Its payload, if not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload_base64: Option<String>,
}

impl Item {
    /// With or without its payload.
    pub fn new(QuarantineEntry { item, status }: &QuarantineEntry, with_payload: bool) -> Self {
        let text = with_payload.then(|| std::str::from_utf8(&item.payload));
        Self {
            id: item.id().to_string(),
            arrived_at: item.arrival.at,
            topic: item.topic.clone(),
            reason: item.refusal.reason.to_string(),
            cause: item.refusal.cause.clone(),
            action: item.action.as_str(),
            status: status.as_str(),
            bytes: item.payload.len(),
            payload: text.and_then(Result::ok).map(Into::into),
            payload_base64: text.and_then(Result::err).map(|_| BASE64_STANDARD.encode(&item.payload)),
        }
    }
}

/// What a discard did.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Discarded {
    /// Nothing was changed.
    pub dry_run: bool,
    /// How many open items were chosen.
    pub items: usize,
}

impl std::fmt::Display for Discarded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} items", if self.dry_run { "would discard" } else { "discarded" }, self.items)
    }
}

/// Marks the open items among those chosen as not wanted.
pub async fn discard(store: &dyn Store, selection: &Selection, by: &str) -> Result<Discarded, Error> {
    if !(selection.all || selection.dry_run || selection.is_narrowed()) {
        return Err(Error::Wrong("say what to discard: ids, --reason, --topic, --from, --to, or --all".into()));
    }
    let mut pages = selection.open(store).await?;
    let action = selection.record(store, by, "discard").await?;
    let mut discarded = Discarded { dry_run: selection.dry_run, items: 0 };
    while let Some(page) = pages.try_next().await? {
        let open: Vec<_> =
            page.iter().filter(|entry| entry.status == Status::Open).map(|entry| entry.item.id()).collect();
        discarded.items += open.len();
        if action.is_some() {
            store.set_status(open, Status::Discarded).await?;
        }
    }
    conclude(action, store, &discarded).await?;
    Ok(discarded)
}

async fn conclude(
    action: Option<Action>,
    store: &dyn Store,
    outcome: &(impl ToString + Sync),
) -> Result<(), StoreError> {
    let Some(action) = action else { return Ok(()) };
    action.end(store, &outcome.to_string()).await
}
