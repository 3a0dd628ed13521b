//! Why an operation was not done.

use gapless_model::GatewayId;
use gapless_store::StoreError;

/// Why an operation was not done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was asked for makes no sense.
    #[error("{0}")]
    Wrong(String),
    /// Something that was named is not there.
    #[error("{0}")]
    NotFound(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    pub(crate) fn no_gateway(gateway: &GatewayId) -> Self {
        Self::NotFound(format!(
            "no gateway named {gateway} has sent a heartbeat; `gapless gateways` lists those that have"
        ))
    }
}
