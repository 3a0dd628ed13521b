//! Compares a gateway's windows with the stored readings.
//! A window is whole if its digest is that of all the readings in its time, whoever sent them, or of those that carry
//! its own numbers. So another source's readings for the same device make no difference, or are told apart by narrowing.

use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::{EventId, GatewayId, Reading, Timestamp};
use gapless_store::{HOUR, Result, Store};
use gapless_wire::{Fingerprint, Window};

/// Readings this close to expiry count as expired, since they might not last until a resend is read back.
const EXPIRY_MARGIN_MAX: std::time::Duration = std::time::Duration::from_secs(600);
const SCANS_AT_ONCE: usize = 16;
const WINDOWS_A_SCAN: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Excused {
    None,
    Partly,
    Expired,
    Retracted,
}

/// What the store has in one window's time.
#[derive(Clone)]
pub(super) struct Tally {
    pub(super) window: Window,
    all: Fingerprint,
    own: Fingerprint,
    has_only: bool,
    /// How much of its time is deleted or past retention.
    pub(super) excused: Excused,
}

impl Tally {
    fn add(&mut self, reading: &Reading, id: EventId, gateway: &GatewayId) {
        let Window { numbers, from, to, fingerprint } = &self.window;
        if !(*from..=*to).contains(&reading.collected_at()) {
            return;
        }
        self.all.add(id);
        self.has_only |= fingerprint.only() == Some(id);
        let origin =
            reading.origin.as_ref().filter(|origin| (&origin.gateway, origin.epoch) == (gateway, numbers.epoch));
        if origin.is_some_and(|origin| numbers.range.contains(&origin.sequence_no)) {
            self.own.add(id);
        }
    }

    pub(super) fn is_excused(&self) -> bool {
        matches!(self.excused, Excused::Expired | Excused::Retracted)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.is_excused() || self.has_only || [self.all, self.own].contains(&self.window.fingerprint)
    }

    /// Of one that is not whole: whether all of it is missing, so that narrowing would tell nothing more.
    pub(super) fn is_absent(&self) -> bool {
        (self.all.count == 0 && self.excused == Excused::None) || self.window.fingerprint.count <= 1
    }

    /// How many of its readings the store lacks at the least.
    pub(super) fn shortfall(&self) -> u64 {
        if self.excused == Excused::None { self.window.fingerprint.count.saturating_sub(self.all.count) } else { 0 }
    }

    pub(super) fn records(&self) -> u64 {
        self.window.numbers.range.end.abs_diff(self.window.numbers.range.start)
    }

    /// Of a whole one: how many of its records are stored under another number or another source's.
    pub(super) fn duplicates(&self) -> u64 {
        self.records().saturating_sub(self.own.count)
    }
}

pub(super) async fn compare(store: &dyn Store, gateway: &GatewayId, mut windows: Vec<Window>) -> Result<Vec<Tally>> {
    windows.sort_by(|a, b| (&a.numbers.device, a.from).cmp(&(&b.numbers.device, b.from)));
    let share_a_scan =
        |a: &Window, b: &Window| a.numbers.device == b.numbers.device && a.from.floor(HOUR) == b.from.floor(HOUR);
    let groups = windows.chunk_by(share_a_scan).flat_map(|group| group.chunks(WINDOWS_A_SCAN));
    let scans: Vec<_> = groups.map(|group| scan(store, gateway, group)).collect();
    let mut tallies = stream::iter(scans).buffered(SCANS_AT_ONCE).try_concat().await?;
    // After the scans, so that this tells of every row that they missed for being deleted or expired.
    let (corrections, now) = (store.corrections().await?, Timestamp::now());
    for Tally { window: Window { numbers, from, to, .. }, excused, .. } in &mut tallies {
        let retention = store.layout().retention(&numbers.device);
        let expired = retention.map(|kept| Timestamp::MIN..now.minus(kept).plus((kept / 10).min(EXPIRY_MARGIN_MAX)));
        let deleted = corrections.of(&numbers.device).iter().map(|retraction| (retraction.range(), Excused::Retracted));
        for (range, how) in deleted.chain(expired.map(|range| (range, Excused::Expired))) {
            if range.contains(from) && range.contains(to) {
                *excused = how;
                break;
            } else if range.start <= *to && *from < range.end {
                *excused = Excused::Partly;
            }
        }
    }
    Ok(tallies)
}

async fn scan(store: &dyn Store, gateway: &GatewayId, windows: &[Window]) -> Result<Vec<Tally>> {
    let (all, own) = Default::default();
    let mut tallies: Vec<_> = windows
        .iter()
        .map(|window| Tally { window: window.clone(), all, own, has_only: false, excused: Excused::None })
        .collect();
    let to = windows.iter().map(|window| window.to).fold(windows[0].from, Timestamp::max);
    let mut pages = store.scan(&windows[0].numbers.device, windows[0].from..Timestamp(to.0.saturating_add(1)));
    while let Some(page) = pages.try_next().await? {
        for reading in &page {
            let id = reading.content_id();
            tallies.iter_mut().for_each(|tally| tally.add(reading, id, gateway));
        }
    }
    Ok(tallies)
}
