//! Carries out the centre's commands. They have a thread, a folder and a way through the link of their own, so no
//! backlog holds one up.
//!
//! ```no_run
//! use gapless_edge::commands::{Call, Commands, Handler, Outcome};
//!
//! struct Valve;
//!
//! #[async_trait::async_trait]
//! impl Handler for Valve {
//!     async fn execute(&self, call: &Call) -> Outcome {
//!         Outcome::Executed(format!("{} did {}", call.device, call.name))
//!     }
//! }
//!
//! # fn example(mut settings: gapless_edge::Settings) -> Result<(), Box<dyn std::error::Error>> {
//! let key = std::fs::read_to_string("commands.key")?.parse()?;
//! settings.commands = Some(Commands { key, handlers: vec![std::sync::Arc::new(Valve)] });
//! # Ok(())
//! # }
//! ```

pub mod mqtt;
mod runner;

use std::{sync::Arc, time::Duration};

pub use gapless_commands::{Call, Key, Outcome};

pub(crate) use self::runner::{Port, Runner};
use crate::Now;

/// Turns commands on.
#[derive(Clone)]
pub struct Commands {
    /// What `gapless command key` prints for this gateway.
    pub key: Key,
    /// A command goes to the first that takes it, and fails if none does.
    pub handlers: Vec<Arc<dyn Handler>>,
}

/// Carries out commands. A call's device is named without the gateway's prefix.
#[async_trait::async_trait]
pub trait Handler: Send + Sync {
    /// Whether the call is for this handler.
    fn takes(&self, _call: &Call) -> bool {
        true
    }

    /// How long the call may run.
    fn patience(&self, _call: &Call) -> Duration {
        Duration::from_secs(60)
    }

    /// Called at most once for a command and device, and before its deadline. Past its patience it is dropped, and the
    /// outcome is unknown. One that waits before it acts should ask [`is_late`] first.
    async fn execute(&self, call: &Call) -> Outcome;
}

/// Whether the call's deadline has come.
pub fn is_late(call: &Call) -> bool {
    Now::read().uptime >= call.deadline
}
