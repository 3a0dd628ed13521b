//! Certificates that are wrong, that expire, and that are replaced while data flows.

use std::process::Command;

use gapless_tests::{Load, Process, root, run, tool, until};

use super::{Fleet, until_fault};

#[tokio::test(flavor = "multi_thread")]
async fn certificates_expire_and_are_replaced_with_no_restart_and_no_loss() {
    let (fleet, load) = (Fleet::standalone(Fleet::TLS), Load { devices: 4, readings: 4000 });
    let issue = "issue north --gateway --devices wt-* --certificate --out north --replace";
    fleet.credentials(issue);
    let mut centre = fleet.pipeline.intake(&[]).await;
    let gateway = fleet.gateway("north", &fleet.tls_url());
    gateway.collect(load, 0..1000).await;
    gateway.assert_closed(1000, 0).await;

    fleet.credentials("server 127.0.0.1 --out centre --valid-for 0s");
    until_fault(&centre, "tls.crt expired on 2").await;
    gateway.collect(load, 1000..2000).await;
    gateway.assert_closed(2000, 0).await;
    fleet.credentials(issue);
    until_fault(&gateway.agent, "the other side's certificate expired on 2").await;

    gateway.collect(load, 2000..3000).await;
    fleet.credentials(&format!("{issue} --valid-for 0s"));
    until_fault(&gateway.agent, "north/tls.crt expired on 2").await;
    let refused = r#"gapless_connections_refused_total{reason="tls"}"#;
    fleet.credentials("server 127.0.0.1 --out centre");
    centre.until_ready().await;
    centre.until_metric(refused, centre.metric(refused) as usize + 1).await;
    gateway.until("waiting", 1000).await;

    fleet.credentials(issue);
    gateway.collect(load, 3000..4000).await;
    gateway.assert_closed(4000, 0).await;
    fleet.pipeline.assert_holds(load).await;
    let now = gapless_model::Timestamp::now().millis() as f64 / 1e3;
    let expiry = |process: &Process| process.metric("gapless_certificate_expiry_timestamp_seconds");
    assert!(expiry(&centre) > now + 3e7 && expiry(&gateway.agent) > now + 3e7);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_right_certificate_on_each_side_makes_a_connection() {
    let fleet = Fleet::standalone(Fleet::TLS);
    fleet.credentials("issue wt-01 --certificate --out replaced");
    fleet.credentials("issue wt-01 --certificate --out sound --replace");
    fleet.credentials("authority --authority elsewhere");
    fleet.credentials("issue wt-01 --certificate --authority elsewhere --out foreign --credentials elsewhere.toml");
    fleet.credentials("issue stranger --certificate --out unlisted --credentials elsewhere.toml");
    fleet.credentials("issue wt-02 --out misled --authority elsewhere");
    std::fs::copy(fleet.pipeline.path("sound/ca.crt"), fleet.pipeline.path("foreign/ca.crt")).unwrap();
    let centre = fleet.pipeline.intake(&[]).await;
    let url = fleet.tls_url();
    for (secrets, url, cause) in [
        ("replaced", &url, "missing, wrong or revoked"),
        ("unlisted", &url, "missing, wrong or revoked"),
        ("authority", &url, "missing, wrong or revoked"),
        ("foreign", &url, "cannot connect"),
        ("misled", &url, "not trusted here"),
        ("sound", &url.replace("127.0.0.1", "localhost"), "not valid for name"),
        ("sound", &fleet.pipeline.url(), "must start with mqtts://"),
        ("absent", &url, "holds none of"),
        ("", &fleet.pipeline.url(), "speaks TLS"),
    ] {
        let refused = fleet.simulate(secrets, url).exited(2).stderr;
        assert!(refused.contains(cause), "{secrets}: {refused}");
    }
    assert_eq!(fleet.devices().await, [""; 0]);
    fleet.simulate("sound", &url).exited(0);
    assert_eq!(fleet.devices().await, ["wt-01"]);

    // A name is enough only where the credential says so, and only from the listener's own authority.
    fleet.credentials("issue wt-01 --any-certificate --replace");
    until("any certificate will do", async || (fleet.simulate("replaced", &url).status == Some(0)).then_some(())).await;
    fleet.simulate("foreign", &url).exited(2);

    // Half of a renewal leaves the listener as it was.
    std::fs::copy(fleet.pipeline.path("sound/tls.key"), fleet.pipeline.path("centre/tls.key")).unwrap();
    centre.until_metric("gapless_reload_failures_total", 1).await;
    fleet.simulate("sound", &url).exited(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn client_certificate_cannot_pose_as_the_centre() {
    let fleet = Fleet::standalone("security.listener.secrets = 'localhost'");
    fleet.credentials("issue localhost --certificate --out localhost");
    let _impostor = fleet.pipeline.intake(&[]).await;
    let refused = fleet.simulate("authority", &fleet.tls_url().replace("127.0.0.1", "localhost")).exited(2).stderr;
    assert!(refused.contains("invalid peer certificate"), "{refused}");
}

#[tokio::test(flavor = "multi_thread")]
async fn import_sends_as_the_gateway_that_its_secrets_name() {
    let fleet = Fleet::standalone(Fleet::TLS);
    fleet.credentials("issue archive --gateway --devices mast --certificate --out archive");
    let _centre = fleet.pipeline.intake(&[]).await;
    let mut random = fastrand::Rng::with_seed(1);
    let rows: String = (0..20_000).map(|n| format!("{},{}\n", 1_772_366_400 + n, random.u32(..))).collect();
    fleet.pipeline.write("mast.csv", &format!("time,n\n{rows}"));
    let mut import = fleet.command(&format!("import mast.csv --json --broker {}", fleet.tls_url()));
    assert_eq!(run(import.env("GAPLESS_BROKER_SECRETS", "archive"), "").exited(0).lines()[0]["stored"], 20_000);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python"]
async fn paho_connects_with_a_certificate_and_with_a_password() {
    let fleet = Fleet::standalone(Fleet::TLS);
    for (count, flags) in [(6, "--out password"), (12, "--out certificate --certificate")] {
        fleet.credentials(&format!("issue paho --replace {flags}"));
        let _centre = fleet.pipeline.intake(&[]).await;
        let mut paho = Command::new(tool("python/bin/python"));
        paho.arg(root().join("tests/clients/mqtt_client.py")).arg(fleet.pipeline.port.to_string());
        run(paho.arg(fleet.pipeline.path(flags.split(' ').nth(1).unwrap())), "").exited(0);
        assert_eq!(fleet.pipeline.readings("paho", count).await.len(), count);
    }
}
