//! Who sent a message, and which devices they may speak for.
//! - The check is on decoded readings, so it holds whether a topic, a payload or a mapping names the device.
//! - A quarantined item's cause begins with its sender, so that a replay is held to the same rule.

use std::sync::Arc;

use gapless_model::{DeviceId, Quarantined, Reason, Refusal};

use crate::glob;

const SENT_BY: &str = "sent by ";
/// Behind a broker a name is a level of a topic, and may be long enough to make the item too large for Kafka.
const MARKED_BYTES_MAX: usize = 4096;

/// A client that has proved its name.
#[derive(Debug)]
pub struct Sender {
    /// It may always speak for the device of this name.
    pub name: String,
    /// Patterns of other devices that it may speak for, or `None` if it has been revoked and may speak for none.
    pub devices: Option<Vec<String>>,
}

/// Who may speak for what, as of now.
pub trait Senders: std::fmt::Debug + Send + Sync {
    /// The sender of this name, if it was ever listed.
    fn find(&self, name: &str) -> Option<Arc<Sender>>;
}

impl Sender {
    /// Refuses a device that it was not given.
    pub fn check(&self, device: &DeviceId) -> Result<(), Refusal> {
        let (name, device) = (&self.name, device.as_str());
        let cause = match &self.devices {
            Some(devices) if name == device || glob::any(devices, device) => return Ok(()),
            Some(_) => format!("the credentials do not let {name:?} publish as {device:?}; `--devices` gives that"),
            None => format!("the credential of {name:?} has been revoked"),
        };
        Err(Refusal::new(Reason::NOT_PERMITTED, cause))
    }

    /// Notes on each item that it came from this sender.
    pub fn mark(&self, items: &mut [Quarantined]) {
        for item in items {
            item.refusal.cause.insert_str(0, &format!("{SENT_BY}{}: ", serde_json::Value::from(&self.name[..])));
            item.refusal.cause.truncate(item.refusal.cause.floor_char_boundary(MARKED_BYTES_MAX));
        }
    }

    /// The names that an item is marked with: a gateway's first, and then that of the gateway's own client.
    pub(crate) fn names_on(item: &Quarantined) -> Result<Vec<String>, Refusal> {
        let (mut cause, mut names) = (&item.refusal.cause[..], vec![]);
        while let Some(rest) = cause.strip_prefix(SENT_BY) {
            let mut texts = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let cut_short = || Refusal::new(Reason::NOT_PERMITTED, "the name of its sender was too long to keep");
            names.push(texts.next().and_then(Result::ok).ok_or_else(cut_short)?);
            cause = rest[texts.byte_offset()..].trim_start_matches([':', ' ']);
        }
        Ok(names)
    }
}
