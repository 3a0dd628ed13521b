//! The store's bytes as entries and steps.

use std::{ops::Range, time::Duration};

use gapless_commands::{CommandId, Step};
use gapless_model::Timestamp;
use gapless_store::{CommandLog, Result};
use itertools::Itertools;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);
/// No command expires later than this after it was given.
pub(crate) const LIFE_MAX: Duration = DAY.saturating_mul(7);
const STEPS_A_ROW: usize = 2000;

/// The stamps of all that may still matter, with a day to spare at each end.
pub(crate) fn recent(now: Timestamp) -> Range<Timestamp> {
    now.minus(LIFE_MAX + DAY)..now.plus(DAY)
}

/// The stamp of the last recent entry.
pub(crate) async fn newest(store: &dyn CommandLog, now: Timestamp) -> Result<Timestamp> {
    Ok(store.newest_entries(recent(now), 1).await?.first().map_or(Timestamp::MIN, |logged| logged.stamp))
}

pub(crate) async fn steps(store: &dyn CommandLog, command: CommandId) -> Result<Vec<Step>> {
    Ok(store.steps(command.0).await?.iter().map(|bytes| Step::decode(bytes)).flatten_ok().try_collect()?)
}

pub(crate) fn pack(steps: Vec<(CommandId, Step)>) -> Vec<(Timestamp, Vec<u8>)> {
    let by_command = steps.into_iter().map(|(command, step)| (command.0, step)).into_group_map();
    let rows = by_command.iter().flat_map(|(id, steps)| steps.chunks(STEPS_A_ROW).map(|row| (*id, Step::encode(row))));
    rows.collect()
}
