//! Gaps in real files, none after crashes, and an outage as one alert.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc,
    time::Duration,
};

use gapless_model::Timestamp;
use gapless_tests::{Api, Backend, FlakyLink, Gateway, Pipeline, shared, until};
use serde_json::{Value, json};

use super::line;
use crate::{SERVERS, kafka, on_both_backends};

on_both_backends!(real_files_have_exactly_their_known_gaps_and_conflicts);

async fn real_files_have_exactly_their_known_gaps_and_conflicts(backend: Backend) {
    let Some(data) = shared("data") else { return };
    let pipeline = Pipeline::new(backend);
    let processes = pipeline.start(&[]).await;
    let names = [
        "campbell-toa5-weather.dat",
        "hobo-u23-temperature-rh.csv",
        "la-haute-borne-scada.csv",
        "nab-machine-temperature.csv",
        "skab-anomaly-free.csv",
    ];
    let files = names.map(|name| data.join(name).display().to_string());
    let files: Vec<_> = files.iter().map(String::as_str).collect();
    pipeline.run(&[&["import", "--timezone", "UTC", "--broker", &pipeline.url()], &files[..]].concat()).exited(0);

    let gap = |from, to, missing| json!({"device": "31346", "kind": "time", "from": from, "to": to, "missing": missing, "cause": "device_silent", "gateway": null, "open": false});
    let known = [
        gap("2022-05-20T07:20:00Z", "2022-05-20T11:20:00Z", 23),
        gap("2022-06-16T16:50:00Z", "2022-06-17T07:00:00Z", 84),
    ];
    assert_eq!(pipeline.run(&["gaps", "--json"]).exited(1).lines(), known, "at once, and with no console on Kafka");

    let (_console, api) = pipeline.console(&processes).await;
    let summed = |overview: &Value| {
        overview["devices"] == 8 && overview["stages"].as_array().unwrap().iter().all(|stage| stage["backlog"] == 0)
    };
    api.until("/overview", "that all is checked", summed).await;
    assert_eq!(api.get("/gaps?from=2000-01-01")["gaps"], json!([known[1], known[0]]));
    assert_eq!(pipeline.run(&["gaps", "--json"]).exited(1).lines(), known);
    pipeline.run(&["gaps", "skab-anomaly-free", "R80790"]).exited(0);
    let months = api.get("/completeness?search=31346&from=2022-05-01&to=2022-07-01");
    assert_eq!(
        [&months["rows"][0]["stored"], &months["rows"][0]["missing"], &months["rows"][0]["checked_by"]],
        [&json!(4600), &json!(107), &json!("time")]
    );

    let conflicts = pipeline.run(&["gaps", "--conflicts", "--json"]).exited(1).lines();
    let times: Vec<_> = conflicts.iter().map(|conflict| conflict["collected_at"].as_str().unwrap()).collect();
    assert_eq!(times, (0..12).map(|step| format!("2014-01-07T02:{:02}:00Z", 5 * step)).collect::<Vec<_>>());
    assert_eq!(api.get("/conflicts?device=nab-machine-temperature")["conflicts"], json!(conflicts));
    pipeline.run(&["reconcile", "--timezone", "UTC", files[0], files[3]]).exited(0);
}

