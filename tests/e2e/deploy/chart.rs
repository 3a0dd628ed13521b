//! The chart, on a real API server. No container runs: each pod's command runs as a plain process.

use std::process::Command;

use gapless_model::Timestamp;
use gapless_tests::{Api, Backend, Load, Pipeline, Process, binary, publish, run, until};
use serde_json::{Value, json};

use super::{
    examples,
    kubernetes::{Kubernetes, Pod, each, path, text},
    own_broker, program,
};
use crate::SERVERS;

const EXAMPLES: &str = "-f helm/examples/strimzi.yaml -f helm/examples/scylla-operator.yaml
    -f helm/examples/scylla-datacenters.yaml -f helm/examples/subscriber.yaml";
const SWITCHES: &str = "--set bridge.enabled=true,bridge.autoscaling.enabled=true,consumer.autoscaling.enabled=true
    --set monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboards=true,console.webhook.secret=hook
    --set dispatcher.enabled=true --set monitoring.docsUrl=https://docs.example/,networkPolicy.egress[0].ports[0].port=9093,register.configMap=devices";

#[test]
#[ignore = "needs helm"]
fn chart_lints_and_names_each_mistake_in_its_values() {
    let helm = |line: String| program("kubernetes", "helm").map(|mut helm| run(helm.args(line.split_whitespace()), ""));
    let Some(linted) = helm("lint --strict helm".into()) else { return };
    linted.exited(0);
    helm(format!("lint --strict helm {EXAMPLES} {SWITCHES}")).unwrap().exited(0);
    let versions = helm("show chart helm".into()).unwrap().stdout;
    assert_eq!(versions.matches(&format!("ersion: {}\n", env!("CARGO_PKG_VERSION"))).count(), 2, "{versions}");
    for (mistake, cause) in [
        ("consumer.replica=3", "replica"),
        ("kafka.secrets.password=hunter2", "/kafka/secrets/password"),
        ("kafka.properties.sasl\\.password=hunter2", "sasl.password"),
        ("registry.url=https://user:hunter2@registry", "/registry/url"),
        ("scylla.consistency=one", "/scylla/consistency"),
        ("subscriber.enabled=true", "give subscriber.broker"),
        ("subscriber.enabled=true,subscriber.broker=mqtt://b,subscriber.replicas=2", "more shards"),
    ] {
        let refusal = helm(format!("template helm --set {mistake}")).unwrap().exited(1).stderr;
        assert!(refusal.contains(cause), "{mistake}: {refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn chart_is_accepted_at_the_restricted_level_and_its_commands_carry_data() {
    let _shared = SERVERS.read().await;
    let Some(cluster) = Kubernetes::start().await else { return };
    everything_is_accepted(&cluster);

    let (pipeline, (_broker, url)) = (Pipeline::new(Backend::Cluster), own_broker(4, true));
    let (name, load) = (&pipeline.name, Load { devices: 3, readings: 300 });
    let shard = |device| json!({ "name": load.device(device), "subscribe": [load.message(device).0] });
    let here = json!({
        "kafka": { "hosts": [pipeline.servers.kafka()], "topic": name, "group": name, "properties": { "linger.ms": 5 } },
        "scylla": { "hosts": [pipeline.cql], "keyspace": name },
        "dispatcher": { "enabled": true },
        "console": { "tokens": [{ "name": "admin", "role": "commander", "secret": "gapless-tokens" }] },
        "migration": { "nodes": 1 },
        "subscriber": { "enabled": true, "replicas": 2, "broker": url, "shards": [shard(0), shard(1), shard(2)] },
    });
    pipeline.write("values.yaml", &examples("kubernetes.md", "yaml")[0]);
    pipeline.write("here.json", &here.to_string());
    std::os::unix::fs::symlink(gapless_tests::root().join("helm"), pipeline.path("helm")).unwrap();
    let [secrets, install, check] = &examples("kubernetes.md", "sh")[..] else { panic!("the page has changed") };
    let shell = |script: &str| cluster.shell(&script.replace("mqtt.example", "127.0.0.1"), &pipeline.path(""));
    run(&mut shell(secrets), "").exited(0);
    run(&mut shell("openssl rand -hex 32 >commands.key; kubectl create secret generic gapless-commands --from-file commands.key"), "").exited(0);
    let install = install.replace("values.yaml", "values.yaml --values here.json");
    assert!(with_hook(&cluster, shell(&install), "migrate").await.is_empty());

    let mut started = vec![];
    for component in ["bridge", "consumer", "console", "subscriber-0", "subscriber-1"] {
        started.push(start(&cluster, component).await);
    }
    let mut edge = binary("gapless-edge");
    edge.args(["run", "--stdin", "--id", "north", "--spool", "spool", "--secrets", "north"])
        .current_dir(pipeline.path(""));
    edge.arg(format!("--broker=mqtts://127.0.0.1:{}", started[0].1["mqtt"]));
    let (_edge, mut input) = Process::serve_with_input(edge);
    for (_, line) in load.messages().take(100) {
        std::io::Write::write_all(&mut input, &[&line[..], b"\n"].concat()).unwrap();
    }
    publish(&url, load.messages().skip(100).take(100)).await;

    let before = ["bridge", "consumer"].map(|component| template(&cluster, component));
    let upgrade = "upgrade gapless helm --reuse-values --set subscriber.replicas=1,scylla.consistency=all";
    assert!(with_hook(&cluster, cluster.helm(upgrade), "migrate").await.is_empty());
    assert_eq!(before[0], template(&cluster, "bridge"), "a pod whose settings are the same is left alone");
    assert_ne!(before[1], template(&cluster, "consumer"), "a pod whose settings have changed is replaced");
    assert_eq!(cluster.get(&path("apps/v1", "deployments/gapless-subscriber-1")), None);
    started.truncate(3);
    publish(&url, load.messages().skip(200)).await;
    let _subscriber = start(&cluster, "subscriber-0").await;
    pipeline.assert_holds(load).await;

    let (stranger, token) = (Api::of(&started[2].0), std::fs::read_to_string(pipeline.path("admin")).unwrap());
    assert_eq!(stranger.call("/latest?device=wt-00", None).0, 401);
    let admin = stranger.with("authorization", &format!("Bearer {}", token.trim()));
    assert_eq!(admin.get("/latest?device=wt-00")["collected_at"], load.time(297).to_string());

    let (dispatcher, _) = start(&cluster, "dispatcher").await;
    let send = format!("gapless command send open --device valve --ttl 1s --wait --url {}", admin.url);
    run(shell(&send).env("GAPLESS_TOKEN", token.trim()), "").exited(1);
    dispatcher.until_metric("gapless_commands_finished_total{state=\"expired\"}", 1).await;

    let failures = with_hook(&cluster, shell(check), "doctor").await;
    assert!(failures.iter().any(|line| line.contains("replication")), "one node is too few: {failures:?}");
    assert!(failures.iter().all(|line| line.contains("replica")), "{failures:?}");
}

/// Every example and every switch at once, and then it is removed again.
fn everything_is_accepted(cluster: &Kubernetes) {
    let installed = run(&mut cluster.helm(&format!("install all helm --no-hooks {EXAMPLES} {SWITCHES}")), "").exited(0);
    assert!(!installed.stderr.contains("arning"), "{}", installed.stderr);
    let deployments = cluster.get(&path("apps/v1", "deployments")).unwrap();
    let templates: Vec<_> = each(&deployments["items"]).map(|deployment| &deployment["spec"]["template"]).collect();
    assert_eq!(templates.len(), 6);
    for template in &templates {
        cluster.admits(template).unwrap();
        let mut as_root = Value::clone(template);
        as_root["spec"]["securityContext"]["runAsUser"] = 0.into();
        assert!(cluster.admits(&as_root).unwrap_err().contains("violates PodSecurity"));
    }
    for service in each(&cluster.get(&path("", "services")).unwrap()["items"]) {
        let (selector, port) = (service["spec"]["selector"].as_object().unwrap(), &service["spec"]["ports"][0]);
        let serves = |template: &&Value| {
            selector.iter().all(|(label, value)| template["metadata"]["labels"][label] == *value)
                && each(&template["spec"]["containers"][0]["ports"]).any(|own| own["name"] == port["targetPort"])
        };
        assert!(templates.iter().any(serves), "nothing is behind {service}");
    }
    let monitoring =
        |plural| cluster.get(&path("monitoring.coreos.com/v1", plural)).unwrap()["items"][0]["spec"].take();
    let job = format!("job={}", monitoring("servicemonitors")["endpoints"][0]["relabelings"][0]["replacement"]);
    let rules = monitoring("prometheusrules");
    for rule in each(&rules["groups"]).flat_map(|group| each(&group["rules"])) {
        assert_eq!(text(&rule["expr"]).matches(&job).count(), text(&rule["expr"]).matches("{").count(), "{rule}");
        assert!(text(&rule["annotations"]["runbook_url"]).starts_with("https://docs.example/runbooks.md#"));
    }
    run(&mut cluster.helm("uninstall all"), "").exited(0);
}

fn template(cluster: &Kubernetes, component: &str) -> Value {
    cluster.get(&path("apps/v1", &format!("deployments/gapless-{component}"))).unwrap()["spec"]["template"].take()
}

/// Starts a Deployment's pod, and waits for its own probes.
async fn start(cluster: &Kubernetes, component: &str) -> (Process, std::collections::BTreeMap<String, u16>) {
    let template = template(cluster, component);
    let Pod { command, ports } = cluster.pod(&template);
    let mut process = Process::start(command, ports["http"]);
    for probe in ["livenessProbe", "readinessProbe"] {
        let probe = &template["spec"]["containers"][0][probe]["httpGet"];
        until(&format!("{component} passes {probe}"), async || {
            assert!(process.is_running() && probe["port"] == "http");
            process.get(text(&probe["path"])).filter(|(status, _)| *status == 200)
        })
        .await;
    }
    (process, ports)
}

/// Runs Helm, and the Job that it waits for. Gives the lines in which the Job reported a failure.
async fn with_hook(cluster: &Kubernetes, helm: Command, hook: &str) -> Vec<String> {
    let (mut helm, job) = (Process::start(helm, 0), path("batch/v1", &format!("jobs/gapless-{hook}")));
    let waiting = until("Helm has made its Job", async || {
        assert!(helm.is_running(), "Helm ended early");
        cluster.get(&job).filter(|job| job["status"]["succeeded"].is_null())
    });
    let finished = run(&mut cluster.pod(&waiting.await["spec"]["template"]).command, "");
    let failures: Vec<_> = finished.stdout.lines().filter(|line| line.starts_with("FAIL")).map(String::from).collect();
    finished.exited((!failures.is_empty()).into());
    let now = Timestamp::now().to_string();
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|name| json!({ "type": name, "status": "True" }));
    let status = json!({ "succeeded": 1, "startTime": now, "completionTime": now, "conditions": conditions });
    let patch = format!("patch job gapless-{hook} --subresource status --type merge --patch-file /dev/stdin");
    cluster.kubectl(&patch, &json!({ "status": status })).unwrap();
    assert_eq!(helm.ended().await, Some(0));
    failures
}
