//! Which quarantined items something is about.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::{QuarantineId, Reason, Timestamp};
use gapless_mqtt::filter;
use gapless_store::{Pages, QuarantineEntry, Status, Store, StoreError};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Error;
use crate::{actions::Action, when};

/// The record of an action names so many ids, and counts the rest.
const IDS_RECORDED_MAX: usize = 20;

/// Which state.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Wanted {
    /// Nobody has dealt with it.
    Open,
    /// Its readings are stored.
    Replayed,
    /// It is not wanted.
    Discarded,
    /// Any.
    Any,
}

/// Items must meet all that is given.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    /// Any of these.
    pub ids: Vec<String>,
    /// Refused for any of these reasons.
    pub reason: Vec<String>,
    /// From this topic; + and # are wildcards.
    pub topic: Option<String>,
    /// Arrived at this time or later.
    #[serde(deserialize_with = "when::optional")]
    #[schema(value_type = Option<String>)]
    pub from: Option<Timestamp>,
    /// Arrived before this time.
    #[serde(deserialize_with = "when::optional")]
    #[schema(value_type = Option<String>)]
    pub to: Option<Timestamp>,
    /// In this state. Without it, open ones, or any if ids are given.
    pub status: Option<Wanted>,
    /// A discard with nothing else given needs this.
    pub all: bool,
    /// Say what would be done, and change nothing.
    pub dry_run: bool,
}

/// Reads a reason's code.
pub fn reason(code: &str) -> Result<Reason, String> {
    let code = code.to_lowercase().replace('-', "_");
    let known = Reason::ALL.into_iter().find(|known| known.0 == code);
    known.ok_or_else(|| format!("the reasons are {}", Reason::ALL.iter().join(", ")))
}

impl Selection {
    pub(super) fn is_narrowed(&self) -> bool {
        !self.ids.is_empty() || !self.reason.is_empty() || self.topic.is_some() || self.from.or(self.to).is_some()
    }

    /// The chosen items, oldest first. An id that is not there is an error.
    pub async fn open(&self, store: &dyn Store) -> Result<Pages<QuarantineEntry>, Error> {
        let range = when::range(self.from, self.to).map_err(Error::Wrong)?;
        let reasons: Vec<_> = self.reason.iter().map(|code| reason(code)).try_collect().map_err(Error::Wrong)?;
        let (pages, status) = if self.ids.is_empty() {
            let last = QuarantineId::first_at(range.end.plus(Duration::from_millis(1)));
            (store.quarantined(QuarantineId::first_at(range.start), last), Wanted::Open)
        } else {
            let mut named = vec![];
            for id in self.ids.iter().unique().collect_vec() {
                let id = id.parse::<QuarantineId>().map_err(|refusal| Error::Wrong(refusal.cause))?;
                named.push(store.quarantined(id, id).try_concat().await?.pop().ok_or(Error::NotFound(format!(
                    "no item has the id {id}; `gapless quarantine list` shows the ids"
                )))?);
            }
            (stream::iter([Ok(named)]).boxed(), Wanted::Any)
        };
        let status = match self.status.unwrap_or(status) {
            Wanted::Open => Some(Status::Open),
            Wanted::Replayed => Some(Status::Replayed),
            Wanted::Discarded => Some(Status::Discarded),
            Wanted::Any => None,
        };
        let topic = self.topic.clone();
        let chosen = move |QuarantineEntry { item, status: found }: &QuarantineEntry| {
            status.is_none_or(|status| status == *found)
                && range.contains(&item.arrival.at)
                && (reasons.is_empty() || reasons.contains(&item.refusal.reason))
                && topic.as_ref().is_none_or(|wanted| filter::matches(wanted, &item.topic))
        };
        Ok(pages.map_ok(move |page| page.into_iter().filter(&chosen).collect()).boxed())
    }

    /// Records an action on these items, unless it is a dry run.
    pub(super) async fn record(&self, store: &dyn Store, by: &str, action: &str) -> Result<Option<Action>, StoreError> {
        if self.dry_run {
            return Ok(None);
        }
        let more = self.ids.len().checked_sub(IDS_RECORDED_MAX + 1).map(|more| format!("{} more ids", more + 1));
        let parts = [
            more,
            self.topic.as_ref().map(|topic| format!("topic {topic}")),
            self.from.map(|from| format!("from {from}")),
            self.to.map(|to| format!("to {to}")),
            (!self.is_narrowed()).then(|| "all items".into()),
        ];
        let named = self.ids.iter().take(IDS_RECORDED_MAX).chain(&self.reason).cloned();
        let detail = named.chain(parts.into_iter().flatten()).join(", ");
        Action::begin(store, by, &format!("quarantine {action}"), detail).await.map(Some)
    }
}
