//! A gateway's sources, each against a real peer, through the agent and into a store.

mod file;
mod modbus;
mod mqtt;
#[cfg(feature = "opcua")]
mod opcua;
mod post;

use std::process::Command;

use gapless_tests::{Backend, Pipeline, Process, binary, root, run, tool, until};
use serde_json::Value;

/// A gateway, and the standalone centre that it sends to.
struct Site {
    agent: Process,
    _centre: Process,
    pipeline: Pipeline,
}

impl Site {
    /// Paths in the agent's configuration are beside the pipeline's.
    async fn start(config: &str) -> Self {
        let pipeline = Pipeline::new(Backend::Standalone);
        let centre = pipeline.intake(&[]).await;
        pipeline
            .write("edge.toml", &format!("id = 'site'\nbroker = '{}'\nspool.path = 'spool'\n{config}", pipeline.url()));
        Self { agent: Process::serve(agent(&pipeline, "run")), _centre: centre, pipeline }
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
fn python(script: &str, arguments: &[&str]) -> Process {
    let mut command = Command::new(tool("python/bin/python"));
    command.arg(root().join("tests/clients").join(script)).args(arguments);
    Process::start(command, 0)
}
