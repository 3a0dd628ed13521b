//! Compares a system that has come to rest with the model.

use std::{collections::BTreeMap, time::Duration};

use futures::TryStreamExt;
use gapless_audit::reconcile::{Outcome, Report};
use gapless_commands::{Entry, JobId, Order, State, Step};
use gapless_edge::Policy;
use gapless_model::{DeviceId, Reading, TimeSource, Timestamp};
use gapless_service::retry;
use gapless_store::{CommandLog, Gateways};
use gapless_wire::{Counts, Loss, LossKind};

use crate::{
    faults::Fault,
    journal::{self, Event, check},
    parts::{centre::Console, site::Site},
    plant::{GATEWAYS, Kind, METER, METER_SOURCE, Sample, index_in, index_of, name},
    system::System,
    world::database::Client,
};

/// A gateway learns the time from an answer that may take ten seconds.
const STAMP_ERROR_MAX: Duration = Duration::from_secs(10);
const WRONG_STAMP_ERROR_MAX: Duration = Duration::from_secs(3 * 3600);

/// A sample, and what the store has of it.
struct Found {
    sample: Sample,
    rows: Vec<Reading>,
    items: usize,
}

impl Found {
    fn is_there(&self) -> bool {
        self.rows.len() + self.items > 0
    }
}

pub(crate) async fn judge(system: &System, console: &Console, reconciliations: &[Report], counts: &[Counts]) {
    let store = system.centre.database.client(&console.process);
    let found = find(system, &store).await;
    found.iter().enumerate().for_each(|(index, found)| judge_sample(index, found));
    for ((site, _), report) in system.gateways.iter().zip(reconciliations) {
        let losses = retry::forever("store", || store.losses(&report.gateway)).await;
        let feed: Vec<_> = system.model.state().feeds[site.source].iter().map(|at| (*at, &found[*at])).collect();
        judge_gateway(site, &feed, counts[site.source], &losses);
        judge_numbers(&report.gateway, &feed);
        let is_whole = report.equation.is_some_and(|equation| equation.missing == 0);
        check!(Converges, is_whole, "the last reconciliation ends as {report:?}");
    }
    judge_reconciliations(console, reconciliations).await;
    judge_commands(system, &store).await;
}

async fn find(system: &System, store: &Client) -> Vec<Found> {
    let found = |sample: &Sample| Found { sample: sample.clone(), rows: vec![], items: 0 };
    let mut all: Vec<_> = system.model.state().fates.iter().map(|fate| found(&fate.sample)).collect();
    let mut devices: Vec<_> = system.centre.database.tables.lock().readings.keys().map(|key| key.0.clone()).collect();
    devices.dedup();
    for device in devices {
        let query = || gapless_store::readings(store, &device, Timestamp::MIN..Timestamp::MAX).try_concat();
        let rows = retry::forever("store", query).await;
        let place = |row: &Reading| (row.collected_at(), row.origin.as_ref().map(|origin| origin.sequence_no));
        check!(NoDisorder, rows.is_sorted_by_key(place), "a query of {device} is not by time and then number");
        rows.into_iter().for_each(|row| all[index_of(&row)].rows.push(row));
    }
    system.centre.database.tables.lock().quarantine.values().for_each(|item| all[index_in(item)].items += 1);
    all
}

fn judge_sample(index: usize, found @ Found { sample, rows, items }: &Found) {
    let is_plain = sample.sources == [METER_SOURCE];
    check!(NoLoss, found.is_there() || !is_plain, "the meter's sample {index} had its PUBACK, and is not stored");
    let is_misplaced = if sample.is_refused() { !rows.is_empty() } else { *items > 0 };
    check!(NoLoss, !is_misplaced, "sample {index} is {:?}, and has {items} items in quarantine", sample.kind);
    // The bridge stamps each delivery of a message with no time of its own, and flags those that MQTT marks.
    let copies = rows.iter().filter(|row| !row.possible_repeat).count() + if is_plain { 0 } else { *items };
    check!(NoDuplicates, copies <= 1, "sample {index} is stored {copies} times");
    for row in rows {
        let time = row.collected_at();
        let error_max = if journal::has_struck(Fault::ClockWrong) { WRONG_STAMP_ERROR_MAX } else { STAMP_ERROR_MAX };
        let is_right = match sample.kind {
            Kind::Timed(own) => (time, row.time_source, rows.len()) == (own, TimeSource::Source, 1),
            _ => (sample.taken_at.minus(error_max)..Timestamp::now().plus(error_max)).contains(&time),
        };
        check!(NoDisorder, is_right && *row.device() == sample.device, "{sample:?} is stored as {row:?}");
        if row.time_source == TimeSource::Corrected {
            journal::note(Event::TimeCorrected, index);
        }
    }
}

