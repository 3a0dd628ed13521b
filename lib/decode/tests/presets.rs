//! Every sample of a real source's messages gives the readings that it should.
#![allow(clippy::unwrap_used)]

mod support;

use std::{collections::BTreeMap, path::Path};

use base64::Engine;
use gapless_decode::{Decoder, Mapping};
use gapless_model::{Field, Reading, Reason, TimeSource, Value};
use serde::Deserialize;
use support::*;

#[derive(Deserialize)]
struct Shape {
    name: String,
    messages: Vec<Sample>,
}

#[derive(Deserialize)]
struct Sample {
    topic: String,
    payload: Option<String>,
    payload_base64: Option<String>,
    expect: Vec<Expected>,
}

#[derive(Deserialize)]
struct Expected {
    device: String,
    time: Option<String>,
    values: BTreeMap<String, serde_json::Value>,
    #[serde(default)]
    quality: BTreeMap<String, String>,
}

impl Expected {
    fn line(&self) -> String {
        let value = |json: &serde_json::Value| match json {
            serde_json::Value::Bool(boolean) => Value::Boolean(*boolean),
            serde_json::Value::String(text) => Value::Text(text.into()),
            number => Value::parse_number(&number.to_string()).unwrap().unwrap(),
        };
        let mut fields = self.values.iter().map(|(name, json)| Field::good(name, value(json))).collect();
        Field::apply_quality(&mut fields, self.quality.iter().map(|(name, word)| (name.into(), word.parse().unwrap())));
        let time = at(self.time.as_deref().unwrap_or(NOW));
        let mut reading = Reading::new(self.device.parse().unwrap(), time, fields, None, at(NOW)).unwrap();
        reading.time_source = if self.time.is_some() { TimeSource::Source } else { TimeSource::Arrival };
        line(&reading)
    }
}

fn shapes() -> Vec<Shape> {
    let Ok(entries) = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/payloads").read_dir() else {
        println!("skipped: ../shared/payloads is not beside the repository");
        return Vec::new();
    };
    let paths = entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|e| e == "json"));
    paths.map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()).collect()
}

fn preset(name: &str) -> Mapping {
    let mut mapping = Mapping::preset(name).unwrap();
    if name == "thingsboard-device" {
        mapping.set_device(&"chiller-1".parse().unwrap());
    }
    mapping
}

fn assert_expected(decoder: &Decoder, shape: &Shape) {
    for sample in &shape.messages {
        let payload = match &sample.payload_base64 {
            Some(encoded) => base64::engine::general_purpose::STANDARD.decode(encoded).unwrap(),
            None => sample.payload.clone().unwrap().into_bytes(),
        };
        let mut found = read(decoder, &sample.topic, payload);
        let mut expected: Vec<_> = sample.expect.iter().map(Expected::line).collect();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{} on {}", shape.name, sample.topic);
    }
}

#[test]
fn every_sample_gives_its_readings_with_its_preset_alone() {
    for shape in shapes() {
        assert_expected(&Decoder::new(&[preset(&shape.name)], None).unwrap(), &shape);
    }
}

#[test]
fn every_sample_gives_its_readings_with_all_presets_together() {
    let mut presets: Vec<_> = Mapping::preset_names().filter(|name| *name != "plain").map(preset).collect();
    for _ in 0..2 {
        let decoder = Decoder::new(&presets, None).unwrap();
        shapes().iter().for_each(|shape| assert_expected(&decoder, shape));
        presets.reverse();
    }
}

#[test]
fn a_key_beside_a_preset_overrides_it() {
    let berlin = decoder("preset = 'tasmota-sensor'\ntimezone = 'Europe/Berlin'\ntopic = 'home/{device}/tele/SENSOR'");
    let payload = r#"{"Time":"2025-06-17T08:15:00","A0":5}"#;
    assert_eq!(read(&berlin, "home/pump/tele/SENSOR", payload), ["pump 2025-06-17T06:15:00Z A0=5"]);
    assert_eq!(read(&berlin, "tele/pump/LWT", "Online"), ["tele/pump/LWT arrival value='Online'"]);
}

#[test]
fn a_fixed_device_is_taken_as_written() {
    let mut mapping = Mapping::preset("plain").unwrap();
    mapping.set_device(&"tank {a}/#1".parse().unwrap());
    mapping.set_timezone("+05:30").unwrap();
    let found = read(&Decoder::new(&[mapping], None).unwrap(), "t", r#"{"time":"2026-01-01 05:30:00","v":1}"#);
    assert_eq!(found, ["tank {a}/#1 2026-01-01T00:00:00Z v=1"]);
}

#[test]
fn an_uplink_that_was_not_decoded_is_not_passed_over_in_silence() {
    let decoder = decoder("preset = 'things-stack-uplink'");
    let uplink =
        |inner| format!(r#"{{"end_device_ids":{{"device_id":"d"}},"received_at":"{NOW}","uplink_message":{inner}}}"#);
    let decoded = decode(&decoder, "v3/a/devices/d/up", uplink(r#"{"frm_payload":"AA=="}"#));
    assert_refused(&decoded, Reason::MALFORMED, "check those paths");
    assert_eq!(read(&decoder, "v3/a/devices/d/up", uplink(r#"{"f_cnt":3}"#)), [""; 0]);
}

#[test]
fn topic_filters_cover_the_mappings_once() {
    let decoder = decoder(
        "[[mapping]]\npreset = 'tasmota-sensor'\n[[mapping]]\npreset = 'telegraf-json'\n\
         [[mapping]]\npreset = 'influx-line-protocol'\n[[mapping]]\ntopic = ['tele/{device#}/STATE', 'a/{device}']",
    );
    assert_eq!(decoder.topic_filters(), ["telegraf/#", "tele/#", "a/+"]);
}
