//! Starts Bento and Telegraf from the configurations in `tests/peers`, whose `${NAMES}` come from the environment.

use std::{process::Command, time::Duration};

use gapless_tests::{Pipeline, Process, VALUE_NAMES, free_port, root, tool, until};

use crate::stand::Stand;

/// Both collect garbage a quarter as often as Go's default, which trades memory for speed.
const GC_PERCENT: &str = "400";

fn command(program: &str, pipeline: &Pipeline) -> Command {
    let mut command = Command::new(tool(&format!("{program}/{program}")));
    command.current_dir(root().join("tests/peers").join(program)).env("GOGC", GC_PERCENT);
    command.env("NAME", &pipeline.name).env("KAFKA", pipeline.servers.kafka()).env("CQL", &pipeline.cql);
    command
        .env("MQTT", pipeline.servers.broker("mosquitto").replace("mqtt:", "tcp:"))
        .env("DIRECTORY", pipeline.path(""));
    command
}

/// Telegraf with these configuration files.
pub(crate) fn telegraf(pipeline: &Pipeline, files: &[&str]) -> Command {
    let mut command = command("telegraf", pipeline);
    command.args(files.iter().flat_map(|file| ["--config", file]));
    command
}

/// Telegraf from Mosquitto to an output, once it has subscribed.
pub(crate) async fn telegraf_from_mqtt(pipeline: &Pipeline, output: &str) -> Process {
    let process = Process::start(telegraf(pipeline, &["from-mqtt.toml", output]), 0);
    until("Telegraf has connected", async || process.log().contains("Connected").then_some(())).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    process
}

/// Bento, once its input and output are connected.
pub(crate) async fn bento(pipeline: &Pipeline, file: &str, variables: &[(&str, &str)]) -> Process {
    let (mut command, port) = (command("bento", pipeline), free_port());
    command.args(["-c", file]).env("PORT", port.to_string());
    command.envs(variables.iter().copied());
    let mut process = Process::start(command, port);
    let is_ready = async || {
        assert!(process.is_running(), "Bento has ended");
        process.get("/ready").filter(|(status, _)| *status == 200)
    };
    until("Bento is ready", is_ready).await;
    process
}

/// What a peer finds in Kafka.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Json {
    Native,
    FromTelegraf,
}

/// Bento from Kafka into a plain table of its own, with a column for each value.
pub(crate) async fn bento_to_cql(
    stand: &Stand,
    pipeline: &Pipeline,
    json: Json,
    dedup: bool,
) -> anyhow::Result<Process> {
    let (name, columns) = (&pipeline.name, VALUE_NAMES.map(|name| format!("{name} double")).join(", "));
    for statement in [
        format!("CREATE KEYSPACE {name} WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}}"),
        format!(
            "CREATE TABLE {name}.readings (device text, bucket timestamp, collected_at timestamp, {columns}, \
             PRIMARY KEY ((device, bucket), collected_at))"
        ),
    ] {
        stand.session.query_unpaged(statement, ()).await?;
    }
    let (device, millis, values) = match json {
        Json::Native => ("this.device", "this.collected_at.ts_unix_milli()", "this.values."),
        Json::FromTelegraf => ("this.tags.device", "this.timestamp.int64()", "this.fields.values_"),
    };
    let values = VALUE_NAMES.map(|name| format!("{values}{name}.float64()")).join(", ");
    let arguments = format!("let t = {millis}\nroot = [{device}, $t - $t % 3600000, $t, {values}]");
    let processors =
        if dedup { r#"[{dedupe: {cache: seen, key: "${! this.device }${! this.collected_at }"}}]"# } else { "[]" };
    Ok(bento(pipeline, "kafka-to-cql.yaml", &[("ARGUMENTS", &arguments), ("PROCESSORS", processors)]).await)
}

/// How many messages Bento's output has had confirmed.
pub(crate) fn sent_by(bento: &Process) -> usize {
    let page: serde_json::Value =
        serde_json::from_str(&bento.get("/metrics").unwrap_or_default().1).unwrap_or_default();
    let counters = page.as_object().into_iter().flatten().filter(|(name, _)| name.starts_with("output_sent"));
    counters.filter_map(|(_, count)| count.as_u64()).sum::<u64>() as usize
}
