//! Child processes, which end when they are dropped and show their logs when a test fails.

use std::{
    io::{PipeWriter, Seek, Write},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::until;

/// One of our binaries, from the same build as the running test. `cargo test --workspace` builds them.
pub fn binary(name: &str) -> Command {
    let own = std::env::current_exe().expect("a test has a path");
    let found = own.ancestors().skip(1).take(2).map(|directory| directory.join(name)).find(|path| path.is_file());
    let mut command = Command::new(found.unwrap_or_else(|| panic!("{name} is not built; run cargo build")));
    for (variable, _) in std::env::vars().filter(|(variable, _)| variable.starts_with("GAPLESS_")) {
        command.env_remove(variable);
    }
    command
}

/// `gapless` with these arguments.
pub fn gapless(arguments: &[&str]) -> Command {
    let mut command = binary("gapless");
    command.args(arguments);
    command
}

/// What a command printed.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Asserts its exit status.
    #[track_caller]
    pub fn exited(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "{}{}",
            self.stderr,
            &self.stdout[..self.stdout.floor_char_boundary(2000)]
        );
        self
    }

    /// Its JSON Lines.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
            .collect()
    }
}

/// Runs a command to its end, with this on its standard input.
pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
    let mut stdin = tempfile::tempfile().expect("a scratch file");
    stdin.write_all(input.as_ref()).and_then(|()| stdin.rewind()).expect("a scratch file");
    let output = command.stdin(stdin).output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Finished { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A service.
pub struct Process {
    command: Command,
    child: Child,
    log: NamedTempFile,
    http_port: u16,
}

impl Process {
    /// Starts a command that serves HTTP on this port, if on any.
    pub fn start(command: Command, http_port: u16) -> Self {
        Self::start_on(command, http_port, Stdio::null())
    }

    fn start_on(mut command: Command, http_port: u16, input: Stdio) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().expect("a scratch file");
        let handle = || log.as_file().try_clone().expect("a scratch file");
        command.stdin(input).stdout(handle()).stderr(handle());
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { command, child, log, http_port }
    }

    /// Starts one of our services on a free HTTP port.
    pub fn serve(command: Command) -> Self {
        Self::serve_on(command, Stdio::null())
    }

    /// The same, with a pipe to its standard input.
    pub fn serve_with_input(command: Command) -> (Self, PipeWriter) {
        let (reader, writer) = std::io::pipe().expect("a pipe");
        (Self::serve_on(command, reader.into()), writer)
    }

    fn serve_on(mut command: Command, input: Stdio) -> Self {
        let port = crate::free_port();
        command.args(["--http", &format!("127.0.0.1:{port}")]);
        Self::start_on(command, port, input)
    }

    /// Waits until `/readyz` says so.
    pub async fn ready(mut self) -> Self {
        self.until_ready().await;
        self
    }

    /// Waits until `/readyz` says so.
    pub async fn until_ready(&mut self) {
        until("a process is ready", async || {
            assert!(self.is_running(), "a process ended before it was ready");
            self.get("/readyz").filter(|(status, _)| *status == 200)
        })
        .await;
    }

    /// Where it serves HTTP.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.http_port)
    }

    /// Whether it has yet to end.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().is_ok_and(|status| status.is_none())
    }

    /// The status and body of one of its pages.
    pub fn get(&self, path: &str) -> Option<(u16, String)> {
        let request = ureq::get(self.url() + path);
        let config =
            request.config().http_status_as_error(false).proxy(None).timeout_global(Some(Duration::from_secs(10)));
        let mut response = config.build().call().ok()?;
        Some((response.status().as_u16(), response.body_mut().read_to_string().ok()?))
    }

    /// The sum of the metrics whose lines start so.
    pub fn metric(&self, prefix: &str) -> f64 {
        let page = self.get("/metrics").unwrap_or_default().1;
        page.lines()
            .filter(|line| line.starts_with(prefix))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }

    /// Waits until a metric has reached a value.
    pub async fn until_metric(&self, prefix: &str, at_least: usize) {
        until(&format!("{prefix} is {at_least}"), async || (self.metric(prefix) >= at_least as f64).then_some(()))
            .await;
    }

    /// All that it has printed, over every restart.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap_or_default()
    }

    /// Sends it a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        run(Command::new("kill").args([format!("-{name}"), self.child.id().to_string()]), "").exited(0);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("a child can be killed");
    }

    /// `kill -9` if it is running, and the same command again.
    pub fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().expect("it started before");
    }

    /// Waits for it to end by itself, and gives its exit status.
    pub async fn ended(&mut self) -> Option<i32> {
        until("a process has ended", async || self.child.try_wait().ok().flatten()).await.code()
    }

    /// SIGTERM, which must end it with success. Returns how long that took.
    pub async fn stop(&mut self) -> Duration {
        let started = Instant::now();
        self.signal("TERM");
        assert_eq!(self.ended().await, Some(0));
        started.elapsed()
    }

    /// Its user and system time so far. Linux only.
    pub fn cpu(&self) -> Duration {
        let stat = self.proc_file("stat");
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        Duration::from_millis(10 * fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>())
    }

    /// The most memory that it has had resident. Linux only.
    pub fn peak_megabytes(&self) -> f64 {
        let status = self.proc_file("status");
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        kibibytes.unwrap_or(f64::NAN) * 1024.0 / 1e6
    }

    /// How many files and sockets it has open. Linux only.
    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).expect("it is running").count()
    }

    fn proc_file(&self, name: &str) -> String {
        std::fs::read_to_string(PathBuf::from_iter(["/proc", &self.child.id().to_string(), name])).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("--- {:?}\n{}", self.command, &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]);
        }
    }
}
