//! Random faults under a steady load.
//! A restart would hide a leak, so after the first third only the second gateway and the second consumer are killed.

mod usage;

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep};

use self::usage::Watch;
use crate::{
    faults::Loss,
    record::Record,
    stage::{Layout, Needs, Process, Server, Site, Stage},
};

const DEVICES_EACH: u64 = 50;
const READINGS_A_MESSAGE: u64 = 25;
const FAULT_SECONDS_MAX: f64 = 10.0;
const CALM_SECONDS_MAX: f64 = 15.0;
/// Caches and spools take a while to fill, so a shorter soak is not asked to be flat.
const FLAT_FROM: Duration = Duration::from_secs(20 * 60);

pub(super) async fn soak(stage: &Stage<'_>) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), Needs("Linux"));
    let cuttable = stage.cluster().is_ok_and(|cluster| !cluster.store_has_tls()).then_some(Server::Store);
    let mut site = Site::new(stage, Layout { has_second_consumer: true, cuttable, ..Layout::default() }).await?;
    let record = |name| Record::new(stage.name(name), DEVICES_EACH, stage.plan.soak_rate.div_ceil(3));
    site.add_gateway(record("gateway"), READINGS_A_MESSAGE, false).await?;
    site.add_gateway(record("second-gateway"), READINGS_A_MESSAGE, false).await?;
    site.add_plain(record("plain"), READINGS_A_MESSAGE).await?;
    site.see_flow().await?;
    stage.note(format!("the faults follow from --seed {}", stage.plan.seed));

    let (started, length, mut watch) = (Instant::now(), stage.plan.soak_for, Watch::of(&site));
    let faults = async {
        let mut random = fastrand::Rng::with_seed(stage.plan.seed);
        while started.elapsed() < length {
            strike(stage, &site, &mut random, started.elapsed() < length / 3).await?;
            sleep(Duration::from_secs_f64(random.f64() * CALM_SECONDS_MAX).min(length / 10)).await;
        }
        anyhow::Ok(())
    };
    tokio::select! { outcome = faults => outcome?, never = watch.sample() => match never {} }
    let usage = watch.finish();
    {
        let mut notes = stage.notes.lock();
        notes.findings.extend(usage.iter().filter(|_| length >= FLAT_FROM).filter_map(usage::growth));
        notes.usage = usage;
    }
    site.settle(false).await
}

/// One fault, from its start to its end.
async fn strike(stage: &Stage<'_>, site: &Site<'_>, random: &mut fastrand::Rng, may_kill_any: bool) -> Result<()> {
    let gateway = &site.gateways[random.usize(..site.gateways.len())];
    let all: Vec<&Process> = site.centre.processes().chain(site.gateways.iter().map(|own| &own.process)).collect();
    let length = Duration::from_secs_f64(random.f64() * FAULT_SECONDS_MAX).min(stage.plan.soak_for / 10);
    let last = async |what: String| {
        stage.note(format!("{what} for {:.1} s", length.as_secs_f64()));
        sleep(length).await;
    };
    let link = format!("the {}'s link", gateway.process.name);
    match (random.u8(..8), site.centre.cuttable()) {
        (0, _) => {
            gateway.link.cut();
            last(format!("{link} is cut")).await;
            gateway.link.mend();
        }
        (1, _) => {
            gateway.link.lose(Loss { uplink: random.f64() / 2.0, downlink: random.f64() / 2.0 });
            last(format!("{link} loses messages")).await;
            gateway.link.lose(Loss::default());
        }
        (2, _) => {
            gateway.link.silence();
            stage.note(format!("{link} goes silent"));
        }
        (3 | 4, _) => {
            let process = all[random.usize(..all.len())];
            process.freeze(true)?;
            last(format!("the {} is frozen", process.name)).await;
            process.freeze(false)?;
        }
        (5, Some(store)) => {
            store.cut();
            last("the store is away".into()).await;
            store.mend();
        }
        _ => {
            let mortal: Vec<_> =
                all.into_iter().filter(|process| may_kill_any || !usage::is_watched(process)).collect();
            let process = mortal[random.usize(..mortal.len())];
            process.kill().await?;
            last(format!("the {} is killed, and away", process.name)).await;
            process.start_again()?;
        }
    }
    Ok(())
}
