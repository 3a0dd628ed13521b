//! Examines one device at a time, from its summaries and what else is known.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use gapless_decode::{Entry, Register};
use gapless_model::{DeviceId, Timestamp};
use gapless_store::{Changes, HOUR, HourRow, Hours, Result, Store, unseal};
use itertools::Itertools;
use parking_lot::RwLock;

use crate::{
    Finding, History,
    gaps::{POOL_HOURS, POOL_STEPS},
    knowledge::{self, Heard, Knowledge, read_changes},
    summary::{Dirty, Timing},
};

/// Drift shows only over some hours, however many readings each has.
const CONTEXT_HOURS_MIN: usize = 4;
const CONTEXT_HOURS_MAX: usize = 2 * POOL_HOURS;
const HOURS_A_READ_MAX: u64 = 5000;

/// The store, the register and what is known.
pub struct Auditor {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) register: Option<Arc<Register>>,
    pub(crate) known: RwLock<Knowledge>,
    /// In a survey, the changes that the stored summaries do not cover.
    pub(crate) unsummed: BTreeMap<DeviceId, Dirty>,
    /// With this set, every reading is read.
    pub trusts_no_summary: bool,
}

impl Auditor {
    pub(crate) fn new(store: Arc<dyn Store>, register: Option<Arc<Register>>) -> Self {
        Self { store, register, known: RwLock::default(), unsummed: BTreeMap::new(), trusts_no_summary: false }
    }

    /// One look at the store as it is now, whether or not a console keeps its summaries up to date. It writes nothing.
    pub async fn survey(store: Arc<dyn Store>, register: Option<Arc<Register>>) -> Result<Self> {
        let heard = Heard::read(&*store, &BTreeMap::new()).await?;
        tokio::time::sleep(store.change_delay()).await;
        let as_of = knowledge::complete_to(&store.marks().await?);
        // In this order, a change that a console takes in meanwhile is found in one place or in both.
        let mut changes = Changes::default();
        read_changes(&*store, &mut store.consumed().await?, &mut changes, usize::MAX).await?;
        let mut known = Knowledge::load(&*store).await?;
        known.add_arrivals(&changes);
        known.add_heard(heard, as_of);
        Ok(Self { known: RwLock::new(known), unsummed: knowledge::dirty_hours(&changes), ..Self::new(store, register) })
    }

    /// By its present name, every device that has had a reading, or that a gateway or the register names.
    pub fn devices(&self) -> Vec<DeviceId> {
        let listed = self.register.iter().flat_map(|register| register.devices()).map(|(device, _)| device);
        let known = self.known.read();
        known.devices.iter().map(|device| self.present_name(device)).chain(listed).sorted().dedup().collect()
    }

    /// What the register says of a device.
    pub fn entry(&self, device: &DeviceId) -> Option<Arc<Entry>> {
        self.register.as_ref()?.entry(device)
    }

    /// The device's own name, unless that is an earlier name of another.
    pub fn present_name(&self, device: &DeviceId) -> DeviceId {
        self.register.as_ref().and_then(|register| register.renamed(device)).unwrap_or_else(|| device.clone())
    }

    /// The register, if there is one.
    pub fn register(&self) -> Option<Arc<Register>> {
        self.register.clone()
    }

    /// The store has all that reached the centre by this time.
    pub fn complete_to(&self) -> Option<Timestamp> {
        self.known.read().as_of
    }

    /// As [`History::examine`].
    pub async fn examine(&self, device: &DeviceId, range: &Range<Timestamp>) -> Result<Finding> {
        self.history(device).await?.examine(range).await
    }
}

impl History<'_> {
    /// Looks at the range, with enough on either side to know the device's interval.
    pub async fn examine(&self, range: &Range<Timestamp>) -> Result<Finding> {
        let (mut hours, mut reaches_present) = (self.hours_up_to(range).await?, true);
        if range.end < Timestamp::MAX {
            let later = self.timings(Hours::First(range.end..Timestamp::MAX, CONTEXT_HOURS_MAX as i32)).await?;
            reaches_present = later.len() < CONTEXT_HOURS_MAX;
            hours.extend(later);
        }
        let (Self { auditor, device, names, .. }, known) = (self, self.auditor.known.read());
        let (entry, kept_from) = (auditor.entry(device), auditor.store.layout().kept_from(device, Timestamp::now()));
        let retractions: Vec<_> = names.iter().flat_map(|name| known.corrections.of(name)).cloned().collect();
        let verdict = known.weigh(names, &hours, reaches_present, entry.as_deref(), &retractions, kept_from);
        Ok(Finding { device: device.clone(), names: names.clone(), entry, hours, retractions, verdict })
    }

    async fn hours_up_to(&self, range: &Range<Timestamp>) -> Result<Vec<Timing>> {
        let in_range = range.end.min(Timestamp::now()).since(range.start).as_secs() / HOUR.as_secs() + 2;
        let (mut hours, mut limit) = (vec![], in_range.min(HOURS_A_READ_MAX) as usize + CONTEXT_HOURS_MIN);
        loop {
            let before = hours.first().map_or(range.end, Timing::hour);
            let mut earlier = self.timings(Hours::Last(before, limit as i32)).await?;
            let is_all = earlier.len() < limit;
            earlier.append(&mut hours);
            hours = earlier;
            let context = &hours[..hours.partition_point(|hour| hour.last < range.start)];
            let steps: u64 = context.iter().map(|hour| hour.instants).sum();
            if is_all
                || context.len() >= CONTEXT_HOURS_MAX
                || (context.len() >= CONTEXT_HOURS_MIN && steps > POOL_STEPS)
            {
                return Ok(hours);
            }
            limit = if context.is_empty() { limit.max(CONTEXT_HOURS_MAX) } else { CONTEXT_HOURS_MAX };
        }
    }

    async fn timings(&self, which: Hours) -> Result<Vec<Timing>> {
        timings_of(&self.rows(which).await?)
    }
}

pub(crate) fn timings_of(rows: &[HourRow]) -> Result<Vec<Timing>> {
    rows.iter().map(|row| unseal(&row.timing)).collect()
}
