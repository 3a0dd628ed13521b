//! Takes in the store's changes, a round at a time.
//! - A round writes summaries, then arrivals, and only then marks its changes consumed. After a crash or a failure,
//!   everything is loaded afresh, and the same changes are taken in again.
//! - While readings pour in, rounds are spaced so that they take a small share of the machine.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::{DeviceId, Timestamp};
use gapless_service::{health, retry::Pauses};
use gapless_store::{Between, Changes, Cursor, Hours, Result, StoreError, seal};
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::{
    Audit,
    board::{self, Standing},
};
use crate::{
    auditor::timings_of,
    knowledge::{self, Heard, Knowledge, read_changes},
    register_copy, summary,
};

const TICK: Duration = Duration::from_secs(1);
/// At this many readings a second, ingest has first call on the machine.
const BUSY_RATE: f64 = 5000.0;
/// The rest after a round, as a multiple of its length.
const REST_WHEN_BUSY: u32 = 24;
const REST_OTHERWISE: u32 = 2;
const REST_MAX: Duration = Duration::from_secs(300);
/// With this many changes in memory, a round starts whatever the load.
const ENTRIES_MAX: usize = 1_000_000;
const DEVICES_AT_ONCE: usize = 16;
const DEVICES_A_WRITE: usize = 256;

pub(super) async fn run(audit: Arc<Audit>) {
    let mut pauses = Pauses::default();
    loop {
        let started = Instant::now();
        let Err(error) = follow(&audit).await;
        health::fails("audit", error);
        pauses.wait(started.elapsed()).await;
    }
}

struct Rounds<'a> {
    audit: &'a Audit,
    cursor: Cursor,
    /// What the store said after the last round.
    consumed: Cursor,
    changes: Changes,
    /// Devices that are to be examined whether or not they have changed.
    owed: BTreeSet<DeviceId>,
    span: Option<Between>,
    register_version: Option<u64>,
    register_left_at: Timestamp,
}

async fn follow(audit: &Audit) -> Result<std::convert::Infallible> {
    let mut rounds = Rounds::begin(audit).await?;
    let (mut took, mut ended_at) = (Duration::ZERO, Instant::now());
    loop {
        let (before, read_at) = (rounds.changes.readings, Instant::now());
        rounds.read().await?;
        let rate = (rounds.changes.readings - before) as f64 / (TICK + read_at.elapsed()).as_secs_f64();
        let is_busy = rate >= BUSY_RATE || ended_at.elapsed() < TICK;
        let rest = (took * if is_busy { REST_WHEN_BUSY } else { REST_OTHERWISE }).min(REST_MAX);
        if ended_at.elapsed() >= rest || rounds.changes.len() >= ENTRIES_MAX {
            let started = Instant::now();
            rounds.round().await?;
            health::works("audit");
            (took, ended_at) = (started.elapsed(), Instant::now());
        }
        sleep(TICK).await;
    }
}

impl<'a> Rounds<'a> {
    async fn begin(audit: &'a Audit) -> Result<Self> {
        let store = &*audit.auditor.store;
        let (consumed, known) = (store.consumed().await?, Knowledge::load(store).await?);
        audit.board.write().keep(|device| known.devices.contains(device));
        let owed = known.devices.clone();
        *audit.auditor.known.write() = known;
        let (cursor, changes) = (consumed.clone(), Changes::default());
        let mut rounds = Self {
            audit,
            cursor,
            consumed,
            changes,
            owed,
            span: None,
            register_version: None,
            register_left_at: Timestamp::MIN,
        };
        let ends = stream::iter(rounds.owed.clone()).map(|device| async move {
            timings_of(&store.hours(&device, Hours::First(Timestamp::MIN..Timestamp::MAX, 1)).await?)
        });
        let firsts: Vec<_> = ends
            .buffer_unordered(DEVICES_AT_ONCE)
            .map_ok(|hours| hours.first().map(|hour| hour.first))
            .try_collect()
            .await?;
        firsts.into_iter().flatten().for_each(|first| rounds.widen(Between::at(first)));
        Ok(rounds)
    }

    fn widen(&mut self, times: Between) {
        self.span.get_or_insert(times).widen(times);
    }

