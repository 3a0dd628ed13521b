//! Topics and tables that were made beforehand, and users who may not make them.

use std::process::Command;

use gapless_tests::{Backend, Load, Pipeline, Servers, publish, root, run, tool, until};

use crate::{SERVERS, kafka};

/// Servers of a test's own, which are wiped however it ends.
pub(crate) struct Own(pub(crate) Servers);

impl Drop for Own {
    fn drop(&mut self) {
        self.0.run(&["wipe"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn pipeline_runs_with_no_right_to_create() {
    let _alone = SERVERS.write().await;
    let own = Own(Servers::shared().beside(100).with("SERVERS_LOCKED", "1"));
    own.0.run(&["start", "kafka", "cassandra"]);
    let pipeline = Pipeline::on(Backend::Cluster, own.0.clone(), own.0.cassandra());
    let name = &pipeline.name;
    let cqlsh = |arguments: &[&str]| {
        let mut cqlsh = Command::new(tool("python/bin/cqlsh"));
        run(cqlsh.args(pipeline.cql.split(':')).args(["-u", "cassandra", "-p", "cassandra"]).args(arguments), "")
    };
    let rights = format!(
        "CREATE KEYSPACE IF NOT EXISTS {name} WITH replication = {{'class': 'NetworkTopologyStrategy', 'datacenter1': 1}};
         CREATE ROLE IF NOT EXISTS ingest WITH LOGIN = true AND PASSWORD = 'hunter2';
         GRANT SELECT ON KEYSPACE {name} TO ingest; GRANT MODIFY ON KEYSPACE {name} TO ingest;"
    );
    until("the superuser exists", async || (cqlsh(&["-e", &rights]).status == Some(0)).then_some(())).await;
    for topic in ["", ".quarantine", ".heartbeats", ".downlink"].map(|suffix| format!("{name}{suffix}")) {
        kafka::create_topic(&pipeline, &topic, ("cleanup.policy", "delete")).await;
    }
    for rule in [
        "--allow-principal User:* --operation Read --operation Write --topic *",
        // The broker makes this topic as the same anonymous user.
        "--allow-principal User:* --operation Create --topic __consumer_offsets",
        "--allow-principal User:* --operation ClusterAction --operation Alter --cluster",
    ] {
        let mut acls = Command::new("java");
        acls.arg("-cp").arg(tool("kafka/lib/*")).arg("org.apache.kafka.tools.AclCommand");
        run(acls.args(["--bootstrap-server", &own.0.kafka(), "--add"]).args(rule.split(' ')), "").exited(0);
    }
    pipeline.configure("security.scylla = { username = 'ingest', password = 'hunter2' }");

    let refused = pipeline.run(&["consumer"]).exited(2).stderr;
    assert!(refused.contains("no CREATE permission") && !refused.contains("hunter2"), "{refused}");
    let refused = pipeline.run(&["bridge", "--mqtt", "0", "--topic", "another"]).exited(2).stderr;
    assert!(refused.contains("cannot make the topic another"), "{refused}");

    for migration in ["1.cql", "2.cql"] {
        cqlsh(&["-k", name, "-f", root().join("lib/store/migrations/cql").join(migration).to_str().unwrap()]).exited(0);
    }
    let (_processes, load) = (pipeline.start(&[]).await, Load { devices: 4, readings: 200 });
    publish(&pipeline.url(), load.messages()).await;
    pipeline.assert_holds(load).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn topic_that_would_lose_records_is_refused() {
    let _shared = SERVERS.read().await;
    for (setting, cause) in
        [(("cleanup.policy", "compact"), "is compacted"), (("max.message.bytes", "1000"), "large records")]
    {
        let pipeline = Pipeline::new(Backend::Cluster);
        kafka::create_topic(&pipeline, &pipeline.name, setting).await;
        let refused = pipeline.run(&["bridge", "--mqtt", "0"]).exited(2).stderr;
        assert!(refused.contains(cause), "{refused}");
    }
}
