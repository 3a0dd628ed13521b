//! A real agent with its own spool, and a link that can be made to fail.

use std::{
    io::{PipeWriter, Write},
    path::PathBuf,
    process::Command,
    sync::Arc,
};

use serde_json::Value;

use crate::{Finished, Load, PATIENCE, Pipeline, Process, binary, free_port, gapless, run, until};

/// `gapless-edge run --stdin`.
pub struct Gateway {
    /// The agent. Its standard input outlasts a restart.
    pub agent: Process,
    spool: PathBuf,
    input: Arc<PipeWriter>,
}

impl Gateway {
    /// Starts one whose spool is beside the pipeline's configuration file.
    pub fn start(pipeline: &Pipeline, id: &str, broker: &str) -> Self {
        Self::start_with(pipeline, id, broker, &[])
    }

    /// The same, with more flags.
    pub fn start_with(pipeline: &Pipeline, id: &str, broker: &str, flags: &[&str]) -> Self {
        let mut command = binary("gapless-edge");
        command.args(["run", "--stdin", "--id", id, "--broker", broker]).args(flags);
        Self::of(command, pipeline.path(&format!("spool-{id}")))
    }

    /// Starts a `run --stdin` on this spool.
    pub fn of(mut command: Command, spool: PathBuf) -> Self {
        command.arg("--spool").arg(&spool);
        let (agent, input) = Process::serve_with_input(command);
        Self { agent, spool, input: Arc::new(input) }
    }

    /// Writes lines to the agent, and does not wait for it to take them.
    pub async fn write(&self, lines: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let text: Vec<u8> = lines.into_iter().flat_map(|line| [line.as_ref(), b"\n"].concat()).collect();
        let input = self.input.clone();
        let writing = tokio::task::spawn_blocking(move || (&*input).write_all(&text));
        let written = tokio::time::timeout(PATIENCE, writing).await.expect("the agent reads its input");
        written.expect("no panic").expect("the pipe is open");
    }

    /// Gives it these readings of a load, which follow all that it has had, and waits until they are on its disk.
    pub async fn collect(&self, load: Load, readings: std::ops::Range<usize>) {
        self.write(readings.clone().map(|index| load.message(index).1)).await;
        self.until("collected", readings.end).await;
    }

    /// Runs another command on its spool, with `--json`.
    pub fn run(&self, arguments: &[&str]) -> Finished {
        run(binary("gapless-edge").args(arguments).args(["--json", "--spool"]).arg(&self.spool), "")
    }

    /// Waits until its status has this value, and gives the status.
    pub async fn until(&self, key: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let status = async || self.run(&["status"]).lines().pop().filter(|status| status[key] == value);
        until(&format!("the gateway's {key} is {value}"), status).await
    }

    /// Waits until nothing waits, and asserts that all that it collected is acknowledged or dead.
    pub async fn assert_closed(&self, acknowledged: usize, dead: usize) {
        self.until("collected", acknowledged + dead).await;
        let status = self.until("waiting", 0).await;
        let counts = ["collected", "acknowledged", "dead", "dropped", "lost"].map(|key| status[key].clone());
        assert_eq!(counts, [acknowledged + dead, acknowledged, dead, 0, 0].map(Value::from), "{status}");
        assert_eq!(status["fault"], Value::Null);
    }
}

/// A place for `gapless flaky-link`. The link is cut while no such process runs.
pub struct FlakyLink {
    port: u16,
    centre: String,
}

impl FlakyLink {
    /// A link to this listener or broker.
    pub fn to(centre: &str) -> Self {
        Self { port: free_port(), centre: centre.into() }
    }

    /// Where gateways connect.
    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// Brings it up with these faults, until the process is dropped.
    pub async fn up(&self, faults: &[&str]) -> Process {
        let mut command = gapless(&["flaky-link", "--mqtt", &self.port.to_string(), "--broker", &self.centre]);
        command.args(faults);
        Process::serve(command).ready().await
    }
}
