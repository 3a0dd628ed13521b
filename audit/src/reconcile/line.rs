//! Questions and answers over a link that may lose either.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gapless_model::{Downlink, Downward, GatewayId};
use gapless_wire::{
    Answer, Question,
    topic::{self, Channel},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// How long to wait after each time of asking.
const PATIENCE_SECONDS: [u64; 7] = [1, 2, 2, 3, 5, 7, 10];

/// The centre's end.
pub struct Line {
    downlink: Arc<dyn Downlink>,
    waiting: Mutex<BTreeMap<(GatewayId, u64), oneshot::Sender<Answer>>>,
}

/// The gateway does not answer.
pub(super) struct Unreachable;

impl Line {
    pub(super) fn new(downlink: Arc<dyn Downlink>) -> Self {
        Self { downlink, waiting: Mutex::default() }
    }

    pub(super) async fn ask(&self, gateway: &GatewayId, question: &mut Question) -> Result<Answer, Unreachable> {
        question.id = fastrand::u64(..);
        let (key, (sender, mut answer)) = ((gateway.clone(), question.id), oneshot::channel());
        self.waiting.lock().insert(key.clone(), sender);
        let message = Downward { topic: Channel::Question.of(gateway), payload: question.encode() };
        for seconds in PATIENCE_SECONDS {
            self.downlink.offer(message.clone());
            if let Ok(Ok(answer)) = tokio::time::timeout(Duration::from_secs(seconds), &mut answer).await {
                return Ok(answer);
            }
        }
        self.waiting.lock().remove(&key);
        Err(Unreachable)
    }
}

/// Whatever is not an answer that somebody waits for is passed over.
impl Downlink for Line {
    fn offer(&self, Downward { topic, payload }: Downward) {
        if let Some((gateway, Channel::Answer)) = topic::parse(&topic)
            && let Ok(answer) = Answer::decode(&payload)
            && let Some(waiter) = self.waiting.lock().remove(&(gateway, answer.id))
        {
            waiter.send(answer).ok();
        }
    }
}
