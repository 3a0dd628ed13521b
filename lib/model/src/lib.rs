//! The reading, its identity, and the traits between parts. Nothing here does I/O.

mod columns;
mod disk;
mod gateway;
mod id;
mod json;
mod quarantine;
mod reading;
mod sink;
mod time;
mod value;

pub use disk::Disk;
pub use gateway::{Downlink, Downward, Report};
pub use id::{DeviceId, Digest, EventId, GatewayId, QuarantineId};
pub use quarantine::{Action, Arrival, Message, PAYLOAD_BYTES_MAX, Quarantined, Reason, Refusal};
pub use reading::{FIELDS_MAX, Field, NAME_BYTES_MAX, Origin, READING_BYTES_MAX, Reading, TimeSource};
pub use sink::{Batch, Durable, Sink, SinkError};
pub use time::Timestamp;
pub use value::{Quality, Value};

/// Gives an enum of plain words the one spelling that stores, records and output share.
macro_rules! words {
    ($type:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        impl $type {
            /// The word that is stored and printed.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Refusal;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::Refusal::malformed(format!("{word:?} is not one of {}", [$($word),+].join(", ")))),
                }
            }
        }
    };
}
pub(crate) use words;
