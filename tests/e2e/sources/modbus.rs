use std::collections::BTreeSet;

use gapless_tests::{Process, free_port};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Site, python};

fn meter() -> (Process, String) {
    let port = free_port().to_string();
    let table = format!("[[modbus]]\naddress = '127.0.0.1:{port}'\ndevice = 'meter'\nunit = 7\ninterval = '50ms'\n");
    (python("modbus_server.py", &[&port]), table)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn every_type_is_read_in_merged_requests_and_a_wrong_address_costs_only_its_own_value() {
    let (server, table) = meter();
    let values = "[modbus.values]
        volts = { holding = 100, scale = 0.1 }
        kw = { holding = 101, type = 'f32' }
        wh = { holding = 103, type = 'u64' }
        starts = { holding = 107, type = 'u32', word_order = 'low-first' }
        tripped = { holding = 107, bit = 1 }
        celsius = { input = 0, type = 'i16' }
        absent = { input = 1 }
        idle = { coil = 0 }
        running = { coil = 1 }
        door = { discrete = 0 }";
    let site = Site::start(&(table + values)).await;
    site.until_fault("`absent` is refused").await;
    let values = json!({
        "volts": 230.1, "kw": 14.2, "wh": u64::MAX, "starts": 65538, "tripped": true, "celsius": -40,
        "idle": false, "running": true, "door": true,
    });
    let is_right = |reading: &Value| reading["values"] == values && reading["quality"] == json!({ "absent": "bad" });
    site.until_readings("meter", |readings| readings.iter().any(is_right)).await;
    let log = server.log();
    let holding: BTreeSet<_> = log.lines().filter(|line| line.starts_with("function 3 ")).collect();
    assert_eq!(holding, ["function 3 address 100 count 9"].into());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers"]
async fn device_that_hangs_or_dies_gives_bad_quality_and_no_number_and_holds_up_no_other() {
    let ((mut server, table), (_other_server, other)) = (meter(), meter());
    let values = "values = { volts = { holding = 100 }, celsius = { input = 0, type = 'i16' } }\n";
    let site = Site::start(&format!("{table}{values}{}{values}", other.replace("meter", "other"))).await;
    let (good, bad) = (json!({ "volts": 2301, "celsius": -40 }), json!({ "volts": "bad", "celsius": "bad" }));
    let until_last = async |key: &str, expected: &Value| {
        site.until_readings("meter", |readings| readings[readings.len() - 1][key] == *expected).await
    };
    until_last("values", &good).await;
    server.signal("STOP");
    let hung_at = until_last("quality", &bad).await.pop().unwrap()["collected_at"].take();
    site.until_fault("no answer").await;
    site.until_readings("other", |all| {
        all.iter().any(|r| r["values"] == good && r["collected_at"].as_str() > hung_at.as_str())
    })
    .await;
    server.signal("CONT");
    until_last("values", &good).await;
    server.kill();
    until_last("quality", &bad).await;
    server.restart();
    for (reading, name) in until_last("values", &good).await.iter().cartesian_product(["volts", "celsius"]) {
        let found = (&reading["values"][name], &reading["quality"][name]);
        assert!(found == (&good[name], &Value::Null) || found == (&Value::Null, &bad[name]), "{reading}");
    }
}
