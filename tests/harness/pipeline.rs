//! A pipeline with its own topics, keyspace or directory, driven only as a user could drive it.

use std::{path::PathBuf, process::Command};

use scylla::client::session_builder::SessionBuilder;
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Builder;

use crate::{Api, Finished, Load, Process, Servers, free_port, gapless, run, until};

/// What the readings go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// One process and SQLite.
    Standalone,
    /// A bridge, Kafka, consumers and CQL.
    Cluster,
}

/// Names, a configuration file and a port for the listener.
pub struct Pipeline {
    /// Its topic's, group's and keyspace's name.
    pub name: String,
    /// The servers that it uses.
    pub servers: Servers,
    /// The CQL store's address, if it has one.
    pub cql: String,
    /// Its listener's port.
    pub port: u16,
    backend: Backend,
    directory: TempDir,
}

impl Pipeline {
    /// On the shared servers, which are started if it needs them.
    pub fn new(backend: Backend) -> Self {
        let servers = Servers::shared();
        if backend == Backend::Standalone {
            return Self::on(backend, servers, String::new());
        }
        servers.run(&["start", "kafka"]);
        let cql = servers.start_cql();
        Self::on(backend, servers, cql)
    }

    /// On servers that are running.
    pub fn on(backend: Backend, servers: Servers, cql: String) -> Self {
        // Under the build directory, since the system's scratch space may be memory, where a sync costs nothing.
        let scratch = crate::root().join("target/tmp");
        let directory =
            std::fs::create_dir_all(&scratch).and_then(|()| tempfile::tempdir_in(scratch)).expect("scratch space");
        let pipeline = Self {
            name: format!("test_{:08x}", fastrand::u32(..)),
            servers,
            cql,
            port: free_port(),
            backend,
            directory,
        };
        pipeline.configure("");
        pipeline
    }

    /// Writes its configuration file: its own names and addresses, and this.
    pub fn configure(&self, more: &str) {
        let (Self { name, cql, .. }, kafka) = (self, self.servers.kafka());
        let own = match self.backend {
            Backend::Standalone => "data = 'data'".into(),
            Backend::Cluster => format!(
                "kafka = {{ hosts = '{kafka}', topic = '{name}', group = '{name}' }}
                 scylla = {{ hosts = '{cql}', keyspace = '{name}' }}"
            ),
        };
        let mut file: toml::Table = format!("mqtt.client_id = '{name}'\n{own}").parse().expect("TOML");
        for (key, value) in more.parse::<toml::Table>().expect("TOML") {
            match (file.get_mut(&key), value) {
                (Some(toml::Value::Table(own)), toml::Value::Table(more)) => own.extend(more),
                (_, value) => drop(file.insert(key, value)),
            }
        }
        self.write("gapless.toml", &file.to_string());
    }

    /// A path beside its configuration file.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Writes a file beside its configuration file.
    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).expect("scratch space");
    }

    /// Its listener's URL.
    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// `gapless` with its configuration.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = gapless(arguments);
        command.arg("--config").arg(self.path("gapless.toml"));
        command
    }

    /// Runs `gapless` to its end.
    pub fn run(&self, arguments: &[&str]) -> Finished {
        run(&mut self.command(arguments), "")
    }

    /// Starts standalone or a bridge, with these arguments or, with none, listening.
    pub async fn intake(&self, arguments: &[&str]) -> Process {
        let mut command = self.command(&[if self.backend == Backend::Cluster { "bridge" } else { "standalone" }]);
        match arguments {
            [] => command.args(["--mqtt", &self.port.to_string()]),
            _ => command.args(arguments),
        };
        Process::serve(command).ready().await
    }

    /// Starts a consumer.
    pub async fn consumer(&self) -> Process {
        Process::serve(self.command(&["consumer"])).ready().await
    }

    /// Starts all of it. The first process takes MQTT, and the last writes the store.
    pub async fn start(&self, arguments: &[&str]) -> Vec<Process> {
        let mut processes = vec![self.intake(arguments).await];
        if self.backend == Backend::Cluster {
            processes.push(self.consumer().await);
        }
        processes
    }

    /// The API of what [`start`](Self::start) started, and the process that had to be started for it, if any.
    pub async fn console(&self, processes: &[Process]) -> (Option<Process>, Api) {
        let console = match self.backend {
            Backend::Standalone => None,
            Backend::Cluster => Some(Process::serve(self.command(&["console"])).ready().await),
        };
        let api = Api::of(console.as_ref().unwrap_or(&processes[0]));
        (console, api)
    }

    /// Waits until a command prints at least this many JSON lines, and gives them.
    pub async fn lines(&self, arguments: &[&str], at_least: usize) -> Vec<Value> {
        let printed =
            async || Some(self.run(&[arguments, &["--json"]].concat()).lines()).filter(|l| l.len() >= at_least);
        until(&format!("{arguments:?} prints {at_least} lines"), printed).await
    }

    /// Waits until a device has at least this many readings, and gives them.
    pub async fn readings(&self, device: &str, at_least: usize) -> Vec<Value> {
        self.lines(&["query", device], at_least).await
    }

    /// Waits until the store holds the load, and asserts that it holds each reading once, in order, and nothing else.
    pub async fn assert_holds(&self, load: Load) {
        for device in 0..load.devices {
            let sent: Vec<_> = (device..load.readings).step_by(load.devices).collect();
            let stored = self.readings(&load.device(device), sent.len()).await;
            assert_eq!(stored.len(), sent.len(), "{}", load.device(device));
            for (index, stored) in sent.into_iter().zip(stored) {
                let sent: Value = serde_json::from_slice(&load.message(index).1).expect("JSON");
                assert_eq!((&stored["collected_at"], &stored["values"]), (&sent["collected_at"], &sent["values"]));
            }
        }
    }
}

/// Each table that is left makes Cassandra slower to create the next, and takes a megabyte of its heap.
impl Drop for Pipeline {
    fn drop(&mut self) {
        let drop_keyspace = async {
            let session =
                SessionBuilder::new().known_node(&self.cql).fetch_schema_metadata(false).build().await.ok()?;
            session.query_unpaged(format!("DROP KEYSPACE IF EXISTS {}", self.name), ()).await.ok()
        };
        // On a thread of its own, since the test's runtime cannot be blocked on. A server that is down keeps the tables.
        let run = || Builder::new_current_thread().enable_all().build().map(|runtime| runtime.block_on(drop_keyspace));
        if !self.cql.is_empty() {
            std::thread::scope(|scope| drop(scope.spawn(run)));
        }
    }
}
