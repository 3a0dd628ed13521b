//! Frame links, on the manual's configuration: the example in C and a node in Rust, a real edge and a real centre.

use std::{
    fs::File,
    io::{Read, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Command},
    time::Instant,
};

use gapless_frames::{
    Key,
    node::{Host, Settings, Status},
    tlv::Value as Measured,
};
use gapless_hub::simulation::Pipe;
use gapless_tests::{Backend, PATIENCE, Process, Radio, binary, commands::Centre, free_port, root, run, until};
use rustix::pty::{self, OpenptFlags};
use serde_json::json;

const MANUAL: &str = include_str!("../../docs/frame-links.md");

struct Site {
    edge: Process,
    centre: Centre,
    port: u16,
    /// The far end of the edge's serial port, and the near end, which is held open across the edge's restarts.
    line: (File, File),
}

impl Site {
    async fn start() -> Self {
        let (centre, port) = (Centre::on(Backend::Standalone).await, free_port());
        let far = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::grantpt(&far).and_then(|()| pty::unlockpt(&far)).unwrap();
        let path = pty::ptsname(&far, vec![]).unwrap().into_string().unwrap();
        let near = rustix::fs::open(&path, rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC, 0.into()).unwrap();
        let example = MANUAL.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
        let example = example.replace("0.0.0.0:7450", "127.0.0.1:7450").replace("7450", &port.to_string());
        let own = format!("id = 'site'\nbroker = '{}'\nspool.path = 'spool'\n", centre.pipeline.url());
        centre.pipeline.write("edge.toml", &(own + &example.replace("/dev/ttyUSB0", &path)));
        centre.pipeline.write("site.key", &centre.key("site"));
        centre.pipeline.write("frames.key", "a key that only this gateway has, for its nodes\n");
        let edge = Process::serve(agent(&centre, &["run"])).ready().await;
        Self { edge, centre, port, line: (far.into(), near.into()) }
    }

    fn key(&self, node: &str) -> String {
        run(&mut agent(&self.centre, &["frame-key", node]), "").exited(0).stdout.trim().into()
    }

    /// The example in C, with its arguments up to the link.
    fn pump(&self, name: &str, key: &str, readings: usize) -> Command {
        let program = self.centre.pipeline.path("pump");
        if !program.exists() {
            let mut compiler = Command::new("cc");
            compiler.args([
                "-std=c11",
                "-D_POSIX_C_SOURCE=200809L",
                "-Wall",
                "-Wextra",
                "-Wconversion",
                "-Werror",
                "-o",
            ]);
            compiler.arg(&program).args(["frame.c", "node.c", "main.c"]).current_dir(root().join("examples/frames"));
            run(&mut compiler, "").exited(0);
        }
        let mut pump = Command::new(program);
        pump.args([name, key, &readings.to_string()]);
        pump
    }

    fn networked_pump(&self, name: &str, key: &str, readings: usize, link: &str) -> Process {
        let mut pump = self.pump(name, key, readings);
        pump.args([link, &self.port.to_string()]);
        Process::start(pump, 0)
    }

    /// Each of the pump's readings is stored once, with the values that it took.
    async fn assert_holds(&self, pump: &str, readings: usize) {
        let (stored, names) = (self.centre.pipeline.readings(pump, readings).await, ["n", "temperature"]);
        let mut values: Vec<_> =
            stored.iter().map(|it| names.map(|name| it["values"][name].as_f64().unwrap())).collect();
        values.sort_by(|a, b| a[0].total_cmp(&b[0]));
        assert_eq!(values, (0..readings).map(|n| [n as f64, (n as f64 - 50.0) / 10.0]).collect::<Vec<_>>());
    }

    fn set_speed(&self, device: &str, rpm: usize) -> gapless_tests::Finished {
        let arguments = json!({ "rpm": rpm }).to_string();
        self.centre.command(&[
            "send",
            "set_speed",
            "--device",
            device,
            "--gateway",
            "site",
            "--arguments",
            &arguments,
            "--wait",
        ])
    }
}

