//! Examines one device at a time, from its stored summaries and what else is known.

use std::{ops::Range, sync::Arc};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use gapless_decode::{Entry, Register};
use gapless_model::{DeviceId, GatewayId, Reading, Timestamp};
use gapless_store::{HOUR, HourRow, Hours, Result, Store, unseal};
use parking_lot::RwLock;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Cause, Cell, CheckedBy, Gap, Grid, IntervalSource,
    gaps::{POOL_HOURS, POOL_STEPS, Verdict},
    knowledge::Knowledge,
    summary::Timing,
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
}

/// How a device is doing over some range of time.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Device {
    /// Its name.
    #[schema(value_type = String)]
    pub device: DeviceId,
    /// From the register.
    pub site: Option<String>,
    /// From the register.
    pub group: Option<String>,
    /// The gateway that was last heard of those that collect it.
    #[schema(value_type = Option<String>)]
    pub gateway: Option<GatewayId>,
    /// What its completeness rests on.
    pub checked_by: CheckedBy,
    /// How often it reports.
    pub interval_seconds: Option<f64>,
    /// How that is known.
    pub interval_source: Option<IntervalSource>,
    /// The time of its latest reading that has been checked.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last: Option<Timestamp>,
    /// Readings in the range. Those of one time count once.
    pub stored: u64,
    /// Readings that the range lacks.
    pub missing: u64,
    /// The cause of the most of them.
    pub cause: Option<Cause>,
}

/// What was found of one device.
pub struct Finding {
    pub(crate) device: DeviceId,
    pub(crate) entry: Option<Arc<Entry>>,
    pub(crate) hours: Vec<Timing>,
    pub(crate) verdict: Verdict,
}

impl Finding {
    /// Its gaps that touch the range, in the order of time.
    pub fn gaps<'a>(&'a self, range: &'a Range<Timestamp>) -> impl Iterator<Item = &'a Gap> {
        self.verdict.gaps.iter().filter(|gap| gap.touches(range))
    }

    /// The readings of each time in the range at which they disagree. Only the hours that have some are read.
    pub fn conflicts(
        &self,
        store: &Arc<dyn Store>,
        range: &Range<Timestamp>,
    ) -> BoxStream<'static, Result<Vec<Reading>>> {
        let hours = self.hours.iter().filter(|hour| hour.conflicts > 0);
        let parts = hours.map(|hour| hour.first.max(range.start)..Timestamp(hour.last.0 + 1).min(range.end));
        let (parts, store, device): (Vec<_>, _, _) =
            (parts.filter(|part| !part.is_empty()).collect(), store.clone(), self.device.clone());
        let disputed = |page: Vec<Reading>| {
            let instants =
                gapless_store::instants(&page).filter(|instant| !gapless_store::conflicts(instant).is_empty());
            stream::iter(instants.map(|instant| Ok(instant.to_vec())).collect::<Vec<_>>())
        };
        stream::iter(parts)
            .flat_map(move |part| gapless_store::readings(&*store, &device, part))
            .map_ok(disputed)
            .try_flatten()
            .boxed()
    }

    /// Its counts in each column.
    pub fn cells(&self, grid: &Grid) -> Vec<Cell> {
        grid.count(&self.hours, &self.verdict.gaps)
    }

    /// The device, with the sum of these counts.
    pub fn describe(&self, cells: &[Cell]) -> Device {
        let mut total = Cell::default();
        cells.iter().for_each(|cell| total.merge(cell));
        let (entry, (interval, interval_source)) = (self.entry.as_deref(), self.verdict.interval.unzip());
        Device {
            device: self.device.clone(),
            site: entry.and_then(|entry| entry.site.as_deref()).map(Into::into),
            group: entry.and_then(|entry| entry.group.as_deref()).map(Into::into),
            gateway: self.verdict.gateway.clone(),
            checked_by: self.verdict.checked_by(),
            interval_seconds: interval.map(|interval| interval.as_secs_f64()),
            interval_source,
            last: self.hours.last().map(|hour| hour.last),
            stored: total.stored,
            missing: total.missing(),
            cause: total.cause(),
        }
    }
}

impl Auditor {
    pub(crate) fn new(store: Arc<dyn Store>, register: Option<Arc<Register>>, known: Knowledge) -> Self {
        Self { store, register, known: RwLock::new(known) }
    }

    /// Looks at the range, with enough on either side to know the device's interval. It reads no readings.
    pub async fn examine(&self, device: &DeviceId, range: &Range<Timestamp>) -> Result<Finding> {
        let mut hours = self.hours_up_to(device, range).await?;
        let mut reaches_present = true;
        if range.end < Timestamp::MAX {
            let later = self.timings(device, Hours::First(range.end..Timestamp::MAX, CONTEXT_HOURS_MAX as i32)).await?;
            reaches_present = later.len() < CONTEXT_HOURS_MAX;
            hours.extend(later);
        }
        Ok(self.weigh(device, hours, reaches_present))
    }

    pub(crate) fn weigh(&self, device: &DeviceId, hours: Vec<Timing>, reaches_present: bool) -> Finding {
        let entry = self.register.as_ref().and_then(|register| register.entry(device));
        let kept_from = self.store.layout().kept_from(Timestamp::now());
        let verdict = self.known.read().weigh(device, &hours, reaches_present, entry.as_deref(), kept_from);
        Finding { device: device.clone(), entry, hours, verdict }
    }

    async fn hours_up_to(&self, device: &DeviceId, range: &Range<Timestamp>) -> Result<Vec<Timing>> {
        let in_range = range.end.min(Timestamp::now()).since(range.start).as_secs() / HOUR.as_secs() + 2;
        let (mut hours, mut limit) = (vec![], in_range.min(HOURS_A_READ_MAX) as usize + CONTEXT_HOURS_MIN);
        loop {
            let before = hours.first().map_or(range.end, Timing::hour);
            let mut earlier = self.timings(device, Hours::Last(before, limit as i32)).await?;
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
            limit = limit.max(CONTEXT_HOURS_MAX);
        }
    }

    async fn timings(&self, device: &DeviceId, which: Hours) -> Result<Vec<Timing>> {
        timings_of(&self.store.hours(device, which).await?)
    }
}

pub(crate) fn timings_of<'a>(rows: impl IntoIterator<Item = &'a HourRow>) -> Result<Vec<Timing>> {
    rows.into_iter().map(|row| unseal(&row.timing)).collect()
}
