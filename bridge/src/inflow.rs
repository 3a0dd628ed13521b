//! One connection's messages on their way to the sink.
//! - Acknowledgements come out in the order in which their messages came in, each once its message is durable.
//! - They belong to this connection alone, and end with it.
//! - While the sink has no room, messages gather here up to a limit, so that pings behind them are still read.

use std::{
    future::poll_fn,
    num::NonZeroU16,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::FuturesOrdered,
};
use gapless_decode::{Decoded, Request, Sender};
use gapless_model::{Arrival, Batch, Downward, Message, Quarantined, Reading, SinkError, Timestamp};
use gapless_mqtt::{Packet, Publish, QoS, packets::PublishAck};
use gapless_service::logs::Throttle;
use gapless_wire::topic::{self, Channel};
use metrics::counter;
use tracing::warn;

use crate::{Onward, switchboard::Outlet, uplink, waiting::Waiting};

/// What a message costs while it waits, beside its bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 64;

/// Batches that hold no record take none of the sink's budget, so their number has a limit of its own.
const CONFIRMING_MAX: usize = 4096;
/// How often a connection looks whether the others have made room.
const ROOM_INTERVAL: Duration = Duration::from_millis(500);

/// A packet id, and whether it is owed a PUBACK or a PUBREC.
type Ack = (NonZeroU16, QoS);
type Confirmation = BoxFuture<'static, Result<Vec<Ack>, SinkError>>;

pub(crate) struct Inflow {
    onward: Onward,
    gathered: Decoded,
    uplink: uplink::Gathered,
    acks: Vec<Ack>,
    messages: u64,
    waiting: Waiting,
    gathered_bytes_max: usize,
    submitting: Option<BoxFuture<'static, Confirmation>>,
    confirming: FuturesOrdered<Confirmation>,
    stamped_at: Timestamp,
}

