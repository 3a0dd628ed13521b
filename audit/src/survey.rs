//! One look at a store, whether or not a console keeps its summaries up to date. It writes nothing.

use std::{collections::BTreeMap, sync::Arc};

use gapless_decode::Register;
use gapless_model::{DeviceId, Timestamp};
use gapless_store::{Changes, Hours, Result, Store};

use crate::{
    Auditor, Finding,
    auditor::timings_of,
    knowledge::{self, Heard, Knowledge, read_changes},
    summary::{self, Dirty},
};

/// The store as it was when the survey began, or later.
pub struct Survey {
    auditor: Auditor,
    dirty: BTreeMap<DeviceId, Dirty>,
}

impl Survey {
    /// Reads what the summaries do not yet cover.
    pub async fn begin(store: Arc<dyn Store>, register: Option<Arc<Register>>) -> Result<Self> {
        let heard = Heard::read(&*store, &BTreeMap::new()).await?;
        tokio::time::sleep(store.change_delay()).await;
        let as_of = knowledge::complete_to(&store.marks().await?);
        // In this order, a change that a console takes in meanwhile is found in one place or in both.
        let mut changes = Changes::default();
        read_changes(&*store, &mut store.consumed().await?, &mut changes, usize::MAX).await?;
        let mut known = Knowledge::load(&*store).await?;
        known.add_arrivals(&changes);
        known.add_heard(heard, as_of);
        Ok(Self { auditor: Auditor::new(store, register, known), dirty: knowledge::dirty_hours(&changes) })
    }

    /// Every device that has had a reading, or that a gateway has named.
    pub fn devices(&self) -> Vec<DeviceId> {
        self.auditor.known.read().devices.iter().cloned().collect()
    }

    /// The store has all that reached the centre by this time.
    pub fn complete_to(&self) -> Option<Timestamp> {
        self.auditor.known.read().as_of
    }

    /// Looks at a device's whole history. `rescan` trusts no summary, and reads every reading.
    pub async fn examine(&self, device: &DeviceId, rescan: bool) -> Result<Finding> {
        let store = &*self.auditor.store;
        let mut rows = match rescan {
            true => summary::rescan(store, device).await?,
            false => store.hours(device, Hours::First(Timestamp::MIN..Timestamp::MAX, i32::MAX)).await?,
        };
        if let Some(dirty) = self.dirty.get(device).filter(|_| !rescan) {
            rows.extend(summary::refresh(store, device, dirty, Timestamp::now()).await?);
        }
        let mut by_hour = BTreeMap::new();
        by_hour.extend(rows.iter().map(|row| (row.hour, row)));
        Ok(self.auditor.weigh(device, timings_of(by_hour.into_values())?, true))
    }
}
