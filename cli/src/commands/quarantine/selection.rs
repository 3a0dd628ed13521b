//! Which quarantined items a command is about.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::{QuarantineId, Reason};
use gapless_mqtt::filter;
use gapless_store::{Pages, QuarantineEntry, Status, Store};
use itertools::Itertools;

use crate::{config::Config, stores::StoreArgs, when::Between};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Wanted {
    Open,
    Replayed,
    Discarded,
    Any,
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Only these items
    #[arg(value_name = "ID")]
    ids: Vec<QuarantineId>,
    /// Only items refused for this reason; may be repeated
    #[arg(long, value_parser = reason)]
    reason: Vec<Reason>,
    /// Only items from this topic; + and # are wildcards
    #[arg(long, value_name = "FILTER")]
    topic: Option<String>,
    #[command(flatten)]
    arrived: Between,
    /// Only items in this state [default: open, or any if ids are given]
    #[arg(long, value_enum)]
    status: Option<Wanted>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    #[command(flatten)]
    store: StoreArgs,
}

fn reason(code: &str) -> Result<Reason, String> {
    let code = code.to_lowercase().replace('-', "_");
    Reason::ALL
        .into_iter()
        .find(|known| known.0 == code)
        .ok_or_else(|| format!("the reasons are {}", Reason::ALL.iter().join(", ")))
}

impl Selection {
    pub(super) fn is_narrowed(&self) -> bool {
        !self.ids.is_empty() || !self.reason.is_empty() || self.topic.is_some() || self.arrived.is_given()
    }

    /// The store, and the chosen items in it. An id that is not there is an error.
    pub(super) async fn open(self, config: &Config) -> anyhow::Result<(Arc<dyn Store>, Pages<QuarantineEntry>)> {
        let (range, store) = (self.arrived.range()?, self.store.open(config).await?);
        let (pages, status) = if self.ids.is_empty() {
            let last = QuarantineId::first_at(range.end.plus(Duration::from_millis(1)));
            (store.quarantined(QuarantineId::first_at(range.start), last), Wanted::Open)
        } else {
            let mut named = vec![];
            for id in self.ids.into_iter().unique() {
                let found = store.quarantined(id, id).try_concat().await?;
                anyhow::ensure!(!found.is_empty(), "no item has the id {id}; `gapless quarantine list` shows the ids");
                named.extend(found);
            }
            (stream::iter([Ok(named)]).boxed(), Wanted::Any)
        };
        let status = match self.status.unwrap_or(status) {
            Wanted::Open => Some(Status::Open),
            Wanted::Replayed => Some(Status::Replayed),
            Wanted::Discarded => Some(Status::Discarded),
            Wanted::Any => None,
        };
        let (reasons, topic) = (self.reason, self.topic);
        let chosen = move |QuarantineEntry { item, status: found }: &QuarantineEntry| {
            status.is_none_or(|status| status == *found)
                && range.contains(&item.arrival.at)
                && (reasons.is_empty() || reasons.contains(&item.refusal.reason))
                && topic.as_ref().is_none_or(|wanted| filter::matches(wanted, &item.topic))
        };
        Ok((store, pages.map_ok(move |page| page.into_iter().filter(&chosen).collect()).boxed()))
    }
}