fn agent(centre: &Centre, arguments: &[&str]) -> Command {
    let mut command = binary("gapless-edge");
    command.args(arguments).arg("--config").arg(centre.pipeline.path("edge.toml"));
    command
}

fn executed(log: &str) -> Vec<&str> {
    log.lines().filter_map(|line| line.strip_prefix("set_speed ")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn device_in_c_stores_each_reading_once_across_a_kill_and_executes_commands() {
    let mut site = Site::start().await;
    let pumps = [("pump-7", "tcp"), ("pump-8", "udp")]
        .map(|(name, link)| site.networked_pump(name, &site.key(name), 400, link));
    let impostor = site.networked_pump("pump-9", &site.key("pump-7"), 1, "udp");
    site.edge.until_metric("gapless_edge_frame_statuses_total", 100).await;
    site.edge.restart();
    site.assert_holds("pump-7", 400).await;
    site.assert_holds("pump-8", 400).await;

    let call = MANUAL.lines().find_map(|line| line.strip_prefix("$ gapless command ")).unwrap();
    site.centre.command(&call.split(' ').map(|word| word.trim_matches('\'')).collect::<Vec<_>>()).exited(0);
    site.set_speed("pump-8", 900).exited(0);
    assert!(site.set_speed("pump-8", 9000).exited(1).stdout.contains("the device's code is 0"));
    assert!(site.set_speed("pump-8/2", 1).exited(1).stdout.contains("has no unit"));
    assert!(
        site.centre.command(&["send", "erase", "--device", "pump-8", "--wait"]).exited(1).stdout.contains("allows no")
    );
    assert_eq!([executed(&pumps[0].log()), executed(&pumps[1].log())], [["1200"], ["900"]]);

    until("the impostor is refused", async || impostor.log().contains("refused, for reason 2").then_some(())).await;
    assert!(site.edge.log().contains("gapless-edge frame-key"));
    assert!(site.centre.pipeline.run(&["query", "pump-9", "--json"]).lines().is_empty());
}

/// Drops one byte in 1,000 and flips a bit of another.
fn carry_noisily(mut from: impl Read + Send + 'static, mut to: impl Write + Send + 'static, seed: u64) {
    let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), [0; 64]);
    std::thread::spawn(move || {
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            let damage = |byte: &u8| match random.u32(..1000) {
                0 => None,
                1 => Some(byte ^ 1 << random.u8(..8)),
                _ => Some(*byte),
            };
            to.write_all(&bytes[..length].iter().filter_map(damage).collect::<Vec<_>>()).ok();
        }
    });
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn serial_line_that_drops_and_flips_bytes_loses_nothing_and_runs_nothing_twice() {
    let (site, (ours, theirs)) = (Site::start().await, UnixStream::pair().unwrap());
    let (log, end) = (site.centre.pipeline.path("pump.log"), || OwnedFd::from(theirs.try_clone().unwrap()));
    let mut pump = site.pump("pump-7", &site.key("pump-7"), 300);
    let _pump =
        Killed(pump.arg("stdio").stdin(end()).stdout(end()).stderr(File::create(&log).unwrap()).spawn().unwrap());
    carry_noisily(ours.try_clone().unwrap(), site.line.0.try_clone().unwrap(), 1);
    carry_noisily(site.line.0.try_clone().unwrap(), ours, 2);
    site.assert_holds("pump-7", 300).await;
    let send =
        |rpm| site.centre.send(&json!({ "name": "set_speed", "devices": ["pump-7"], "arguments": { "rpm": rpm } }));
    let (mut must, mut may) = (vec![], vec![]);
    for (rpm, id) in (0..20).map(send).collect::<Vec<_>>().iter().enumerate() {
        // Six sendings in a row can fail, if rarely.
        if site.centre.finished(id).await["outcome"] == "succeeded" { &mut must } else { &mut may }.push(rpm);
    }
    let ran: Vec<usize> =
        executed(&std::fs::read_to_string(log).unwrap()).iter().map(|rpm| rpm.parse().unwrap()).collect();
    assert!(
        ran.is_sorted_by(|a, b| a < b) && must.iter().all(|rpm| ran.contains(rpm)) && may.len() <= 1,
        "{ran:?} {may:?}"
    );
    for metric in ["realignments", "crc_failures"] {
        assert!(site.edge.metric(&format!("gapless_edge_frame_{metric}_total")) >= 10.0, "{metric}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn node_in_rust_sends_fragments_and_takes_a_group_command_and_what_it_drops_is_counted() {
    let site = Site::start().await;
    let key = Key(u128::from_str_radix(&site.key("mast"), 16).unwrap().to_be_bytes());
    let settings =
        Settings { fold_within: Some(0), heartbeat_seconds: 1, ..Settings::new("mast", key, &["note", "set_speed"]) };
    let mut radio = Radio::new(settings, site.port, Pipe::new(0.0, 0..=0, 1), Pipe::new(0.0, 0..=0, 2)).await;
    let (text, started) = ("x".repeat(3000), Instant::now());
    let (long, short) = ([(0, Measured::Text(&text))], [(0, Measured::Missing)]);
    let stale = Status { unit: "2", stale_after_ms: Some(0), ..Status::new(&short) };
    for status in [Status::new(&long), Status::new(&long), stale, Status { utc_ms: Some(1), ..Status::new(&short) }] {
        radio.node.record(&status, radio.board.uptime_ms()).unwrap();
    }
    radio.run_until(|radio| radio.node.is_connected() || started.elapsed() > PATIENCE).await;
    // The first fragment is lost, and the resend is cut smaller.
    assert!(std::iter::from_fn(|| radio.board.up.pop(PATIENCE * 2)).any(|frame| frame.len() > 1000));
    let devices: Vec<_> = (0..100).map(|unit| format!("mast/{unit}")).collect();
    let id = site.centre.send(&json!({ "name": "set_speed", "gateway": "site", "devices": devices }));
    let checks = async {
        assert_eq!(site.centre.finished(&id).await["states"], json!({ "executed": 100 }));
        assert_eq!(site.centre.pipeline.readings("mast", 1).await[0]["values"]["note"], text);
        assert_eq!(site.centre.pipeline.lines(&["quarantine", "list"], 1).await[0]["reason"], "time_out_of_range");
    };
    tokio::select! { () = checks => {}, () = radio.run_until(|_| started.elapsed() > PATIENCE * 2) => panic!("it took too long") }
    assert_eq!(radio.board.executed.len(), 100);
    assert!(site.edge.metric("gapless_edge_frame_reassembly_failures_total") >= 1.0);
    for why in ["stale", "folded"] {
        assert_eq!(site.edge.metric(&format!("gapless_edge_frame_dropped_statuses_total{{why=\"{why}\"}}")), 1.0);
    }
    let page = site.edge.get("/metrics").unwrap().1;
    let named: Vec<_> = MANUAL.split('`').filter(|word| word.starts_with("frame") && word.contains("_total")).collect();
    assert!(named.len() > 10 && named.iter().all(|name| page.contains(&format!("gapless_edge_{name}"))), "{named:?}");
}

#[test]
fn links_stay_on_loopback_until_a_key_is_set() {
    let folder = tempfile::tempdir().unwrap();
    let centre = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (table, expected) in [
        ("tcp = '0.0.0.0:0'", "set `frames.key_file`"),
        ("udp = '[::]:0'", "set `frames.key_file`"),
        ("udp = 0\nkey_file = 'none'", "cannot use the key"),
        ("udp = 0\ncommands = ['*']", "commands are off"),
        ("", "needs `tcp`, `udp` or"),
    ] {
        let (config, broker) = (folder.path().join("edge.toml"), centre.local_addr().unwrap());
        std::fs::write(&config, format!("id = 'a'\nbroker = 'mqtt://{broker}'\nspool.path = 's'\n[frames]\n{table}"))
            .unwrap();
        let said =
            run(binary("gapless-edge").args(["run", "--http", "0", "--config"]).arg(config), "").exited(2).stderr;
        assert!(said.contains(expected), "{said}");
    }
}
