//! Every device's last 24 hours, in memory, so that a question about the fleet reads nothing from the store.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range, time::Duration};

use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_store::{Between, HOUR};

use crate::{Cause, Cell, CheckedBy, Device, Finding, Gap, Grid, Kind, gaps::Wanted};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Of a device's gaps, the board lists only so many of the newest. It counts them all.
const GAPS_LISTED_MAX: usize = 20;

/// The board's range: from the start of the hour a day ago.
pub(super) fn window(now: Timestamp) -> Range<Timestamp> {
    now.minus(DAY).floor(HOUR)..Timestamp::MAX
}

pub(super) struct Standing {
    device: Device,
    counts: Cell,
    gap_counts: BTreeMap<(Kind, Cause), (u64, u64)>,
    gaps: Vec<Gap>,
    /// It has a gap that someone should look at, and that is no gateway's outage.
    is_alarming: bool,
    /// The share of its readings that the last whole hour has, outages aside.
    last_hour: f64,
    wanted: Vec<Wanted>,
    stale_at: Timestamp,
}

impl Standing {
    pub(super) fn of(finding: Finding, now: Timestamp) -> Self {
        let (window, this_hour) = (window(now), now.floor(HOUR));
        let all = Grid { from: window.start, step: 3 * DAY, columns: 1 };
        let mut counts = finding.cells(&all)[0];
        let (mut gaps, mut gap_counts) = (vec![], BTreeMap::<_, (u64, u64)>::new());
        for gap in &finding.verdict.gaps {
            let inside = all.count(&[], std::slice::from_ref(gap))[0].missing();
            // Readings that a gateway still holds are of concern however old they are.
            let missing = if gap.kind == Kind::Sequence && gap.cause.is_outage() { gap.missing } else { inside };
            if missing > 0 {
                counts.by_cause[gap.cause as usize] += missing - inside;
                let known = gap_counts.entry((gap.kind, gap.cause)).or_default();
                *known = (known.0 + 1, known.1.saturating_add(missing));
                gaps.push(gap.clone());
            }
        }
        let is_recent = |gap: &Gap| gap.open || (gap.kind == Kind::Sequence && now.since(gap.to) < HOUR);
        let alarming_until =
            gaps.iter().filter(|gap| !gap.cause.is_outage() && is_recent(gap)).map(|gap| gap.to.plus(HOUR)).max();
        let hour = finding.cells(&Grid { from: this_hour.minus(HOUR), step: HOUR, columns: 1 })[0];
        let lacking: u64 = hour.causes().filter(|(cause, _)| !cause.is_outage()).map(|(_, count)| count).sum();
        let slides_at = (counts != Cell::default()).then(|| this_hour.plus(HOUR));
        gaps.drain(..gaps.len().saturating_sub(GAPS_LISTED_MAX));
        Self {
            device: finding.describe(&[counts]),
            counts,
            gap_counts,
            gaps,
            is_alarming: alarming_until.is_some(),
            last_hour: if lacking == 0 { 1.0 } else { hour.stored as f64 / (hour.stored + lacking) as f64 },
            stale_at: slides_at.into_iter().chain(alarming_until).fold(finding.verdict.stale_at, Timestamp::min),
            wanted: finding.verdict.wanted,
        }
    }
}

/// The whole fleet's last 24 hours.
#[derive(Default)]
pub struct Totals {
    /// How many devices there are.
    pub devices: usize,
    /// How many of them lack readings.
    pub with_gaps: usize,
    /// How many have no gateway and keep no interval.
    pub unchecked: usize,
    /// Their readings.
    pub counts: Cell,
    /// The times of the first and the last reading of any day.
    pub span: Option<Between>,
    /// How many devices each gateway has.
    pub of_gateway: BTreeMap<GatewayId, usize>,
    /// How many gaps, and how many readings in them.
    pub(super) gaps: BTreeMap<(Kind, Cause), (u64, u64)>,
    /// By gateway, the devices with alarming gaps, and those whose last hour was too thin.
    pub(super) alarming: BTreeMap<Option<GatewayId>, Vec<DeviceId>>,
    pub(super) thin: BTreeMap<Option<GatewayId>, Vec<DeviceId>>,
}