/// `counts` and `losses` are what the centre shows of it.
fn judge_gateway(site: &Site, feed: &[(usize, &Found)], counts: Counts, losses: &[Loss]) {
    let (gateway, Counts { collected, dead, waiting, dropped, thinned, lost, .. }) = (GATEWAYS[site.source], counts);
    let absent: Vec<_> = feed.iter().filter(|(_, found)| !found.is_there()).collect();
    let indexes: Vec<_> = absent.iter().map(|(index, _)| index).collect();
    // Nothing damages the disk, so what counts as lost was evicted: once it was stored, or else by the policy.
    let given_up = dropped + if site.limits.when_full == Policy::DropOldest { lost } else { 0 };
    check!(NoLoss, absent.len() as u64 <= given_up, "{gateway} gave up {given_up}, and the store lacks {indexes:?}");

    let quarantined = feed.iter().filter(|(_, found)| found.items > 0).count() as u64;
    // What was dropped while its receipt was on the way has arrived all the same.
    let is_true = (collected, waiting) == (feed.len() as u64, 0) && (dead == quarantined || dropped + lost > thinned);
    check!(
        NoSilence,
        is_true && counts.balance(),
        "{gateway} had {} samples, and the centre shows {counts:?}",
        feed.len()
    );
    let named: u64 = losses.iter().map(|loss| loss.count).sum();
    check!(NoSilence, named == dropped + lost, "{gateway} shows {counts:?}, and its losses name {named}");
    for (index, Found { sample, .. }) in absent {
        let Kind::Timed(time) = sample.kind else { continue };
        let names = |loss: &Loss| match &loss.device {
            Some(device) => *device == sample.device && (loss.from..=loss.to).contains(&time),
            None => loss.kind == LossKind::Lost,
        };
        check!(NoSilence, losses.iter().any(names), "sample {index} is missing, and no loss of {gateway} names it");
    }

    let (policy, peak) = (site.limits.when_full, site.spool_disk.state().peak_bytes as u64);
    check!(Bounded, peak <= site.limits.size_max.0, "the spool of {gateway} took {peak} bytes");
    for (count, allowed_by, event) in
        [(thinned, Policy::Thin, Event::Thinned), (dropped - thinned, Policy::DropOldest, Event::Dropped)]
    {
        if count > 0 {
            journal::note(event, (gateway, count));
            check!(Bounded, policy == allowed_by, "{gateway} has the policy {policy:?}, and shows {counts:?}");
        }
    }
}

/// A device's numbers rise in the order in which its gateway collected, across restarts.
fn judge_numbers(gateway: &DeviceId, feed: &[(usize, &Found)]) {
    let mut last = BTreeMap::new();
    for (index, row) in feed.iter().flat_map(|(index, found)| found.rows.iter().map(move |row| (index, row))) {
        if let Some(origin) = row.origin.as_ref().filter(|origin| origin.gateway == *gateway) {
            let (number, before) = (origin.sequence_no, last.insert(row.device(), origin.sequence_no));
            check!(
                NoDisorder,
                before < Some(number),
                "{gateway} gave sample {index} number {number}, after {before:?}"
            );
        }
    }
}

/// No report, in the storm or after it, may say that a store which lost nothing lacks something.
async fn judge_reconciliations(console: &Console, last: &[Report]) {
    let gateways: Vec<_> = last.iter().map(|report| report.gateway.clone()).collect();
    let has_lost =
        [Fault::RowsLost, Fault::StoreRestored, Fault::StoreRestoredAtRest].into_iter().any(journal::has_struck);
    for report in retry::forever("store", || console.reconciler.reports(&gateways, Timestamp::MAX, 100)).await {
        check!(NoSilence, has_lost || report.missing == 0, "the store lost nothing, yet {report:?}");
        if report.outcome == Outcome::Unreachable {
            journal::note(Event::ReconciliationUnreachable, &report.gateway);
        }
    }
}

async fn judge_commands(system: &System, store: &Client) {
    // A command may still run while the store is being read.
    let (runs, mut orders) = (system.model.state().runs.clone(), BTreeMap::new());
    for logged in retry::forever("store", || store.entries(Timestamp::MIN..Timestamp::MAX, Timestamp::MIN)).await {
        let Entry::Issue(order) = Entry::decode(&logged.entry).unwrap() else { continue };
        let rows = retry::forever("store", || store.steps(order.id.0)).await;
        let steps: Vec<_> = rows.iter().flat_map(|row| Step::decode(row).unwrap()).collect();
        orders.insert(order.id, (order, steps));
    }
    let mut last_turns = BTreeMap::new();
    for &(ran_at, (id, target)) in &runs {
        let Order { at, expires_at, priority, targets, .. } = &orders[&id].0;
        let device = &targets[target as usize].device;
        // A plain device has to look at the expiry itself, and this one does not.
        let is_in_time = at.is_none_or(|at| ran_at >= at) && (ran_at < *expires_at || *device == name(METER));
        check!(CommandNeverLate, is_in_time, "{id} is for {at:?} to {expires_at}, and ran at {ran_at} on {device}");
        // A set time, or a console that dies as it writes, may let one command overtake another on the way to the
        // dispatcher. Only a gateway's memory stops the overtaken one.
        let may_race = at.is_some() || !system.model.state().confirmed_commands.contains(&id);
        if may_race && (*device == name(METER) || journal::has_struck(Fault::CommandMemoryWiped)) {
            continue;
        }
        let turn = (at.unwrap_or(id.0).max(id.0), id);
        let before = last_turns.insert((device, priority), turn);
        check!(CommandInOrder, before < Some(turn), "{id} ran on {device} after {before:?}");
    }
    for (id, (order, steps)) in &orders {
        for step in gapless_commands::latest(order, steps, Timestamp::now()) {
            let is_in = |runs: &[(_, JobId)]| runs.iter().any(|(_, job)| *job == (*id, step.target));
            let has_run = is_in(&runs);
            let (is_true, event) = match step.state {
                State::Executed | State::Delivered => (is_in(&system.model.state().runs), None),
                State::Queued | State::Failed => (!has_run, None),
                State::Expired => (!has_run, Some(Event::CommandExpired)),
                State::Cancelled => (!has_run, Some(Event::CommandCancelled)),
                State::Unknown => (true, Some(Event::CommandUnknown)),
                State::Sent | State::Dead => (true, None),
            };
            event.into_iter().for_each(|event| journal::note(event, id.0));
            check!(CommandStateIsTrue, is_true, "{id} shows {step:?}, and whether it ran is {has_run}");
        }
    }
}