    /// Whether it has now read all that there is.
    async fn read(&mut self) -> Result<bool> {
        let is_all = read_changes(&*self.audit.auditor.store, &mut self.cursor, &mut self.changes, ENTRIES_MAX).await?;
        let mut board = self.audit.board.write();
        let since = board.unchecked.map_or_else(Timestamp::now, |(_, since)| since);
        board.unchecked = (self.changes.readings > 0).then_some((self.changes.readings, since));
        Ok(is_all)
    }

    async fn round(&mut self) -> Result<()> {
        let (auditor, now) = (&self.audit.auditor, Timestamp::now());
        let store = &*auditor.store;
        if store.consumed().await? != self.consumed {
            let cause = "its summaries have changed under the audit: was it restored, or is a second console running?";
            return Err(StoreError::Unavailable(format!("starting afresh, since {cause}")));
        }
        // In this order, the changes hold all that the marks and the heartbeats speak of.
        let heard_at = auditor.known.read().heard_at();
        let heard = Heard::read(store, &heard_at).await?;
        let marked = knowledge::complete_to(&store.marks().await?);
        let as_of = if self.read().await? { marked } else { auditor.known.read().as_of };

        let changes = std::mem::take(&mut self.changes);
        changes.hours.values().for_each(|times| self.widen(*times));
        let dirty = knowledge::dirty_hours(&changes);
        self.summarise(&dirty).await?;
        let arrived = {
            let mut known = auditor.known.write();
            let arrived = known.add_arrivals(&changes);
            self.owed.extend(known.add_heard(heard, as_of));
            arrived
        };
        for devices in arrived.iter().collect_vec().chunks(DEVICES_A_WRITE) {
            let rows = devices.iter().map(|device| ((*device).clone(), seal(&auditor.known.read().arrivals[*device])));
            store.write_summaries(vec![], rows.collect()).await?;
        }
        if self.cursor != self.consumed && !changes.is_empty() {
            store.consume(&self.cursor, now).await?;
            self.consumed = store.consumed().await?;
        }
        self.owed.extend(dirty.into_keys().chain(arrived));
        self.examine(as_of, now).await
    }

    async fn summarise(&self, dirty: &BTreeMap<DeviceId, summary::Dirty>) -> Result<()> {
        let store = &*self.audit.auditor.store;
        let refreshes = dirty.iter().map(|(device, dirty)| summary::refresh(store, device, dirty)).collect_vec();
        let mut refreshed = stream::iter(refreshes).buffer_unordered(DEVICES_AT_ONCE).try_chunks(DEVICES_A_WRITE);
        while let Some(rows) = refreshed.try_next().await.map_err(|error| error.1)? {
            store.write_summaries(rows.concat(), vec![]).await?;
        }
        Ok(())
    }

    async fn examine(&mut self, as_of: Option<Timestamp>, now: Timestamp) -> Result<()> {
        let Audit { auditor, board, reconciler, settings, .. } = self.audit;
        let version = auditor.register.as_ref().and_then(|register| register.version());
        if version != self.register_version || now.since(self.register_left_at) >= register_copy::RENEW_EVERY {
            register_copy::leave(&*auditor.store, auditor.register.as_deref()).await?;
            self.register_left_at = now;
        }
        if std::mem::replace(&mut self.register_version, version) != version {
            board.write().keep(|device| auditor.present_name(device) == *device);
            self.owed.extend(auditor.devices());
        }
        // With no consumer the marks stand still, and so does the board.
        let judged_at = as_of.unwrap_or(now);
        self.owed.extend(board.read().stale(judged_at).cloned());
        let owed: BTreeSet<_> =
            std::mem::take(&mut self.owed).iter().map(|device| auditor.present_name(device)).collect();
        let window = board::window(judged_at);
        let has_work = !owed.is_empty();
        let examine = |device: DeviceId| {
            let window = window.clone();
            async move { auditor.examine(&device, &window).await }
        };
        let mut findings = stream::iter(owed).map(examine).buffer_unordered(DEVICES_AT_ONCE);
        while let Some(finding) = findings.try_next().await? {
            finding.hours.last().into_iter().for_each(|hour| self.widen(Between::at(hour.last)));
            let standing = Standing::of(finding, judged_at);
            board.write().put(standing);
        }
        if has_work {
            let totals = board.read().sum(self.span, settings.completeness_min);
            board.write().totals = totals;
            reconciler.want(board.read().wanted());
        }
        let mut board = board.write();
        (board.checked_at, board.unchecked) = (Some(judged_at), None);
        Ok(())
    }
}
