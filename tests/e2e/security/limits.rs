//! What a listener refuses before, or in spite of, any credential.

use gapless_mqtt::{Connection, Error, Packet, packets::ConnectAckReason};
use gapless_tests::{PATIENCE, binary, run};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::Fleet;

async fn send(fleet: &Fleet, bytes: &[u8]) -> Connection<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", fleet.pipeline.port)).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    Connection::new(stream, None)
}

async fn assert_hung_up(mut connection: Connection<TcpStream>) {
    assert!(matches!(connection.receive(PATIENCE).await, Err(Error::Closed | Error::Io(_))));
}

#[test]
fn no_listener_starts_off_loopback_without_credentials_and_tls() {
    let fleet = Fleet::standalone("");
    let relay = ["flaky-link", "--mqtt", "0.0.0.0:0", "--broker", &fleet.pipeline.url()];
    assert!(fleet.pipeline.run(&relay).exited(2).stderr.contains("only on loopback"));
    for (config, cause) in [("", "need credentials"), (Fleet::PLAIN, "in the clear")] {
        fleet.pipeline.configure(config);
        let refused = fleet.pipeline.run(&["standalone", "--mqtt", "0.0.0.0:0"]).exited(2).stderr;
        assert!(refused.contains(cause), "{refused}");
        for source in ["mqtt", "post"] {
            let agent = format!("id = 'site'\nbroker = '{}'\nspool.path = 'spool'", fleet.pipeline.url());
            fleet.pipeline.write("edge.toml", &format!("{agent}\n{source}.listen = '0.0.0.0:0'\n{config}"));
            let mut agent = binary("gapless-edge");
            agent.args(["run", "--http", "0", "--config"]).arg(fleet.pipeline.path("edge.toml"));
            let refused = run(&mut agent, "").exited(2).stderr;
            assert!(refused.contains(cause), "{refused}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn handshake_that_stalls_is_ended() {
    for (config, start) in [("", &b"\x10"[..]), ("security.listener.secrets = 'centre'", b"\x16\x03")] {
        let fleet = Fleet::standalone(&format!("security.listener.handshake_seconds = 1\n{config}"));
        let centre = fleet.pipeline.intake(&[]).await;
        for connection in [send(&fleet, b"").await, send(&fleet, start).await] {
            assert_hung_up(connection).await;
        }
        assert_eq!(centre.metric(r#"gapless_connections_refused_total{reason="handshake"}"#), 2.0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn large_connect_is_refused_unread_and_idle_handshakes_give_way_to_a_client() {
    // Longer than any test waits, so that only the rules under test can end a handshake.
    let fleet = Fleet::standalone("security.listener = { handshake_seconds = 3600, handshakes_max = 2 }");
    let _centre = fleet.pipeline.intake(&[]).await;
    assert_hung_up(send(&fleet, b"\x10\x81\x80\x01\0\x04MQTT\x05").await).await;
    let _idle = [send(&fleet, b"").await, send(&fleet, b"").await];
    fleet.connect("plc", None).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_limited_for_each_credential_and_in_all() {
    let fleet = Fleet::standalone(&format!("security.listener.connections_max = 3\n{}", Fleet::PLAIN));
    let _centre = fleet.pipeline.intake(&[]).await;
    let (_first, password) = fleet.enrol("pump", "--connections-max 1", "a").await;
    let pump = Some(("pump", &password[..]));
    assert_eq!(fleet.connect("b", pump).await.err(), Some(ConnectAckReason::QuotaExceeded));
    let _same_id_again = fleet.connect("a", pump).await.unwrap();

    let (mut second, password) = fleet.enrol("fan", "", "a").await;
    let third = fleet.connect("b", Some(("fan", &password))).await.unwrap();
    let mut fourth = Box::pin(fleet.connect("c", Some(("fan", &password))));
    assert!(tokio::time::timeout(std::time::Duration::from_secs(1), &mut fourth).await.is_err());
    assert!(matches!(second.ask(Packet::PingRequest).await, Packet::PingResponse));
    drop(third);
    fourth.await.unwrap();
}
