//! The first part of a run: devices measure, operators give commands, and machines fail.

use std::time::Duration;

use gapless_commands::Priority;
use gapless_model::Timestamp;
use tokio::time::sleep;

use crate::{
    faults::{Fault, any, up_to},
    journal::{self, Event},
    parts::{centre::Console, site::Site},
    plant::{GATEWAYS, METER, METER_SOURCE, Sample, device_behind, name},
    system::{System, command},
    world::{clock, database::Tables, process::Host},
};

const STEPS: usize = 30;
const TWO_HOURS_NANOS: i64 = 7_200_000_000_000;

/// Gives the last backup that was taken.
pub(crate) async fn rage(system: &System) -> Tables {
    // A quick run piles faults on one another, and a slow one lets timers fire between them.
    let step_millis = any(&[60, 300, 300, 1000]);
    let (padding, mut backup) = (if Fault::SmallSpool.is_on() { 1400 } else { 0 }, Tables::default());
    for _ in 0..STEPS {
        match fastrand::u8(..10) {
            0..6 => measure(system, padding),
            _ => system.centre.console().into_iter().for_each(|console| operate(system, console)),
        }
        if fastrand::u8(..20) == 0 {
            backup = system.centre.database.tables.lock().clone();
        }
        // So that a fault may fall between any two steps of what was just begun.
        sleep(up_to(80)).await;
        break_a_gateway(system).await;
        break_the_centre(system, &backup);
        sleep(up_to(step_millis)).await;
        if journal::has_failed() {
            break;
        }
    }
    backup
}

fn measure(system: &System, padding: usize) {
    let source = Some(fastrand::usize(..=system.gateways.len())).filter(|source| *source < system.gateways.len());
    for _ in 0..any(&[1, 1, 2, 4, 10]) {
        system.model.add(Sample::take(source.unwrap_or(METER_SOURCE), padding));
    }
    system.gateways.iter().for_each(|(site, _)| site.bell.notify_one());
    system.meter.bell.notify_one();
}

fn operate(system: &System, Console { process, desk, reconciler }: Console) {
    let gateway = || fastrand::usize(..system.gateways.len());
    let devices = match fastrand::u8(..20) {
        0 => return drop(reconciler.request(&name(GATEWAYS[gateway()]), &(Timestamp::MIN..Timestamp::MAX), "storm")),
        1 => return system.gateways[gateway()].0.ask(|agent| drop(agent.spool.retry_dead())),
        2..5 => vec![(name(METER), None)],
        _ => (0..any(&[1, 1, 3])).map(|_| gateway()).map(|g| (device_behind(g), Some(name(GATEWAYS[g])))).collect(),
    };
    let mut request = command(devices, Duration::from_millis(any(&[150, 1500, 20_000, 20_000])));
    request.priority = any(&[Priority::L1, Priority::L2, Priority::L2]);
    request.at = (fastrand::u8(..8) == 0).then(|| Timestamp::now().plus(up_to(3000)));
    request.stages = if request.devices.len() > 1 && fastrand::u8(..4) == 0 { vec![50.0] } else { vec![] };
    let model = system.model.clone();
    process.spawn(async move {
        let Ok(record) = desk.send(request).await else { return };
        model.state().confirmed_commands.insert(record.order.id);
        journal::note(Event::CommandGiven, (record.order.id.0, record.order.expires_at));
        if fastrand::u8(..6) == 0 {
            sleep(up_to(any(&[20, 2000]))).await;
            desk.cancel(record.order.id, "simulation").await.ok();
        }
    });
}

fn outage() -> Duration {
    up_to(any(&[300, 3000, 8000]))
}

/// It may outlast the storm, and every time-out of the sender and of reconciliation.
fn outage_of_a_service() -> Duration {
    if Fault::LongOutage.strikes(8) { Duration::from_secs(30) + up_to(30_000) } else { outage() }
}

async fn break_a_gateway(system: &System) {
    let (site, host) = any(&system.gateways);
    if Fault::LinkCut.strikes(11) {
        site.cut.begin(outage_of_a_service());
        site.bell.notify_one();
    }
    if Fault::LinkCut.strikes(15) {
        system.meter.cut.begin(outage());
        system.meter.bell.notify_one();
    }
    if Fault::GatewayFrozen.strikes(30) {
        host.process().freeze(outage());
    }
    if Fault::SyncFails.strikes(11) {
        any(&site.disks()).state().failing_syncs = fastrand::u32(1..3);
    }
    if Fault::DiskFull.strikes(11) {
        let mut disk = site.spool_disk.state();
        disk.bytes_max = disk.bytes_max.is_none().then(|| disk.bytes() + fastrand::usize(..10_000));
    }
    if Fault::ClockWrong.strikes(15) {
        site.state.lock().clock_error_nanos = any(&[0, -clock::START.0, TWO_HOURS_NANOS, -TWO_HOURS_NANOS]);
    }
    if Fault::CommandMemoryWiped.strikes(30) {
        host.process().kill(outage());
        site.command_disk.tamper(|files| files.clear());
    }
    if Fault::GatewayKilled.strikes(15) {
        kill_at_work(system, &site, &host).await;
        site.disks().into_iter().for_each(|disk| disk.state().steps_left = None);
    }
    if Fault::PowerCut.strikes(15) {
        kill_at_work(system, &site, &host).await;
        site.reboot();
    }
}

/// The disks stop after a few more writes and syncs, so that the end may come between any two.
async fn kill_at_work(system: &System, site: &Site, host: &Host) {
    site.disks().into_iter().for_each(|disk| disk.state().steps_left = Some(fastrand::u32(..7)));
    (0..any(&[0, 2, 8])).for_each(|_| system.model.add(Sample::take(site.source, 0)));
    system.gateways.iter().for_each(|(site, _)| site.bell.notify_one());
    sleep(up_to(any(&[5, 500]))).await;
    host.process().kill(up_to(any(&[50, 3000])));
}

fn break_the_centre(system: &System, backup: &Tables) {
    let (centre, console) = (&system.centre, std::slice::from_ref(&system.console));
    for (hosts, killed, frozen) in [
        (&system.bridges[..], Fault::BridgeKilled, Some(Fault::BridgeFrozen)),
        (&system.consumers[..], Fault::ConsumerKilled, Some(Fault::ConsumerFrozen)),
        (&system.dispatchers[..], Fault::DispatcherKilled, Some(Fault::DispatcherFrozen)),
        (console, Fault::ConsoleKilled, None),
    ] {
        if killed.strikes(18) {
            any(hosts).process().kill(outage());
        }
        if frozen.is_some_and(|frozen| frozen.strikes(18)) {
            any(hosts).process().freeze(outage() + Duration::from_secs(1));
        }
    }
    if Fault::Rebalance.strikes(9) {
        any(&[&centre.consumers, &centre.dispatchers]).rebalance();
    }
    if Fault::KafkaDown.strikes(30) {
        centre.kafka.outage.begin(outage_of_a_service());
    }
    if Fault::StoreDown.strikes(22) {
        centre.database.outage.begin(outage_of_a_service());
    }
    if Fault::RowsLost.strikes(22) {
        centre.database.lose_rows();
    }
    if Fault::StoreRestored.strikes(37) {
        // As the manual says: a checkpoint that is under way could write its offset over the restored one.
        system.consumers.iter().for_each(|consumer| consumer.process().kill(outage()));
        centre.database.restore(backup.clone());
    }
}
