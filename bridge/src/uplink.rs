//! What gateways send, on its way to the sink.
//! - A batch waits packed, since it may unpack to a thousand times its size. Only a few are unpacked at once,
//!   however many connections wait for the sink.
//! - A heartbeat reaches the sink after the batches that were sent ahead of it.
//! - Whatever is refused gets the same stamp when it is sent again, so that a resend doubles no item.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use gapless_decode::{Decoder, Sender};
use gapless_model::{
    Action, Arrival, Batch, Downlink, Downward, Durable, GatewayId, Message, Quarantined, Refusal, Report, Timestamp,
};
use gapless_mqtt::Publish;
use gapless_wire::{Answer, Heartbeat, Uplink, topic::Channel};
use metrics::counter;
use tokio::sync::Semaphore;

use crate::{Onward, Switchboard, inflow::report_refusals, refused, switchboard::Outlet};

const UNPACKED_AT_ONCE: usize = 4;
/// An unreadable message has no time of its own, so repeats of it are one item for this long.
const UNREADABLE_STAMP: Duration = Duration::from_secs(3600);

/// What a bridge needs to serve gateways. Clones share it.
#[derive(Clone)]
pub struct Gateways {
    /// Where their downlink is to be offered.
    pub switchboard: Switchboard,
    /// Where their answers go, on the way to whoever asked.
    pub answers: Option<Arc<dyn Downlink>>,
    /// Where replies to commands go, if commands are on.
    pub replies: Option<Arc<dyn Downlink>>,
    turns: Arc<Semaphore>,
}

impl Default for Gateways {
    fn default() -> Self {
        Self {
            switchboard: Switchboard::default(),
            answers: None,
            replies: None,
            turns: Arc::new(Semaphore::new(UNPACKED_AT_ONCE)),
        }
    }
}

impl Gateways {
    /// Passes on a reply to commands, whether it is the message or rides on it. It does not wait for the sink.
    pub(crate) fn pass_reply(&self, peer: &GatewayId, channel: Channel, publish: &Publish, outlet: &mut Outlet) {
        let payload = match channel {
            Channel::Reply => Some(&publish.payload),
            Channel::Batch | Channel::Heartbeat => {
                publish.properties.as_ref().and_then(|p| p.correlation_data.as_ref())
            }
            _ => None,
        };
        if let Some((replies, payload)) = self.replies.as_ref().zip(payload) {
            outlet.claim(&self.switchboard, peer);
            let topic = gapless_wire::topic::via(&Channel::Reply.of(peer), &self.switchboard.name);
            replies.offer(Downward { topic, payload: payload.to_vec() });
        }
    }
}

/// One connection's uplink messages that have yet to go to the sink.
#[derive(Default)]
pub(crate) struct Gathered {
    packed: Vec<(GatewayId, Option<Arc<Sender>>, Publish, Timestamp)>,
    /// Heartbeats, as reports or refused.
    behind: Batch,
}

impl Gathered {
    pub(crate) fn batch(&mut self, gateway: GatewayId, sender: Option<Arc<Sender>>, publish: &Publish, now: Timestamp) {
        self.packed.push((gateway, sender, publish.clone(), now));
    }

    /// A question for the time is answered at once, however slow the sink is.
    pub(crate) fn heartbeat(
        &mut self,
        gateway: GatewayId,
        sender: Option<&Sender>,
        payload: &[u8],
        now: Timestamp,
        down: &impl Downlink,
    ) {
        counter!("gapless_heartbeats_received_total").increment(1);
        match Heartbeat::decode(payload) {
            Ok(heartbeat) => {
                for payload in heartbeat.clock_reply(now).iter().flat_map(|reply| reply.encode()) {
                    down.offer(Downward { topic: Channel::Receipt.of(&gateway), payload });
                }
                let heartbeat = sender.and_then(|sender| confined(heartbeat, sender)).unwrap_or_else(|| payload.into());
                self.behind.reports.push(Report { gateway, received_at: now, heartbeat });
            }
            Err(cause) => self.behind.refused.push(unreadable(&Channel::Heartbeat.of(&gateway), payload, now, cause)),
        }
    }

