//! Commands and what became of them. The store keeps their bytes, and `commands/` gives those their meaning.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use gapless_model::Timestamp;

use crate::{Audits, Result};

/// How long commands are kept. The CQL tables' time to live says the same.
pub const COMMANDS_KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);

/// The journal in which dispatchers tell the audit of dead commands. An entry is a time, a space, and words.
pub const DEAD_COMMANDS: &str = "dead commands";

/// An entry of the log of commands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logged {
    /// Unique, and later than those before it.
    pub stamp: Timestamp,
    /// After this, no dispatcher needs it.
    pub open_until: Timestamp,
    /// Its bytes.
    pub entry: Vec<u8>,
}

/// What the console and the dispatchers need.
#[async_trait]
pub trait CommandLog: Audits {
    /// Adds an entry.
    async fn append_entry(&self, logged: Logged) -> Result<()>;

    /// The entries with these stamps that are open after this time, oldest first.
    async fn entries(&self, stamps: Range<Timestamp>, open_after: Timestamp) -> Result<Vec<Logged>>;

    /// The last entries with these stamps, newest first.
    async fn newest_entries(&self, stamps: Range<Timestamp>, limit: usize) -> Result<Vec<Logged>>;

    /// Adds packed steps, each to its command.
    async fn write_steps(&self, steps: Vec<(Timestamp, Vec<u8>)>) -> Result<()>;

    /// All of a command's packed steps, in no order. One may come twice.
    async fn steps(&self, command: Timestamp) -> Result<Vec<Vec<u8>>>;

    /// Of all claimants to one target of a command, at most one is ever told yes.
    async fn claim(&self, command: Timestamp, target: u32, claimant: i64) -> Result<bool>;

    /// Whether commands go in plain mode.
    async fn plain_mode(&self) -> Result<bool>;

    /// Switches it.
    async fn set_plain_mode(&self, plain: bool) -> Result<()>;
}
