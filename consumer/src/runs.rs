//! Keys that have yet to reach the key table, and when they should.

use std::{collections::BTreeMap, time::Duration};

use foldhash::{HashSet, fast::RandomState};
use gapless_model::{EventId, GatewayId, Origin, Timestamp};
use gapless_store::{KeyRun, SequenceRange, Window};
use indexmap::IndexMap;
use rangemap::RangeInclusiveSet;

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
    /// By gateway, epoch, and whether they were refused.
    sequences: BTreeMap<(GatewayId, i64, bool), RangeInclusiveSet<i64>>,
}

impl OpenRun {
    pub(crate) fn number(&mut self, origin: &Origin, refused: bool) {
        let numbers = self.sequences.entry((origin.gateway.clone(), origin.epoch, refused)).or_default();
        numbers.insert(origin.sequence_no..=origin.sequence_no);
    }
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
        let run =
            entry.or_insert_with(|| OpenRun { ids: HashSet::default(), oldest: time, sequences: BTreeMap::new() });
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
        for (window, OpenRun { ids, oldest, sequences }) in std::mem::take(self).runs {
            let mut ids: Vec<_> = ids.into_iter().collect();
            ids.sort_unstable();
            let mut sequences: Vec<_> = sequences.into_iter().flat_map(ranges).collect();
            while !ids.is_empty() || !sequences.is_empty() {
                let ids = ids.split_off(ids.len().saturating_sub(IDS_A_ROW));
                let sequences = sequences.split_off(sequences.len().saturating_sub(IDS_A_ROW / 4));
                rows.push(KeyRun { window: window.clone(), oldest, ids, sequences });
            }
        }
        rows
    }
}

fn ranges(
    ((gateway, epoch, refused), numbers): ((GatewayId, i64, bool), RangeInclusiveSet<i64>),
) -> impl Iterator<Item = SequenceRange> {
    numbers.into_iter().map(move |n| SequenceRange {
        gateway: gateway.clone(),
        epoch,
        first: *n.start(),
        last: *n.end(),
        refused,
    })
}
