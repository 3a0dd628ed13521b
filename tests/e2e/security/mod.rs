//! TLS and credentials, set up with the commands that users have.

mod access;
mod certificates;
mod cluster;
mod credentials;
mod limits;
mod mosquitto;
mod sources;

use std::{num::NonZeroU16, process::Command};

use gapless_mqtt::{
    Packet, Version,
    packets::{Connect, ConnectAckReason},
};
use gapless_tests::{Backend, Finished, Gateway, Pipeline, Process, run, until};

use crate::listener::Device;

/// A pipeline with an authority, a certificate for loopback in `centre`, and a credentials file.
pub(crate) struct Fleet {
    pub(crate) pipeline: Pipeline,
}

impl Fleet {
    const PLAIN: &str = "security.listener.credentials = 'credentials.toml'";
    pub(crate) const TLS: &str = "security.listener = { credentials = 'credentials.toml', secrets = 'centre' }";

    pub(crate) fn standalone(config: &str) -> Self {
        let fleet = Self::of(Pipeline::new(Backend::Standalone));
        fleet.pipeline.configure(config);
        fleet
    }

    fn of(pipeline: Pipeline) -> Self {
        let fleet = Self { pipeline };
        fleet.pipeline.write("credentials.toml", "");
        fleet.credentials("authority");
        fleet.credentials("server 127.0.0.1 --out centre");
        fleet
    }

    /// `gapless` with these words, in the pipeline's directory.
    fn command(&self, words: &str) -> Command {
        let mut command = self.pipeline.command(&words.split(' ').collect::<Vec<_>>());
        command.current_dir(self.pipeline.path("")).env("GAPLESS_AUTHORITY", "authority");
        command
    }

    fn try_credentials(&self, words: &str) -> Finished {
        let mut command = self.command(&format!("credentials {words}"));
        run(command.env("GAPLESS_LISTENER_CREDENTIALS", "credentials.toml"), "")
    }

    /// Runs `gapless credentials`, and gives what it prints.
    pub(crate) fn credentials(&self, words: &str) -> String {
        self.try_credentials(words).exited(0).stdout.trim().into()
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.pipeline.path(file)).unwrap()
    }

    pub(crate) fn tls_url(&self) -> String {
        self.pipeline.url().replace("mqtt:", "mqtts:")
    }

    /// An agent with the secrets in the directory of its name.
    pub(crate) fn gateway(&self, id: &str, broker: &str) -> Gateway {
        Gateway::start_with(&self.pipeline, id, broker, &["--secrets", self.pipeline.path(id).to_str().unwrap()])
    }

    /// `simulate`, as the device wt-01 with the secrets in this directory.
    fn simulate(&self, secrets: &str, broker: &str) -> Finished {
        let mut command = self.command(&format!("simulate --turbines 1 --duration 1s --backlog --broker {broker}"));
        run(command.env("GAPLESS_BROKER_SECRETS", secrets), "")
    }

    /// Connects to a plain listener, on a session that lasts.
    async fn connect(&self, client_id: &str, login: Option<(&str, &str)>) -> Result<Device, ConnectAckReason> {
        let connect = Connect {
            client_id: client_id.into(),
            session_expiry_interval_secs: 600,
            username: login.map(|login| login.0.into()),
            password: login.map(|login| login.1.to_owned().into()),
            ..Default::default()
        };
        Device::open(&self.pipeline, Version::V5, connect).await
    }

    /// Issues a password, and connects with it once the listener has seen it.
    async fn enrol(&self, name: &str, flags: &str, client_id: &str) -> (Device, String) {
        let password = self.credentials(format!("issue {name} {flags}").trim());
        (until("it is admitted", async || self.connect(client_id, Some((name, &password))).await.ok()).await, password)
    }

    async fn devices(&self) -> Vec<String> {
        let devices = self.pipeline.lines(&["devices"], 0).await;
        devices.iter().map(|device| device["device"].as_str().unwrap().into()).collect()
    }
}

fn message(topic: &str, payload: impl Into<Vec<u8>>) -> Packet {
    Packet::Publish(gapless_mqtt::publish(topic.into(), payload.into().into(), Some(NonZeroU16::MIN)).into())
}

fn reading(device: &str) -> String {
    format!(r#"{{"device":"{device}","collected_at":"2026-03-01T12:00:00Z","values":{{"n":1}}}}"#)
}

/// Waits until `/readyz` mentions this, and gives all that it says.
pub(crate) async fn until_fault(process: &Process, words: &str) -> String {
    until(words, async || process.get("/readyz").filter(|(_, faults)| faults.contains(words))).await.1
}

/// The blocks of a page that are in this language.
pub(crate) fn examples(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(gapless_tests::root().join("docs").join(page)).unwrap();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}
