//! Where a gateway's readings come from. Each source runs until `stop`, and hands what it gets to the spool.

pub mod stdin;

use std::sync::Arc;

use gapless_decode::Decoder;
use tokio_util::sync::CancellationToken;

use crate::Handle;

/// What every source is given.
#[derive(Clone)]
pub struct Context {
    /// The spool.
    pub handle: Handle,
    /// Reads payloads, with the configuration's mappings.
    pub decoder: Arc<Decoder>,
    /// Cancelled when the agent is asked to stop. The spool takes readings until every source has returned.
    pub stop: CancellationToken,
}
