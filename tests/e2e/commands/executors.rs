use gapless_tests::{
    Backend, Pipeline, Process, binary,
    commands::{Centre, Site},
    free_port, publish, until,
};
use serde_json::json;

use crate::sources::python;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn gateway_of_the_manual_writes_only_the_registers_and_values_that_it_allows() {
    let (centre, port) = (Centre::on(Backend::Standalone).await, free_port().to_string());
    let server = python("modbus_server.py", &[&port]);
    let example =
        include_str!("../../../docs/commands.md").split("```toml\n").nth(2).unwrap().split("```").next().unwrap();
    centre.pipeline.write("edge.toml", &example.replace("10.0.0.7", &format!("127.0.0.1:{port}")));
    centre.pipeline.write("site-a.key", &centre.key("site-a"));
    let mut command = binary("gapless-edge");
    command.args(["run", "--id", "site-a", "--broker", &centre.pipeline.url(), "--spool"]);
    command.arg(centre.pipeline.path("spool")).arg("--config").arg(centre.pipeline.path("edge.toml"));
    let _edge = Process::serve(command).ready().await;
    for (name, arguments, state, detail) in [
        ("write", json!({ "limit_kw": 12.5, "volts": 1 }), "failed", "`volts` is not writable"),
        ("write", json!({ "limit_kw": 50.5 }), "failed", "from 0 to 50"),
        ("write", json!({ "running": 1 }), "failed", "true or false"),
        ("erase", json!({}), "failed", "allows no"),
        ("write", json!({ "limit_kw": 12.5, "running": false }), "executed", ""),
    ] {
        let id =
            centre.send(&json!({ "name": name, "arguments": arguments, "gateway": "site-a", "devices": ["pump-7"] }));
        let life = centre.finished(&id).await["lives"][0].take();
        assert!(life["state"] == state && life["detail"].as_str().unwrap().contains(detail), "{life}");
    }
    let written = json!({ "limit_kw": 12.5, "running": false, "volts": 230.1 });
    let polled = async || centre.pipeline.readings("pump-7", 1).await.pop().filter(|last| last["values"] == written);
    until("the values are read back", polled).await;
    let is_write =
        |line: &&str| ["function 5 ", "function 6 ", "function 16 "].iter().any(|code| line.starts_with(code));
    assert_eq!(server.log().lines().filter(is_write).count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn plain_device_takes_part_on_the_listener() {
    let centre = Centre::on(Backend::Standalone).await;
    let id = centre.send(&json!({ "name": "dim", "arguments": { "to": "½" }, "devices": ["lamp"] }));
    let device = lamp(&centre, &centre.pipeline.url());
    assert_eq!(centre.finished(&id).await["states"], json!({ "executed": 1 }));
    assert_eq!(device.log(), "ran dim {\"to\": \"\\u00bd\"}\n");
}

fn lamp(centre: &Centre, broker: &str) -> Process {
    centre.pipeline.write("lamp.key", &centre.key("lamp"));
    let key = centre.pipeline.path("lamp.key");
    python("command_device.py", &[broker.rsplit(':').next().unwrap(), "lamp", key.to_str().unwrap()])
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn through_an_open_broker_and_two_bridges_commands_run_once_and_only_signed_messages_count() {
    // Alone, since every bridge on a broker hears every gateway.
    let _alone = crate::SERVERS.write().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    let broker = crate::brokers::start(&pipeline, "mosquitto");
    let (second_id, intake) = (format!("{}-2", pipeline.name), ["--broker", &broker, "--subscribe", "none"]);
    let _second = pipeline.intake(&[&intake[..], &["--client-id", &second_id]].concat()).await;
    let mut centre = Centre::start(pipeline, &intake).await;
    let (device, site) = (lamp(&centre, &broker), Site::start(&centre, "site", &broker).await);
    let to_both = json!({ "name": "dim", "devices": ["lamp"], "gateways": { "site": ["valve"] } });
    assert_eq!(centre.finished(&centre.send(&to_both)).await["states"], json!({ "executed": 2 }));

    device.signal("STOP");
    let id = centre.send(&json!({ "name": "dim", "devices": ["lamp"] }));
    until("it is sent", async || centre.status(&id).filter(|status| status["states"]["sent"] == 1)).await;
    let unsigned = json!({ "id": id, "name": "burn", "state": "failed", "signature": "0".repeat(32) }).to_string();
    let topics = ["gapless/uplink/lamp/reply", "gapless/downlink/lamp/command", "gapless/downlink/site/command"];
    publish(&broker, topics.map(|topic| (topic, unsigned.clone()))).await;
    centre.dispatcher().until_metric("gapless_command_refused_messages_total", 1).await;
    device.signal("CONT");
    assert_eq!(centre.finished(&id).await["states"], json!({ "executed": 1 }));
    until("the device has refused it", async || device.log().contains("forged").then_some(())).await;
    assert_eq!((device.log().matches("ran ").count(), site.calls().len()), (2, 1));
}
