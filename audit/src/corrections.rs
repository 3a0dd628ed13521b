//! Deleting a stretch of readings, and retiring a gateway. Either may be run again after a crash.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use futures::TryStreamExt;
use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_store::{
    Between, CORRECTIONS_FRESH_FOR, Changes, Correction, GatewayState, HOUR, Hours, Result, Retirement, Retraction,
    Store, Trust, instants,
};

use crate::{auditor::timings_of, gaps::is_silent, knowledge::complete_to};

const RUNS_A_DOUBLING: usize = 16;

/// What deleting a stretch would do under one of a device's names.
pub struct Deletion {
    /// The record of it.
    pub retraction: Retraction,
    /// The stretch begins or ends within this hour, whose readings have expired, so its summary cannot be made again.
    pub cuts_expired_hour: Option<Timestamp>,
    /// The hours whose summaries it changes.
    hours: BTreeSet<Timestamp>,
}

impl Deletion {
    /// Counts the readings, and changes nothing. A stretch never reaches past the present and the last reading, so it
    /// keeps out nothing that a repaired device goes on to send.
    pub async fn plan(
        store: &dyn Store,
        device: &DeviceId,
        range: Range<Timestamp>,
        reason: &str,
        by: &str,
    ) -> Result<Self> {
        let (mut pages, at) = (gapless_store::readings(store, device, range.clone()), Timestamp::now());
        let (mut runs, mut hours) = (vec![], BTreeSet::new());
        while let Some(page) = pages.try_next().await? {
            for time in instants(&page).map(|instant| instant[0].collected_at()) {
                extend(&mut runs, Between::at(time), 1);
                hours.insert(time.floor(HOUR));
            }
        }
        let to = range.end.min(runs.last().map_or(at, |(times, _)| at.max(Timestamp(times.to.0 + 1)))).max(range.start);
        let summed = timings_of(&store.hours(device, Hours::First(range.start.floor(HOUR)..to, i32::MAX)).await?)?;
        let kept_from = store.span(device).await?.map_or(Timestamp::MAX, |(first, _)| first);
        let (mut expired, mut cuts_expired_hour) = (vec![], None);
        // A summary that has yet to hear of an earlier deletion has not expired.
        let earlier = store.corrections().await?;
        let was_deleted = |time| earlier.of(device).iter().any(|retraction| retraction.range().contains(&time));
        for timing in summed.iter().filter(|timing| timing.last >= range.start && timing.first < to) {
            let is_expired = timing.first < kept_from && !was_deleted(timing.first);
            if is_expired && (timing.first < range.start || timing.last >= to) {
                cuts_expired_hour = Some(timing.hour());
            }
            if hours.insert(timing.hour()) && is_expired {
                extend(&mut expired, Between { from: timing.first, to: timing.last }, timing.instants);
            }
        }
        let (runs, device, reason, by) = ([expired, runs].concat(), device.clone(), reason.into(), by.into());
        let readings = runs.iter().map(|(_, count)| count).sum();
        Ok(Self {
            retraction: Retraction { device, from: range.start, to, readings, runs, reason, by, at },
            cuts_expired_hour,
            hours,
        })
    }

    /// Whether the stretch has any reading or summary.
    pub fn changes_anything(&self) -> bool {
        !self.hours.is_empty()
    }

    /// Records it, deletes the readings, and has their summaries made again.
    pub async fn carry_out(mut self, store: &dyn Store) -> Result<Retraction> {
        self.retraction.at = Timestamp::now();
        store.write_correction(&Correction::Retraction(self.retraction.clone())).await?;
        tokio::time::sleep(CORRECTIONS_FRESH_FOR).await;
        let Self { retraction, hours, .. } = self;
        store.delete(&retraction.device, retraction.range()).await?;
        let whole = |hour: Timestamp| {
            ((retraction.device.clone(), hour), Between { from: hour, to: Timestamp(hour.plus(HOUR).0 - 1) })
        };
        let changes = Changes { hours: hours.into_iter().map(whole).collect(), ..Changes::default() };
        store.write(Arc::default(), &changes, Trust::Memory, Timestamp::now()).await?;
        store.write_changes(true, Timestamp::now()).await?;
        Ok(retraction)
    }
}

/// Adds readings to the last run if they keep its pace. The more runs there are, the longer a pause it takes to start one.
fn extend(runs: &mut Vec<(Between, u64)>, times: Between, count: u64) {
    let tolerance = 1.5 * f64::from(1 << (runs.len() / RUNS_A_DOUBLING).min(30));
    let keeps_pace = |(run, readings): &&mut (Between, u64)| match *readings {
        1 => times.from.since(run.to) <= HOUR.mul_f64(tolerance),
        _ => {
            times.from.since(run.to).as_secs_f64()
                <= tolerance * run.to.since(run.from).as_secs_f64() / (*readings - 1) as f64
        }
    };
    match runs.last_mut().filter(keeps_pace) {
        Some((run, readings)) => (run.to, *readings) = (times.to, *readings + count),
        None => runs.push((times, count)),
    }
}

/// The gateway, if there is one of that name, and whether it has fallen silent.
pub async fn gateway(store: &dyn Store, name: &GatewayId) -> Result<Option<(GatewayState, bool)>> {
    let as_of = complete_to(&store.marks().await?);
    let found = store.gateways().await?.into_iter().find(|state| state.gateway == *name);
    Ok(found.map(|state| (state.clone(), is_silent(&state, as_of))))
}

/// Gives the gateway up for dead.
pub async fn retire(store: &dyn Store, state: &GatewayState, by: &str) -> Result<()> {
    let retirement =
        Retirement { gateway: state.gateway.clone(), by: by.into(), at: Timestamp::now().max(state.received_at) };
    store.write_correction(&Correction::Retirement(retirement)).await
}
