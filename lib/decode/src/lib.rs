//! Payloads and files to readings.

mod clock;
mod decoder;
pub mod files;
mod formats;
pub mod glob;
mod groups;
pub mod json;
pub mod limits;
mod mapping;
mod output;
mod period;
mod register;
mod sender;
pub mod time;

pub use decoder::Decoder;
pub use mapping::{Mapping, MappingError};
pub use output::{Decoded, Request, SequenceGap};
pub use register::{Entry, Register, RegisterError, ValueType};
pub use sender::{Sender, Senders};