impl Inflow {
    pub(crate) fn new(onward: Onward, gathered_bytes_max: usize) -> Self {
        let (gathered, uplink, acks, messages, waiting, submitting, confirming) = Default::default();
        let stamped_at = Timestamp::MIN;
        Self {
            onward,
            gathered,
            uplink,
            acks,
            messages,
            waiting,
            gathered_bytes_max,
            submitting,
            confirming,
            stamped_at,
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.waiting.bytes() < self.gathered_bytes_max
            && self.confirming.len() < CONFIRMING_MAX
            && !Waiting::is_at_limit()
    }

    /// With no `sender`, it may be from any device. `retained` means that a broker replayed the message on subscribe.
    /// A gateway's message draws its downlink to `outlet`.
    pub(crate) fn accept(
        &mut self,
        publish: &Publish,
        sender: Option<&Arc<Sender>>,
        retained: bool,
        now: Timestamp,
        outlet: &mut Outlet,
    ) {
        // Messages that are read together still get rising stamps, so that those with no time keep their order.
        let behind = self.stamped_at.since(now).as_secs() > 0;
        self.stamped_at = if behind { now } else { now.max(Timestamp(self.stamped_at.0 + 1)) };
        let (readings, refused) = (self.gathered.batch.readings.len(), self.gathered.batch.refused.len());
        let (at, topic, payload) = (self.stamped_at, &publish.topic[..], &publish.payload[..]);
        let ours = topic::parse(topic);
        if let (Some(gateways), Some((peer, channel)), false) = (&self.onward.gateways, &ours, retained) {
            gateways.pass_reply(peer, *channel, publish, outlet);
        }
        match (&self.onward.gateways, ours) {
            (Some(gateways), Some((gateway, Channel::Batch))) => {
                outlet.claim(&gateways.switchboard, &gateway);
                self.uplink.batch(gateway, sender.cloned(), publish, at);
                self.waiting.add(size_of::<Publish>() + topic.len() + payload.len());
            }
            // One that a broker has retained would make a silent gateway look alive.
            (Some(gateways), Some((gateway, Channel::Heartbeat))) if !retained => {
                outlet.claim(&gateways.switchboard, &gateway);
                self.uplink.heartbeat(gateway, sender.map(Arc::as_ref), payload, at, &gateways.switchboard);
                self.waiting.add(topic.len() + payload.len());
            }
            (Some(gateways), Some((_, Channel::Answer))) => {
                if let Some(answers) = &gateways.answers
                    && sender.is_none_or(|sender| uplink::is_confined(payload, sender))
                {
                    answers.offer(Downward { topic: topic.into(), payload: payload.into() });
                }
            }
            _ => {
                let arrival = Arrival { at, nonce: fastrand::i64(..) };
                let message = Message { topic, payload, arrival, redelivered: publish.dup, retained };
                self.onward.decoder.decode_from(sender.map(Arc::as_ref), &message, &mut self.gathered);
            }
        }
        self.messages += 1;
        let readings = self.gathered.batch.readings[readings..].iter().map(Reading::memory);
        self.waiting.add(readings.chain(self.gathered.batch.refused[refused..].iter().map(Quarantined::memory)).sum());
        self.pass(publish);
    }

    /// Acknowledges a message in its turn, and takes nothing from it.
    pub(crate) fn pass(&mut self, publish: &Publish) {
        self.acks.extend(publish.packet_id.map(|id| (id, publish.qos)));
        self.waiting.add(MESSAGE_OVERHEAD_BYTES);
    }

    /// Messages that the decoder wants sent back, such as a request for a Sparkplug rebirth.
    pub(crate) fn take_requests(&mut self) -> impl Iterator<Item = Publish> + use<> {
        let requests = std::mem::take(&mut self.gathered.requests).into_iter();
        requests.map(|Request { topic, payload }| gapless_mqtt::publish(topic.into(), payload.into(), None))
    }

    /// Moves messages on. Returns when there are acknowledgements to send or, for a caller that has found no room,
    /// when there may be some. Safe to cancel.
    pub(crate) async fn confirmed(
        &mut self,
        had_room: bool,
    ) -> Result<impl Iterator<Item = Packet> + use<>, SinkError> {
        let acks = poll_fn(|context| {
            while self.poll_submit(context).is_ready() {}
            match self.confirming.poll_next_unpin(context) {
                Poll::Ready(Some(confirmed)) => Poll::Ready(confirmed),
                _ if !had_room && self.has_room() => Poll::Ready(Ok(vec![])),
                _ => Poll::Pending,
            }
        });
        let acks =
            if had_room { acks.await } else { tokio::time::timeout(ROOM_INTERVAL, acks).await.unwrap_or(Ok(vec![])) };
        Ok(acks?.into_iter().map(|(packet_id, qos)| {
            let ack = PublishAck { packet_id, ..Default::default() };
            if qos == QoS::ExactlyOnce { Packet::PublishReceived(ack) } else { Packet::PublishAck(ack) }
        }))
    }

    /// Sees every message through to the sink, and gives the acknowledgements to `send`.
    pub(crate) async fn drain(&mut self, mut send: impl FnMut(Packet)) -> Result<(), SinkError> {
        while self.waiting.bytes() > 0 || self.submitting.is_some() || !self.confirming.is_empty() {
            self.confirmed(true).await?.for_each(&mut send);
        }
        Ok(())
    }

    /// Ready when a batch has gone to the sink.
    fn poll_submit(&mut self, context: &mut std::task::Context<'_>) -> Poll<()> {
        if self.submitting.is_none() && self.waiting.bytes() > 0 {
            self.submitting = Some(self.submission());
        }
        let Some(submitting) = &mut self.submitting else { return Poll::Pending };
        self.confirming.push_back(ready!(submitting.poll_unpin(context)));
        self.submitting = None;
        Poll::Ready(())
    }

    #[expect(clippy::async_yields_async, reason = "one wait is for room, and the other for durability")]
    fn submission(&mut self) -> BoxFuture<'static, Confirmation> {
        let requests = std::mem::take(&mut self.gathered.requests);
        let decoded = std::mem::replace(&mut self.gathered, Decoded { requests, ..Decoded::default() });
        report(&decoded, std::mem::take(&mut self.messages));
        let waiting = std::mem::take(&mut self.waiting);
        let (Decoded { batch, replayed, .. }, acks) = (decoded, std::mem::take(&mut self.acks));
        let (sink, uplink) = (self.onward.sink.clone(), self.uplink.submission(&self.onward));
        Box::pin(async move {
            let durable = if batch.is_empty() { None } else { Some(sink.submit(batch).await) };
            let from_gateways = OptionFuture::from(uplink).await.unwrap_or_default();
            drop(waiting);
            let confirmation = async move {
                for durable in durable.into_iter().chain(from_gateways) {
                    durable.await?;
                }
                if !replayed.is_empty() {
                    sink.submit(Batch { replayed, ..Batch::default() }).await.await?;
                }
                Ok(acks)
            };
            confirmation.boxed()
        })
    }
}

fn report(decoded: &Decoded, messages: u64) {
    static GAPS: Throttle = Throttle::new();
    counter!("gapless_messages_received_total").increment(messages);
    counter!("gapless_readings_received_total").increment(decoded.batch.readings.len() as u64);
    counter!("gapless_messages_ignored_total").increment(decoded.ignored);
    report_refusals(&decoded.batch.refused);
    for gap in &decoded.sequence_gaps {
        counter!("gapless_sparkplug_sequence_gaps_total").increment(1);
        if GAPS.allows() {
            warn!(?gap, "a Sparkplug node's messages are missing");
        }
    }
}

pub(crate) fn report_refusals(refused: &[Quarantined]) {
    static REFUSALS: Throttle = Throttle::new();
    for item in refused {
        counter!("gapless_messages_refused_total", "reason" => item.refusal.reason.to_string()).increment(1);
        if REFUSALS.allows() {
            let (topic, reason, cause) = (&item.topic, &item.refusal.reason, &item.refusal.cause);
            warn!(topic, %reason, cause, "a message went to quarantine; `gapless quarantine list` shows them all");
        }
    }
}
