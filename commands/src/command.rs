//! A command as it was given. It never changes; later entries of the log release or cancel it.

use std::{fmt, str::FromStr, time::Duration};

use gapless_model::{DeviceId, Refusal, Timestamp};
use gapless_wire::envelope::{self, Kind};
use serde::{Deserialize, Serialize};

/// For this long after a command has expired, the centre still asks what became of it.
pub const GRACE: Duration = Duration::from_secs(300);
/// Room for the most devices, with the longest names.
pub(crate) const RECORD_BYTES_MAX: usize = 128 << 20;

/// When the command was given, in nanoseconds, made unique. It prints as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommandId(pub Timestamp);

/// A command, and a device's place among its targets.
pub type JobId = (CommandId, u32);

impl fmt::Display for CommandId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0.0)
    }
}

impl FromStr for CommandId {
    type Err = String;

    fn from_str(hex: &str) -> Result<Self, String> {
        match i64::from_str_radix(hex, 16) {
            Ok(nanos @ 0..) if hex.len() == 16 => Ok(Self(Timestamp(nanos))),
            _ => Err(format!("{hex:?} is not a command's id of 16 hex digits")),
        }
    }
}

/// The lesser goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Priority {
    /// System: only for names that the configuration approves.
    L0,
    /// Urgent.
    L1,
    /// Normal.
    #[default]
    L2,
    /// Bulk, status and logs.
    L3,
}

impl Priority {
    /// In their order.
    pub const ALL: [Self; 4] = [Self::L0, Self::L1, Self::L2, Self::L3];
}

/// One of a command's devices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The gateway that it is behind or, for a plain device, its own name.
    pub peer: DeviceId,
    /// The device.
    pub device: DeviceId,
    /// Counted from 0.
    pub stage: u8,
}

/// A command for one device or many.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// Its id.
    pub id: CommandId,
    /// What to do.
    pub name: String,
    /// A JSON object.
    pub arguments: String,
    /// Its priority.
    pub priority: Priority,
    /// The time that it is set for, if it is not to go at once.
    pub at: Option<Timestamp>,
    /// From then on it is not started.
    pub expires_at: Timestamp,
    /// Who sent it.
    pub by: String,
    /// The sender's idempotency key.
    pub key: Option<String>,
    /// Sorted by peer.
    pub targets: Vec<Target>,
}

impl Order {
    /// Its place among a device's commands of its priority, with the id to break ties.
    pub fn turn(&self) -> Timestamp {
        self.at.map_or(self.id.0, |at| at.max(self.id.0))
    }

    /// How many stages it has.
    pub fn stages(&self) -> u8 {
        self.targets.iter().map(|target| target.stage + 1).max().unwrap_or(1)
    }
}

/// An entry of the log that the console writes and dispatchers follow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// A new command, whose first stage may go.
    Issue(Order),
    /// This stage of the command may go.
    Release(CommandId, u8),
    /// What has not started must not, for this reason.
    Cancel(CommandId, String),
}

impl Entry {
    /// Its stored bytes.
    pub fn encode(&self) -> Vec<u8> {
        envelope::seal(Kind::CommandEntry, self)
    }

    /// Reads them.
    pub fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
        envelope::parse(&envelope::open(Kind::CommandEntry, bytes, RECORD_BYTES_MAX)?)
    }
}
