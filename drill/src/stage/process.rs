//! One of the pipeline's processes. It is killed when this is dropped.

use std::{
    fs::File,
    io::{self, Write},
    net::SocketAddr,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;
use tokio::net::TcpSocket;

use super::{Stage, free_port};
use crate::faults::small_disk;

/// These say how to log in to the servers. The user's other variables would aim the drill at the real pipeline.
const VARIABLES_KEPT: [&str; 4] = ["GAPLESS_KAFKA_", "GAPLESS_SCYLLA_", "GAPLESS_REGISTRY_", "GAPLESS_LOG"];
const DUPLICATES: &str = "gapless_duplicates_total";

/// An address that stays a process's own while it restarts.
pub(crate) struct Port {
    pub(crate) address: SocketAddr,
    _held: Option<TcpSocket>,
}

impl Port {
    pub(crate) fn new() -> io::Result<Self> {
        let socket = free_port()?;
        Ok(Self { address: socket.local_addr()?, _held: cfg!(target_os = "linux").then_some(socket) })
    }
}

pub(crate) struct Process {
    pub(crate) name: String,
    command: Mutex<Command>,
    child: Mutex<Child>,
    http: Port,
    log: PathBuf,
    /// It may hold passwords, so it does not outlast the process even where the log does.
    _config: NamedTempFile,
    is_frozen: AtomicBool,
    /// The most that this run of it has shown, and the sum over its earlier runs.
    duplicates: [AtomicU64; 2],
}

impl Process {
    /// Starts `PROGRAM SUBCOMMAND` with this configuration and, if a folder is given, a small disk on it.
    pub(crate) fn start(
        stage: &Stage<'_>,
        name: &str,
        (program, subcommand): (&Path, &str),
        config: &toml::Table,
        small_disk: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let (http, log) = (Port::new()?, stage.path(&format!("{name}.log")));
        let mut file = NamedTempFile::new_in(stage.path(""))?;
        file.write_all(config.to_string().as_bytes())?;
        let mut command = small_disk.map_or_else(|| Ok(Command::new(program)), small_disk::mounting)?;
        command.args(small_disk.map(|_| program));
        command.args([subcommand, "--http", &http.address.to_string(), "--config"]).arg(file.path());
        for variable in std::env::vars_os().filter_map(|(variable, _)| variable.into_string().ok()) {
            if variable.starts_with("GAPLESS_") && !VARIABLES_KEPT.iter().any(|kept| variable.starts_with(kept)) {
                command.env_remove(variable);
            }
        }
        let output = File::options().create(true).append(true).open(&log)?;
        // In a group of its own, so that Ctrl-C reaches only the drill.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
        let child = command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        let (is_frozen, duplicates) = Default::default();
        let (name, command, child) = (name.into(), command.into(), child.into());
        Ok(Self { name, command, child, http, log, _config: file, is_frozen, duplicates })
    }

    /// Fails if it is not running.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let Some(status) = self.child.lock().try_wait()? else { return Ok(()) };
        let log = std::fs::read_to_string(&self.log)?;
        bail!("the {} ended by itself ({status}): {}", self.name, log.lines().last().unwrap_or_default())
    }

    /// Waits until `/readyz` names no fault but these.
    pub(crate) async fn ready(&self, stage: &Stage<'_>, excused: &[&str]) -> anyhow::Result<()> {
        let is_fine = |line: &str| line == "ready" || excused.iter().any(|part| line.starts_with(part));
        let is_ready = async || self.get("/readyz").await.is_some_and(|page| page.lines().all(is_fine));
        let has_come = stage.comes(async || self.check().is_err() || is_ready().await).await;
        self.check()?;
        ensure!(
            has_come,
            "the {} did not get ready: {}",
            self.name,
            self.get("/readyz").await.unwrap_or_default().trim()
        );
        Ok(())
    }

    /// Whether `/readyz` has these words in a fault.
    pub(crate) async fn complains_of(&self, words: &str) -> bool {
        self.get("/readyz").await.is_some_and(|page| page.contains(words))
    }

    /// The sum of a metric over its labels.
    pub(crate) async fn metric(&self, name: &str) -> u64 {
        let page = self.get("/metrics").await.unwrap_or_default();
        let lines = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>() as u64
    }

    /// Over all its restarts, but for those that it counted just before a kill.
    pub(crate) async fn duplicates(&self) -> u64 {
        self.duplicates[0].fetch_max(self.metric(DUPLICATES).await, Relaxed);
        self.duplicates.iter().map(|count| count.load(Relaxed)).sum()
    }

    async fn get(&self, path: &str) -> Option<String> {
        if self.is_frozen.load(Relaxed) {
            return None;
        }
        let request = ureq::get(format!("http://{}{path}", self.http.address)).config().http_status_as_error(false);
        let request = request.proxy(None).timeout_global(Some(Duration::from_secs(10))).build();
        tokio::task::spawn_blocking(|| request.call().ok()?.body_mut().read_to_string().ok()).await.ok()?
    }

    fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        self.check()?;
        Ok(kill_process(Pid::from_child(&self.child.lock()), signal)?)
    }

    /// SIGSTOP, or SIGCONT.
    pub(crate) fn freeze(&self, is_frozen: bool) -> anyhow::Result<()> {
        self.is_frozen.store(is_frozen, Relaxed);
        self.signal(if is_frozen { Signal::STOP } else { Signal::CONT })
    }

    /// `kill -9`.
    pub(crate) async fn kill(&self) -> anyhow::Result<()> {
        self.duplicates().await;
        self.signal(Signal::KILL)?;
        self.is_frozen.store(false, Relaxed);
        Ok(self.child.lock().wait().map(drop)?)
    }

    /// SIGTERM, which must end it well.
    pub(crate) async fn stop(&self, stage: &Stage<'_>) -> anyhow::Result<()> {
        self.duplicates().await;
        self.signal(Signal::TERM)?;
        stage.comes(async || self.check().is_err()).await;
        let status = self.child.lock().try_wait()?;
        ensure!(
            status.is_some_and(|status| status.success()),
            "the {} did not stop well when asked: {status:?}",
            self.name
        );
        Ok(())
    }

    /// After a kill or a stop.
    pub(crate) fn start_again(&self) -> io::Result<()> {
        self.duplicates[1].fetch_add(self.duplicates[0].swap(0, Relaxed), Relaxed);
        *self.child.lock() = self.command.lock().spawn()?;
        Ok(())
    }

    pub(crate) async fn kill_and_start(&self) -> anyhow::Result<()> {
        self.kill().await?;
        Ok(self.start_again()?)
    }

    /// Its folder in `/proc`. Linux only.
    pub(crate) fn proc(&self) -> PathBuf {
        format!("/proc/{}", self.child.lock().id()).into()
    }

    /// The way to what it has at this absolute path, which may be a small disk. Linux only.
    pub(crate) fn its(&self, path: &Path) -> PathBuf {
        self.proc().join("root").join(path.strip_prefix("/").unwrap_or(path))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        child.kill().and_then(|()| child.wait()).ok();
    }
}
