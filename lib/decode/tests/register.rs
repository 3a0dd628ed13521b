//! The device register.
#![allow(clippy::unwrap_used)]

mod support;

use std::{fs, sync::Arc, time::Duration};

use gapless_decode::{Decoder, Register};
use gapless_model::Reason;
use support::*;
use tempfile::NamedTempFile;

fn load(contents: impl AsRef<[u8]>) -> (NamedTempFile, Arc<Register>, Decoder) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    let register = Arc::new(Register::load(&file).unwrap());
    (file, register.clone(), Decoder::new(&[], Some(register)).unwrap())
}

#[test]
fn the_register_in_the_reference_checks_devices_and_types() {
    let blocks = include_str!("../../../docs/mappings.md").split("```toml");
    let example =
        blocks.filter_map(|block| block.split("```").next()).skip(1).find(|block| block.contains("[[device]]"));
    let (_file, register, decoder) = load(example.unwrap());
    assert_eq!(read(&decoder, "wt-01", r#"{"rpm":1.5,"starts":2,"x":"y"}"#), ["wt-01 arrival rpm=1.5 starts=2 x='y'"]);
    assert_refused(&decode(&decoder, "wt-01", r#"{"rpm":"1.5"}"#), Reason::WRONG_TYPE, "is a number, not \"1.5\"");
    assert_refused(&decode(&decoder, "wt-01", r#"{"starts":1.5}"#), Reason::WRONG_TYPE, "whole number");
    assert_refused(&decode(&decoder, "pump", "1"), Reason::UNREGISTERED_DEVICE, "\"pump\"");
    let entry = |device: &str| register.entry(&device.parse().unwrap()).unwrap();
    assert_eq!(
        (entry("wt-01").interval, entry("wt-01").site.as_deref()),
        (Some(Duration::from_secs(10)), Some("north"))
    );
    assert_eq!(entry("wt-07").interval, Some(Duration::from_millis(500)), "an id beats an earlier pattern");
}

#[test]
fn a_reload_takes_a_change_and_survives_a_bad_file() {
    let (file, register, decoder) = load("[[device]]\nid = 'a'");
    assert!(!register.reload().unwrap());
    fs::write(&file, "[[device]]\nid = 'b'").unwrap();
    assert!(register.reload().unwrap());
    assert_refused(&decode(&decoder, "a", "1"), Reason::UNREGISTERED_DEVICE, "\"a\"");
    for (contents, words) in [
        ("", "lists no device"),
        ("[[device]]\nid = 'a'\nsight = 'x'", "line 3"),
        ("[[device]]\nid = 'a'\n[[device]]\nid = 'a'", "line 3: \"a\" is listed twice"),
        ("[[device]]\nid = 'a'\ninterval = 'soon'", "not an interval"),
        ("[[device]]\nsite = 'x'", "needs an `id`"),
    ] {
        fs::write(&file, contents).unwrap();
        let error = register.reload().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(read(&decoder, "b", "1"), ["b arrival value=1"]);
    }
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let text = "\u{feff}unlisted = 'accept'\r\n[[device]]\r\nid = 'kühl'\r\ninterval = '1d'\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let (_file, register, decoder) = load(bytes);
        assert_eq!(register.entry(&"kühl".parse().unwrap()).unwrap().interval, Some(Duration::from_secs(86_400)));
        assert_eq!(read(&decoder, "other", "1"), ["other arrival value=1"]);
    }
}

#[test]
fn a_hundred_thousand_ids_are_all_found() {
    let (_file, register, _) = load((0..100_000).map(|n| format!("[[device]]\nid = 'd{n}'\n")).collect::<String>());
    let devices = register.devices();
    assert_eq!(devices.len(), 100_000);
    assert!(devices.iter().all(|(device, _)| register.entry(device).is_some()));
}
