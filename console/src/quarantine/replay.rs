//! Decodes items again. An item keeps its original stamp, so a second replay gives the same rows. It is marked only
//! once its readings are durable.

use std::sync::Arc;

use futures::TryStreamExt;
use gapless_consumer::{DedupSettings, Ingest, Memory};
use gapless_decode::Decoder;
use gapless_model::{Action, Batch, Quarantined, Reading, Reason, Timestamp};
use gapless_store::{Status, Store, Trust};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Selection};

/// So many of the items that are still refused have their cause told.
const CAUSES_MAX: usize = 10;

/// Today's mappings.
pub struct Replayer {
    /// They decode the items.
    pub decoder: Arc<Decoder>,
    /// Whether they can be the pipeline's, and are not merely the defaults for want of a configuration.
    pub is_configured: bool,
}

/// What a replay did.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Replayed {
    /// Nothing was changed.
    pub dry_run: bool,
    /// How many items were tried.
    pub items: usize,
    /// How many of them gave readings.
    pub replayed: usize,
    /// How many did not.
    pub still_refused: usize,
    /// How many readings there were.
    pub readings: usize,
    /// Why the first ten did not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<StillRefused>,
}

/// An item that stays in quarantine.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct StillRefused {
    /// Its id.
    pub id: String,
    /// Why.
    pub cause: String,
}

impl std::fmt::Display for Replayed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { dry_run, items, replayed, still_refused, readings, .. } = self;
        let verb = if *dry_run { "would replay" } else { "replayed" };
        write!(f, "{verb} {replayed} of {items} items, with {readings} readings; {still_refused} still refused")
    }
}

impl Replayer {
    /// Stores the readings of the chosen items, at their original times.
    pub async fn replay(&self, store: &Arc<dyn Store>, selection: &Selection, by: &str) -> Result<Replayed, Error> {
        let mut summary = Replayed { dry_run: selection.dry_run, ..Replayed::default() };
        let mut pages = selection.open(&**store).await?;
        let action = selection.record(&**store, by, "replay").await?;
        // Everything is written, so there is nothing for a filter to do.
        let memory = Memory::new(DedupSettings { bloom: false, ..DedupSettings::default() })
            .map_err(|cause| Error::Wrong(cause.into()))?;
        let mut ingest = Ingest::new(store.clone(), memory, &[]);
        while let Some(page) = pages.try_next().await? {
            let (mut batch, mut replayed) = (Batch::default(), vec![]);
            for item in page.into_iter().filter(|entry| entry.status != Status::Replayed).map(|entry| entry.item) {
                summary.items += 1;
                match decode_again(&self.decoder, &item, self.is_configured) {
                    Ok(readings) => {
                        batch.readings.extend(readings);
                        replayed.push(item);
                    }
                    Err(cause) => {
                        summary.still_refused += 1;
                        let id = item.id().to_string();
                        summary
                            .causes
                            .extend((summary.still_refused <= CAUSES_MAX).then_some(StillRefused { id, cause }));
                    }
                }
            }
            summary.replayed += replayed.len();
            if summary.dry_run {
                summary.readings += batch.readings.len();
            } else {
                summary.readings += ingest.write(batch, Trust::Nothing, Timestamp::now()).await;
                // The audit must hear of the readings even if this process ends once their items are marked.
                ingest.write_keys(Timestamp::now()).await;
                ingest.write(Batch { replayed, ..Batch::default() }, Trust::Nothing, Timestamp::now()).await;
                ingest.write_changes(true, Timestamp::now()).await;
            }
        }
        super::conclude(action, &**store, &summary).await?;
        Ok(summary)
    }
}

/// All of an item's readings, or why it stays. Nothing is stored from one that is still refused in part, since the
/// next change of the mapping might store that part again under other names.
fn decode_again(decoder: &Decoder, item: &Quarantined, configured: bool) -> Result<Vec<Reading>, String> {
    if item.action == Action::Truncated {
        return Err("only the start of it was kept".into());
    }
    if item.refusal.reason == Reason::FOREIGN_RECORD || item.topic.starts_with("kafka:") {
        return Err("it is a Kafka record; `gapless consumer --replay-from` reads those again".into());
    }
    let mut decoded = gapless_bridge::decode_again(decoder, item, Timestamp::now());
    match decoded.refused.pop() {
        Some(refused) => Err(refused.refusal.cause),
        // The defaults would have taken it, so it was refused under mappings or a register that we have not been given.
        None if !configured => Err("give the --config or --preset that the pipeline runs with".into()),
        None if decoded.readings.is_empty() => {
            Err("the mappings now find no reading in it; discard it if that is right".into())
        }
        None => Ok(decoded.readings),
    }
}
