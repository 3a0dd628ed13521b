//! The `gapless-edge` command, with its link down.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{
    io::Write,
    net::TcpListener,
    path::Path,
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

/// An agent, and a broker that never answers.
struct Running(Child, TcpListener);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn command(spool: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gapless-edge"));
    command.env_clear().args(arguments).arg("--spool").arg(spool);
    command
}

fn start(spool: &Path, input: &str) -> Running {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mqtt://{}", broker.local_addr().unwrap());
    let mut command = command(spool, &["run", "--id", "site", "--stdin", "--http", "0", "--broker", &url]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    Running(child, broker)
}

fn lines(spool: &Path, arguments: &[&str]) -> Vec<Value> {
    let output = command(spool, arguments).arg("--json").output().unwrap();
    String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn until_collected(spool: &Path, count: usize) -> Value {
    let started = Instant::now();
    loop {
        match lines(spool, &["status"]).pop() {
            Some(status) if status["collected"] == count && status["running"] == true => return status,
            other => assert!(started.elapsed() < Duration::from_secs(120), "{other:?}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
fn assert_refused(output: Output, words: &str) {
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(2) && stderr.contains(words) && !stderr.contains("hunter2"), "{stderr}");
}

#[test]
fn every_line_of_standard_input_is_kept_through_kill_9_and_can_be_seen_running_or_not() {
    let directory = tempfile::tempdir().unwrap();
    let spool = &directory.path().join("deep".repeat(40));
    let timed = r#"{"device":"wt-07","collected_at":"2026-03-01T12:00:00.050Z","values":{"rpm":14.2},"quality":{"rpm":"uncertain"}}"#;
    let timeless = r#"{"device":"wt-07","values":{"on":true}}"#;
    let input = format!("{timed}\r\n\n{{oops\n{}\n[{timeless},{timeless}]", "x".repeat(3_000_000));
    let mut agent = start(spool, &input);
    assert_eq!(until_collected(spool, 5)["connected"], false);
    assert!(agent.0.try_wait().unwrap().is_none(), "it keeps running when its input ends");
    assert_refused(
        command(spool, &["run", "--id", "b", "--http", "0", "--broker", &agent.1.local_addr().unwrap().to_string()])
            .output()
            .unwrap(),
        "another gapless-edge",
    );
    drop(agent);

    let status = lines(spool, &["status"]).remove(0);
    assert_eq!(json!([status["running"], status["waiting"], status["fault"]]), json!([false, 5, null]));
    let listed = lines(spool, &["list"]);
    let of = |device: &str| listed.iter().filter(|line| line["device"] == device).collect::<Vec<_>>();
    assert_eq!(
        json!([of("wt-07")[0]["quality"], of("wt-07")[2]["origin"]["sequence_no"]]),
        json!([{"rpm": "uncertain"}, 3])
    );
    assert_eq!((&of("site")[0]["payload"], of("site").len()), (&json!("{oops"), 2));
    let text = String::from_utf8(command(spool, &["status"]).output().unwrap().stdout).unwrap();
    assert!(text.contains("5 = 0 acknowledged + 5 waiting + 0 dead + 0 dropped + 0 lost"), "{text}");

    let _agent = start(spool, timed);
    assert_eq!(until_collected(spool, 6)["restarts"], 1);
    assert_eq!(lines(spool, &["dead", "retry", "--dry-run"]), [json!({"dry_run": true, "retried": 0})]);
}

#[test]
fn a_wrong_call_names_what_is_wrong() {
    let directory = tempfile::tempdir().unwrap();
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let (spool, url) = (directory.path(), broker.local_addr().unwrap().to_string());
    let run = |arguments: &[&str]| command(spool, &["run", "--http", "0"]).args(arguments).output().unwrap();
    assert_refused(run(&["--broker", &url]), "--id");
    assert_refused(run(&["--id", "a"]), "--broker");
    assert_refused(run(&["--id", "a/b", "--broker", &url]), "cannot name a gateway");
    assert_refused(run(&["--id", "a", "--broker", &format!("ws://me:hunter2@{url}")]), "not supported");
    assert_refused(run(&["--id", "a", "--broker", &url, "--spool-size-max", "9kB"]), "too small");
    std::fs::write(spool.join("edge.toml"), "id = 'a'\n[spool]\nsize = '1GB'").unwrap();
    assert_refused(run(&["--config", spool.join("edge.toml").to_str().unwrap()]), "line 3");
    assert_refused(command(spool, &["status"]).output().unwrap(), "no agent has run there");
}
