//! Brings a device's summaries up to date with its stored readings.
//! Readings that all follow a summary are added to it. Any that lands inside one has the whole hour read again.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use gapless_model::{DeviceId, Reading, Timestamp};
use gapless_store::{Between, HOUR, HourRow, Hours, Pages, Result, Store, instants, unseal};

use super::{Summary, Timing};

/// Hours that are read in one go.
const RUN_HOURS_MAX: usize = 256;

/// When a device has new readings, by hour.
pub(crate) type Dirty = BTreeMap<Timestamp, Between>;

/// The new summaries of the dirty hours.
pub(crate) async fn refresh(store: &dyn Store, device: &DeviceId, dirty: &Dirty) -> Result<Vec<HourRow>> {
    let (dirty, mut rows): (Vec<_>, _) = (dirty.values().copied().collect(), vec![]);
    let runs = dirty.chunk_by(|a, b| a.from.floor(HOUR).plus(HOUR) == b.from.floor(HOUR));
    for run in runs.flat_map(|run| run.chunks(RUN_HOURS_MAX)).collect::<Vec<_>>() {
        rows.extend(refresh_run(store, device, run).await?);
    }
    Ok(rows)
}

async fn refresh_run(store: &dyn Store, device: &DeviceId, run: &[Between]) -> Result<Vec<HourRow>> {
    let (new_from, new_to) = (run[0].from, run[run.len() - 1].to);
    let (first_hour, last_hour) = (new_from.floor(HOUR), new_to.floor(HOUR));
    let known = store.hours(device, Hours::Whole(first_hour..last_hour.plus(HOUR))).await?;
    // One that is damaged is simply made again.
    let of = |hour| known.iter().find(|row| row.hour == hour).and_then(|row| Summary::from_row(row).ok());
    // Reading further would make the readings whose changes are still to come look late.
    let end = of(last_hour).map_or(new_to, |last| new_to.max(last.timing.last));

    let (start, begun) = match of(first_hour) {
        Some(first) if first.timing.last < new_from => (Timestamp(first.timing.last.0 + 1), Some(first)),
        _ => (first_hour, None),
    };

    let pages = gapless_store::readings(store, device, start..Timestamp(end.0.saturating_add(1)).max(start));
    let mut rows = summarise(device, pages, begun).await?;
    let emptied = known.iter().filter(|old| rows.iter().all(|row| row.hour != old.hour));
    rows.extend(emptied.map(|old| HourRow::emptied(device, old.hour)).collect::<Vec<_>>());
    // Readings that have expired would look like a gap, so only a deletion makes a summary smaller.
    let instants = |row: &HourRow| unseal::<Timing>(&row.timing).map_or(0, |timing| timing.instants);
    let has_shrunk = |row: &HourRow| known.iter().any(|old| old.hour == row.hour && instants(old) > instants(row));
    if rows.iter().any(has_shrunk) {
        let corrections = store.corrections().await?;
        let is_retracted = |hour: Timestamp| {
            corrections.of(device).iter().any(|deleted| deleted.from < hour.plus(HOUR) && hour < deleted.to)
        };
        rows.retain(|row| !has_shrunk(row) || is_retracted(row.hour));
    }
    Ok(rows)
}

/// Sums up readings, an hour at a time. They may follow a summary that is `open`.
pub(crate) async fn summarise(
    device: &DeviceId,
    mut pages: Pages<Reading>,
    mut open: Option<Summary>,
) -> Result<Vec<HourRow>> {
    let mut rows = vec![];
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
