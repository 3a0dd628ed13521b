//! A running pipeline whose store holds some readings, all of them summed up by the audit.

use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::Bytes;
use gapless_model::Timestamp;
use gapless_tests::{Api, Backend, Load, Pipeline, Process, publish};

use crate::stand::{Stand, watch};

const CHECKED_WITHIN: Duration = Duration::from_secs(900);

pub(crate) struct Filled {
    pub(crate) pipeline: Pipeline,
    pub(crate) api: Api,
    processes: Vec<Process>,
}

/// The load's devices and values, from this time on and at this interval.
pub(crate) fn messages(load: Load, start: Timestamp, step: Duration) -> impl Iterator<Item = (String, Bytes)> {
    (0..load.readings).map(move |index| {
        let (time, values) = (start.plus(step * (index / load.devices) as u32), load.values_json(index));
        (
            format!("gapless/readings/{}", load.device(index)),
            format!(r#"{{"collected_at":"{time}","values":{values}}}"#).into(),
        )
    })
}

impl Filled {
    pub(crate) async fn with(
        stand: &Stand,
        backend: Backend,
        messages: impl Iterator<Item = (String, Bytes)>,
    ) -> anyhow::Result<Self> {
        let pipeline = if backend == Backend::Cluster { stand.pipeline().await? } else { Pipeline::new(backend) };
        let (mut processes, mut sent) = (pipeline.start(&[]).await, 0);
        publish(&pipeline.url(), messages.inspect(|_| sent += 1)).await;
        watch(sent, || processes[processes.len() - 1].metric("gapless_readings_stored_total") as usize).await?;
        let (stored_at, (console, api)) = (Instant::now(), pipeline.console(&processes).await);
        until_checked(&api).await?;
        processes.extend(console);
        let megabytes = processes[processes.len() - 1].peak_megabytes();
        println!(
            "  {sent} readings, checked {:.1} s after they were stored, in {megabytes:.0} MB",
            stored_at.elapsed().as_secs_f64()
        );
        Ok(Self { pipeline, api, processes })
    }

    /// Stops all that runs on the store.
    pub(crate) async fn stop(&mut self) {
        for mut process in self.processes.drain(..) {
            process.stop().await;
        }
    }

    pub(crate) async fn clear(self, stand: &Stand) -> anyhow::Result<()> {
        drop(self.processes);
        if self.pipeline.cql.is_empty() { Ok(()) } else { stand.clear(&self.pipeline).await }
    }
}

/// Waits until all that has arrived by now is checked.
pub(crate) async fn until_checked(api: &Api) -> anyhow::Result<()> {
    let (now, started) = (Timestamp::now(), Instant::now());
    while api.get("/overview")["checked_at"].as_str().and_then(|time| time.parse().ok()) < Some(now) {
        ensure!(started.elapsed() < CHECKED_WITHIN, "the audit did not catch up");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