/// Every device's standing.
#[derive(Default)]
pub struct Board {
    /// All that reached the centre by this time is on the board.
    pub checked_at: Option<Timestamp>,
    /// The sums.
    pub totals: Totals,
    /// Stored readings that have yet to be checked, and since when there have been some.
    pub(super) unchecked: Option<(u64, Timestamp)>,
    standings: BTreeMap<DeviceId, Standing>,
}

impl Board {
    /// How many devices match, and a page of them: by name, or those that lack the greatest share first.
    pub fn devices(&self, search: &str, worst_first: bool, page: Range<usize>) -> (usize, Vec<Device>) {
        let search = search.trim().to_lowercase();
        let matches = |device: &&Device| {
            let (name, gateway) = (Some(device.device.as_str()), device.gateway.as_ref().map(GatewayId::as_str));
            let mut texts = [name, device.site.as_deref(), device.group.as_deref(), gateway].into_iter().flatten();
            search.is_empty() || texts.any(|text| text.to_lowercase().contains(&search))
        };
        let mut found: Vec<_> = self.standings.values().map(|standing| &standing.device).filter(matches).collect();
        if worst_first {
            let lacks =
                |device: &Device| device.missing as f64 / (device.stored as f64 + device.missing as f64).max(1.0);
            found.sort_by_cached_key(|device| Reverse((lacks(device).to_bits(), device.stored > 0)));
        }
        (found.len(), found.into_iter().skip(page.start).take(page.len()).cloned().collect())
    }

    /// One device.
    pub fn device(&self, device: &DeviceId) -> Option<Device> {
        self.standings.get(device).map(|standing| standing.device.clone())
    }

    /// Each device's newest gaps, and how many it has in all.
    pub fn gaps(&self) -> impl Iterator<Item = (&[Gap], u64)> {
        self.standings.values().map(|s| (&s.gaps[..], s.gap_counts.values().map(|(gaps, _)| gaps).sum()))
    }

    pub(super) fn stale(&self, as_of: Timestamp) -> impl Iterator<Item = &DeviceId> {
        self.standings.iter().filter(move |(_, standing)| standing.stale_at <= as_of).map(|(device, _)| device)
    }

    pub(super) fn put(&mut self, standing: Standing) {
        self.standings.insert(standing.device.device.clone(), standing);
    }

    pub(super) fn keep(&mut self, is_known: impl Fn(&DeviceId) -> bool) {
        self.standings.retain(|device, _| is_known(device));
    }

    /// What each gateway is to be asked to send again.
    pub(super) fn wanted(&self) -> BTreeMap<GatewayId, Vec<Wanted>> {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for gap in self.standings.values().flat_map(|standing| &standing.wanted) {
            wanted.entry(gap.gateway.clone()).or_default().push(gap.clone());
        }
        wanted
    }

    pub(super) fn sum(&self, span: Option<Between>, completeness_min: f64) -> Totals {
        let mut totals = Totals { devices: self.standings.len(), span, ..Totals::default() };
        for Standing { device, counts, gap_counts, is_alarming, last_hour, .. } in self.standings.values() {
            totals.with_gaps += usize::from(device.missing > 0);
            totals.unchecked += usize::from(device.checked_by == CheckedBy::Nothing && device.missing == 0);
            totals.counts.merge(counts);
            device.gateway.iter().for_each(|gateway| *totals.of_gateway.entry(gateway.clone()).or_default() += 1);
            for (key, (gaps, missing)) in gap_counts {
                let known = totals.gaps.entry(*key).or_default();
                *known = (known.0 + gaps, known.1.saturating_add(*missing));
            }
            for (list, belongs) in
                [(&mut totals.alarming, *is_alarming), (&mut totals.thin, *last_hour < completeness_min)]
            {
                if belongs {
                    list.entry(device.gateway.clone()).or_default().push(device.device.clone());
                }
            }
        }
        totals
    }
}
