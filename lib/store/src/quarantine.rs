//! A quarantined item as the store holds it.

use gapless_model::{Arrival, Origin, Quarantined, Reason, Refusal, Timestamp};

use crate::{Result, StoreError};

/// What became of an item. Ingest never sets it back, so a replay from Kafka revives nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Nobody has dealt with it.
    Open,
    /// Its readings are stored.
    Replayed,
    /// Someone decided that it is not wanted.
    Discarded,
}

impl Status {
    /// The word that is stored and printed.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Replayed => "replayed",
            Self::Discarded => "discarded",
        }
    }
}

/// An item and what became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuarantineEntry {
    /// The item.
    pub item: Quarantined,
    /// What became of it.
    pub status: Status,
}

/// Gateway, epoch and sequence number, as both stores write them.
pub(crate) type OriginRow<'a> = (Option<&'a str>, Option<i64>, Option<i64>);

pub(crate) fn origin_from(row: OriginRow<'_>) -> Result<Option<Origin>> {
    let (Some(gateway), Some(epoch), Some(sequence_no)) = row else { return Ok(None) };
    Ok(Some(Origin { gateway: gateway.parse()?, epoch, sequence_no }))
}

/// The columns from `status` to `payload`, in the order of both stores' tables.
pub(crate) type QuarantineRow = (
    Option<String>,
    String,
    i64,
    i64,
    String,
    String,
    String,
    Option<String>,
    Option<String>,
    Option<i64>,
    Option<i64>,
    Vec<u8>,
);

impl TryFrom<QuarantineRow> for QuarantineEntry {
    type Error = StoreError;

    fn try_from(row: QuarantineRow) -> Result<Self> {
        let (status, topic, at, nonce, reason, cause, action, device, gateway, epoch, sequence_no, payload) = row;
        let device = device.map(|device| device.parse()).transpose()?;
        let item = Quarantined {
            topic,
            payload,
            arrival: Arrival { at: Timestamp(at), nonce },
            refusal: Refusal::new(Reason(reason.into()), cause),
            action: action.parse()?,
            origin: device.zip(origin_from((gateway.as_deref(), epoch, sequence_no))?),
        };
        let settled = [Status::Replayed, Status::Discarded].into_iter().find(|s| Some(s.as_str()) == status.as_deref());
        Ok(Self { item, status: settled.unwrap_or(Status::Open) })
    }
}
