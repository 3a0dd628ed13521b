//! Bad messages behind a broker, whose window they would fill if they were not acknowledged.

use gapless_tests::{Backend, Load, Pipeline, publish};
use itertools::Itertools;

use super::faults::Mosquitto;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Mosquitto"]
async fn more_bad_messages_than_a_brokers_window_are_quarantined_whole_and_hold_up_no_good_one() {
    let (pipeline, load) = (Pipeline::new(Backend::Standalone), Load { devices: 2, readings: 20 });
    let broker = Mosquitto::start(&pipeline, "max_inflight_messages 5").await;
    // Over MQTT 5 the bridge would choose a larger window.
    pipeline.configure("mqtt.version = '3.1.1'");
    let _centre = pipeline.intake(&["--broker", &broker.url]).await;
    let bad = ["", "{", "{\"values\":", "[1,", "", "{\"values\":{\"t\":1}"];
    let run_of_bad = || bad.map(|payload| ("gapless/readings/bad".to_owned(), payload.into()));
    publish(&broker.url, load.messages().flat_map(|good| run_of_bad().into_iter().chain([good]))).await;

    pipeline.assert_holds(load).await;
    let items = pipeline.lines(&["quarantine", "list"], 0).await;
    assert!(items.iter().all(|item| item["reason"] == "malformed"));
    let kept = items.iter().map(|item| item["payload"].as_str().unwrap());
    assert_eq!(kept.counts(), bad.repeat(load.readings).into_iter().counts());
}
