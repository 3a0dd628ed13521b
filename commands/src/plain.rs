//! The same exchange in JSON, for plain MQTT devices. A signature is the object's last member, and covers all the
//! bytes before it, so that nobody has to agree on a canonical form.

use gapless_model::{DeviceId, Refusal, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    CommandId, Key, State,
    key::{SIGNATURE_BYTES, hex},
    message::{DOWN, UP, wrongly_signed},
};

const MEMBER: &str = ",\"signature\":\"";

/// A command as a device reads it.
#[derive(Debug, Serialize)]
pub struct Command<'a> {
    /// What a reply names it by.
    pub id: String,
    /// The device.
    pub device: &'a DeviceId,
    /// What to do.
    pub name: &'a str,
    /// A JSON object.
    pub arguments: &'a serde_json::value::RawValue,
    /// From then on it must not be started.
    pub expires_at: Timestamp,
}

/// What a device says. With no `id` it is only a heartbeat.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// The command.
    pub id: Option<String>,
    /// Its name, where devices behind a gateway share a topic for replies.
    pub device: Option<DeviceId>,
    /// What became of it.
    pub state: Option<Word>,
    /// Any text.
    pub detail: String,
    /// The device remembers ids until they expire, and never runs one twice.
    pub dedup: bool,
    /// It will speak again within this many seconds.
    pub within: Option<u32>,
    /// Its clock.
    pub time: Option<Timestamp>,
}

/// The states that a device may report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "they are those of `State`, and of a session")]
pub enum Word {
    Delivered,
    Executed,
    Failed,
    Expired,
    Unknown,
    Busy,
    Asleep,
    Offline,
}

impl Word {
    /// What it says of a command.
    pub fn of_command(self) -> Option<State> {
        match self {
            Self::Delivered => Some(State::Delivered),
            Self::Executed => Some(State::Executed),
            Self::Failed => Some(State::Failed),
            Self::Expired => Some(State::Expired),
            Self::Unknown => Some(State::Unknown),
            Self::Busy | Self::Asleep | Self::Offline => None,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Ping {
    ping: Timestamp,
}

impl Command<'_> {
    /// Its payload.
    pub fn encode(&self, key: Option<&Key>) -> Vec<u8> {
        signed(self, key)
    }
}

impl Reply {
    /// Reads a payload. With no key, it needs no signature.
    pub fn decode(payload: &[u8], key: Option<&Key>) -> Result<Self, Refusal> {
        key.map_or(Ok(()), |key| verify(payload, key, UP))?;
        serde_json::from_slice(payload).map_err(|error| Refusal::malformed(error.to_string()))
    }

    pub(crate) fn command(&self) -> Option<CommandId> {
        self.id.as_ref()?.parse().ok()
    }
}

/// Whether a payload is JSON. No envelope starts so.
pub(crate) fn is_json(payload: &[u8]) -> bool {
    payload.trim_ascii_start().starts_with(b"{")
}

/// Gateways and devices get the same ping, since the centre may not know yet which it is speaking to.
pub(crate) fn ping(now: Timestamp, key: &Key) -> Vec<u8> {
    signed(&Ping { ping: now }, Some(key))
}

pub(crate) fn read_ping(payload: &[u8], key: &Key) -> Result<Timestamp, Refusal> {
    verify(payload, key, DOWN)?;
    serde_json::from_slice(payload).map(|Ping { ping }| ping).map_err(|error| Refusal::malformed(error.to_string()))
}

fn signed(object: &impl Serialize, key: Option<&Key>) -> Vec<u8> {
    let mut json = serde_json::to_vec(object).expect("these objects have texts for keys");
    if let Some(key) = key {
        json.pop();
        json.extend(format!("{MEMBER}{}\"}}", hex(&key.signature(DOWN, &json))).bytes());
    }
    json
}

fn verify(payload: &[u8], key: &Key, purpose: &str) -> Result<(), Refusal> {
    let check = || {
        let (head, digits) =
            payload.trim_ascii_end().strip_suffix(b"\"}")?.split_last_chunk::<{ 2 * SIGNATURE_BYTES }>()?;
        let signature = u128::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_be_bytes();
        key.verify(purpose, &[head.strip_suffix(MEMBER.as_bytes())?, &signature].concat()).map(drop)
    };
    check().ok_or_else(wrongly_signed)
}
