//! Deleting a stretch of readings, and retiring a gateway. Either may be run again after a crash.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use futures::TryStreamExt;
use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_store::{
    Between, CORRECTIONS_FRESH_FOR, Changes, Correction, GatewayState, HOUR, Hours, Result, Retirement, Retraction,
    Store, Trust, instants,
};

use crate::{gaps::is_silent, knowledge::complete_to};

/// What deleting a stretch would do under one of a device's names.
pub struct Deletion {
    /// The record of it.
    pub retraction: Retraction,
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
        let (mut readings, mut deleted, mut hours) = (0, None::<Between>, BTreeSet::new());
        while let Some(page) = pages.try_next().await? {
            for time in instants(&page).map(|instant| instant[0].collected_at()) {
                readings += 1;
                deleted.get_or_insert(Between::at(time)).widen(Between::at(time));
                hours.insert(time.floor(HOUR));
            }
        }
        let to = range.end.min(deleted.map_or(at, |deleted| at.max(Timestamp(deleted.to.0 + 1)))).max(range.start);
        let summed = store.hours(device, Hours::First(range.start.floor(HOUR)..to, i32::MAX)).await?;
        hours.extend(summed.iter().map(|row| row.hour));
        let (device, reason, by) = (device.clone(), reason.into(), by.into());
        Ok(Self { retraction: Retraction { device, from: range.start, to, readings, deleted, reason, by, at }, hours })
    }

    /// Whether the stretch has any reading or summary.
    pub fn changes_anything(&self) -> bool {
        !self.hours.is_empty()
    }

    /// Records it, deletes the readings, and has their summaries made again.
    pub async fn carry_out(mut self, store: &dyn Store) -> Result<Retraction> {
        let corrections = store.corrections().await?;
        self.retraction.at = Timestamp::now();
        // The same stretch again takes the place of the earlier record, so that its readings do not count twice.
        let same =
            corrections.of(&self.retraction.device).iter().filter(|earlier| earlier.range() == self.retraction.range());

        store.write_correction(&Correction::Retraction(self.retraction.clone())).await?;
        for earlier in same.filter(|earlier| earlier.readings > 0 && self.retraction.readings > 0).collect::<Vec<_>>() {
            let readings = earlier.readings.saturating_sub(self.retraction.readings);
            let rest = Retraction { readings, deleted: earlier.deleted.filter(|_| readings > 0), ..earlier.clone() };
            store.write_correction(&Correction::Retraction(rest)).await?;
        }
        tokio::time::sleep(CORRECTIONS_FRESH_FOR).await;
        let Self { retraction, hours } = self;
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
