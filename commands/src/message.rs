//! What the centre and a gateway say about commands. `docs/command-formats.md` gives the bytes.

use gapless_model::{DeviceId, Refusal, Timestamp};
use gapless_wire::envelope::{self, BODY_BYTES_MAX, Kind};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{CommandId, JobId, Key, Priority, State};

pub(crate) const DOWN: &str = "command";
pub(crate) const UP: &str = "reply";

/// One command for devices behind one gateway.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// The start of the gateway whose clock `deadline_ms` is on. Any other start ignores the message.
    pub boot: u64,
    /// By that start's monotonic clock.
    pub deadline_ms: i64,
    /// The command.
    pub id: CommandId,
    /// Its [turn](crate::Order::turn).
    pub turn: Timestamp,
    /// Its priority.
    pub priority: Priority,
    /// It is cancelled, unless it has started.
    pub withdrawn: bool,
    /// What to do.
    pub name: String,
    /// A JSON object.
    pub arguments: String,
    /// Each device, with its place among the targets.
    pub devices: Vec<(u32, DeviceId)>,
}

/// Where one device's command stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// The command and device.
    pub job: JobId,
    /// [`State::Queued`] means that the peer is busy and has not taken it.
    pub state: State,
    /// Why, or what the handler said.
    pub detail: String,
    /// It answers a command that the peer already had.
    pub repeat: bool,
}

/// A gateway's heartbeat, its answer to a ping, and its acknowledgements, all in one form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reply {
    /// Drawn at each start.
    pub boot: u64,
    /// Rises with each connection of that start.
    pub connection: u32,
    /// Changes when the gateway may have forgotten commands.
    pub memory: u64,
    /// Its monotonic clock.
    pub uptime_ms: i64,
    /// Its wall clock.
    pub wall: Timestamp,
    /// It is stopping, and takes no more.
    pub is_leaving: bool,
    /// The ping that this answers.
    pub ping: Option<Timestamp>,
    /// What has changed.
    pub acks: Vec<Ack>,
}

impl Delivery {
    /// Its payload.
    pub fn encode(&self, key: &Key) -> Vec<u8> {
        key.sign(DOWN, envelope::seal(Kind::Commands, self))
    }

    /// Reads a payload.
    pub fn decode(payload: &[u8], key: &Key) -> Result<Self, Refusal> {
        open(Kind::Commands, key.verify(DOWN, payload))
    }
}

impl Reply {
    /// Its payload.
    pub fn encode(&self, key: &Key) -> Vec<u8> {
        key.sign(UP, envelope::seal(Kind::CommandReply, self))
    }

    /// Reads a payload.
    pub fn decode(payload: &[u8], key: &Key) -> Result<Self, Refusal> {
        open(Kind::CommandReply, key.verify(UP, payload))
    }
}

fn open<T: DeserializeOwned>(kind: Kind, verified: Option<&[u8]>) -> Result<T, Refusal> {
    envelope::parse(&envelope::open(kind, verified.ok_or_else(wrongly_signed)?, BODY_BYTES_MAX)?)
}

pub(crate) fn wrongly_signed() -> Refusal {
    Refusal::malformed("its signature is wrong: it is forged, or the key is not the one from `gapless command key`")
}
