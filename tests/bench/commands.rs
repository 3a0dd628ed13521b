//! Commands through Kafka and CQL: how soon they arrive, what lost acknowledgements cost, kills, and a whole fleet.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::ensure;
use gapless_model::{Field, Reading, Timestamp, Value};
use gapless_tests::{
    Load, VALUE_NAMES,
    commands::{Centre, DeafLink, Site, kill_drill},
    free_port,
};
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::{
    Choice,
    report::{
        Report,
        Target::{AtLeast, AtMost},
    },
    stand::Stand,
};

const AREA: &str = "commands";
const CASES: [&str; 4] = ["urgent", "acks", "kills", "multicast"];
const EVERY: Duration = Duration::from_millis(20);
/// So that the servers' code for commands is compiled before it is timed.
const WARM_UP_COMMANDS: usize = 1000;
const TIMED_FOR_MAX: Duration = Duration::from_secs(40);
const DEVICES_A_GATEWAY: usize = 200;

pub(crate) async fn run(choice: &Choice, readings: usize, report: &mut Report) -> anyhow::Result<()> {
    for case in CASES.into_iter().filter(|case| choice.takes(AREA, case)) {
        let stand = Stand::start("periodic").await?;
        let mut centre = Centre::start(stand.pipeline().await?, &[]).await;
        match case {
            "urgent" => urgent(&centre, Load { devices: 50, readings: 2 * readings }, report).await?,
            "acks" => lost_acks(&mut centre, report).await,
            "kills" => kills(&mut centre, report).await,
            _ => fleet(&centre, (readings / 10 / DEVICES_A_GATEWAY).max(10), report).await,
        }
        centre.processes.clear();
        stand.clear(&centre.pipeline).await?;
    }
    Ok(())
}

fn send(centre: &Centre, device: usize, priority: &str) -> String {
    centre.send(&json!({ "name": "set", "gateway": "site", "devices": [format!("v{device}")], "priority": priority }))
}

/// From before the HTTP request to the handler's first line.
async fn urgent(centre: &Centre, load: Load, report: &mut Report) -> anyhow::Result<()> {
    println!("Urgent commands while a gateway's backlog of {} readings drains", load.readings);
    let site = Site::start(centre, "site", &centre.pipeline.url()).await;
    let warm_up: Vec<_> =
        (0..WARM_UP_COMMANDS.min(load.readings.div_ceil(1000))).map(|n| send(centre, n, "L1")).collect();
    centre.finished(&warm_up[warm_up.len() - 1]).await;
    site.edge.stop().await;
    let cut_off = Site::start(centre, "site", &format!("mqtt://127.0.0.1:{}", free_port())).await;
    for first in (0..load.readings).step_by(5000) {
        let reading = |index| {
            let fields =
                VALUE_NAMES.iter().zip(load.values(index)).map(|(name, n)| Field::good(*name, Value::Number(n)));
            Reading::new(load.device(index).parse()?, load.time(index), fields.collect(), None, Timestamp::now())
        };
        let readings = (first..load.readings.min(first + 5000)).map(reading).collect::<Result<_, _>>()?;
        cut_off.edge.handle().record(readings).await?;
    }
    cut_off.edge.stop().await;

    let site = Site::start(centre, "site", &centre.pipeline.url()).await;
    centre.finished(&send(centre, 0, "L1")).await;
    let (mut sent, mut ticks) = (BTreeMap::new(), interval(EVERY));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let end = Instant::now() + TIMED_FOR_MAX;
    let is_draining = async || site.edge.handle().status().await.map(|status| status.counts.waiting > 0);
    while sent.len() % 10 != 0 || (Instant::now() < end && is_draining().await?) {
        ticks.tick().await;
        let started = Instant::now();
        sent.insert(send(centre, sent.len(), "L1"), started);
    }
    for id in sent.keys() {
        centre.finished(id).await;
    }
    let took = |(at, call): (Instant, gapless_edge::commands::Call)| Some(at - *sent.get(&call.job.0.to_string())?);
    let mut times: Vec<_> = site.calls().into_iter().filter_map(took).collect();
    ensure!(!times.is_empty() && times.len() == sent.len(), "{} of {} commands ran", times.len(), sent.len());
    times.sort();
    let [median, p99] = [50, 99].map(|percent| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3);
    println!("  {} commands: median {median:.1} ms, p99 {p99:.1} ms", times.len());
    report.add(AREA, "urgent command to its handler while a backlog drains, p99 ms", p99, AtMost(50.0));
    Ok(())
}

