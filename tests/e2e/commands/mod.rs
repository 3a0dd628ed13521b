//! Commands, from the API and the command line to whatever carries them out.

mod access;
mod executors;

use gapless_edge::commands::Key;
use gapless_model::{Field, Reading, Timestamp, Value as Measured};
use gapless_mqtt::{ClientOptions, Publisher};
use gapless_tests::{
    Api, Backend, Pipeline, Process,
    commands::{COMMANDER, Centre, DeafLink, Site, kill_drill},
    until,
};
use itertools::Itertools;
use serde_json::{Value, json};

crate::on_both_backends!(commands_outlast_restarts_and_each_has_a_recorded_life);

fn to_site(name: &str, devices: impl IntoIterator<Item = usize>, more: Value) -> Value {
    let devices: Vec<_> = devices.into_iter().map(|n| format!("valve-{n}")).collect();
    let mut body = json!({ "name": name, "gateway": "site", "devices": devices });
    body.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    body
}

fn life(status: &Value) -> Vec<&str> {
    status["lives"][0]["life"].as_array().unwrap().iter().map(|moment| moment["state"].as_str().unwrap()).collect()
}

async fn record(site: &Site, device: &str) {
    let (now, values) = (Timestamp::now(), vec![Field::good("open", Measured::Number(1.0))]);
    site.edge
        .handle()
        .record(vec![Reading::new(device.parse().unwrap(), now, values, None, now).unwrap()])
        .await
        .unwrap();
}

