//! A gateway's sources, each against a real peer, through the agent and into a store.

mod file;
mod modbus;
mod mqtt;
#[cfg(feature = "opcua")]
mod opcua;
mod post;

use std::process::Command;

use gapless_tests::{Backend, Load, Pipeline, Process, binary, free_port, publish, root, run, tool, until};
use serde_json::Value;

/// A gateway, and the standalone centre that it sends to.
struct Site {
    agent: Process,
    centre: Process,
    pipeline: Pipeline,
}

impl Site {
    /// Paths in the agent's configuration are beside the pipeline's.
    async fn start(config: &str) -> Self {
        let pipeline = Pipeline::new(Backend::Standalone);
        let centre = pipeline.intake(&[]).await;
        pipeline
            .write("edge.toml", &format!("id = 'site'\nbroker = '{}'\nspool.path = 'spool'\n{config}", pipeline.url()));
        Self { agent: Process::serve(agent(&pipeline, "run")), centre, pipeline }
    }

    /// How many records the spool has ever taken. The store would hide a reading that was collected twice.
    fn collected(&self) -> usize {
        let status = run(agent(&self.pipeline, "status").arg("--json"), "").lines();
        status[0]["collected"].as_u64().unwrap() as usize
    }

    /// Waits until `/readyz` mentions this.
    async fn until_fault(&self, words: &str) {
        until(words, async || self.agent.get("/readyz").filter(|(_, faults)| faults.contains(words))).await;
    }

    /// Waits until a device's readings pass a test, and gives them.
    async fn until_readings(&self, device: &str, test: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let passed = async || Some(self.pipeline.readings(device, 1).await).filter(|readings| test(readings));
        until("the readings are as expected", passed).await
    }
}

fn agent(pipeline: &Pipeline, subcommand: &str) -> Command {
    let mut command = binary("gapless-edge");
    command.args([subcommand, "--config"]).arg(pipeline.path("edge.toml"));
    command
}

/// Starts a server of `tests/clients`.
pub(crate) fn python(script: &str, arguments: &[&str]) -> Process {
    let mut command = Command::new(tool("python/bin/python"));
    command.arg(root().join("tests/clients").join(script)).args(arguments);
    Process::start(command, 0)
}

#[tokio::test(flavor = "multi_thread")]
async fn full_spool_holds_back_devices_and_files_and_loses_nothing() {
    let (port, load, mut random) = (free_port(), Load { devices: 2, readings: 24_000 }, fastrand::Rng::with_seed(1));
    let mut site =
        Site::start(&format!("spool.size_max = '256KiB'\nmqtt.listen = {port}\n[[file]]\npath = 'mast.csv'")).await;
    site.until_fault("no such file").await;
    site.centre.kill();
    let rows: String = (0..20_000).map(|n| format!("{},{}\n", 1_772_366_400 + n, random.u64(..))).collect();
    site.pipeline.write("mast.csv", &format!("time,n\n{rows}"));
    let device = tokio::spawn(async move { publish(&format!("mqtt://127.0.0.1:{port}"), load.messages()).await });
    site.until_fault("the spool is full").await;
    site.centre.restart();
    device.await.unwrap();
    until("all is collected", async || (site.collected() >= 44_000).then_some(())).await;
    site.pipeline.assert_holds(load).await;
    assert_eq!((site.pipeline.readings("mast", 20_000).await.len(), site.collected()), (20_000, 44_000));
}
