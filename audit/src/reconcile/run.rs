//! One reconciliation of one gateway: compare a page of its spool, narrow what differs, heal what is missing, go on.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use gapless_model::{DeviceId, GatewayId, Timestamp};
use gapless_service::retry;
use gapless_store::Store;
use gapless_wire::{Counts, Numbers, Question, Want, Window};
use parking_lot::Mutex;
use rangemap::RangeSet;
use tokio::time::{Instant, sleep};

use super::{
    Line, Outcome, Report, Trigger,
    compare::{Excused, Tally, compare},
    line::Unreachable,
};
use crate::gaps::Wanted;

/// The most records in a window at each step of narrowing.
const WINDOW_RECORDS: [u32; 3] = [u32::MAX, 64, 1];
/// No page of a spool has so many readings.
const WINDOWS_A_PAGE_MAX: usize = 300_000;
/// How long a resend is given to reach the store, each time that it is asked for.
const HEAL_SECONDS: [u64; 5] = [3, 5, 10, 20, 40];

pub(super) struct Run<'a> {
    store: &'a dyn Store,
    line: &'a Line,
    report: &'a Mutex<Report>,
    gateway: GatewayId,
    trigger: Trigger,
    times: Range<Timestamp>,
    /// Sequence gaps that the gateway has not yet been found to hold, by device and epoch.
    unaccounted: BTreeMap<(DeviceId, i64), RangeSet<i64>>,
    counts: Option<Counts>,
    /// Readings that the store lacked, and that the gateway freed before it could say which.
    freed: u64,
    duplicates: u64,
    retracted: u64,
}

impl<'a> Run<'a> {
    pub(super) fn new(store: &'a dyn Store, line: &'a Line, report: &'a Mutex<Report>, wanted: Vec<Wanted>) -> Self {
        let Report { gateway, trigger, from, to, .. } = report.lock().clone();
        let times = from.unwrap_or(Timestamp::MIN)..to.unwrap_or(Timestamp::MAX);
        let mut unaccounted = BTreeMap::<_, RangeSet<_>>::new();
        for Wanted { numbers, .. } in
            wanted.into_iter().filter(|gap| gap.times.from < times.end && gap.times.to >= times.start)
        {
            unaccounted.entry((numbers.device, numbers.epoch)).or_default().insert(numbers.range);
        }
        Self {
            store,
            line,
            report,
            gateway,
            trigger,
            times,
            unaccounted,
            counts: None,
            freed: 0,
            duplicates: 0,
            retracted: 0,
        }
    }

    pub(super) async fn finish(mut self) -> Report {
        let gateways = retry::forever("store", || self.store.gateways()).await;
        if let Some(retired) = gateways.iter().find(|state| state.gateway == self.gateway && state.retired_at.is_some())
        {
            let mut report = self.report.lock();
            report.close(Some(retired.heartbeat.counts), (0, 0), 0, Timestamp::now());
            report.outcome = Outcome::Retired;
            return report.clone();
        }
        let gaps = self.gaps();
        let choices: Vec<_> =
            if self.trigger == Trigger::Gap { gaps.chunks(Question::ONLY_MAX).collect() } else { vec![&[]] };
        let mut was_reached = true;
        for only in choices {
            was_reached = was_reached && self.walk(only).await.is_ok();
        }
        // A gap that reaches out of the range may be held there.
        if was_reached && self.trigger != Trigger::Gap {
            self.times = Timestamp::MIN..Timestamp::MAX;
            for only in self.gaps().chunks(Question::ONLY_MAX) {
                was_reached = was_reached && self.walk(only).await.is_ok();
            }
        }
        let gone =
            self.gaps().iter().map(|gap| gap.range.end.abs_diff(gap.range.start)).fold(self.freed, u64::saturating_add);
        let mut report = self.report.lock();
        report.close(self.counts.filter(|_| was_reached), (self.duplicates, self.retracted), gone, Timestamp::now());
        report.clone()
    }

    fn gaps(&self) -> Vec<Numbers> {
        let gaps = self.unaccounted.iter().flat_map(|((device, epoch), ranges)| {
            ranges.iter().map(|range| Numbers { device: device.clone(), epoch: *epoch, range: range.clone() })
        });
        gaps.collect()
    }

    async fn walk(&mut self, only: &[Numbers]) -> Result<(), Unreachable> {
        let mut rest = 0..u64::MAX;
        while !rest.is_empty() {
            let started = Instant::now();
            let (windows, left) = self.ask(rest.clone(), only, Want::Windows(WINDOW_RECORDS[0])).await?;
            self.settle(rest.start..left.start, windows).await?;
            rest = left;
            if matches!(self.trigger, Trigger::Recent | Trigger::Weekly) && !rest.is_empty() {
                sleep(started.elapsed()).await;
            }
        }
        Ok(())
    }

