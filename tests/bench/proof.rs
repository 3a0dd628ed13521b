//! The console with a large fleet and with a fast device, and what the audit costs ingest.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use gapless_model::Timestamp;
use gapless_tests::{Backend, Load, publish, root, tool};

use crate::{
    Choice,
    filled::{Filled, messages},
    report::{Report, Target::AtMost},
    stand::{Stand, rate_of_publishing},
};

const AREA: &str = "proof";
const TURNS: usize = 3;

pub(crate) async fn run(choice: &Choice, readings: usize, report: &mut Report) -> anyhow::Result<()> {
    let takes = |case| choice.takes(AREA, case);
    if !["first-screen", "chart", "audit-cost"].into_iter().any(takes) {
        return Ok(());
    }
    let stand = Stand::start("periodic").await?;
    for (backend, store) in [(Backend::Standalone, "SQLite"), (Backend::Cluster, "CQL")] {
        if takes("first-screen") {
            println!("The first screen, 100,000 devices, {store}");
            let (load, step) = (Load { devices: 100_000, readings: 600_000 }, Duration::from_secs(600));
            // One reading in a hundred is missing, so that the map has something to show.
            let sent = messages(load, Timestamp::now().minus(5 * step), step)
                .enumerate()
                .filter(|(index, _)| index % 101 != 0);
            let filled = Filled::with(&stand, backend, sent.map(|(_, message)| message)).await?;
            report.add(
                AREA,
                &format!("first screen, 100,000 devices, {store}: seconds"),
                seconds_to(&filled, "", "overview")?,
                AtMost(1.0),
            );
            filled.clear(&stand).await?;
        }
        if takes("chart") {
            println!("A day of one 20 Hz device, {store}");
            let filled = Filled::with(&stand, backend, Load { devices: 1, readings: 20 * 86_400 }.messages()).await?;
            let page = "#/device?device=wt-00&from=2026-03-01T12:00:00Z&to=2026-03-02T12:00:00Z";
            report.add(
                AREA,
                &format!("a day at 20 Hz charted, {store}: seconds"),
                seconds_to(&filled, page, "device")?,
                AtMost(2.0),
            );
            filled.clear(&stand).await?;
        }
    }
    if takes("audit-cost") {
        println!("MQTT to CQL with and without the console");
        let (load, mut rates) = (Load { devices: 50, readings }, [vec![], vec![]]);
        // The first run only warms the servers.
        for (turn, has_console) in [false].into_iter().chain([true, false, false, true, true, false]).enumerate() {
            let rate = ingest(&stand, load, has_console).await?;
            rates[usize::from(has_console)].extend((turn > 0).then_some(rate));
        }
        let [without, with] = rates.map(median);
        report.add(
            AREA,
            "ingest slowed by the audit and an open console: per cent",
            100.0 * (1.0 - with / without),
            AtMost(10.0),
        );
    }
    Ok(())
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// From navigation, in a browser that has already started, until the page has drawn its data.
fn seconds_to(filled: &Filled, page: &str, drawn: &str) -> anyhow::Result<f64> {
    let mut command = Command::new(tool("browser/bin/python"));
    command
        .arg(root().join("tests/browser/time_page.py"))
        .args([format!("{}/{page}", filled.api.url), format!("[data-ready={drawn}]")]);
    let seconds = (0..TURNS)
        .map(|_| gapless_tests::run(&mut command, "").exited(0).stdout.trim().parse())
        .collect::<Result<Vec<f64>, _>>()?;
    println!("  in the browser: {seconds:.2?} s");
    Ok(seconds.into_iter().fold(0.0, f64::max))
}

async fn ingest(stand: &Stand, load: Load, has_console: bool) -> anyhow::Result<f64> {
    let pipeline = stand.pipeline().await?;
    let processes = pipeline.start(&[]).await;
    let console = if has_console { Some(pipeline.console(&processes).await) } else { None };
    publish(&pipeline.url(), [load.message(load.readings)]).await;
    processes[1].until_metric("gapless_readings_stored_total", 1).await;
    let mut asked_at = Instant::now();
    let arrived = || {
        if let Some((_, api)) = console.as_ref().filter(|_| asked_at.elapsed() >= Duration::from_secs(2)) {
            // As the first screen does.
            asked_at = Instant::now();
            api.get("/overview");
            api.get("/completeness?from=2026-03-01&to=2026-03-02&order=worst");
        }
        processes[1].metric("gapless_readings_stored_total") as usize - 1
    };
    let (rate, ended_at) = (rate_of_publishing(&pipeline.url(), load, arrived).await?, Instant::now());
    match &console {
        Some((_, api)) => {
            crate::filled::until_checked(api).await?;
            println!(
                "  with:    {rate:9.0} readings/s, and all checked {:.1} s later",
                ended_at.elapsed().as_secs_f64()
            );
        }
        None => println!("  without: {rate:9.0} readings/s"),
    }
    drop((processes, console));
    stand.clear(&pipeline).await.map(|()| rate)
}
