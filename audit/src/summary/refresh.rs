//! Brings a device's summaries up to date with its stored readings.
//! Readings that all follow a summary are added to it. Any that lands inside one has the whole hour read again.

use std::{collections::BTreeMap, ops::Range};

use futures::TryStreamExt;
use gapless_model::{DeviceId, Timestamp};
use gapless_store::{Between, HOUR, HourRow, Hours, Result, Store, instants};

use super::Summary;

/// Hours that are read in one go.
const RUN_HOURS_MAX: usize = 256;

/// When a device has new readings, by hour.
pub(crate) type Dirty = BTreeMap<Timestamp, Between>;

/// The new summaries of the dirty hours.
pub(crate) async fn refresh(
    store: &dyn Store,
    device: &DeviceId,
    dirty: &Dirty,
    now: Timestamp,
) -> Result<Vec<HourRow>> {
    let (dirty, mut rows): (Vec<_>, _) = (dirty.values().copied().collect(), vec![]);
    let runs = dirty.chunk_by(|a, b| a.from.floor(HOUR).plus(HOUR) == b.from.floor(HOUR));
    for run in runs.flat_map(|run| run.chunks(RUN_HOURS_MAX)).collect::<Vec<_>>() {
        rows.extend(refresh_run(store, device, run, now).await?);
    }
    Ok(rows)
}

async fn refresh_run(store: &dyn Store, device: &DeviceId, run: &[Between], now: Timestamp) -> Result<Vec<HourRow>> {
    let (new_from, new_to) = (run[0].from, run[run.len() - 1].to);
    let (first_hour, last_hour) = (new_from.floor(HOUR), new_to.floor(HOUR));
    let known = store.hours(device, Hours::Whole(first_hour..last_hour.plus(HOUR))).await?;
    // One that is damaged is simply made again.
    let of = |hour| known.iter().find(|row| row.hour == hour).and_then(|row| Summary::from_row(row).ok());
    // Reading further would make the readings whose changes are still to come look late.
    let end = of(last_hour).map_or(new_to, |last| new_to.max(last.timing.last));
    let (start, begun) = match of(first_hour) {
        Some(first) if first.timing.last < new_from => (Timestamp(first.timing.last.0 + 1), Some(first)),
        // Part of it has expired, and would look like a gap.
        Some(_) if first_hour < store.layout().kept_from(now) => (first_hour.plus(HOUR), None),
        _ => (first_hour, None),
    };
    summarise(store, device, start..Timestamp(end.0.saturating_add(1)).max(start), begun).await
}

/// Summaries of all that is stored, whatever was summed up before.
pub(crate) async fn rescan(store: &dyn Store, device: &DeviceId) -> Result<Vec<HourRow>> {
    summarise(store, device, Timestamp::MIN..Timestamp::MAX, None).await
}

async fn summarise(
    store: &dyn Store,
    device: &DeviceId,
    range: Range<Timestamp>,
    mut open: Option<Summary>,
) -> Result<Vec<HourRow>> {
    let (mut pages, mut rows) = (gapless_store::readings(store, device, range), vec![]);
    while let Some(page) = pages.try_next().await? {
        for instant in instants(&page) {
            let time = instant[0].collected_at();
            let finished = open.take_if(|summary| summary.timing.hour() != time.floor(HOUR));
            rows.extend(finished.map(|summary| summary.into_row(device)));
            open.get_or_insert_with(|| Summary::starting_at(time)).add(instant);
        }
    }
    rows.extend(open.map(|summary| summary.into_row(device)));
    Ok(rows)
}
