//! The centre's questions wait their turn under the backlog's limits.

use gapless_service::logs::Throttle;
use gapless_wire::{Question, topic::Channel};
use tracing::warn;

use super::Agent;
use crate::Now;

/// The centre asks one at a time, and again if it hears nothing, so the oldest of more is stale.
const WAITING_MAX: usize = 4;
const RESEND_RECORDS_MAX: usize = 2048;

impl Agent {
    /// A question has come.
    pub fn handle_question(&mut self, payload: &[u8]) {
        static UNREADABLE: Throttle = Throttle::new();
        match Question::decode(payload) {
            Ok(question) => {
                self.questions.retain(|waiting| waiting.id != question.id);
                self.questions.truncate(WAITING_MAX - 1);
                self.questions.push_front(question);
            }
            Err(refusal) if UNREADABLE.allows() => warn!(%refusal, "ignoring a question that cannot be read"),
            Err(_) => {}
        }
    }

    pub(super) fn poll_answer(&mut self, now: Now) -> Option<(Channel, Vec<u8>)> {
        if let Some(answer) = self.answer_owed.take() {
            return Some((Channel::Answer, answer));
        }
        let allowed = self.sender.backfill_allowed(now.uptime).filter(|_| self.is_connected)?;
        let question = self.questions.pop_back()?;
        let (mut records_max, bytes_max) = (allowed.min(RESEND_RECORDS_MAX), self.sender.batch_bytes_max());
        let (answer, batch) = loop {
            let outcome = self.spool.answer(&question, records_max, bytes_max);
            let (answer, batch) =
                outcome.inspect_err(|error| warn!(%error, "cannot read the spool to reconcile")).ok()?;
            if answer.resent <= 1 || batch.as_ref().is_none_or(|batch| batch.len() <= bytes_max) {
                break (answer, batch);
            }
            records_max = answer.resent as usize / 2;
        };
        let payload = answer.encode();
        let bytes = payload.len() + batch.as_ref().map_or(0, Vec::len);
        self.sender.spend_backfill(answer.resent as usize, bytes, now.uptime);
        metrics::counter!("gapless_edge_resent_on_request_total").increment(answer.resent);
        self.answer_owed = Some(payload);
        batch.map(|batch| (Channel::Batch, batch)).or_else(|| self.poll_answer(now))
    }
}