async fn lost_acks(centre: &mut Centre, report: &mut Report) {
    println!("Fifty commands a second, with every acknowledgement lost for 30 s");
    let link = DeafLink::to(centre.pipeline.port).await;
    let _site = Site::start(centre, "site", &link.url).await;
    centre.finished(&send(centre, 0, "L2")).await;
    let (mut ids, mut rates, mut ticks) = (vec![], vec![], interval(EVERY));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    for (is_deaf, seconds) in [(false, 10), (true, 30)] {
        link.set_deaf(is_deaf);
        let (before, started) = (centre.dispatcher().metric("gapless_command_bytes_total"), Instant::now());
        while started.elapsed() < Duration::from_secs(seconds) {
            ticks.tick().await;
            ids.push(send(centre, ids.len(), "L2"));
        }
        let bytes = centre.dispatcher().metric("gapless_command_bytes_total") - before;
        rates.push(bytes / started.elapsed().as_secs_f64());
    }
    link.set_deaf(false);
    let (mended, mut executed) = (Instant::now(), 0);
    for id in &ids {
        executed += usize::from(centre.finished(id).await["outcome"] == "succeeded");
    }
    println!("  {:.0} and then {:.0} bytes a second; caught up in {:.0?}", rates[0], rates[1], mended.elapsed());
    report.add(AREA, "traffic with all acks lost for 30 s, times normal", rates[1] / rates[0], AtMost(1.5));
    report.add(AREA, "executed in the end, %", 100.0 * executed as f64 / ids.len() as f64, AtLeast(100.0));
}

async fn kills(centre: &mut Centre, report: &mut Report) {
    println!("Killing the dispatcher, the console, the bridge and the gateway");
    let drill = kill_drill(centre, 2).await;
    println!("  {drill:?}");
    report.add(AREA, "executed twice or late across kills", (drill.twice + drill.late) as f64, AtMost(0.0));
    report.add(AREA, "out of order, or wrongly recorded", (drill.disordered + drill.untrue) as f64, AtMost(0.0));
}

async fn fleet(centre: &Centre, gateways: usize, report: &mut Report) {
    let all = gateways * DEVICES_A_GATEWAY;
    println!("One command to {all} devices behind {gateways} gateways, a tenth of them offline");
    let mut sites = vec![];
    for n in (0..gateways).filter(|n| n % 10 != 0) {
        sites.push(Site::start(centre, &format!("site-{n}"), &centre.pipeline.url()).await);
    }
    let devices = |n| (0..DEVICES_A_GATEWAY).map(|device| format!("{n}/{device}")).collect::<Vec<_>>();
    let gateways: BTreeMap<_, _> = (0..gateways).map(|n| (format!("site-{n}"), devices(n))).collect();
    let started = Instant::now();
    let id = centre.send(&json!({ "name": "set", "gateways": gateways, "ttl": "20s" }));
    sleep(Duration::from_secs(20)).await;
    let states = centre.finished(&id).await["states"].take();
    let calls: Vec<_> = sites.iter().flat_map(Site::calls).collect();
    let once = calls.iter().map(|(_, call)| call.job).collect::<BTreeSet<_>>().len();
    let last = calls.iter().map(|(at, _)| *at - started).max().unwrap_or_default();
    println!("  {states}; the last ran after {last:.1?}");
    let online = sites.len() * DEVICES_A_GATEWAY;
    let off = |state: &str, count: usize| (states[state].as_u64().unwrap_or(0) as usize).abs_diff(count);
    let wrong = off("executed", online) + off("expired", all - online) + (online - once) + (calls.len() - once);
    report.add(AREA, &format!("of {all} devices, a tenth offline, not accounted for"), wrong as f64, AtMost(0.0));
}
