//! The dashboards and the alert rules, in a real Prometheus.

use std::collections::BTreeSet;

use gapless_tests::{
    Backend, Gateway, Load, PATIENCE, Pipeline, Process,
    commands::{Centre, DeafLink, Site},
    free_port, gapless, publish, root, run, until,
};
use serde_json::{Value, json};

use super::{own_broker, program};
use crate::{SERVERS, kafka};

fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

/// The words that follow each `before`.
fn words_after(text: &str, before: &str) -> BTreeSet<String> {
    let word = |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    text.split(before).skip(1).map(word).collect()
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_clears_and_links_to_its_runbook() {
    let (rules, runbooks) = (read("helm/alerts/rules.yaml"), read("docs/runbooks.md"));
    let alerts = words_after(&rules, "- alert: ");
    assert_eq!(alerts, words_after(&read("helm/alerts/tests.yaml"), "alertname=\""));
    assert_eq!(alerts, words_after(&runbooks, "\n### "));
    for rule in rules.split("- alert: ").skip(1) {
        let link = format!("runbook_url: docs/runbooks.md#{}\n", rule.lines().next().unwrap().to_lowercase());
        assert!(rule.contains(&link), "{rule}");
    }
    let Some(mut promtool) = program("prometheus", "promtool") else { return };
    run(promtool.args(["test", "rules", "helm/alerts/tests.yaml"]), "").exited(0);
}

struct Prometheus {
    _process: Process,
    port: u16,
}

impl Prometheus {
    fn start(pipeline: &Pipeline, targets: &[(&str, &Process)]) -> Option<Self> {
        let target = |(name, process): &(_, &Process)| json!({ "targets": [process.url().replace("http://", "")], "labels": { "component": name } });
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [root().join("helm/alerts/rules.yaml")],
            "scrape_configs": [{ "job_name": "gapless", "static_configs": targets.iter().map(target).collect::<Vec<_>>() }],
        });
        pipeline.write("prometheus.yml", &config.to_string());
        let (mut command, port) = (program("prometheus", "prometheus")?, free_port());
        command.current_dir(pipeline.path("")).arg(format!("--web.listen-address=127.0.0.1:{port}"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
        Some(Self { _process: Process::start(command, port), port })
    }

    /// `None` while it starts. A query that it cannot parse fails the test.
    fn has_data(&self, query: &str) -> Option<()> {
        let request = ureq::get(format!("http://127.0.0.1:{}/api/v1/query", self.port)).query("query", query);
        let config = request.config().proxy(None).http_status_as_error(false).timeout_global(Some(PATIENCE));
        let answer: Value = config.build().call().ok()?.body_mut().read_json().ok()?;
        assert_ne!(answer["errorType"], "bad_data", "{query}: {answer}");
        answer["data"]["result"].get(0).map(drop)
    }

    async fn until_data(&self, query: &str) {
        until(&format!("{query} has data"), async || self.has_data(query)).await;
    }
}

/// What the dashboards ask for, and then each metric that a rule reads: those of commands, or the rest.
fn queries(of_commands: bool) -> Vec<String> {
    let mut queries = vec![];
    for file in std::fs::read_dir(root().join("helm/dashboards")).unwrap() {
        let dashboard: Value = serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        for panel in dashboard["panels"].as_array().unwrap() {
            let targets = panel["targets"].as_array().unwrap().iter().map(|target| target["expr"].as_str().unwrap());
            queries.extend(targets.map(|query| query.replace("$job", "gapless").replace("$__rate_interval", "5m")));
        }
    }
    queries
        .extend(words_after(&read("helm/alerts/rules.yaml"), "gapless_").iter().map(|name| format!("gapless_{name}")));
    queries.retain(|query| of_commands == (query.contains("gapless_command") || query.contains("gapless_dispatcher")));
    queries
}

async fn bridge_with_a_broken_renewal(pipeline: &Pipeline) -> Process {
    for words in ["authority", "server 127.0.0.1 --out tls"] {
        let mut command = gapless(&["credentials"]);
        run(command.args(words.split(' ')).args(["--authority", "ca"]).current_dir(pipeline.path("")), "").exited(0);
    }
    let mut command =
        gapless(&["bridge", "--mqtt", "0", "--kafka", &pipeline.servers.kafka(), "--topic", &pipeline.name]);
    command.env("GAPLESS_LISTENER_SECRETS", pipeline.path("tls"));
    let bridge = Process::serve(command).ready().await;
    pipeline.write("tls/tls.crt", "cut short");
    bridge
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn every_dashboard_query_has_data_and_lag_alerts_with_no_consumer_alive() {
    let _shared = SERVERS.read().await;
    let (pipeline, (broker, url)) = (Pipeline::new(Backend::Cluster), own_broker(3, true));
    pipeline.configure("mqtt.shard = [{ name = 'all', subscribe = ['#'] }]");
    let bridge = pipeline.intake(&["--broker", &url, "--mqtt", &pipeline.port.to_string()]).await;
    let (mut consumer, mut console) = (pipeline.consumer().await, pipeline.command(&["console"]));
    console.env("GAPLESS_WEBHOOK", format!("{}/no-such-page", bridge.url()));
    let (console, with_tls) = (Process::serve(console).ready().await, bridge_with_a_broken_renewal(&pipeline).await);
    let targets = [("bridge", &bridge), ("bridge", &with_tls), ("consumer", &consumer), ("console", &console)];
    let Some(prometheus) = Prometheus::start(&pipeline, &targets) else { return };

    // Some metrics appear only once their trouble has happened.
    let (load, gateway) = (Load { devices: 4, readings: 400 }, Gateway::start(&pipeline, "north", &pipeline.url()));
    gateway.collect(load, 0..load.readings).await;
    gateway.assert_closed(load.readings, 0).await;
    bridge.until_metric("gapless_shard_subscribed", 1).await;
    prometheus.until_data("gapless_broker_dropped_messages_total").await;
    broker.0.run(&["kill", "mosquitto"]);
    pipeline.lines(&["gateways"], 1).await;
    pipeline.run(&["reconcile", "--url", &console.url()]).exited(0);
    consumer.stop().await;
    publish(&pipeline.url(), load.messages()).await;
    prometheus.until_data("sum(gapless_kafka_lag_records) >= 400 and sum(gapless_kafka_lag_seconds) > 0").await;
    prometheus.until_data("ALERTS{alertname='GaplessNoConsumer'}").await;
    kafka::delete_records(&pipeline).await;
    consumer.restart();
    publish(&pipeline.url(), load.messages().chain([("gapless/readings/bad".into(), "{".into())])).await;
    publish(&pipeline.url(), Load { readings: 800, ..load }.messages()).await;

    for query in queries(false) {
        prometheus.until_data(&query).await;
    }
    prometheus.until_data("ALERTS{alertname='GaplessRecordsLost', alertstate='firing'}").await;
    for alert in words_after(&read("helm/alerts/rules.yaml"), "alert=\"") {
        prometheus.until_data(&format!("gapless_alerts{{alert='{alert}'}}")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn every_query_about_commands_has_data() {
    let _shared = SERVERS.read().await;
    let centre = Centre::on(Backend::Cluster).await;
    let (console, dispatcher) = (&centre.processes[2], &centre.processes[3]);
    let Some(prometheus) = Prometheus::start(&centre.pipeline, &[("console", console), ("dispatcher", dispatcher)])
    else {
        return;
    };
    let link = DeafLink::to(centre.pipeline.port).await;
    let _site = Site::start(&centre, "site", &link.url).await;
    let command = json!({ "name": "set", "gateway": "site", "devices": ["valve"] });
    centre.finished(&centre.send(&command)).await;
    link.set_deaf(true);
    centre.send(&command);
    dispatcher.until_metric("gapless_command_retransmissions_total", 1).await;
    link.set_deaf(false);
    for query in queries(true) {
        prometheus.until_data(&query).await;
    }
}
