//! Keeps deleted stretches deleted, whatever is resent or replayed.
//! A deletion records itself, waits for every cached list to go stale, and only then deletes. So a write that missed
//! the record either ends before the rows are deleted, or finds the record when it looks again afterwards.

use std::sync::Arc;

use gapless_model::{Reading, Timestamp};
use gapless_service::retry;
use gapless_store::{CORRECTIONS_FRESH_FOR, Corrections, Writes};
use tokio::time::Instant;

/// The list, and when the store was asked for it.
#[derive(Default)]
pub(crate) struct Retractions(tokio::sync::Mutex<Option<(Instant, Arc<Corrections>)>>);

impl Retractions {
    pub(crate) async fn fresh(&self, store: &dyn Writes) -> Arc<Corrections> {
        let mut cached = self.0.lock().await;
        if let Some((_, known)) = cached.as_ref().filter(|(asked_at, _)| asked_at.elapsed() < CORRECTIONS_FRESH_FOR) {
            return known.clone();
        }
        let ask = async || {
            let asked_at = Instant::now();
            store.corrections().await.map(|known| (asked_at, Arc::new(known)))
        };
        cached.insert(retry::forever("store", ask).await).1.clone()
    }

    /// Deletes those of the readings just written that have been retracted since they were `checked`.
    pub(crate) async fn undo(&self, store: &dyn Writes, written: &[Reading], checked: &Corrections) {
        let known = self.fresh(store).await;
        if known.retractions == checked.retractions {
            return;
        }
        for reading in written.iter().filter(|reading| known.bar(reading)).collect::<Vec<_>>() {
            let time = reading.collected_at();
            retry::forever("store", || store.delete(reading.device(), time..Timestamp(time.0 + 1))).await;
        }
    }
}
