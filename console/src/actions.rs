//! The record of who changed what. An action is recorded before it is done, so that none goes unrecorded.

use gapless_model::Timestamp;
use gapless_store::{Result, Store, StoreError};
use serde::{Deserialize, Serialize};
use tracing::info;
use utoipa::ToSchema;

const JOURNAL: &str = "actions";

/// One change that somebody asked for.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Action {
    /// When.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// A token's name, or the account that ran a command on the store.
    pub by: String,
    /// What kind of change.
    pub action: String,
    /// What was asked for and, once it is known, what came of it.
    pub detail: String,
}

impl Action {
    /// Records that it is about to be done.
    pub async fn begin(store: &dyn Store, by: &str, action: &str, detail: String) -> Result<Self> {
        let action = Self { at: Timestamp::now(), by: by.into(), action: action.into(), detail };
        info!(by, action.action, action.detail, "an operator acts");
        action.write(store).await.map(|()| action)
    }

    /// Adds what came of it.
    pub async fn end(mut self, store: &dyn Store, outcome: &str) -> Result<()> {
        self.detail = format!("{}: {outcome}", self.detail);
        self.write(store).await
    }

    async fn write(&self, store: &dyn Store) -> Result<()> {
        store.write_journal(JOURNAL, self.at, serde_json::to_string(self).expect("an action is JSON")).await
    }

    /// The newest, newest first.
    pub async fn latest(store: &dyn Store, limit: usize) -> Result<Vec<Self>> {
        let entries = store.journal(JOURNAL, Timestamp::MAX, limit.try_into().unwrap_or(i32::MAX)).await?;
        let damaged = |error| StoreError::Unusable(format!("a recorded action is damaged: {error}"));
        entries.iter().map(|entry| serde_json::from_str(entry).map_err(damaged)).collect()
    }
}
