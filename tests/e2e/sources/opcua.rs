use std::fs;

use gapless_model::Timestamp;
use gapless_tests::{free_port, until};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

use super::{Site, python};

const NOON: &str = "2026-03-01T12:00:00Z";

fn table(port: u16, keys: &str, nodes: &[&str]) -> String {
    let nodes: String = nodes.iter().map(|name| format!("values.{name} = 'nsu=urn:plant;s={name}'\n")).collect();
    format!("[[opcua]]\nurl = 'opc.tcp://127.0.0.1:{port}'\ndevice = 'plc'\ninterval = '50ms'\n{keys}\n{nodes}")
}

fn counts(readings: &[Value]) -> Vec<i64> {
    readings.iter().filter_map(|reading| reading["values"]["Count"].as_i64()).collect()
}

/// A link to the server, which is cut by aborting it.
async fn link(from: u16, to: u16) -> JoinHandle<()> {
    let (listener, mut connections) = (TcpListener::bind(("127.0.0.1", from)).await.unwrap(), JoinSet::new());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            connections.spawn(async move {
                tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(("127.0.0.1", to)).await?).await
            });
        }
    })
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn source_time_and_status_are_kept_and_a_restarted_server_doubles_nothing() {
    let port = free_port();
    let mut server = python("opcua_server.py", &[&port.to_string()]);
    let nodes = ["Speed", "Energy", "Mode", "Phases", "Stale", "Broken", "Range", "Absent", "Count"];
    let site = Site::start(&table(port, "security = 'none'", &nodes)).await;
    site.until_fault("the node of `Absent`: BadNodeIdUnknown").await;
    site.until_readings("plc", |readings| counts(readings).len() > 5).await;
    server.kill();
    site.until_fault("connect").await;
    let before = counts(&site.pipeline.readings("plc", 1).await).len();
    server.restart();
    site.until_fault("the node of `Absent`").await;
    let readings = site.until_readings("plc", |readings| counts(readings).len() > before + 50).await;

    let at_noon = readings.iter().filter(|reading| reading["collected_at"] == NOON);
    let mut found: Vec<_> = at_noon.map(|reading| json!([reading["values"], reading["quality"]])).collect();
    found.sort_by_key(Value::to_string);
    let expected = [
        json!([{ "Broken.status": "BadSensorFailure" }, { "Broken": "bad" }]),
        json!([{ "Energy": u64::MAX }, null]),
        json!([{ "Mode": "Révision" }, null]),
        json!([{ "Phases.0": 230, "Phases.1": 231 }, null]),
        json!([{ "Speed": 14.2 }, null]),
        json!([{ "Stale": 7.5, "Stale.status": "UncertainLastUsableValue" }, { "Stale": "uncertain" }]),
    ];
    assert_eq!(found, expected);
    for reading in &readings {
        let time = |text: &str| text.parse::<Timestamp>().unwrap().millis();
        let since_noon = time(reading["collected_at"].as_str().unwrap()) - time(NOON);
        assert!(reading["values"]["Count"].as_i64().is_none_or(|count| count == since_noon), "{reading}");
    }
    assert!(readings.iter().any(|reading| reading["quality"] == json!({ "Absent": "bad" })));
    assert_eq!(site.pipeline.lines(&["quarantine", "list"], 1).await[0]["topic"], "$opcua:plc:Range");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn changes_during_a_cut_arrive_once_the_link_is_back() {
    let (near, far) = (free_port(), free_port());
    let (_server, first_link) = (python("opcua_server.py", &[&far.to_string()]), link(near, far).await);
    let site = Site::start(&table(near, "security = 'none'", &["Count"])).await;
    site.until_readings("plc", |readings| readings.len() > 5).await;
    first_link.abort();
    site.until_fault("cannot connect").await;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let before = site.collected();
    let _second_link = link(near, far).await;
    let counts = counts(&site.pipeline.readings("plc", before + 60).await);
    assert!(counts.windows(2).all(|pair| pair[1] == pair[0] + 1), "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn by_default_only_a_trusted_server_is_read_and_only_encrypted() {
    let (secure, plain, keys) = (free_port(), free_port(), tempfile::tempdir().unwrap());
    let _secure = python("opcua_server.py", &[&secure.to_string(), keys.path().to_str().unwrap()]);
    let _plain = python("opcua_server.py", &[&plain.to_string()]);
    let login = "username = 'operator'\npassword = 's3cret'";
    let wrong = table(secure, &login.replace("s3cret", "mistyped"), &["Mode"]).replace("plc", "locked-out");
    let site = Site::start(&(table(secure, login, &["Speed"]) + &table(plain, login, &["Energy"]) + &wrong)).await;
    site.until_fault("the server does not offer this `security`").await;
    site.until_fault("a certificate is not trusted").await;
    assert_eq!(site.collected(), 0);
    let folder = site.pipeline.path("spool/opcua");
    let rejected = until("it is set aside", async || fs::read_dir(folder.join("rejected")).ok()?.next()?.ok()).await;
    fs::rename(rejected.path(), folder.join("trusted").join(rejected.file_name())).unwrap();
    assert_eq!(site.pipeline.readings("plc", 1).await[0]["values"], json!({ "Speed": 14.2 }));
    site.until_fault("check `username` and `password`").await;
    assert_eq!(site.collected(), 1);
    assert!(!site.agent.log().contains("s3cret") && !site.agent.log().contains("mistyped"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn server_that_goes_silent_is_noticed_and_read_again_when_it_wakes() {
    let port = free_port();
    let server = python("opcua_server.py", &[&port.to_string()]);
    let mut site = Site::start(&table(port, "security = 'none'", &["Count"])).await;
    site.agent.until_ready().await;
    server.signal("STOP");
    site.until_fault("opcua plc").await;
    let before = site.collected();
    server.signal("CONT");
    site.pipeline.readings("plc", before + 20).await;
    site.agent.until_ready().await;
    site.agent.stop().await;
}
