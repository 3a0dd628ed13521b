use gapless_tests::{Load, Servers, free_port, publish};
use serde_json::json;

use super::Site;

const MAPPING: &str = "[[mapping]]\ntopic = 'line/{device}'\ntime = 'ts'";

#[tokio::test(flavor = "multi_thread")]
async fn what_the_listener_acknowledged_survives_a_kill_and_takes_the_mappings() {
    let (port, load) = (free_port(), Load { devices: 3, readings: 3000 });
    let mut site = Site::start(&format!("mqtt.listen = {port}\n{MAPPING}")).await;
    site.agent.until_ready().await;
    let mapped = ("line/press".to_owned(), r#"{"ts":1772366400,"bar":3.5}"#.into());
    publish(&format!("mqtt://127.0.0.1:{port}"), load.messages().chain([mapped])).await;
    site.agent.restart();
    site.pipeline.assert_holds(load).await;
    let press = &site.pipeline.readings("press", 1).await[0];
    assert_eq!((&press["collected_at"], &press["values"]), (&json!("2026-03-01T12:00:00Z"), &json!({ "bar": 3.5 })));
    assert_eq!(site.collected(), 3001);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn local_broker_keeps_what_is_published_while_the_agent_is_down() {
    let _alone = crate::SERVERS.write().await;
    let (servers, load) = (Servers::shared(), Load { devices: 3, readings: 900 });
    servers.run(&["kill", "mosquitto"]);
    servers.run(&["start", "mosquitto"]);
    let url = servers.broker("mosquitto");
    let mut site = Site::start(&format!("mqtt.broker = '{url}'")).await;
    site.agent.until_ready().await;
    publish(&url, load.messages().take(400)).await;
    site.agent.kill();
    publish(&url, load.messages().skip(400)).await;
    site.agent.restart();
    site.pipeline.assert_holds(load).await;
    servers.run(&["kill", "mosquitto"]);
    site.until_fault(&format!("broker: {url}")).await;
}
