//! A gateway's own listeners.

use base64::{Engine, prelude::BASE64_STANDARD};
use gapless_tests::{Process, binary, free_port, until};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::{Fleet, reading};

/// The status of a POST that shows the certificate in one directory, or a `NAME:PASSWORD`.
fn post(fleet: &Fleet, port: u16, certificate: Option<&str>, login: Option<&str>, device: &str) -> u16 {
    gapless_security::tls::install_provider();
    let read = |file: &str| [Certificate::from_pem(fleet.read(file).as_bytes()).unwrap()];
    let own = certificate.map(|directory| {
        let key = PrivateKey::from_pem(fleet.read(&format!("{directory}/tls.key")).as_bytes()).unwrap();
        ClientCert::new_with_certs(&read(&format!("{directory}/tls.crt")), key)
    });
    let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&read("centre/ca.crt"))).client_cert(own);
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).tls_config(tls.build()).build();
    let mut request = agent.new_agent().post(format!("https://127.0.0.1:{port}/readings"));
    if let Some(login) = login {
        request = request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
    }
    request.send(reading(device)).unwrap().status().as_u16()
}

#[tokio::test(flavor = "multi_thread")]
async fn gateways_listeners_take_only_listed_devices_and_only_as_themselves() {
    let (fleet, mqtt, http) = (Fleet::standalone(""), free_port(), free_port());
    fleet.credentials("issue wt-01 --certificate --out wt-01");
    let scale = format!("scale:{}", fleet.credentials("issue scale"));
    let _centre = fleet.pipeline.intake(&[]).await;
    let agent = format!("id = 'site'\nbroker = '{}'\nspool.path = 'spool'", fleet.pipeline.url());
    fleet.pipeline.write("edge.toml", &format!("{agent}\nmqtt.listen = {mqtt}\npost.listen = {http}\n{}", Fleet::TLS));
    let mut agent = binary("gapless-edge");
    agent.args(["run", "--config"]).arg(fleet.pipeline.path("edge.toml"));
    let _agent = Process::serve(agent).ready().await;

    let url = format!("mqtts://127.0.0.1:{mqtt}");
    assert!(fleet.simulate("authority", &url).exited(2).stderr.contains("missing, wrong or revoked"));
    fleet.simulate("wt-01", &url).exited(0);
    assert_eq!(post(&fleet, http, None, None, "scale"), 401);
    assert_eq!(post(&fleet, http, None, Some("scale:guess"), "scale"), 401);
    assert_eq!(post(&fleet, http, None, Some(&scale), "boiler"), 403);
    assert_eq!(post(&fleet, http, Some("wt-01"), None, "wt-01"), 200);
    assert_eq!(post(&fleet, http, None, Some(&scale), "scale"), 200);
    fleet.pipeline.readings("scale", 1).await;
    fleet.pipeline.readings("wt-01", 21).await;
    assert_eq!(fleet.pipeline.lines(&["quarantine", "list"], 1).await[0]["reason"], "not_permitted");
    fleet.pipeline.run(&["quarantine", "replay"]).exited(1);
    assert_eq!(fleet.devices().await, ["scale", "wt-01"]);

    fleet.credentials("revoke scale");
    until("it is refused", async || (post(&fleet, http, None, Some(&scale), "scale") == 401).then_some(())).await;
}