/// Gives the gateway a reading for each device every 100 ms by the clock, for as long as it is awaited.
async fn keep_collecting(gateway: &Gateway, collected: &mut usize, next: &mut Timestamp) {
    loop {
        while *next <= Timestamp::now() {
            // They are counted first, since dropping this future does not withdraw a write.
            let lines = ["a", "b", "c", "d", "e"].map(|device| line(device, *next, 1.0));
            (*collected, *next) = (*collected + lines.len(), next.plus(Duration::from_millis(100)));
            gateway.write(lines).await;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn consumer_kills_and_rebalances_open_no_false_gap() {
    let _shared = SERVERS.read().await;
    let pipeline = Pipeline::new(Backend::Cluster);
    pipeline.configure("kafka.properties.'session.timeout.ms' = 6000");
    let mut processes = pipeline.start(&[]).await;
    let ((console, api), gateway) =
        (pipeline.console(&processes).await, Gateway::start(&pipeline, "north", &pipeline.url()));
    let (mut collected, mut next) = (0, Timestamp::now().floor(Duration::from_secs(1)));
    let stored = "gapless_readings_stored_total";
    let faults = async {
        processes[1].until_metric(stored, 50).await;
        processes[1].kill();
        // With no consumer, the lag shows and the devices are not blamed.
        until("the lag has grown", async || {
            (console.as_ref()?.metric("gapless_kafka_lag_records") > 100.0).then_some(())
        })
        .await;
        processes[1].restart();
        processes.push(pipeline.consumer().await);
        until("both have work", async || {
            processes[1..].iter().all(|p| p.metric("gapless_consumer_partitions") > 0.0).then_some(())
        })
        .await;
        processes[2].kill();
        let killed_at = json!(Timestamp::now().plus(Duration::from_secs(1)).floor(Duration::from_secs(1)));
        api.until("/overview", "a later check", |overview| overview["checked_at"].as_str() > killed_at.as_str()).await;
    };
    let watching = async {
        loop {
            let gaps = api.get("/gaps");
            assert!(gaps["gaps"].as_array().unwrap().iter().all(|gap| gap["cause"] == "waiting"), "{gaps}");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::select! { () = faults => {}, () = watching => {}, () = keep_collecting(&gateway, &mut collected, &mut next) => {} }
    gateway.assert_closed(collected, 0).await;
    kafka::until_committed(&pipeline).await;
    let end = next.minus(Duration::from_millis(100)).to_string();
    assert_eq!(pipeline.run(&["gaps", "--json", "--to", &end]).exited(0).lines(), [] as [Value; 0]);
    api.until("/overview", "every reading", |overview| overview["stored"] == collected).await;
    assert_eq!(api.get(&format!("/gaps?to={end}"))["total"], 0);
}

/// A webhook that fails its first request, and passes on the bodies of the rest.
fn webhook() -> (String, mpsc::Receiver<Value>) {
    let (listener, (bodies, posted)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/hunter2", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> = (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let body: Value = serde_json::from_reader((&mut stream).take(length.unwrap())).unwrap();
            let status = if number == 0 { 503 } else { bodies.send(body).map_or(500, |()| 200) };
            write!(stream.get_mut(), "HTTP/1.1 {status} x\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
        }
    });
    (url, posted)
}

#[tokio::test(flavor = "multi_thread")]
async fn gateways_outage_is_one_alert_that_fires_and_resolves() {
    let (pipeline, (url, posted)) = (Pipeline::new(Backend::Standalone), webhook());
    pipeline.configure(&format!("console.webhook = '{url}'"));
    let (standalone, link) = (pipeline.intake(&[]).await, FlakyLink::to(&pipeline.url()));
    let (api, up, gateway) =
        (Api::of(&standalone), link.up(&[]).await, Gateway::start(&pipeline, "north", &link.url()));
    let (mut collected, mut next) = (0, Timestamp::now());
    let outage = async {
        // Only a gateway that has told of its devices promises its next heartbeat soon.
        api.until("/gateway?gateway=north", "readings", |gateway| gateway["collected"].as_u64() > Some(0)).await;
        drop(up);
        let fired = until("an alert is posted", async || posted.try_recv().ok()).await;
        assert_eq!(
            [&fired["status"], &fired["alert"], &fired["gateway"], &fired["devices"]],
            [&json!("firing"), &json!("gateway_silent"), &json!("north"), &json!(5)]
        );
        let overview = api.get("/overview");
        assert_eq!(
            (&overview["devices_with_gaps"], &overview["by_cause"]["gateway_offline"]),
            (&json!(5), &overview["missing"])
        );
        assert_eq!(standalone.metric("gapless_alerts"), 1.0);

        let _up = link.up(&[]).await;
        let resolved = until("its end is posted", async || posted.try_recv().ok()).await;
        assert_eq!([&resolved["status"], &resolved["alert"]], ["resolved", "gateway_silent"]);
        api.until("/overview", "no gap", |overview| overview["missing"] == 0).await;
    };
    tokio::select! { () = outage => {}, () = keep_collecting(&gateway, &mut collected, &mut next) => {} }
    assert!(posted.try_recv().is_err() && !standalone.log().contains("hunter2"));
    assert_eq!(api.get("/series?device=a&from=5m")["backfilled"].as_array().unwrap().len(), 1);
}
