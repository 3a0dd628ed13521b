//! How many items are open. Counting reads them, so it is done in the background, and only while somebody asks.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::TryStreamExt;
use gapless_store::Store;
use parking_lot::Mutex;

use super::{Error, Selection};

/// Counting stops here.
const COUNT_MAX: usize = 1000;
const FRESH_FOR: Duration = Duration::from_secs(1);
/// A count that took long is kept for this many times as long.
const REST: u32 = 20;

/// The last count.
#[derive(Clone, Default)]
pub struct OpenCount(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    items: usize,
    is_counting: bool,
    fresh_until: Option<Instant>,
}

impl OpenCount {
    pub(crate) fn get(&self, store: &Arc<dyn Store>) -> usize {
        let mut state = self.0.lock();
        if !state.is_counting && state.fresh_until.is_none_or(|until| until <= Instant::now()) {
            state.is_counting = true;
            let (shared, store, started) = (self.0.clone(), store.clone(), Instant::now());
            tokio::spawn(async move {
                let counted = count(&*store).await;
                let mut state = shared.lock();
                let fresh_until = Some(Instant::now() + FRESH_FOR.max(started.elapsed() * REST));
                *state = State { items: counted.unwrap_or(state.items), is_counting: false, fresh_until };
            });
        }
        state.items
    }

    pub(crate) fn doubt(&self) {
        self.0.lock().fresh_until = None;
    }
}

async fn count(store: &dyn Store) -> Result<usize, Error> {
    let (mut pages, mut items) = (Selection::default().open(store).await?, 0);
    while items < COUNT_MAX
        && let Some(page) = pages.try_next().await?
    {
        items += page.len();
    }
    Ok(items.min(COUNT_MAX))
}
