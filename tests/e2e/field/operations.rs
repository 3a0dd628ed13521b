//! Stops at bad moments, and certificates that are renewed under load.

use gapless_tests::{Backend, Gateway, Load, Pipeline, Process, gapless, publish, until};
use tokio::net::TcpSocket;

use super::{assert_stops_in_time, faults::lock_store};
use crate::{SERVERS, kafka, security::Fleet};

#[tokio::test(flavor = "multi_thread")]
async fn centre_with_a_stuck_store_and_gateway_with_no_centre_stop_in_time_and_lose_nothing() {
    let (pipeline, load) = (Pipeline::new(Backend::Standalone), Load { devices: 4, readings: 400 });
    let mut centre = pipeline.intake(&[]).await;
    let (lock, mut gateway) = (lock_store(&pipeline), Gateway::start(&pipeline, "north", &pipeline.url()));
    gateway.collect(load, 0..400).await;
    centre.until_metric("gapless_readings_received_total", 1).await;
    assert_stops_in_time(&mut centre).await;
    gateway.until("connected", false).await;
    assert_stops_in_time(&mut gateway.agent).await;
    assert_eq!(gateway.until("running", false).await["waiting"], 400);

    drop(lock);
    centre.restart();
    gateway.agent.restart();
    gateway.assert_closed(400, 0).await;
    pipeline.assert_holds(load).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_service_stops_in_time_while_it_waits_for_a_server() {
    // Bound and not listening, so that it refuses connections and nothing else can take its port.
    let nowhere = TcpSocket::new_v4().unwrap();
    nowhere.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, directory) = (nowhere.local_addr().unwrap(), tempfile::tempdir().unwrap());
    let mut services = [
        format!("standalone --data data --broker mqtt://{address}"),
        format!("bridge --kafka {address} --broker mqtt://{address}"),
        format!("consumer --kafka {address} --scylla {address}"),
        format!("console --kafka {address} --scylla {address}"),
        format!("dispatcher --kafka {address} --scylla {address}"),
    ]
    .map(|words| {
        let mut command = gapless(&words.split(' ').collect::<Vec<_>>());
        command.current_dir(&directory);
        if words.starts_with("dispatcher") {
            command.env("GAPLESS_COMMANDS", "true").env("GAPLESS_COMMANDS_KEY", "k".repeat(32));
        }
        Process::serve(command)
    });
    for service in &mut services {
        service.until_metric("gapless_faults_total", 1).await;
        assert_stops_in_time(service).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn consumer_stops_in_time_during_a_rebalance_and_nothing_is_lost() {
    let _shared = SERVERS.read().await;
    let (pipeline, load) = (Pipeline::new(Backend::Cluster), Load { devices: 12, readings: 1200 });
    // A frozen member with a long session keeps the rebalance open for as long as the test needs.
    pipeline.configure("kafka.properties.'session.timeout.ms' = 240000");
    let processes = pipeline.start(&[]).await;
    pipeline.configure("kafka.properties.'session.timeout.ms' = 6000");
    let (frozen, mut leaving) = (&processes[1], pipeline.consumer().await);
    leaving.until_metric("gapless_consumer_partitions", 1).await;
    frozen.signal("STOP");
    let _joining = Process::serve(pipeline.command(&["consumer"]));
    kafka::until_group(&pipeline, "PreparingRebalance", 3).await;
    publish(&pipeline.url(), load.messages()).await;
    assert_stops_in_time(&mut leaving).await;

    frozen.signal("CONT");
    pipeline.assert_holds(load).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn certificates_of_both_sides_are_renewed_while_readings_flow() {
    let (fleet, mut load) = (Fleet::standalone(Fleet::TLS), Load { devices: 4, readings: 0 });
    let issue = "issue north --gateway --devices wt-* --certificate --out north --replace";
    fleet.credentials(&format!("{issue} --valid-for 1d"));
    fleet.credentials("server 127.0.0.1 --out centre --valid-for 1d");
    let centre = fleet.pipeline.intake(&[]).await;
    let gateway = fleet.gateway("north", &fleet.tls_url());
    let mut flow_until = async |what, is_done: &dyn Fn() -> bool| {
        until(what, async || {
            gateway.write((load.readings..load.readings + 40).map(|index| load.message(index).1)).await;
            load.readings += 40;
            is_done().then_some(())
        })
        .await;
    };
    let next_week = gapless_model::Timestamp::now().millis() as f64 / 1e3 + 7.0 * 86_400.0;
    let is_renewed = |process: &Process| process.metric("gapless_certificate_expiry_timestamp_seconds") > next_week;
    flow_until("readings are stored", &|| centre.metric("gapless_readings_stored_total") > 0.0).await;
    assert!(!is_renewed(&centre) && !is_renewed(&gateway.agent));

    fleet.credentials("server 127.0.0.1 --out centre");
    flow_until("the centre has its new certificate", &|| is_renewed(&centre)).await;
    fleet.credentials(issue);
    flow_until("the gateway has its new certificate", &|| is_renewed(&gateway.agent)).await;
    gateway.assert_closed(load.readings, 0).await;
    fleet.pipeline.assert_holds(load).await;
}
