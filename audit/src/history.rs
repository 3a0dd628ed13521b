//! A device's readings and summaries under all the names that it has had.

use std::{collections::BTreeMap, ops::Range};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_decode::Register;
use gapless_model::{DeviceId, Reading, Timestamp};
use gapless_store::{HOUR, HourRow, Hours, Pages, Result, Store};
use itertools::Itertools;

use crate::{
    Auditor,
    summary::{self, Summary},
};

/// Summaries are read so many at a time.
const HOURS_A_READ: u32 = 24 * 7;

/// The device's earlier names, if the register gives any, and then its own.
pub fn names(register: Option<&Register>, device: &DeviceId) -> Vec<DeviceId> {
    let entry = register.and_then(|register| register.entry(device));
    let earlier = entry.map(|entry| entry.earlier_names.clone()).filter(|earlier| !earlier.contains(device));
    earlier.unwrap_or_default().into_iter().chain([device.clone()]).collect()
}

/// As [`gapless_store::readings`], over several names.
pub fn readings(store: &dyn Store, names: &[DeviceId], range: Range<Timestamp>) -> Pages<Reading> {
    let mut lanes =
        names.iter().map(|name| (gapless_store::readings(store, name, range.clone()).fuse(), vec![])).collect_vec();
    if let [_] = names {
        return lanes.remove(0).0.boxed();
    }
    let next = async |mut lanes: Vec<(stream::Fuse<Pages<Reading>>, Vec<Reading>)>| {
        for (pages, ready) in &mut lanes {
            while ready.is_empty()
                && let Some(page) = pages.try_next().await?
            {
                *ready = page;
            }
        }
        // No lane has anything more up to the earliest of their last times.
        let Some(settled) = lanes.iter().filter_map(|(_, ready)| Some(ready.last()?.collected_at())).min() else {
            return Ok(None);
        };
        let taken =
            lanes.iter_mut().map(|(_, ready)| ready.drain(..ready.partition_point(|r| r.collected_at() <= settled)));
        let page = taken.flatten().sorted_by_key(Reading::order).collect();
        Ok(Some((page, lanes)))
    };
    stream::try_unfold(lanes, next).boxed()
}

/// As [`gapless_store::latest`], over several names.
pub async fn latest(store: &dyn Store, names: &[DeviceId]) -> Result<Option<(Timestamp, Reading)>> {
    let ends = futures::future::try_join_all(names.iter().map(|name| gapless_store::latest(store, name))).await?;
    let first = ends.iter().flatten().map(|(first, _)| *first).min();
    Ok(first.zip(ends.into_iter().flatten().map(|(_, latest)| latest).max_by_key(Reading::order)))
}

/// One device's past.
pub struct History<'a> {
    pub(crate) auditor: &'a Auditor,
    /// Its present name.
    pub device: DeviceId,
    pub(crate) names: Vec<DeviceId>,
    /// For each name, the summaries that the store has yet to be given.
    fresh: Vec<Vec<HourRow>>,
}

impl Auditor {
    /// In a survey, this sums up what is new of the device.
    pub async fn history(&self, device: &DeviceId) -> Result<History<'_>> {
        let (names, mut fresh) = (names(self.register.as_deref(), device), vec![]);
        for name in &names {
            fresh.push(match self.unsummed.get(name) {
                _ if self.trusts_no_summary => summary::summarise(name, self.store_readings(name), None).await?,
                Some(dirty) => summary::refresh(&*self.store, name, dirty).await?,
                None => vec![],
            });
        }
        Ok(History { auditor: self, device: device.clone(), names, fresh })
    }

    /// A device's readings under all its names.
    pub fn readings(&self, device: &DeviceId, range: Range<Timestamp>) -> Pages<Reading> {
        readings(&*self.store, &names(self.register.as_deref(), device), range)
    }

    fn store_readings(&self, name: &DeviceId) -> Pages<Reading> {
        gapless_store::readings(&*self.store, name, Timestamp::MIN..Timestamp::MAX)
    }
}

impl History<'_> {
    pub(crate) fn readings(&self, range: Range<Timestamp>) -> Pages<Reading> {
        readings(&*self.auditor.store, &self.names, range)
    }

    pub(crate) async fn rows(&self, which: Hours) -> Result<Vec<HourRow>> {
        let store = &self.auditor.store;
        if let [fresh] = &self.fresh[..]
            && fresh.is_empty()
            && !self.auditor.trusts_no_summary
        {
            return store.hours(&self.device, which).await;
        }
        let mut all = vec![];
        for (name, fresh) in self.names.iter().zip(&self.fresh) {
            let emptied = fresh.iter().filter(|row| row.is_emptied()).count();
            let stored =
                if self.auditor.trusts_no_summary { vec![] } else { store.hours(name, which.and(emptied)).await? };
            let mut rows: BTreeMap<_, _> = stored.into_iter().map(|row| (row.hour, row)).collect();
            let fresh = which.and(emptied).take(fresh);
            rows.extend(fresh.iter().map(|row| (row.hour, row.clone())));
            all.extend(rows.into_values().filter(|row| !row.is_emptied()));
        }
        all.sort_by_key(|row| row.hour);
        let mut joined = vec![];
        for same_hour in all.chunk_by(|a, b| a.hour == b.hour).collect_vec() {
            let hour = same_hour[0].hour;
            let together = match same_hour {
                [_] => None,
                _ => summary::summarise(&self.device, self.readings(hour..hour.plus(HOUR)), None).await?.pop(),
            };
            joined.push(together.unwrap_or_else(|| same_hour[0].clone()));
        }
        Ok(which.take(&joined).into())
    }

    pub(crate) async fn each_summary(&self, range: &Range<Timestamp>, mut visit: impl FnMut(Summary)) -> Result<()> {
        let mut rest = range.start.floor(HOUR)..range.end;
        while !rest.is_empty()
            && let Some(next) = self.rows(Hours::First(rest.clone(), 1)).await?.pop()
        {
            rest.start = next.hour.plus(HOUR * HOURS_A_READ).min(rest.end);
            for row in self.rows(Hours::Whole(next.hour..rest.start)).await? {
                visit(Summary::from_row(&row)?);
            }
        }
        Ok(())
    }
}