    async fn settle(&mut self, page: Range<u64>, windows: Vec<Window>) -> Result<(), Unreachable> {
        for Window { numbers: Numbers { device, epoch, range }, .. } in
            windows.iter().filter(|w| !w.numbers.range.is_empty())
        {
            self.unaccounted.entry((device.clone(), *epoch)).and_modify(|gaps| gaps.remove(range.clone()));
        }
        let (mut tallies, mut absent) = (self.compare(windows).await, vec![]);
        self.report.lock().count(&tallies);
        if self.trigger == Trigger::Gap {
            // Even a reading that is there must come again, for its number to be known.
            let whole = tallies
                .iter()
                .filter(|tally| tally.is_whole() && tally.excused == Excused::None)
                .map(|tally| tally.window.clone());
            self.ask_all(&page, &whole.collect::<Vec<_>>(), Want::Resend).await?;
        }
        for narrower in WINDOW_RECORDS[1..].iter().map(Some).chain([None]) {
            let (mut differing, mut shortfalls) = (vec![], vec![]);
            for tally in tallies {
                match narrower {
                    _ if tally.excused == Excused::Retracted => self.retracted += tally.records(),
                    _ if tally.is_excused() => {}
                    _ if tally.is_whole() => self.duplicates += tally.duplicates(),
                    Some(_) if !tally.is_absent() => {
                        shortfalls.push(tally.shortfall());
                        differing.push(tally.window);
                    }
                    _ => absent.push(tally.window),
                }
            }
            let parts = self.ask_all(&page, &differing, Want::Windows(narrower.copied().unwrap_or(1))).await?;
            for (Window { numbers, .. }, shortfall) in differing.iter().zip(shortfalls) {
                let is_part = |part: &Window| {
                    part.numbers.device == numbers.device && numbers.range.contains(&part.numbers.range.start)
                };
                self.freed = self.freed.saturating_add(if parts.iter().any(is_part) { 0 } else { shortfall });
            }
            tallies = self.compare(parts).await;
        }
        let mut left = absent.clone();
        let outcome = self.heal(&page, &mut left).await;
        self.report.lock().note(&absent, &left);
        outcome
    }

    /// Leaves the windows that are still not whole.
    async fn heal(&mut self, page: &Range<u64>, absent: &mut Vec<Window>) -> Result<(), Unreachable> {
        let mut barred = vec![];
        for seconds in HEAL_SECONDS {
            self.ask_all(page, absent, Want::Resend).await?;
            let (deadline, mut pause) = (Instant::now() + Duration::from_secs(seconds), Duration::from_millis(25));
            while !absent.is_empty() && Instant::now() < deadline {
                sleep(pause).await;
                pause = (pause * 2).min(Duration::from_secs(2));
                let tallies = self.compare(std::mem::take(absent)).await;
                // Sending one again would bring back the part of it that has been deleted meanwhile.
                for tally in tallies.into_iter().filter(|tally| !tally.is_whole()) {
                    if tally.excused == Excused::Partly { &mut barred } else { &mut *absent }.push(tally.window);
                }
            }
        }
        absent.append(&mut barred);
        Ok(())
    }

    async fn compare(&self, windows: Vec<Window>) -> Vec<Tally> {
        retry::forever("store", || compare(self.store, &self.gateway, windows.clone())).await
    }

    /// Asks about these windows of a page, in as many questions as that takes.
    async fn ask_all(&mut self, page: &Range<u64>, windows: &[Window], want: Want) -> Result<Vec<Window>, Unreachable> {
        let mut answers = vec![];
        for chosen in windows.chunks(Question::ONLY_MAX) {
            let (only, mut rest): (Vec<_>, _) =
                (chosen.iter().map(|window| window.numbers.clone()).collect(), page.clone());
            while !rest.is_empty() {
                let (more, left) = self.ask(rest, &only, want).await?;
                answers.extend(more);
                if answers.len() > WINDOWS_A_PAGE_MAX {
                    return Err(Unreachable);
                }
                rest = left;
            }
        }
        Ok(answers)
    }

    async fn ask(
        &mut self,
        positions: Range<u64>,
        only: &[Numbers],
        want: Want,
    ) -> Result<(Vec<Window>, Range<u64>), Unreachable> {
        let kept_from =
            self.store.layout().longest_retention().map_or(Timestamp::MIN, |kept| Timestamp::now().minus(kept));
        let times = self.times.start.max(kept_from)..self.times.end;
        let mut question = Question { id: 0, positions: positions.clone(), times, only: only.into(), want };
        let answer = self.line.ask(&self.gateway, &mut question).await?;
        // An answer that makes no headway would be asked for without end.
        if !answer.rest.is_empty() && (answer.rest.start <= positions.start || answer.rest.end > positions.end) {
            return Err(Unreachable);
        }
        self.counts = Some(answer.counts);
        Ok((answer.windows, answer.rest))
    }
}
