//! The servers of `tests/servers/servers.sh`, started when a test first needs them.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use crate::{root, run};

/// A set of servers, told from other sets by what is added to its ports.
#[derive(Clone)]
pub struct Servers {
    offset: u16,
    settings: Vec<(&'static str, &'static str)>,
}

impl Servers {
    /// The set that tests share. `make test` stops it, and so does `SERVERS_OFFSET=10000 tests/servers/servers.sh wipe`.
    pub fn shared() -> Self {
        Self::at(std::env::var("SERVERS_OFFSET").ok().and_then(|offset| offset.parse().ok()).unwrap_or(10_000))
    }

    /// The set at this offset.
    pub fn at(offset: u16) -> Self {
        Self { offset, settings: vec![] }
    }

    /// A set of a test's own, a little past this one.
    pub fn beside(&self, further: u16) -> Self {
        Self::at(self.offset + further)
    }

    /// Sets one of the script's variables.
    pub fn with(mut self, variable: &'static str, value: &'static str) -> Self {
        self.settings.push((variable, value));
        self
    }

    /// Runs the script: `start`, `stop` or `kill` with names, or `wipe`.
    pub fn run(&self, arguments: &[&str]) {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let mut command = Command::new(root().join("tests/servers/servers.sh"));
        command.args(arguments).env("SERVERS_OFFSET", self.offset.to_string()).envs(self.settings.clone());
        run(&mut command, "").exited(0);
    }

    /// Kafka's address.
    pub fn kafka(&self) -> String {
        self.address(9092)
    }

    /// A store of the user's own, which tests use in place of Cassandra and never stop.
    pub fn outside_cql() -> Option<String> {
        std::env::var("CQL").ok().filter(|address| !address.is_empty())
    }

    /// The address of this set's Cassandra.
    pub fn cassandra(&self) -> String {
        self.address(9042)
    }

    /// Starts Cassandra unless there is an outside store, and gives the address to use.
    pub fn start_cql(&self) -> String {
        Self::outside_cql().unwrap_or_else(|| {
            self.run(&["start", "cassandra"]);
            self.cassandra()
        })
    }

    /// The registry's Confluent API.
    pub fn registry(&self) -> String {
        format!("http://{}/apis/ccompat/v6", self.address(8085))
    }

    /// The URL of `mosquitto` or `hivemq`.
    pub fn broker(&self, name: &str) -> String {
        format!("mqtt://{}", self.address(if name == "hivemq" { 1884 } else { 1883 }))
    }

    fn address(&self, port: u16) -> String {
        format!("127.0.0.1:{}", port + self.offset)
    }
}

/// A file that `fetch.sh` puts in the cache, such as `python/bin/cqlsh`, fetched if need be.
pub fn tool(path: &str) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    run(Command::new(root().join("tests/servers/fetch.sh")).args(path.split('/').take(1)), "").exited(0);
    let usual = || std::env::home_dir().unwrap_or_default().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(usual, PathBuf::from).join("gapless").join(path)
}

/// One of Mosquitto's programs, from the cache or else the system, to run in this directory.
pub fn mosquitto_program(name: &str, directory: &Path) -> Command {
    let (own, usual) = (tool("mosquitto/env").display().to_string(), std::env::var("PATH").unwrap_or_default());
    let mut command = Command::new(name);
    command.env("PATH", format!("{own}/sbin:{own}/bin:{usual}:/usr/sbin")).current_dir(directory);
    command
}
