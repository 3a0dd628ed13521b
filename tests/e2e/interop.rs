//! Other people's clients read what we write, and we read what they write.

use std::process::Command;

use gapless_tests::{Backend, Finished, Pipeline, publish, root, run, tool};
use serde_json::{Value, json};

use crate::{SERVERS, kafka};

const NOON: i64 = 1_772_366_400_000_000_000;
const PAYLOAD: &str = r#"{"collected_at":"2026-03-01T12:00:00.000000007Z","quality":{"rpm":"uncertain"},
    "values":{"rpm":14.2,"braking":false,"mode":"Süd","pulses":18446744073709551615}}"#;

fn python(script: &str, arguments: &[&str], input: &str) -> Finished {
    run(Command::new(tool("python/bin/python")).arg(root().join("tests/clients").join(script)).args(arguments), input)
        .exited(0)
}

/// This registry's in-memory database times out when two schemas are added at once, and keeps half of one.
static REGISTRY: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

fn with_registry() -> (Pipeline, String) {
    let pipeline = Pipeline::new(Backend::Cluster);
    pipeline.servers.run(&["start", "registry"]);
    let registry = pipeline.servers.registry();
    pipeline.configure(&format!("kafka.registry = '{registry}'"));
    (pipeline, registry)
}

/// Writes one record in our schema as `change` leaves it.
fn write_avro(pipeline: &Pipeline, change: impl Fn(&mut Vec<Value>), record: Value) {
    let mut schema: Value =
        serde_json::from_slice(&std::fs::read(root().join("schemas/reading.avsc")).unwrap()).unwrap();
    change(schema["fields"].as_array_mut().unwrap());
    let arguments =
        ["write", &pipeline.servers.kafka(), &pipeline.name, &pipeline.servers.registry(), &schema.to_string()];
    python("avro_client.py", &arguments, &record.to_string());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn standard_avro_client_and_cqlsh_read_our_records_with_and_without_a_registry() {
    let _turn = (SERVERS.read().await, REGISTRY.lock().await);
    for (pipeline, registry) in [with_registry(), (Pipeline::new(Backend::Cluster), String::new())] {
        let _bridge = pipeline.intake(&[]).await;
        // The consumer is never told of the registry.
        pipeline.configure("");
        let _consumer = pipeline.consumer().await;
        publish(&pipeline.url(), [("gapless/readings/wt-07", PAYLOAD)]).await;
        let stored = pipeline.readings("wt-07", 1).await.remove(0);
        let record = python("avro_client.py", &["read", &pipeline.servers.kafka(), &pipeline.name, "1", &registry], "")
            .lines()
            .remove(0);
        let expected = json!({
            "key": "wt-07", "device": "wt-07", "collected_at": NOON + 7, "event_id": stored["event_id"],
            "numbers": {"rpm": 14.2}, "booleans": {"braking": false}, "texts": {"mode": "Süd"},
            "integers": {"pulses": "18446744073709551615"}, "quality": {"rpm": "uncertain"}, "origin": null,
        });
        expected.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&record[field], value, "{field}"));

        let select = format!("SELECT * FROM {}.readings", pipeline.name);
        let mut cqlsh = Command::new(tool("python/bin/cqlsh"));
        let shown =
            run(cqlsh.args(pipeline.cql.split(':')).args(["-e", &select]).env("TZ", "UTC"), "").exited(0).stdout;
        for cell in
            ["wt-07", "2026-03-01 12:00:00", "{'rpm': 14.2}", "{'pulses': 18446744073709551615}", "{'mode': 'Süd'}"]
        {
            assert!(shown.contains(cell), "{cell} is not in {shown}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn records_in_our_own_an_older_and_a_newer_schema_are_stored() {
    let _turn = (SERVERS.read().await, REGISTRY.lock().await);
    let (pipeline, _) = with_registry();
    let _processes = pipeline.start(&[]).await;
    let record =
        |second: i64| json!({"device": "py", "collected_at": NOON + second * 1_000_000_000, "numbers": {"n": second}});
    let mut whole = record(0);
    whole["event_id"] = "".into();
    write_avro(&pipeline, |fields| fields.last_mut().unwrap()["type"] = "string".into(), whole);
    write_avro(&pipeline, |fields| fields.truncate(4), record(1));
    let newer = |fields: &mut Vec<Value>| {
        fields.pop();
        fields.insert(1, json!({"name": "site", "type": "string", "default": "north"}));
    };
    write_avro(&pipeline, newer, record(2));
    // The same reading over MQTT is the same row.
    publish(&pipeline.url(), [("gapless/readings/py", r#"{"collected_at":"2026-03-01T12:00:01Z","values":{"n":1}}"#)])
        .await;
    kafka::until_committed(&pipeline).await;
    assert_eq!(pipeline.lines(&["quarantine", "list"], 0).await, [] as [Value; 0]);
    let values: Vec<_> =
        pipeline.readings("py", 3).await.iter().map(|reading| reading["values"]["n"].clone()).collect();
    assert_eq!(values, [0, 1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn records_that_are_not_ours_go_to_quarantine_and_block_nothing() {
    let _turn = (SERVERS.read().await, REGISTRY.lock().await);
    let (pipeline, _) = with_registry();
    let _processes = pipeline.start(&[]).await;
    let values: [Option<&[u8]>; 4] = [Some(b"{\"rpm\":1}"), None, Some(b"\0\x7f\0\0\0unknown id"), Some(&[0xFE; 9])];
    for value in values {
        kafka::produce(&pipeline, "wt-07", value).await;
    }
    write_avro(&pipeline, |fields| fields.truncate(1), json!({"device": "wt-07"}));
    let in_millis = json!({"device": "wt-07", "collected_at": NOON / 1_000_000, "numbers": {"n": 1}});
    write_avro(&pipeline, |fields| fields.truncate(4), in_millis);
    publish(&pipeline.url(), [("gapless/readings/wt-07", PAYLOAD)]).await;
    assert_eq!(pipeline.readings("wt-07", 1).await.len(), 1);
    let items = pipeline.lines(&["quarantine", "list"], 6).await;
    let reasons: Vec<_> = items.iter().map(|item| item["reason"].as_str().unwrap()).collect();
    assert_eq!(reasons, [&["foreign_record"; 5][..], &["time_out_of_range"]].concat());
    assert!(items.iter().any(|item| item["payload"] == r#"{"rpm":1}"#));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn registry_that_is_down_is_a_reason_to_wait() {
    let _turn = (SERVERS.read().await, REGISTRY.lock().await);
    let (pipeline, registry) = with_registry();
    let _bridge = pipeline.intake(&[]).await;
    write_avro(
        &pipeline,
        |fields| fields.truncate(4),
        json!({"device": "py", "collected_at": NOON, "numbers": {"n": 1}}),
    );
    let port = gapless_tests::free_port();
    pipeline.configure(&format!("kafka.registry = 'http://user:hunter2@127.0.0.1:{port}/apis/ccompat/v6'"));
    let consumer = gapless_tests::Process::serve(pipeline.command(&["consumer"]));
    consumer.until_metric(r#"gapless_faults_total{part="registry"}"#, 3).await;

    forward(port, &registry).await;
    pipeline.readings("py", 1).await;
    assert!(pipeline.lines(&["quarantine", "list"], 0).await.is_empty());
    assert!(!consumer.log().contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python's clients"]
async fn paho_publishes_at_each_qos_on_each_version() {
    let pipeline = Pipeline::new(Backend::Standalone);
    let _standalone = pipeline.intake(&[]).await;
    python("mqtt_client.py", &[&pipeline.port.to_string()], "");
    let values: Vec<_> = pipeline.readings("paho", 6).await.iter().map(|reading| reading["values"].clone()).collect();
    let expected: Vec<_> =
        [4, 5].iter().flat_map(|version| (0..3).map(move |qos| json!({"version": version, "qos": qos}))).collect();
    assert_eq!(values, expected);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn partition_that_is_stuck_holds_up_no_other_and_then_catches_up() {
    let _shared = SERVERS.read().await;
    let (pipeline, port) = (Pipeline::new(Backend::Cluster), gapless_tests::free_port());
    let _bridge = pipeline.intake(&[]).await;
    pipeline.configure(&format!("kafka.registry = 'http://127.0.0.1:{port}/apis/ccompat/v6'"));
    let consumer = pipeline.consumer().await;
    kafka::produce(&pipeline, "stuck", Some(b"\0\x7f\0\0\0needs the registry")).await;
    let large = |second| {
        format!(r#"{{"collected_at":{},"values":{{"text":"{}"}}}}"#, 1_772_366_400 + second, "x".repeat(50_000))
    };
    publish(&pipeline.url(), (0..300).map(|second| ("gapless/readings/stuck", large(second)))).await;
    publish(&pipeline.url(), [("gapless/readings/wt-07", PAYLOAD)]).await;
    pipeline.readings("wt-07", 1).await;
    assert!(pipeline.readings("stuck", 0).await.is_empty());
    assert!(consumer.get("/readyz").unwrap().1.contains("registry"));

    pipeline.servers.run(&["start", "registry"]);
    forward(port, &pipeline.servers.registry()).await;
    assert_eq!(pipeline.readings("stuck", 300).await.len(), 300);
}

/// From now on, the port leads to the registry.
async fn forward(port: u16, registry: &str) {
    let real = registry.split('/').nth(2).unwrap().to_owned();
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            tokio::io::copy_bidirectional(&mut near, &mut tokio::net::TcpStream::connect(&real).await.unwrap())
                .await
                .ok();
        }
    });
}
