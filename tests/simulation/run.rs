//! One seed's run: a storm, a calm in which all must come to rest, and the verdict.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{join, join_all},
};
use gapless_audit::reconcile::{Outcome, Report};
use gapless_commands::State;
use gapless_model::{GatewayId, Timestamp};
use gapless_service::retry;
use gapless_wire::{Counts, Heartbeat};
use tokio::time::sleep;

use crate::{
    faults::{self, Fault},
    journal::{self, Journal, check},
    parts::{centre::Console, site::Site},
    plant::{GATEWAYS, METER_SOURCE, name},
    storm,
    system::{System, command},
    verdict,
    world::{
        clock,
        kafka::{HEARTBEATS, PARTITIONS},
    },
};

/// How long the system may take over each stage of coming to rest.
const PATIENCE: Duration = Duration::from_secs(180);
const LAST_FAULT_ENDS_WITHIN: Duration = Duration::from_secs(20);
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(crate) fn simulate(seed: u64, is_printed: bool) -> Journal {
    // The product draws from the same generator, for its jitter and its ids.
    fastrand::seed(seed);
    journal::open(is_printed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        clock::start();
        check!(NoPanic, AssertUnwindSafe(run()).catch_unwind().await.is_ok(), "the run panicked");
    });
    drop(runtime);
    journal::close()
}

/// `None` if a check failed on the way.
async fn run() -> Option<()> {
    faults::choose();
    let system = System::start();
    let backup = storm::rage(&system).await;
    let is_restored_at_rest = Fault::StoreRestoredAtRest.strikes(6);
    faults::stop();
    system.gateways.iter().for_each(|(site, _)| site.mend_disks());

    let console = until(async || system.centre.console().ok_or("the console does not start".into())).await?;
    let gateways: Vec<_> = GATEWAYS[..system.gateways.len()].iter().map(|gateway| name(gateway)).collect();
    until(async || is_drained(&system)).await?;
    if is_restored_at_rest {
        join(system.centre.kafka.outage.wait_out(), system.centre.database.outage.wait_out()).await;
        sleep(LAST_FAULT_ENDS_WITHIN).await;
        until(async || is_drained(&system)).await?;
        system.centre.database.restore(backup);
        until(async || is_drained(&system)).await?;
    }
    let reconciliations = join_all(gateways.iter().map(|gateway| reconcile(&console, gateway)));
    let (reports, obeyed) = join(reconciliations, obeys_a_command(&console, &gateways)).await;
    let reports: Vec<_> = obeyed.and(reports.into_iter().collect())?;
    let counts = last_heartbeats(&system).await?;
    verdict::judge(&system, &console, &reports, &counts).await;
    Some(())
}

/// Waits for something, which says what stands in its way.
async fn until<T>(mut wanted: impl AsyncFnMut() -> Result<T, String>) -> Option<T> {
    let deadline = clock::elapsed() + PATIENCE;
    while !journal::has_failed() {
        match wanted().await {
            Ok(found) => return Some(found),
            Err(obstacle) => check!(Converges, clock::elapsed() < deadline, "{obstacle}"),
        }
        sleep(LOOK_EVERY).await;
    }
    None
}

fn is_drained(system: &System) -> Result<(), String> {
    let fed = system.model.state().feeds.each_ref().map(Vec::len);
    for (site, host) in &system.gateways {
        let (state, fed) = (site.state.lock(), fed[site.source] as u64);
        let counts = state.counts.filter(|_| state.errands.is_empty() && !host.process().is_dead());
        if counts.is_none_or(|counts| counts.collected < fed || counts.waiting > 0) {
            return Err(format!("{} has {fed} samples, and says {counts:?}", GATEWAYS[site.source]));
        }
    }
    if *system.meter.acknowledged.lock() < fed[METER_SOURCE] {
        return Err("the meter waits for PUBACKs".into());
    }
    let (kafka, tables) = (&system.centre.kafka, system.centre.database.tables.lock());
    for place in (0..PARTITIONS.len()).filter(|place| *place != HEARTBEATS) {
        let recorded = tables.offsets.get(&place).map(|(_, progress)| progress.next_offset);
        let (committed, end) = (kafka.committed(place).unwrap_or(0), kafka.end(place));
        if (recorded, committed) != (Some(end), end) {
            return Err(format!("partition {place} ends at {end}; the store has {recorded:?} and Kafka {committed}"));
        }
    }
    Ok(())
}

/// The last faults may still keep a gateway from answering, and then it is asked again.
async fn reconcile(Console { reconciler, .. }: &Console, gateway: &GatewayId) -> Option<Report> {
    // Other times than the storm's, so that this is no run that began before the last loss.
    let ask = || reconciler.request(gateway, &(Timestamp(0)..Timestamp::MAX), "calm").started_at;
    let mut started_at = ask();
    until(async || {
        let reports = reconciler.reports(std::slice::from_ref(gateway), started_at, 1).await;
        let report = reports.map_err(|error| error.to_string())?.pop().filter(|report| report.started_at == started_at);
        match report.as_ref().map(|report| report.outcome) {
            Some(Outcome::Unreachable) => started_at = ask(),
            Some(Outcome::Running) | None => {}
            Some(_) => return report.ok_or_else(String::new),
        }
        Err(format!("the reconciliation of {gateway} does not end"))
    })
    .await
}

async fn obeys_a_command(Console { desk, .. }: &Console, gateways: &[GatewayId]) -> Option<()> {
    let devices = gateways.iter().map(|gateway| (name(&format!("{gateway}-0")), Some(gateway.clone())));
    let request = command(devices.collect(), PATIENCE);
    let give = async || retry::forever("commands", || desk.send(request.clone())).await.order.id;
    let mut id = give().await;
    until(async || {
        let record = desk.record(id).await.map_err(|error| error.to_string())?;
        // It went to a memory that the storm had just wiped, or one of the storm's for a set time overtook it.
        if [State::Unknown, State::Failed].iter().any(|state| !record.devices(Some(*state), 0, 1).is_empty()) {
            id = give().await;
        }
        let executed = record.devices(Some(State::Executed), 0, usize::MAX).len();
        if executed == gateways.len() { Ok(()) } else { Err(format!("a new command stays at {:?}", record.summary())) }
    })
    .await
}

/// Each gateway's counts as the store has them, once it has a heartbeat from after the rest.
async fn last_heartbeats(system: &System) -> Option<Vec<Counts>> {
    let asked_at: Vec<_> = system.gateways.iter().map(|(site, _)| site.now().wall).collect();
    system.gateways.iter().for_each(|(site, _)| site.ask(|agent| agent.hasten_heartbeat()));
    until(async || {
        let heartbeats = &system.centre.database.tables.lock().heartbeats;
        let counts = |((site, _), asked_at): (&(Arc<Site>, _), &Timestamp)| {
            let gateway = name(GATEWAYS[site.source]);
            let last = heartbeats.get(&gateway).map(|report| Heartbeat::decode(&report.heartbeat).unwrap());
            // The storm may have held up one that was sent under another clock.
            let last = last.filter(|last| (*asked_at..=site.now().wall).contains(&last.sent_at));
            last.map(|last| last.counts).ok_or_else(|| format!("no new heartbeat of {gateway} reaches the store"))
        };
        system.gateways.iter().zip(&asked_at).map(counts).collect()
    })
    .await
}
