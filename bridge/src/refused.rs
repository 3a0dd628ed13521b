//! A gateway's reading in quarantine, and the way back from there.
//! - Its bytes are its native JSON, which decodes to the same event id.
//! - Its bytes and its stamp follow from the reading and its origin alone, so every resend makes the same item.

use gapless_decode::{Decoded, Decoder, Sender, json};
use gapless_model::{
    Action, Arrival, Batch, Digest, Message, Origin, Quarantined, Reading, Reason, Refusal, Timestamp, Value,
};
use gapless_wire::topic::{self, Channel};
use itertools::Itertools;

use crate::access::topics;

pub(crate) fn item(reading: &Reading, refusal: Refusal) -> Quarantined {
    let arrival = Arrival { at: reading.collected_at(), nonce: reading.origin.as_ref().map_or(0, nonce) };
    let (topic, payload) = (&format!("gapless/readings/{}", reading.device()), native_json(reading));
    let message = Message { topic, payload: payload.as_bytes(), arrival, redelivered: false, retained: false };
    let origin = reading.origin.clone().map(|origin| (reading.device().clone(), origin));
    Quarantined { origin, ..Quarantined::new(&message, refusal, Action::Held) }
}

/// What any quarantined item holds by today's mappings, register and credentials.
pub fn decode_again(decoder: &Decoder, item: &Quarantined, now: Timestamp) -> Batch {
    let decode = || {
        let senders = decoder.senders_of(item)?;
        // A gateway chooses the topics of the items that it sends.
        if senders.iter().any(|sender| !topics::may_publish(Some(&sender.name), &item.topic)) {
            return Err(Refusal::new(Reason::NOT_PERMITTED, "its topic is not its sender's"));
        }
        let batch = decode_from(decoder, senders.first().map(AsRef::as_ref), item, now);
        senders.iter().cartesian_product(&batch.readings).try_for_each(|(sender, r)| sender.check(r.device()))?;
        Ok(batch)
    };
    decode()
        .unwrap_or_else(|refusal| Batch { refused: vec![Quarantined { refusal, ..item.clone() }], ..Batch::default() })
}

fn decode_from(decoder: &Decoder, sender: Option<&Sender>, item: &Quarantined, now: Timestamp) -> Batch {
    if let Some((gateway, Channel::Batch)) = topic::parse(&item.topic) {
        return crate::unpack(decoder, &gateway, sender, &item.payload, now);
    }
    let (mut message, mut decoded) = (item.message(), Decoded::default());
    let origin = item.origin.as_ref().map(|(_, origin)| origin).filter(|origin| nonce(origin) == item.arrival.nonce);
    if origin.is_some() {
        // Its stamp is its own time, against which any time would be plausible.
        message.arrival.at = now;
    }
    decoder.decode_from(sender, &message, &mut decoded);
    if let (Some(origin), [reading]) = (origin, &mut decoded.batch.readings[..])
        && let Ok(root) = json::parse(&item.payload, &mut json::Tape::default())
    {
        reading.origin = Some(origin.clone());
        reading.time_source = root.get("time_source").and_then(|word| word.text().parse().ok()).unwrap_or_default();
        reading.possible_repeat = root.get("possible_repeat").is_some();
    }
    decoded.batch
}

fn nonce(Origin { gateway, epoch, sequence_no }: &Origin) -> i64 {
    u128::from_be_bytes(Digest::of(format!("{gateway}/{epoch}/{sequence_no}").as_bytes()).0) as i64
}

/// Unlike what commands print, it has no time of arrival, and its NaN is a bare word, which reads back as a number.
fn native_json(reading: &Reading) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let values = reading.fields().iter().filter_map(|field| match field.value.as_ref()? {
        Value::Text(text) => Some(format!("{}:{}", quoted(&field.name), quoted(text))),
        value => Some(format!("{}:{value}", quoted(&field.name))),
    });
    let doubts = reading.doubts().map(|(name, quality)| format!("{}:{}", quoted(name), quoted(quality.as_str())));
    let doubts = Some(doubts.format(",").to_string()).filter(|doubts| !doubts.is_empty());
    let members = [
        ("device", Some(quoted(reading.device().as_str()))),
        ("collected_at", Some(quoted(&reading.collected_at().to_string()))),
        ("values", Some(format!("{{{}}}", values.format(",")))),
        ("quality", doubts.map(|doubts| format!("{{{doubts}}}"))),
        ("message_id", reading.message_id().map(quoted)),
        ("time_source", Some(quoted(reading.time_source.as_str()))),
        ("possible_repeat", reading.possible_repeat.then(|| "true".into())),
    ];
    let members = members.into_iter().filter_map(|(key, value)| Some(format!("\"{key}\":{}", value?)));
    format!("{{{}}}", members.format(","))
}
