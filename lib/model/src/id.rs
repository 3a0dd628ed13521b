//! Identifiers, validated once where they enter.

use std::{fmt, str::FromStr};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

use crate::{NAME_BYTES_MAX, Reason, Refusal, Timestamp};

/// A device's name: 1 to [`NAME_BYTES_MAX`] bytes with no control characters. It may hold `/`, `+` and `#`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct DeviceId(CompactString);

/// A gateway's name, under the same rules as a device's.
pub type GatewayId = DeviceId;

impl DeviceId {
    /// The name as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for DeviceId {
    type Err = Refusal;

    fn from_str(name: &str) -> Result<Self, Refusal> {
        if name.is_empty() {
            Err(Refusal::new(Reason::NO_DEVICE, "the device's name is empty"))
        } else if name.len() > NAME_BYTES_MAX {
            Err(Refusal::too_large("bytes in the device's name", name.len(), NAME_BYTES_MAX))
        } else if name.chars().any(char::is_control) {
            Err(Refusal::malformed(format!("the device's name {name:?} holds a control character")))
        } else {
            Ok(Self(name.into()))
        }
    }
}

impl<'de> Deserialize<'de> for DeviceId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        CompactString::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The first 128 bits of a SHA-256. It orders as its bytes do, and prints as 32 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(pub [u8; 16]);

/// A reading's identity.
pub type EventId = Digest;

/// A quarantined item's identity.
pub type QuarantineId = Digest;

impl QuarantineId {
    /// The least id of an item that arrived in this millisecond.
    pub fn first_at(time: Timestamp) -> Self {
        Self(((time.millis().max(0) as u128) << 80).to_be_bytes())
    }

    /// The millisecond in which the item with this id arrived.
    pub fn arrived_at(self) -> Timestamp {
        Timestamp::from_millis((u128::from_be_bytes(self.0) >> 80) as i64)
    }
}

impl FromStr for Digest {
    type Err = Refusal;

    fn from_str(hex: &str) -> Result<Self, Refusal> {
        match u128::from_str_radix(hex, 16) {
            Ok(bits) if hex.len() == 32 => Ok(Self(bits.to_be_bytes())),
            _ => Err(Refusal::malformed(format!("{hex:?} is not an id of 32 hex digits"))),
        }
    }
}

impl Digest {
    /// The digest of any bytes.
    pub fn of(bytes: &[u8]) -> Self {
        let hash = Sha256::digest(bytes);
        Self(std::array::from_fn(|index| hash[index]))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Gathers canonical bytes, as `docs/formats.md` gives them, to hash in one go.
pub(crate) struct Canonical(pub(crate) Vec<u8>);

impl Canonical {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub(crate) fn fixed<const N: usize>(&mut self, bytes: [u8; N]) {
        self.0.extend_from_slice(&bytes);
    }

    pub(crate) fn sized(&mut self, bytes: &[u8]) {
        self.fixed((bytes.len() as u32).to_be_bytes());
        self.0.extend_from_slice(bytes);
    }
}
