//! A centre with commands turned on, and what carries them out.

mod drill;
mod site;

use std::{process::Command, time::Duration};

use serde_json::Value;

pub use self::{
    drill::{Drill, kill_drill},
    site::{DeafLink, Site},
};
use crate::{Backend, Finished, Pipeline, Process, free_port, run, until};

/// The token of `dana`, who may send commands.
pub const COMMANDER: &str = "the-commanders-secret";
/// The token of `omar`, who may not.
pub const OPERATOR: &str = "the-operators-secret";

/// The whole centre.
pub struct Centre {
    /// In a cluster the bridge, a consumer, the console and dispatchers; or else standalone alone.
    pub processes: Vec<Process>,
    /// Its names and files.
    pub pipeline: Pipeline,
    url: String,
    agent: ureq::Agent,
}

impl Centre {
    /// `intake` are the arguments of standalone or the bridge, as for [`Pipeline::intake`].
    pub async fn start(pipeline: Pipeline, intake: &[&str]) -> Self {
        pipeline.write("commands.key", "0123456789abcdef0123456789abcdef\n");
        pipeline.configure(&format!(
            r#"commands = {{ enabled = true, key_file = "commands.key", system = ["shutdown"] }}
               console.token = [{{ name = "dana", role = "commander", secret = "{COMMANDER}" }},
                                {{ name = "omar", role = "operator", secret = "{OPERATOR}" }}]"#
        ));
        let (port, listener) = (free_port(), pipeline.port.to_string());
        let serve = |mut command: Command| {
            command.args(["--http", &format!("127.0.0.1:{port}")]);
            Process::start(command, port).ready()
        };
        let processes = if pipeline.cql.is_empty() {
            let intake = if intake.is_empty() { &["--mqtt", &listener] } else { intake };
            vec![serve(pipeline.command(&[&["standalone"], intake].concat())).await]
        } else {
            let mut processes = pipeline.start(intake).await;
            processes.push(serve(pipeline.command(&["console"])).await);
            processes.push(Process::serve(pipeline.command(&["dispatcher"])).ready().await);
            processes
        };
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = agent.timeout_global(Some(Duration::from_secs(60))).build().into();
        Self { processes, pipeline, url: format!("http://127.0.0.1:{port}"), agent }
    }

    /// One that listens for MQTT itself.
    pub async fn on(backend: Backend) -> Self {
        Self::start(Pipeline::new(backend), &[]).await
    }

    /// The newest process that dispatches.
    pub fn dispatcher(&mut self) -> &mut Process {
        self.processes.last_mut().expect("it has one at least")
    }

    /// A gateway's or a device's key.
    pub fn key(&self, peer: &str) -> String {
        self.pipeline.run(&["command", "key", peer]).exited(0).stdout
    }

    /// Runs `gapless command` as the commander.
    pub fn command(&self, arguments: &[&str]) -> Finished {
        let mut command = crate::gapless(&["command"]);
        run(command.args(arguments).args(["--url", &self.url]).env("GAPLESS_TOKEN", COMMANDER), "")
    }

    /// The API's status and answer, unless it cannot be reached.
    pub fn post(&self, token: &str, path: &str, body: &Value) -> Option<(u16, Value)> {
        let request = self.agent.post(format!("{}/api/v1/commands{path}", self.url));
        let mut response = request.header("Authorization", format!("Bearer {token}")).send_json(body).ok()?;
        Some((response.status().as_u16(), response.body_mut().read_json().ok()?))
    }

    /// Sends a command as the commander, and gives its id.
    pub fn send(&self, body: &Value) -> String {
        let (_, answer) = self.post(COMMANDER, "", body).expect("the console answers");
        answer["id"].as_str().unwrap_or_else(|| panic!("it was not taken: {answer}")).into()
    }

    /// A command's status.
    pub fn status(&self, id: &str) -> Option<Value> {
        let request = self.agent.get(format!("{}/api/v1/commands/{id}", self.url));
        request.header("Authorization", format!("Bearer {OPERATOR}")).call().ok()?.body_mut().read_json().ok()
    }

    /// Waits until nothing more will be sent, and gives the status.
    pub async fn finished(&self, id: &str) -> Value {
        until("a command has finished", async || self.status(id).filter(|status| status["finished"] == true)).await
    }
}
