//! A `gapless-edge` with a listener for its devices, and a link to the centre that can fail.

use std::{net::SocketAddr, path::PathBuf};

use gapless_edge::{Request, Status, control};
use gapless_wire::Counts;
use toml::toml;

use super::{Process, Stage, process::Port};
use crate::faults::{Carries, Proxy};

/// Small enough for a soak to fill it many times over.
const SPOOL_SIZE_MAX: &str = "16MiB";

pub(crate) struct Gateway {
    pub(crate) id: String,
    pub(crate) process: Process,
    pub(crate) link: Proxy,
    spool: PathBuf,
    has_small_disk: bool,
    mqtt: Port,
}

impl Gateway {
    /// Starts one that sends to this listener or broker.
    pub(crate) async fn start(
        stage: &Stage<'_>,
        name: &str,
        to: SocketAddr,
        has_small_disk: bool,
    ) -> anyhow::Result<Self> {
        let (id, spool) = (stage.name(name), stage.path(&format!("{name}-spool")));
        let (link, mqtt) = (Proxy::to(to, Carries::Mqtt)?, Port::new()?);
        let config = toml! {
            id = (id.as_str())
            broker = (format!("mqtt://{}", link.address()))
            [spool]
            path = (spool.to_string_lossy().into_owned())
            size_max = SPOOL_SIZE_MAX
            [mqtt]
            listen = (mqtt.address.to_string())
        };
        let small_disk = has_small_disk.then_some(spool.as_path());
        let process = Process::start(stage, name, (&stage.plan.edge, "run"), &config, small_disk)?;
        process.ready(stage, &[]).await?;
        Ok(Self { id, process, link, spool, has_small_disk, mqtt })
    }

    /// Where its devices connect.
    pub(crate) fn address(&self) -> SocketAddr {
        self.mqtt.address
    }

    pub(crate) fn spool(&self) -> PathBuf {
        if self.has_small_disk { self.process.its(&self.spool) } else { self.spool.clone() }
    }

    pub(crate) async fn status(&self) -> anyhow::Result<Status> {
        let spool = self.spool();
        let lines = tokio::task::spawn_blocking(move || control::ask(&spool, Request::Status)).await??;
        Ok(serde_json::from_str(&lines.concat())?)
    }

    /// Whether it says this of itself.
    pub(crate) async fn has(&self, is_so: impl Fn(Counts) -> bool) -> bool {
        self.status().await.is_ok_and(|status| is_so(status.counts))
    }
}
