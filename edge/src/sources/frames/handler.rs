//! Hands the executor's calls to the hub.

use std::time::Duration;

use gapless_commands::GRACE;
use gapless_decode::glob;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::{
    Now,
    commands::{Call, Handler, Outcome},
};

/// Past this, calls wait to be posted.
const CALLS_MAX: usize = 1024;

pub(super) type Errand = (Call, oneshot::Sender<Outcome>);

/// Joins the handler, which the agent needs in order to start, to the source, which starts after it.
pub(super) struct Mailbox {
    pub(super) sender: mpsc::Sender<Errand>,
    pub(super) receiver: Mutex<Option<mpsc::Receiver<Errand>>>,
}

impl Default for Mailbox {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(CALLS_MAX);
        Self { sender, receiver: Mutex::new(Some(receiver)) }
    }
}

pub(super) struct Relay {
    pub(super) names: Vec<String>,
    pub(super) calls: mpsc::Sender<Errand>,
}

#[async_trait::async_trait]
impl Handler for Relay {
    fn takes(&self, call: &Call) -> bool {
        self.names.iter().any(|pattern| glob::matches(pattern, &call.name))
    }

    /// A call waits for a node that is away, and the scheduler ends it by this time.
    fn patience(&self, call: &Call) -> Duration {
        call.deadline.saturating_sub(Now::read().uptime) + GRACE * 2
    }

    async fn execute(&self, call: &Call) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        if self.calls.send((call.clone(), reply)).await.is_err() {
            return Outcome::Failed("it was not sent: the gateway is stopping".into());
        }
        outcome.await.unwrap_or_else(|_| Outcome::Unknown("the gateway stopped before the node answered".into()))
    }
}
