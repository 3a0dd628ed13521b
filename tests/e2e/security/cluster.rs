//! TLS and authentication on every hop: gateway, Mosquitto, bridge, registry, Kafka, consumer and Cassandra.

use base64::{Engine, prelude::BASE64_STANDARD};
use gapless_security::{ListenerSettings, tls::Acceptor};
use gapless_tests::{Backend, Load, Pipeline, Process, Servers, gapless, run, until};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::{Fleet, examples, mosquitto::Mosquitto, until_fault};
use crate::{SERVERS, locked::Own};

/// Stands before the registry, and wants both a certificate and a password. Gives its URL.
async fn registry_proxy(fleet: &Fleet, registry: String) -> String {
    let mut settings: ListenerSettings = toml::from_str("secrets = 'centre'").unwrap();
    settings.resolve(&fleet.pipeline.path("")).unwrap();
    let (tls, listener) =
        (Acceptor::start(&settings).unwrap().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (behind, path) = registry.trim_start_matches("http://").split_once('/').unwrap();
    let (url, behind) = (format!("https://{}/{path}", listener.local_addr().unwrap()), behind.to_owned());
    let login = format!("Basic {}\r\n", BASE64_STANDARD.encode("gapless:registry-secret"));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok((mut client, certificate)) = tls.accept(stream).await else { continue };
            let (behind, login) = (behind.clone(), login.clone());
            tokio::spawn(async move {
                let mut head = vec![];
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(client.read_u8().await?);
                }
                if certificate.is_none() || !String::from_utf8_lossy(&head).contains(&login) {
                    client.write_all(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n").await?;
                    return client.read_to_end(&mut head).await.map(drop);
                }
                let mut registry = TcpStream::connect(behind).await?;
                registry.write_all(&head).await?;
                tokio::io::copy_bidirectional(&mut client, &mut registry).await.map(drop)
            });
        }
    });
    url
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn every_hop_is_encrypted_and_authenticated_and_names_its_refusal() {
    let _alone = SERVERS.write().await;
    let servers = Servers::shared().beside(700);
    let fleet = Fleet::of(Pipeline::on(Backend::Cluster, servers.clone(), servers.cassandra()));
    let own = Own(servers.with("SERVERS_SECRETS", fleet.pipeline.path("centre").to_str().unwrap().to_owned().leak()));
    own.0.run(&["start", "kafka", "cassandra"]);
    Servers::shared().run(&["start", "registry"]);
    let registry = registry_proxy(&fleet, Servers::shared().registry()).await;
    fleet.credentials("authority --authority elsewhere");
    for (part, username, password) in [
        ("kafka", "gapless", "kafka-secret"),
        ("registry", "gapless", "registry-secret"),
        ("scylla", "cassandra", "cassandra"),
    ] {
        fleet.credentials(&format!("issue {part} --certificate --out {part} --credentials unused.toml"));
        fleet.pipeline.write(&format!("{part}/username"), username);
        fleet.pipeline.write(&format!("{part}/password"), password);
    }
    for id in ["north", "south"] {
        fleet.credentials(&format!("issue {id} --gateway --devices wt-* --certificate --out {id}"));
    }
    let (broker, manual) = (Mosquitto::start(&fleet).await, examples("security.md", "toml").remove(2));
    let more = format!("kafka.registry = '{registry}'\nsecurity.broker.secrets = 'bridge'\n{}", Fleet::TLS);
    fleet.pipeline.configure(&format!("{more}\n{manual}"));
    let start = |words: &str, variables: &[(&str, &str)]| {
        let mut command = fleet.command(words);
        command.envs(variables.iter().copied());
        Process::serve(command)
    };

    let both_ways = format!("bridge --mqtt {} --broker {}", fleet.pipeline.port, broker.centre_url);
    let bridge = start(&both_ways, &[]).ready().await;
    let consumer = start("consumer", &[("GAPLESS_KAFKA_MECHANISM", "PLAIN")]).ready().await;
    let load = Load { devices: 4, readings: 2000 };
    for (id, url, half) in [("north", &fleet.tls_url(), 0..1000), ("south", &broker.fleet_url, 1000..2000)] {
        let gateway = fleet.gateway(id, url);
        gateway.write(half.map(|index| load.message(index).1)).await;
        gateway.assert_closed(1000, 0).await;
    }
    fleet.pipeline.assert_holds(load).await;
    start("console", &[]).ready().await;
    start("bridge --mqtt 0", &[("GAPLESS_KAFKA_MECHANISM", "SCRAM-SHA-256")]).ready().await;

    // With a certificate alone, on the port that asks for no password.
    let (host, port) =
        own.0.kafka().split_once(':').map(|(host, port)| (host.to_owned(), port.parse::<u16>().unwrap())).unwrap();
    let certificate_only = |secrets: &str| {
        let mut command = gapless(&["bridge", "--mqtt", "0", "--kafka", &format!("{host}:{}", port + 3)]);
        command.env("GAPLESS_KAFKA_SECRETS", fleet.pipeline.path(secrets));
        Process::serve(command)
    };
    certificate_only("north").ready().await;

    let nameless = (certificate_only("authority"), "SSL alert");
    let wrong = [
        ("GAPLESS_KAFKA_PASSWORD", "mistyped", "Authentication failed"),
        ("GAPLESS_KAFKA_CA", "elsewhere/ca.crt", "certificate verify failed"),
        ("GAPLESS_REGISTRY_CA", "elsewhere/ca.crt", "not trusted here"),
    ];
    let waiting = wrong.map(|(variable, value, cause)| (start("bridge --mqtt 0", &[(variable, value)]), cause));
    let mut told = bridge.log() + &consumer.log();
    for (words, variable, value, cause) in [
        ("bridge --mqtt 0 --http 0", "GAPLESS_REGISTRY_PASSWORD", "mistyped", "HTTP 401"),
        ("devices", "GAPLESS_SCYLLA_PASSWORD", "mistyped", "password are incorrect"),
        ("devices", "GAPLESS_SCYLLA_CA", "elsewhere/ca.crt", "certificate verify failed"),
        ("devices", "GAPLESS_SCYLLA_TLS", "false", "cannot connect to CQL"),
    ] {
        let refused = run(fleet.command(words).env(variable, value), "").exited(2).stderr;
        assert!(refused.contains(cause), "{variable}: {refused}");
        told += &refused;
    }
    for (process, cause) in waiting.into_iter().chain([nameless]) {
        told += &(until_fault(&process, cause).await + &process.log());
    }
    assert!(["kafka-secret", "registry-secret", "mistyped"].iter().all(|secret| !told.contains(secret)), "{told}");

    fleet.credentials("server 127.0.0.1 --out centre --valid-for 0s");
    own.0.run(&["kill", "kafka"]);
    own.0.run(&["start", "kafka"]);
    for process in [bridge, consumer] {
        let is_named = async || process.log().contains("certificate verify failed").then_some(());
        until("a certificate that has gone bad since the start is named", is_named).await;
    }
}
