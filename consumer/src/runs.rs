//! Keys that have yet to reach the key table, and when they should.

use std::time::Duration;

use foldhash::{HashSet, fast::RandomState};
use gapless_model::{EventId, Timestamp};
use gapless_store::{KeyRun, Window};
use indexmap::IndexMap;

/// Key rows are written once they are at most one in this many of the writes.
const RECORDS_A_ROW: usize = 10;
const AGE_MIN: Duration = Duration::from_secs(1);
const AGE_MAX: Duration = Duration::from_secs(30);
const RECORDS_MAX: usize = 250_000;
/// So few rows cost nothing when the partition has gone quiet, and writing them lets its offset catch up.
const QUIET_ROWS_MAX: usize = 1000;
const QUIET: Duration = Duration::from_secs(2);
const IDS_A_ROW: usize = 4096;

/// One window's open run.
pub(crate) struct OpenRun {
    pub(crate) ids: HashSet<EventId>,
    oldest: Timestamp,
}

#[derive(Default)]
pub(crate) struct OpenRuns {
    runs: IndexMap<Window, OpenRun, RandomState>,
    records: usize,
    /// When the first and the last batch since the last write came.
    span: Option<(Timestamp, Timestamp)>,
}

impl OpenRuns {
    pub(crate) fn count(&mut self, records: usize, now: Timestamp) {
        self.records += records;
        self.span = Some((self.span.map_or(now, |(first, _)| first), now));
    }

    /// The window's run, which is to hold something of this time, and its place.
    pub(crate) fn open(&mut self, window: Window, time: Timestamp) -> (usize, &mut OpenRun) {
        let entry = self.runs.entry(window);
        let place = entry.index();
        let run = entry.or_insert_with(|| OpenRun { ids: HashSet::default(), oldest: time });
        run.oldest = run.oldest.min(time);
        (place, run)
    }

    pub(crate) fn at(&mut self, place: usize) -> (&Window, &mut OpenRun) {
        self.runs.get_index_mut(place).expect("runs keep their places until they are closed")
    }

    pub(crate) fn are_due(&self, now: Timestamp) -> bool {
        let Some((first, last)) = self.span else { return false };
        // The offset's own row counts too.
        let rows = self.runs.len() + 1;
        now.since(first) >= AGE_MAX
            || now < first
            || self.records >= RECORDS_MAX
            || (now.since(first) >= AGE_MIN && rows * RECORDS_A_ROW <= self.records)
            || (now.since(last) >= QUIET && rows <= QUIET_ROWS_MAX)
    }

    /// Empties them into rows.
    pub(crate) fn close(&mut self) -> Vec<KeyRun> {
        let mut rows = vec![];
        for (window, OpenRun { ids, oldest }) in std::mem::take(self).runs {
            let mut ids: Vec<_> = ids.into_iter().collect();
            ids.sort_unstable();
            rows.extend(ids.chunks(IDS_A_ROW).map(|ids| KeyRun { window: window.clone(), oldest, ids: ids.into() }));
        }
        rows
    }
}
