//! What an operator can ask of an agent, running or stopped.

use std::io;

use gapless_model::GatewayId;
use gapless_wire::{Counts, Figures, Loss};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Agent;
use crate::{Held, Now, Selection};

/// A question or an order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Gives one [`Status`].
    Status,
    /// Gives up to this many records, oldest first.
    List(Selection, u16),
    /// Sends the dead records again, and gives their number.
    RetryDead {
        /// Only counts them.
        dry_run: bool,
    },
}

/// How a gateway is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// Its name.
    pub gateway: Option<GatewayId>,
    /// Whether an agent is running on the spool.
    pub running: bool,
    /// Whether its link is up.
    pub connected: bool,
    /// Batches go out and no receipts come back.
    pub unanswered: bool,
    /// Records that it stamped are held back until the centre has told its time.
    pub needs_time: bool,
    /// The `thin` policy is at work.
    pub thinning: bool,
    /// Where every record is.
    #[serde(flatten)]
    pub counts: Counts,
    /// Rates, sizes and forecasts.
    #[serde(flatten)]
    pub figures: Figures,
    /// What the self-check found wrong just now.
    pub fault: Option<String>,
    /// What will never arrive, newest first.
    pub losses: Vec<Loss>,
}

impl Agent {
    /// How it is doing.
    pub fn status(&mut self, now: Now) -> Status {
        Status {
            gateway: self.spool.gateway().cloned(),
            running: self.epoch != 0,
            connected: self.is_connected,
            unanswered: self.sender.is_unanswered(),
            needs_time: self.spool.needs_time(),
            thinning: self.spool.is_thinning(),
            counts: self.spool.counts(),
            figures: self.figures(now),
            fault: self.spool.check().err(),
            losses: self.spool.losses().cloned().collect(),
        }
    }

    /// Answers with lines of JSON.
    pub fn answer(&mut self, request: Request, now: Now) -> io::Result<Vec<String>> {
        Ok(match request {
            Request::Status => vec![serde_json::to_string(&self.status(now))?],
            Request::RetryDead { dry_run: true } => vec![self.spool.retriable().to_string()],
            Request::RetryDead { dry_run: false } => vec![self.spool.retry_dead()?.to_string()],
            Request::List(selection, records_max) => {
                let records = self.spool.list(selection, records_max.into())?;
                records.into_iter().map(|held| self.describe(held, now).to_string()).collect()
            }
        })
    }

    fn describe(&self, Held { position, record, waiting, refusal }: Held, now: Now) -> Value {
        let mut line = match record {
            Ok(reading) => json!(reading),
            Err(item) => json!({
                "device": item.origin.as_ref().map(|(device, _)| device),
                "origin": item.origin.as_ref().map(|(_, origin)| origin),
                "collected_at": item.arrival.at,
                "topic": item.topic,
                "payload": String::from_utf8_lossy(&item.payload[..item.payload.len().min(1024)]),
            }),
        };
        let attempts = self.sender.attempts(position).filter(|_| waiting);
        line["state"] = json!(match attempts {
            Some(attempts) if attempts.is_sending => "SENDING",
            Some(_) => "RETRY",
            None if waiting => "PENDING",
            None if refusal.is_some() => "DEAD",
            None => "ACKED",
        });
        line["retries"] = json!(attempts.map_or(0, |attempts| attempts.retries));
        line["next_retry_at"] = json!(attempts.map(|attempts| now.wall.plus(attempts.due.saturating_sub(now.uptime))));
        if let Some(refusal) = refusal {
            (line["reason"], line["cause"]) = (json!(refusal.reason), json!(refusal.cause));
        }
        line
    }
}
