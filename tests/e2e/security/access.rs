//! What a client with a credential may not do.

use gapless_model::{Action, Arrival, Message, Quarantined, Refusal, Timestamp};
use gapless_mqtt::{
    Packet,
    packets::{ConnectAckReason, DisconnectReasonCode},
};
use gapless_tests::until;
use gapless_wire::{Entry, Heartbeat, Loss, LossKind, Record, pack};

use super::{Fleet, message, reading};
use crate::listener::Device;

async fn assert_thrown_out(mut device: Device) {
    let Packet::Disconnect(why) = device.receive().await else { panic!("it was not disconnected") };
    assert_eq!(why.reason_code, DisconnectReasonCode::NotAuthorized);
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_comes_in_without_their_own_password_and_revoking_ends_only_their_sessions() {
    let fleet = Fleet::standalone(Fleet::PLAIN);
    let centre = fleet.pipeline.intake(&[]).await;
    fleet.credentials("issue meter --any-certificate");
    let (pump, password) = fleet.enrol("pump", "", "a").await;
    let (mut fan, others) = fleet.enrol("fan", "", "b").await;
    let refused = r#"gapless_connections_refused_total{reason="credentials"}"#;
    let refused_before = centre.metric(refused);
    for login in
        [None, Some(("pump", "")), Some(("pump", &others[..])), Some((&password, "pump")), Some(("meter", "x"))]
    {
        assert_eq!(fleet.connect("a", login).await.err(), Some(ConnectAckReason::NotAuthorized));
    }
    assert_eq!(centre.metric(refused) - refused_before, 5.0);

    fleet.credentials("revoke pump");
    assert_thrown_out(pump).await;
    let (_again, new_password) = fleet.enrol("pump", "", "a").await;
    assert!(fleet.connect("a", Some(("pump", &password))).await.is_err());
    assert!(matches!(fan.ask(message("gapless/readings", reading("fan"))).await, Packet::PublishAck(_)));
    let kept = centre.log() + &fleet.read("credentials.toml");
    assert!([password, new_password, others].iter().all(|secret| !kept.contains(secret)));
}

#[tokio::test(flavor = "multi_thread")]
async fn damaged_credentials_file_changes_nothing() {
    let fleet = Fleet::standalone(Fleet::PLAIN);
    let centre = fleet.pipeline.intake(&[]).await;
    let (_pump, password) = fleet.enrol("pump", "", "a").await;
    fleet.pipeline.write("credentials.toml", "[[credential]]\nname = ");
    centre.until_metric("gapless_reload_failures_total", 1).await;
    assert!(fleet.connect("b", Some(("pump", &password))).await.is_ok() && fleet.connect("c", None).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn device_publishes_only_as_what_it_was_given_whether_topic_payload_or_replay_names_another() {
    let fleet = Fleet::standalone(Fleet::PLAIN);
    let _centre = fleet.pipeline.intake(&[]).await;
    let (mut pump, password) = fleet.enrol("pump", "--devices line-1/*", "a").await;
    let mixed = format!("[{},{}]", reading("line-1/valve"), reading("line-2/valve"));
    for (topic, payload) in [
        ("gapless/readings/pump", &reading("boiler")[..]),
        ("gapless/readings/boiler", r#"{"values":{"n":1}}"#),
        ("boiler", "21.5"),
        ("gapless/readings", &mixed),
        ("pump", "1"),
        // Refused for another reason, it would pass as the boiler's once a mapping can read it.
        ("plant/boiler", r#"{"ts":"01.03.2026 12:00","n":1}"#),
    ] {
        assert!(matches!(pump.ask(message(topic, payload)).await, Packet::PublishAck(_)));
    }
    assert_eq!(fleet.devices().await, ["line-1/valve", "pump"]);
    let items = fleet.pipeline.lines(&["quarantine", "list"], 5).await;
    assert!(items.iter().all(|item| item["cause"].as_str().unwrap().starts_with(r#"sent by "pump": "#)), "{items:?}");
    assert!(items.iter().filter(|item| item["reason"] == "not_permitted").count() >= 4, "{items:?}");

    let mapping =
        "mapping = [{ topic = 'plant/{device}', time = 'ts', time_format = '%d.%m.%Y %H:%M', timezone = 'UTC' }]";
    fleet.pipeline.configure(&format!("{mapping}\n{}", Fleet::PLAIN));
    let replay = |status| fleet.pipeline.run(&["quarantine", "replay", "--json"]).exited(status).lines().remove(0);
    assert_eq!(replay(1)["replayed"], 0);
    fleet.credentials("issue pump --replace --keep-secret --devices boiler --devices line-*");
    assert_eq!(replay(0)["replayed"], 5);
    assert_eq!(fleet.devices().await, ["boiler", "line-1/valve", "line-2/valve", "pump"]);
    assert_thrown_out(pump).await;
    until("it is back", async || fleet.connect("a", Some(("pump", &password))).await.ok()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn gateway_is_held_to_its_devices_inside_its_batches() {
    let fleet = Fleet::standalone(Fleet::TLS);
    fleet.credentials("issue north --gateway --devices north-* --out north");
    let _centre = fleet.pipeline.intake(&[]).await;
    let gateway = fleet.gateway("north", &fleet.tls_url());
    gateway.write([reading("north-1"), reading("south-1"), reading("north-2")]).await;
    gateway.assert_closed(2, 1).await;
    assert_eq!(fleet.pipeline.lines(&["quarantine", "list"], 1).await[0]["reason"], "not_permitted");
    fleet.pipeline.run(&["quarantine", "replay"]).exited(1);
    assert_eq!(fleet.devices().await, ["north-1", "north-2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn gateway_cannot_report_losses_of_anothers_devices() {
    let fleet = Fleet::standalone(Fleet::PLAIN);
    let _centre = fleet.pipeline.intake(&[]).await;
    let ((mut north, _), now) = (fleet.enrol("north", "--gateway --devices north-*", "a").await, Timestamp::now());
    let loss = |id, device: &str| {
        let (kind, device) = (LossKind::Refused, device.parse().ok());
        Loss { epoch: 1, id, kind, device, sequence: None, from: now, to: now, count: 1 }
    };
    let (version, counts, figures, streams) = Default::default();
    let heartbeat = Heartbeat {
        epoch: 1,
        uptime_ms: 1,
        sent_at: now,
        next_within_seconds: 10,
        wants_time: false,
        version,
        counts,
        figures,
        streams,
        losses: vec![loss(1, "south-1"), loss(2, "north-1")],
    };
    north.ask(message("gapless/uplink/north/heartbeat", heartbeat.encode())).await;
    let losses = fleet.pipeline.lines(&["gateways", "--losses"], 1).await;
    assert!(matches!(&losses[..], [one] if one["device"] == "north-1"), "{losses:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn nobody_forges_a_receipt_or_anothers_uplink_or_hears_anothers_downlink() {
    let fleet = Fleet::standalone(Fleet::PLAIN);
    let _centre = fleet.pipeline.intake(&[]).await;
    // A client id proves nothing, so each takes the name of the gateway that it is after.
    let (mut south, south_password) = fleet.enrol("south", "--gateway --devices *", "north").await;
    let (mut pump, pump_password) = fleet.enrol("pump", "", "north").await;
    let filters =
        ["south/#", "north/#", "north/receipt", "+/#", "#", "pump/#"].map(|f| format!("gapless/downlink/{f}"));
    let filters: Vec<_> = filters.iter().map(String::as_str).chain(["#", "gapless/uplink/#"]).collect();
    assert_eq!(south.subscribe(&filters).await, [true, false, false, false, false, false, false, false]);
    assert_eq!(pump.subscribe(&filters).await, [false; 8]);

    // A gateway may send on what it could not read, under any topic. A replay must not take that for north's batch.
    let (device, now) = ("south".parse().unwrap(), Timestamp::now());
    let inner = gapless_model::Field::good("n", gapless_model::Value::Number(1.0));
    let inner = gapless_model::Reading::new("boiler".parse().unwrap(), now, vec![inner], None, now).unwrap();
    let inner = pack(1, false, &[Entry { device: inner.device(), sequence_no: 0, record: Record::Reading(&inner) }]);
    let (topic, arrival) = ("gapless/uplink/north/batch", Arrival { at: now, nonce: 1 });
    let wrapped = Message { topic, payload: &inner.payload, arrival, redelivered: false, retained: false };
    let item = Quarantined::new(&wrapped, Refusal::malformed("unreadable"), Action::Held);
    let outer = pack(1, false, &[Entry { device: &device, sequence_no: 0, record: Record::Refused(&item) }]);
    south.ask(message("gapless/uplink/south/batch", outer.payload)).await;
    fleet.pipeline.lines(&["quarantine", "list"], 1).await;
    assert!(fleet.pipeline.run(&["quarantine", "replay"]).exited(1).stderr.contains("not its sender's"));

    for (login, topic) in [
        (("south", &south_password), "gapless/downlink/north/receipt"),
        (("south", &south_password), "gapless/downlink/south/receipt"),
        (("south", &south_password), "gapless/uplink/north/batch"),
        (("south", &south_password), "gapless/uplink/north/any/later/leaf"),
        (("pump", &pump_password), "gapless/uplink/pump/batch"),
    ] {
        let mut client = fleet.connect("north", Some((login.0, login.1))).await.unwrap();
        client.connection.queue(message(topic, &inner.payload[..])).unwrap();
        assert_thrown_out(client).await;
    }
    assert_eq!(fleet.devices().await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn anothers_client_id_neither_takes_over_nor_resumes_their_session() {
    let fleet = Fleet::standalone(Fleet::PLAIN);
    let _centre = fleet.pipeline.intake(&[]).await;
    let (mut pump, password) = fleet.enrol("pump", "", "plc").await;
    let (fan, _) = fleet.enrol("fan", "", "plc").await;
    assert!(matches!(pump.ask(Packet::PingRequest).await, Packet::PingResponse) && !fan.session_present);
    pump.connection.close().await;
    assert!(!fleet.enrol("meter", "", "plc").await.0.session_present);
    assert!(
        until("it is back", async || fleet.connect("plc", Some(("pump", &password))).await.ok()).await.session_present
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn sparkplug_birth_from_another_client_does_not_redefine_a_nodes_aliases() {
    let fleet = Fleet::standalone(&format!("mapping = [{{ preset = 'sparkplug-b' }}]\n{}", Fleet::PLAIN));
    let _centre = fleet.pipeline.intake(&[]).await;
    let (mut node, _) = fleet.enrol("node", "--devices plant/node", "a").await;
    let (mut other, _) = fleet.enrol("other", "", "b").await;
    // One metric: a name of one letter, alias 1, type UInt32 and the value 5. Then seq.
    let birth = |name: u8| [0x12, 9, 0x0a, 1, name, 0x10, 1, 0x20, 7, 0x50, 5, 0x18, 0];
    node.ask(message("spBv1.0/plant/NBIRTH/node", birth(b'a'))).await;
    other.ask(message("spBv1.0/plant/NBIRTH/node", birth(b'z'))).await;
    node.ask(message("spBv1.0/plant/NDATA/node", [0x12, 4, 0x10, 1, 0x50, 6, 0x18, 1])).await;
    let stored = fleet.pipeline.readings("plant/node", 2).await;
    assert_eq!(
        stored.iter().map(|reading| reading["values"].to_string()).collect::<Vec<_>>(),
        [r#"{"a":5}"#, r#"{"a":6}"#]
    );
}
