//! What a gateway and the centre say to each other. `docs/edge-formats.md` gives the bytes. Nothing here does I/O.
//! - Every message is versioned, checksummed, and at most [`PAYLOAD_BYTES_MAX`](gapless_model::PAYLOAD_BYTES_MAX) long.
//! - No message names its gateway: that comes from the topic.
//! - Decoding takes bounded memory whatever the bytes are.

mod batch;
pub mod envelope;
mod heartbeat;
mod question;
mod receipt;
pub mod topic;

pub use batch::{Entry, Outline, Packed, RECORDS_MAX, REFUSED_BYTES_MAX, Record, Run, Uplink, WEIGHT_MAX, pack};
pub use heartbeat::{Counts, Figures, Heartbeat, Loss, LossKind, Stream};
pub use question::{Answer, Fingerprint, Numbers, Question, Want, Window};
pub use receipt::{ClockReply, Receipt, Verdicts};