    /// Takes all of it, if there is any. The future ends when the sink has taken it in turn.
    pub(crate) fn submission(&mut self, onward: &Onward) -> Option<BoxFuture<'static, Vec<Durable>>> {
        let gateways = onward.gateways.as_ref().filter(|_| !self.packed.is_empty() || !self.behind.is_empty())?;
        Some(Box::pin(std::mem::take(self).submit(onward.clone(), gateways.turns.clone())))
    }

    async fn submit(self, onward: Onward, turns: Arc<Semaphore>) -> Vec<Durable> {
        let mut durables = vec![];
        for (gateway, sender, publish, received_at) in self.packed {
            let _turn = turns.acquire().await;
            let batch = unpack(&onward.decoder, &gateway, sender.as_deref(), &publish.payload, received_at);
            counter!("gapless_uplink_batches_total").increment(1);
            counter!("gapless_readings_received_total").increment(batch.readings.len() as u64);
            report_refusals(&batch.refused);
            durables.push(onward.sink.submit(batch).await);
        }
        if !self.behind.is_empty() {
            report_refusals(&self.behind.refused);
            durables.push(onward.sink.submit(self.behind).await);
        }
        durables
    }
}

/// The heartbeat without what it says of others' devices, which would show as their gaps. `None` if it says nothing.
fn confined(mut heartbeat: Heartbeat, sender: &Sender) -> Option<Vec<u8>> {
    let before = (heartbeat.streams.len(), heartbeat.losses.len());
    heartbeat.streams.retain(|stream| sender.check(&stream.device).is_ok());
    heartbeat.losses.retain(|loss| loss.device.iter().all(|device| sender.check(device).is_ok()));
    (before != (heartbeat.streams.len(), heartbeat.losses.len())).then(|| heartbeat.encode())
}

/// Whether an answer speaks only of the sender's own devices.
pub(crate) fn is_confined(answer: &[u8], sender: &Sender) -> bool {
    Answer::decode(answer)
        .is_ok_and(|answer| answer.windows.iter().all(|window| sender.check(&window.numbers.device).is_ok()))
}

/// A gateway's batch as records for the sink: each with its origin or, if the batch cannot be read, one item.
pub fn unpack(
    decoder: &Decoder,
    gateway: &GatewayId,
    sender: Option<&Sender>,
    payload: &[u8],
    received_at: Timestamp,
) -> Batch {
    let (always_write, mut batch) = match Uplink::decode(payload, gateway, received_at) {
        Ok(Uplink { always_write, batch, .. }) => (always_write, batch),
        Err(refusal) => {
            let refused = vec![unreadable(&Channel::Batch.of(gateway), payload, received_at, refusal)];
            (false, Batch { refused, ..Batch::default() })
        }
    };
    for item in &mut batch.refused {
        let forbidden = sender.zip(item.origin.as_ref()).and_then(|(sender, (device, _))| sender.check(device).err());
        item.refusal = forbidden.unwrap_or_else(|| item.refusal.clone());
    }
    batch.readings.retain_mut(|reading| {
        reading.always_write = always_write;
        let permitted = sender.map_or(Ok(()), |sender| sender.check(reading.device()));
        let checked = permitted.and_then(|()| decoder.check(reading));
        checked.map_err(|refusal| batch.refused.push(refused::item(reading, refusal))).is_ok()
    });
    sender.inspect(|sender| sender.mark(&mut batch.refused));
    // Quarantine is listed by time from 1970 on.
    batch.refused.iter_mut().for_each(|item| item.arrival.at = item.arrival.at.max(Timestamp(0)));
    batch
}

fn unreadable(topic: &str, payload: &[u8], now: Timestamp, refusal: Refusal) -> Quarantined {
    let arrival = Arrival { at: now.floor(UNREADABLE_STAMP), nonce: 0 };
    Quarantined::new(&Message { topic, payload, arrival, redelivered: false, retained: false }, refusal, Action::Held)
}
