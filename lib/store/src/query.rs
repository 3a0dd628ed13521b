//! Queries that are the same on both stores.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::{DeviceId, Reading, Timestamp};

use crate::{Pages, Reads, Result};

/// A clock that is stuck gives one instant without end. Past this many, its readings are ordered a part at a time.
const TIES_MAX: usize = 100_000;

/// A device's readings in [`Reading::order`]. The readings of one instant come in one page.
pub fn readings(store: &dyn Reads, device: &DeviceId, range: Range<Timestamp>) -> Pages<Reading> {
    let state = Some((store.scan(device, range), Vec::<Reading>::new()));
    stream::try_unfold(state, async |state| {
        let Some((mut pages, mut ready)) = state else { return Ok(None) };
        let rest = pages.try_next().await?.map(|mut page| {
            ready.append(&mut page);
            // The last instant may go on in the next page.
            let last = ready.last().map(Reading::collected_at);
            let settled = ready.partition_point(|reading| Some(reading.collected_at()) < last);
            (pages, if ready.len() - settled < TIES_MAX { ready.split_off(settled) } else { vec![] })
        });
        ready.sort_by_key(Reading::order);
        Ok(Some((ready, rest)))
    })
    .boxed()
}

/// The time of a device's first reading, and its latest reading.
pub async fn latest(store: &dyn Reads, device: &DeviceId) -> Result<Option<(Timestamp, Reading)>> {
    let Some((first, last)) = store.span(device).await? else { return Ok(None) };
    let greatest =
        async |best: Option<Reading>, page: Vec<_>| Ok(page.into_iter().chain(best).max_by_key(Reading::order));
    let latest = store.scan(device, last..Timestamp(last.0 + 1)).try_fold(None, greatest).await?;
    Ok(latest.map(|reading| (first, reading)))
}

/// The names for which one device's readings of one instant hold different values.
pub fn conflicts(instant: &[Reading]) -> BTreeSet<&str> {
    let mut first_values = BTreeMap::new();
    let fields = instant.iter().filter(|_| instant.len() > 1).flat_map(Reading::fields);
    let values = fields.filter_map(|field| Some((field.name.as_str(), field.value.as_ref()?)));
    values
        .filter(|(name, value)| *first_values.entry(*name).or_insert(*value) != *value)
        .map(|(name, _)| name)
        .collect()
}

/// A reading, with the names for which another reading of its instant has another value.
#[derive(serde::Serialize)]
pub struct Disputed<'a> {
    /// The reading.
    #[serde(flatten)]
    pub reading: &'a Reading,
    /// The names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<&'a str>,
}

impl<'a> Disputed<'a> {
    /// Each reading of a page of [`readings`].
    pub fn all(page: &'a [Reading]) -> impl Iterator<Item = Self> {
        instants(page).flat_map(|instant| {
            let disputed = conflicts(instant);
            instant.iter().map(move |reading| {
                let names = reading.fields().iter().map(|field| field.name.as_str());
                Self { reading, conflicts: names.filter(|name| disputed.contains(name)).collect() }
            })
        })
    }
}

/// A page of [`readings`], an instant at a time.
pub fn instants(page: &[Reading]) -> impl Iterator<Item = &[Reading]> {
    page.chunk_by(|a, b| a.collected_at() == b.collected_at())
}
