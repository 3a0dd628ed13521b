//! What the payload tests share. Each uses a part of it.
#![allow(dead_code, unreachable_pub, clippy::unwrap_used)]

use gapless_decode::{Decoded, Decoder, Mapping};
use gapless_model::{Action, Arrival, Message, Quality, Reading, Reason, TimeSource, Timestamp};

/// When messages arrive, unless a test says otherwise.
pub const NOW: &str = "2026-03-01T12:00:00Z";

#[derive(serde::Deserialize)]
struct Config {
    mapping: Vec<Mapping>,
}

/// A decoder for a configuration, or for the keys of one mapping.
pub fn try_decoder(toml: &str) -> Result<Decoder, String> {
    let header = if toml.contains("[[mapping]]") { "" } else { "[[mapping]]\n" };
    let config: Config = toml::from_str(&format!("{header}{toml}")).map_err(|error| error.to_string())?;
    Decoder::new(&config.mapping, None).map_err(|error| error.to_string())
}

pub fn decoder(toml: &str) -> Decoder {
    try_decoder(toml).unwrap_or_else(|error| panic!("{error}"))
}

pub fn unmapped() -> Decoder {
    Decoder::new(&[], None).unwrap()
}

pub fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

pub fn message<'a>(topic: &'a str, payload: &'a [u8]) -> Message<'a> {
    Message { topic, payload, arrival: Arrival { at: at(NOW), nonce: 7 }, redelivered: false, retained: false }
}

pub fn decode_message(decoder: &Decoder, message: &Message<'_>) -> Decoded {
    let mut decoded = Decoded::default();
    decoder.decode(message, &mut decoded);
    decoded
}

pub fn decode(decoder: &Decoder, topic: &str, payload: impl AsRef<[u8]>) -> Decoded {
    decode_message(decoder, &message(topic, payload.as_ref()))
}

/// A reading as `device time name=value name=value?quality`, with `arrival` for a time that is the arrival's.
pub fn line(reading: &Reading) -> String {
    let time = match reading.time_source {
        TimeSource::Source => reading.collected_at().to_string(),
        _ if reading.collected_at() == reading.received_at => "arrival".into(),
        _ => format!("arrival:{}", reading.collected_at()),
    };
    let fields = reading.fields().iter().map(|field| {
        let value = field.value.as_ref().map(|value| match value {
            gapless_model::Value::Text(text) => format!("'{text}'"),
            other => other.to_string(),
        });
        let quality =
            if field.quality == Quality::Good { String::new() } else { format!("?{}", field.quality.as_str()) };
        format!(" {}={}{quality}", field.name, value.unwrap_or_default())
    });
    format!("{} {time}{}", reading.device(), fields.collect::<String>())
}

pub fn lines(decoded: &Decoded) -> Vec<String> {
    decoded.batch.readings.iter().map(line).collect()
}

/// The readings of a message that must be sound.
#[track_caller]
pub fn read(decoder: &Decoder, topic: &str, payload: impl AsRef<[u8]>) -> Vec<String> {
    let decoded = decode(decoder, topic, payload);
    assert_eq!(decoded.batch.refused.first().map(|item| &item.refusal), None);
    assert_eq!(decoded.ignored, u64::from(decoded.batch.readings.is_empty()));
    lines(&decoded)
}

/// Asserts that a message is refused whole, for this reason and with these words in the cause.
#[track_caller]
pub fn assert_refused(decoded: &Decoded, reason: Reason, words: &str) {
    assert_eq!(lines(decoded), [""; 0]);
    let [item] = &decoded.batch.refused[..] else { panic!("expected one refusal: {decoded:?}") };
    assert_eq!(item.refusal.reason, reason, "{}", item.refusal);
    assert!(item.refusal.cause.contains(words), "{}", item.refusal);
    assert_ne!(item.action, Action::PartlyStored);
    assert_eq!(decoded.ignored, 0);
}
