//! Real files and payload shapes, in through MQTT and out through `gapless query`.

use std::{collections::BTreeMap, num::NonZeroU16};

use base64::{Engine, prelude::BASE64_STANDARD};
use gapless_model::Timestamp;
use gapless_mqtt::{Packet, Version};
use gapless_tests::{Backend, Pipeline, publish, shared};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{listener::Device, on_both_backends};

on_both_backends!(
    la_haute_borne_published_twice_comes_out_once_and_in_order,
    awkward_names_and_values_come_back_unchanged,
    conflicts_are_kept_and_shown,
    every_shared_payload_gives_its_readings,
    sparkplug_data_with_unknown_aliases_is_replayed_after_the_rebirth,
);

async fn la_haute_borne_published_twice_comes_out_once_and_in_order(backend: Backend) {
    let Some(path) = shared("data/la-haute-borne-scada.csv") else { return };
    let (pipeline, text) = (Pipeline::new(backend), std::fs::read_to_string(path).unwrap());
    let processes = pipeline.start(&[]).await;
    let rows = text.lines().map(|line| line.split(',').collect_vec()).collect_vec();
    let message = |row: &Vec<&str>| {
        let values = rows[0].iter().zip(row).skip(2).map(|(name, value)| format!(r#""{name}":{value}"#)).join(",");
        (format!("gapless/readings/{}", row[0]), format!(r#"{{"collected_at":"{}","values":{{{values}}}}}"#, row[1]))
    };
    publish(&pipeline.url(), rows[1..].iter().chain(rows[1..].iter().rev()).map(message).collect_vec()).await;
    processes.last().unwrap().until_metric("gapless_duplicates_total", 9999).await;

    let mut power = 0.0;
    for (device, count) in [("R80711", 2500), ("R80721", 2500), ("R80736", 2500), ("R80790", 2499)] {
        let readings = pipeline.readings(device, count).await;
        let times = readings.iter().map(|reading| instant(&reading["collected_at"])).collect_vec();
        let first = instant(&"2014-01-01T00:00:00Z".into());
        assert_eq!(times, (0..count as i64).map(|slot| Timestamp(first.0 + slot * 600_000_000_000)).collect_vec());
        power += readings.iter().map(|reading| reading["values"]["P_avg"].as_f64().unwrap()).sum::<f64>();
    }
    assert_eq!(format!("{power:.6}"), "5303958.209354");
    let devices = pipeline.lines(&["devices"], 0).await;
    assert_eq!((devices.len(), &devices[0]["last"]), (4, &"2014-01-18T08:30:00Z".into()));
    let day = pipeline.lines(&["query", "R80711", "--from", "2014-01-02", "--to", "2014-01-03T01:00+01:00"], 0).await;
    assert_eq!((day.len(), &day[0]["collected_at"]), (144, &"2014-01-02T00:00:00Z".into()));
}

fn instant(text: &Value) -> Timestamp {
    text.as_str().unwrap().parse().unwrap()
}

async fn awkward_names_and_values_come_back_unchanged(backend: Backend) {
    let (pipeline, device) = (Pipeline::new(backend), r#"=Süd/+#'";--"#);
    let _processes = pipeline.start(&[]).await;
    let values = r#"{"+a/#":9007199254740993,"max":18446744073709551615,"min":-9223372036854775808,"nan":NaN,"tiny":5e-324,"up":Infinity,"温度\"":"=1+1\u001b"}"#;
    let payload = format!(
        r#"{{"device":{},"collected_at":"2026-03-01T12:00:00.000000001Z","values":{values},"quality":{{"lost":"bad"}}}}"#,
        json!(device)
    );
    publish(&pipeline.url(), [("gapless/readings", payload)]).await;
    assert_eq!(pipeline.readings(device, 1).await[0]["device"], device);

    let printed = |format| pipeline.run(&["query", device, "--format", format]).exited(0).stdout;
    let expected = values.replace("NaN", r#""NaN""#).replace("Infinity", r#""Infinity""#);
    assert!(
        printed("json").contains(&format!(r#""values":{expected},"quality":{{"lost":"bad"}}"#)),
        "{}",
        printed("json")
    );
    assert_eq!(
        printed("csv"),
        "device,collected_at,'+a/#,lost,lost.quality,max,min,nan,tiny,up,\"温度\"\"\"\n\"'=Süd/+#'\"\";'--\",\
         2026-03-01T12:00:00.000000001Z,9007199254740993,,bad,18446744073709551615,-9223372036854775808,NaN,5e-324,Infinity,'=1+1\u{1b}\n"
    );
    assert!(printed("table").contains("18446744073709551615") && !printed("table").contains('\u{1b}'));
}

async fn conflicts_are_kept_and_shown(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let _processes = pipeline.start(&[]).await;
    let at_noon =
        |values| ("gapless/readings/kiln", format!(r#"{{"collected_at":"2026-03-01T12:00:00Z","values":{values}}}"#));
    publish(&pipeline.url(), [r#"{"t":21}"#, r#"{"t":21.0}"#, r#"{"door":true}"#, r#"{"t":22}"#].map(at_noon)).await;
    let shown =
        pipeline.readings("kiln", 3).await.iter().map(|line| json!([line["values"], line["conflicts"]])).collect_vec();
    assert_eq!(shown, [json!([{"t": 21}, ["t"]]), json!([{"door": true}, null]), json!([{"t": 22}, ["t"]])]);
    assert_eq!(pipeline.lines(&["devices"], 1).await[0]["latest"]["values"], json!({"t": 22}));
}

/// A topic, a payload, and the readings expected of it.
type Sample = (String, Vec<u8>, Vec<Value>);

fn messages_of(preset: &str) -> Option<Vec<Sample>> {
    let file: Value =
        serde_json::from_slice(&std::fs::read(shared(&format!("payloads/{preset}.json"))?).unwrap()).unwrap();
    let message = |message: &Value| {
        let binary = || BASE64_STANDARD.decode(message["payload_base64"].as_str().unwrap()).unwrap();
        let payload = message["payload"].as_str().map_or_else(binary, Into::into);
        (message["topic"].as_str().unwrap().into(), payload, message["expect"].as_array().unwrap().clone())
    };
    Some(file["messages"].as_array().unwrap().iter().map(message).collect())
}

async fn assert_stored(pipeline: &Pipeline, expected: Vec<Value>) {
    let comparable = |time: Option<Timestamp>, values: &Value| {
        let whole = |value: &Value| {
            value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0).map(|n| json!(n as i64))
        };
        let values: BTreeMap<_, _> =
            values.as_object().unwrap().iter().map(|(k, v)| (k, whole(v).unwrap_or(v.clone()))).collect();
        format!("{time:?} {}", json!(values))
    };
    for (device, expected) in expected.iter().into_group_map_by(|reading| reading["device"].as_str().unwrap()) {
        let stored = pipeline.readings(device, expected.len()).await;
        let stored = stored
            .iter()
            .map(|r| comparable(r["time_source"].is_null().then(|| instant(&r["collected_at"])), &r["values"]));
        let expected =
            expected.iter().map(|r| comparable(r["time"].is_string().then(|| instant(&r["time"])), &r["values"]));
        assert_eq!(stored.sorted().collect_vec(), expected.sorted().collect_vec(), "{device}");
    }
}

async fn every_shared_payload_gives_its_readings(backend: Backend) {
    let presets = gapless_decode::Mapping::preset_names().filter(|name| *name != "plain").collect_vec();
    let Some(messages) = presets.iter().map(|preset| messages_of(preset)).collect::<Option<Vec<_>>>() else { return };
    let pipeline = Pipeline::new(backend);
    let device = |preset: &str| if preset == "thingsboard-device" { "device = 'chiller-1'\n" } else { "" };
    pipeline.configure(
        &presets.iter().map(|preset| format!("[[mapping]]\npreset = '{preset}'\n{}", device(preset))).join(""),
    );
    let _processes = pipeline.start(&[]).await;
    let messages = messages.concat();
    publish(&pipeline.url(), messages.iter().map(|(topic, payload, _)| (topic.clone(), payload.clone())).collect_vec())
        .await;
    assert_stored(&pipeline, messages.into_iter().flat_map(|(.., expected)| expected).collect()).await;
    assert!(pipeline.lines(&["quarantine", "list"], 0).await.is_empty());
}

async fn sparkplug_data_with_unknown_aliases_is_replayed_after_the_rebirth(backend: Backend) {
    let Some(messages) = messages_of("sparkplug-b") else { return };
    let pipeline = Pipeline::new(backend);
    pipeline.configure("mapping = [{ preset = 'sparkplug-b' }]");
    let _processes = pipeline.start(&[]).await;
    let packet = |index: usize| {
        let (topic, payload, _) = messages[index].clone();
        Packet::Publish(gapless_mqtt::publish(topic.into(), payload.into(), Some(NonZeroU16::MIN)).into())
    };
    let mut node = Device::connect(&pipeline, Version::V3, "station-3", 0).await;
    assert_eq!(node.subscribe(&["spBv1.0/waterworks/NCMD/station-3"]).await, [true]);
    let Packet::Publish(request) = node.ask(packet(2)).await else { panic!("no rebirth was asked for") };
    assert!(String::from_utf8_lossy(&request.payload).contains("Node Control/Rebirth"));
    assert_eq!(pipeline.lines(&["quarantine", "list"], 1).await[0]["reason"], "unknown_alias");

    node.ask(packet(0)).await;
    assert_stored(&pipeline, [&messages[0].2[..], &messages[2].2].concat()).await;
    pipeline.lines(&["quarantine", "list", "--status", "replayed"], 1).await;
    assert!(pipeline.lines(&["quarantine", "list"], 0).await.is_empty());
}
