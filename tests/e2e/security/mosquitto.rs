//! Mosquitto, with the configuration and the access rules of `docs/brokers.md`.

use gapless_mqtt::{BrokerUrl, Client, ClientOptions, Packet, QoS, packets::PublishAckReason};
use gapless_security::Secrets;
use gapless_tests::{Load, PATIENCE, Process, binary, free_port, mosquitto_program, run, until};

use super::{Fleet, examples, message, reading};

pub(super) struct Mosquitto {
    _process: Process,
    /// For devices and gateways, which show certificates.
    pub(super) fleet_url: String,
    /// For the centre, whose secrets are in `bridge`.
    pub(super) centre_url: String,
}

impl Mosquitto {
    pub(super) async fn start(fleet: &Fleet) -> Self {
        let [config, fleet_rules, centre_rules] = &examples("brokers.md", "conf")[..] else { panic!("three files") };
        let (ports, directory) = ([free_port(), free_port()], fleet.pipeline.path(""));
        let config = ["8883", "8884"].iter().zip(ports).fold(config.clone(), |config, (usual, port)| {
            config.replace(&format!("listener {usual}"), &format!("listener {port} 127.0.0.1"))
        });
        let config = config.replace("/etc/mosquitto/", directory.to_str().unwrap());
        // Started as root, it would change to a user who cannot read the test's files.
        let config = config.replace("/var/lib/mosquitto/", directory.to_str().unwrap()) + "user root\n";
        for (name, text) in [("mosquitto.conf", &config), ("fleet.acl", fleet_rules), ("centre.acl", centre_rules)] {
            fleet.pipeline.write(name, text);
        }
        fleet.credentials("server 127.0.0.1 --out broker");
        fleet.credentials("issue gapless --out bridge --credentials unused.toml");
        let login = ["-c", "-b", "centre.passwords", "gapless", &fleet.read("bridge/password")];
        run(mosquitto_program("mosquitto_passwd", &directory).args(login), "").exited(0);
        let mut command = mosquitto_program("mosquitto", &directory);
        command.args(["-c", "mosquitto.conf"]);
        let _process = Process::start(command, 0);
        until("Mosquitto listens", async || tokio::net::TcpStream::connect(("127.0.0.1", ports[1])).await.ok()).await;
        let [fleet_url, centre_url] = ports.map(|port| format!("mqtts://127.0.0.1:{port}"));
        Self { _process, fleet_url, centre_url }
    }
}

async fn connect(fleet: &Fleet, url: &str, secrets: &str, client_id: &str) -> Result<Client, gapless_mqtt::Error> {
    let secrets = Secrets::in_directory("broker", &fleet.pipeline.path(secrets)).unwrap();
    let url = url.parse::<BrokerUrl>().unwrap().secured(&secrets).unwrap();
    Client::connect(&ClientOptions { url, client_id: client_id.into(), persistent: false, version: None }).await
}

async fn receive(client: &mut Client) -> Packet {
    loop {
        match client.next_packet().unwrap() {
            Some(Packet::PingResponse) => {}
            Some(packet) => return packet,
            None => tokio::time::timeout(PATIENCE, client.exchange(true)).await.unwrap().unwrap(),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn rules_of_the_manual_carry_data_and_refuse_each_forgery() {
    let fleet = Fleet::standalone(&format!("security.broker.secrets = 'bridge'\n{}", Fleet::PLAIN));
    fleet.credentials("issue north --gateway --devices wt-* --certificate --out north");
    fleet.credentials("issue pump --certificate --out pump");
    let broker = Mosquitto::start(&fleet).await;
    let centre = fleet.pipeline.intake(&["--broker", &broker.centre_url]).await;
    let mut gateway = fleet.gateway("north", &broker.fleet_url);
    gateway.agent.until_ready().await;
    for (url, secrets) in
        [(&broker.fleet_url, "authority"), (&broker.fleet_url, "bridge"), (&broker.centre_url, "pump")]
    {
        assert!(connect(&fleet, url, secrets, "x").await.is_err(), "{secrets}");
    }
    for client_id in ["north", &fleet.pipeline.name] {
        connect(&fleet, &broker.fleet_url, "pump", client_id).await.unwrap().close().await;
    }

    let mut pump = connect(&fleet, &broker.fleet_url, "pump", "pump").await.unwrap();
    pump.subscribe(&["#".into()], QoS::AtMostOnce).unwrap();
    assert!(matches!(receive(&mut pump).await, Packet::SubscribeAck(_)));
    let load = Load { devices: 2, readings: 500 };
    gateway.collect(load, 0..500).await;
    gateway.write([reading("boiler")]).await;
    gateway.assert_closed(500, 1).await;
    for (topic, device, is_allowed) in [
        ("gapless/downlink/north/receipt", "", false),
        ("gapless/downlink/pump/receipt", "", false),
        ("gapless/uplink/north/batch", "", false),
        ("gapless/readings/boiler", "boiler", false),
        ("gapless/readings", "boiler", false),
        ("gapless/readings/pump", "boiler", true),
        ("gapless/readings/pump", "pump", true),
    ] {
        pump.queue(message(topic, reading(device))).unwrap();
        // North's receipts, had any come to this subscriber, would be ahead of the answer.
        let Packet::PublishAck(ack) = receive(&mut pump).await else { panic!("it heard another's message") };
        assert_eq!(ack.reason_code != PublishAckReason::NotAuthorized, is_allowed, "{topic}");
    }
    fleet.pipeline.readings("pump", 1).await;
    fleet.pipeline.assert_holds(load).await;
    assert_eq!(fleet.devices().await, ["pump", "wt-00", "wt-01"]);
    assert_eq!(fleet.pipeline.lines(&["quarantine", "list", "--reason", "not_permitted"], 2).await.len(), 2);
    assert_eq!(centre.metric("gapless_faults_total") + gateway.agent.metric("gapless_faults_total"), 0.0);

    let mut preview = Process::start(
        fleet.command(&format!("decode --count 1 --subscribe gapless/readings/# --broker {}", broker.centre_url)),
        0,
    );
    until("decode shows a reading", async || {
        pump.queue(message("gapless/readings/pump", reading("pump"))).unwrap();
        receive(&mut pump).await;
        (!preview.is_running()).then_some(())
    })
    .await;
    assert!(preview.log().contains(r#""device":"pump""#), "{}", preview.log());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn gateway_collects_from_a_broker_with_other_secrets_than_its_link_has() {
    let fleet = Fleet::standalone(Fleet::TLS);
    fleet.credentials("issue site --gateway --devices wt-* --out site");
    fleet.credentials("issue wt-01 --certificate --out wt-01");
    let (broker, _centre) = (Mosquitto::start(&fleet).await, fleet.pipeline.intake(&[]).await);
    let config = format!(
        "id = 'site'\nbroker = '{}'\nspool.path = 'spool'\nmqtt.broker = '{}'
         security = {{ broker.secrets = 'site', source.secrets = 'bridge' }}",
        fleet.tls_url(),
        broker.centre_url
    );
    fleet.pipeline.write("edge.toml", &config);
    let mut agent = binary("gapless-edge");
    agent.args(["run", "--config"]).arg(fleet.pipeline.path("edge.toml"));
    let _agent = Process::serve(agent).ready().await;
    fleet.simulate("wt-01", &broker.fleet_url).exited(0);
    assert_eq!(fleet.pipeline.readings("wt-01", 20).await.len(), 20);
}