async fn commands_outlast_restarts_and_each_has_a_recorded_life(backend: Backend) {
    let mut centre = Centre::on(backend).await;
    let keyed = |n| to_site("set", [0], json!({ "arguments": { "n": n }, "idempotency_key": format!("key-{n}") }));
    let waiting: Vec<_> = (0..5).map(|n| centre.send(&keyed(n))).collect();
    let stale = centre.send(&to_site("set", [0], json!({ "ttl": "1ms" })));
    let unwanted = centre.send(&to_site("set", [0], json!({})));
    centre.command(&["cancel", &unwanted]).exited(0);
    let skip = if backend == Backend::Cluster { 2 } else { 0 };
    for process in &mut centre.processes[skip..] {
        process.stop().await;
        process.restart();
        process.until_ready().await;
    }
    assert_eq!(centre.send(&keyed(0)), waiting[0]);
    assert_eq!(life(&centre.status(&waiting[0]).unwrap()), ["queued"]);

    let site = Site::start(&centre, "site", &centre.pipeline.url()).await;
    let status = centre.finished(&waiting[4]).await;
    assert_eq!(life(&status), ["queued", "sent", "delivered", "executed"]);
    assert_eq!((&status["by"], &status["outcome"]), (&json!("dana"), &json!("succeeded")));
    assert_eq!(life(&centre.finished(&stale).await), ["queued", "expired"]);
    assert_eq!(centre.finished(&unwanted).await["lives"][0]["detail"], "cancelled by dana");
    let ran: Vec<_> = site.calls().into_iter().map(|(_, call)| call.arguments).collect();
    assert_eq!(ran, (0..5).map(|n| format!(r#"{{"n":{n}}}"#)).collect::<Vec<_>>());
    assert_eq!(centre.command(&["list", "--json"]).exited(0).lines().len(), 7);

    let staged = json!({ "stages": [1, 30] });
    let done = centre.finished(&centre.send(&to_site("set", 0..300, staged.clone()))).await;
    assert_eq!(done["stages"], json!([{ "executed": 3 }, { "executed": 87 }, { "executed": 210 }]));
    let halted = centre.finished(&centre.send(&to_site("jam", 0..300, staged))).await;
    assert_eq!((&halted["outcome"], &halted["states"]), (&json!("halted"), &json!({ "failed": 3, "cancelled": 297 })));
    assert_eq!(site.calls().len(), 308);

    centre.command(&["mode", "plain"]).exited(0);
    centre.dispatcher().until_metric("gapless_command_plain_mode", 1).await;
    let before = centre.dispatcher().metric("gapless_command_messages_total");
    centre.finished(&centre.send(&to_site("set", 0..50, json!({})))).await;
    assert!(centre.dispatcher().metric("gapless_command_messages_total") >= before + 50.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn result_rides_on_a_batch_of_readings_when_replies_are_lost() {
    let centre = Centre::on(Backend::Standalone).await;
    let link = DeafLink::to(centre.pipeline.port).await;
    let site = Site::start(&centre, "site", &link.url).await;
    centre.finished(&centre.send(&to_site("set", [0], json!({})))).await;
    link.set_deaf(true);
    let id = centre.send(&to_site("set", [0], json!({})));
    let executed = async || {
        record(&site, "valve-0").await;
        centre.status(&id).filter(|status| status["outcome"] == "succeeded")
    };
    until("the result has ridden up", executed).await;
    assert_eq!(site.calls().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn command_that_is_never_answered_is_dead_and_raises_an_alert() {
    let mut centre = Centre::on(Backend::Standalone).await;
    let (key, head): (Key, _) = (centre.key("mute").parse().unwrap(), r#"{"dedup":true"#);
    let signature = u128::from_be_bytes(key.sign("reply", head.into())[head.len()..].try_into().unwrap());
    let options = ClientOptions::passing(centre.pipeline.url().parse().unwrap(), "test");
    let mut device = Publisher::connect(ClientOptions { client_id: "mute".into(), ..options }, 1).await.unwrap();
    device.publish("gapless/uplink/mute/reply", format!(r#"{head},"signature":"{signature:032x}"}}"#)).await;
    device.flush().await;
    let id = centre.send(&json!({ "name": "set", "devices": ["mute"], "ttl": "3s" }));
    assert_eq!(life(&centre.finished(&id).await), ["queued", "sent", "dead"]);
    centre.dispatcher().until_metric(r#"gapless_command_sessions{state="unreachable"}"#, 1).await;
    centre.dispatcher().until_metric(r#"gapless_alerts{alert="dead_command"}"#, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn group_of_the_register_runs_a_command_at_its_set_time_and_a_repeated_header_sends_no_second() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let register = "device = [{ id = 'new', group = 'east' }, { pattern = 'east-*', group = 'east' }, { id = 'west' }]";
    pipeline.write("devices.toml", register);
    let (port, register) = (pipeline.port.to_string(), pipeline.path("devices.toml"));
    let mut centre = Centre::start(pipeline, &["--mqtt", &port, "--register", register.to_str().unwrap()]).await;
    let site = Site::start(&centre, "site", &centre.pipeline.url()).await;
    for device in ["east-1", "west"] {
        record(&site, device).await;
        centre.pipeline.readings(device, 1).await;
    }
    let api = Api::of(centre.dispatcher()).with("authorization", &format!("Bearer {COMMANDER}"));
    let at = Timestamp::now().plus(std::time::Duration::from_secs(2));
    let body = json!({ "name": "set", "group": "east", "gateway": "site", "at": at });
    let [first, second] = [(); 2].map(|()| api.with("idempotency-key", "k").post("/commands", body.clone()));
    assert_eq!(first["id"], second["id"]);
    let status = centre.finished(first["id"].as_str().unwrap()).await;
    let sent_at: Timestamp = status["lives"][0]["life"][1]["at"].as_str().unwrap().parse().unwrap();
    assert!(sent_at >= at, "{status}");
    let devices: Vec<_> = site.calls().iter().map(|(_, call)| call.device.to_string()).sorted().collect();
    assert_eq!(devices, ["east-1", "new"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_in_the_manual_works_and_a_device_is_found_behind_its_gateway() {
    let centre = Centre::on(Backend::Standalone).await;
    let site = Site::start(&centre, "site-a", &centre.pipeline.url()).await;
    record(&site, "pump-7").await;
    centre.pipeline.readings("pump-7", 1).await;
    let valves = centre.pipeline.path("valves.txt");
    std::fs::write(&valves, "\u{feff}valve-1\r\n\r\nvalve-2\r\n").unwrap();
    let manual = include_str!("../../../docs/commands.md");
    let mut id = String::new();
    for line in manual.lines().filter_map(|line| line.strip_prefix("$ gapless command ")) {
        let line = line.replace("valves.txt", valves.to_str().unwrap()).replace(" ID", &format!(" {id}"));
        let words: Vec<_> = line.split(' ').map(|word| word.trim_matches('\'')).collect();
        if words[0] != "key" {
            let printed = centre.command(&words).exited(0).stdout;
            id = if words[0] == "send" { printed[..16].into() } else { id };
        }
    }
    assert!(site.calls().iter().any(|(_, call)| call.device.as_str() == "pump-7"));
    let failed = centre.command(&["send", "jam", "--device", "pump-7", "--wait"]).exited(1);
    assert!(failed.stdout.contains("it is jammed"), "{failed:?}");
    let again = to_site("other", [0], json!({ "idempotency_key": "monday" }));
    assert!(centre.post(COMMANDER, "", &again).unwrap().1["error"].as_str().unwrap().contains("another command"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn dispatchers_share_the_gateways_and_one_takes_over_from_another() {
    let _shared = crate::SERVERS.read().await;
    let mut centre = Centre::on(Backend::Cluster).await;
    let mut second = Process::serve(centre.pipeline.command(&["dispatcher"])).ready().await;
    second.until_metric("gapless_dispatcher_partitions", 6).await;
    let names: Vec<_> = (0..12).map(|n| format!("site-{n}")).collect();
    let mut sites = vec![];
    for name in &names {
        sites.push(Site::start(&centre, name, &centre.pipeline.url()).await);
    }
    let gateways: Value = names.iter().map(|name| (name.clone(), json!([format!("{name}/valve")]))).collect();
    let body = json!({ "name": "set", "gateways": gateways });
    assert_eq!(centre.finished(&centre.send(&body)).await["states"], json!({ "executed": 12 }));
    assert!([&second, centre.dispatcher()].iter().all(|each| each.metric("gapless_command_messages_total") > 0.0));
    second.stop().await;
    assert_eq!(centre.finished(&centre.send(&body)).await["states"], json!({ "executed": 12 }));
    assert!(sites.iter().all(|site| site.calls().len() == 2));
}

async fn kills_run_nothing_twice_or_late(backend: Backend) {
    let _shared = crate::SERVERS.read().await;
    let mut centre = Centre::on(backend).await;
    centre.pipeline.servers.run(&["start", "mosquitto"]);
    let drill = kill_drill(&mut centre, 1).await;
    assert_eq!([drill.twice, drill.late, drill.disordered, drill.untrue], [0; 4], "{drill:?}");
    assert!(drill.states["executed"] > 10, "{drill:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn kills_in_standalone_run_nothing_twice_or_late() {
    kills_run_nothing_twice_or_late(Backend::Standalone).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn kills_in_a_cluster_run_nothing_twice_or_late() {
    kills_run_nothing_twice_or_late(Backend::Cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn result_of_a_sole_attempt_that_comes_while_no_dispatcher_runs_is_not_forgotten() {
    let _shared = crate::SERVERS.read().await;
    let mut centre = Centre::on(Backend::Cluster).await;
    let key: Key = centre.key("valve").parse().unwrap();
    let options = ClientOptions::passing(centre.pipeline.url().parse().unwrap(), "test");
    let mut device = Publisher::connect(ClientOptions { client_id: "valve".into(), ..options }, 1).await.unwrap();
    let mut say = async |head: String| {
        let signature = u128::from_be_bytes(key.sign("reply", head.clone().into())[head.len()..].try_into().unwrap());
        device.publish("gapless/uplink/valve/reply", format!(r#"{head},"signature":"{signature:032x}"}}"#)).await;
        device.flush().await;
    };
    let id = centre.send(&json!({ "name": "set", "devices": ["valve"], "ttl": "5m" }));
    say(r#"{"dedup":false"#.into()).await;
    until("it is sent", async || centre.status(&id).filter(|status| status["states"]["sent"] == 1)).await;
    centre.dispatcher().stop().await;
    say(format!(r#"{{"id":"{id}","state":"executed""#)).await;
    centre.dispatcher().restart();
    assert_eq!(centre.finished(&id).await["outcome"], "succeeded");
}
