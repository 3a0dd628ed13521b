//! Subscribes to the user's broker at QoS 1, on a session that the broker keeps while we are away.

use std::num::NonZeroU16;

use gapless_decode::Decoder;
use gapless_model::Timestamp;
use gapless_mqtt::{
    Client, ClientOptions, Error, Packet, Publish, QoS, filter,
    packets::{SubscribeAckReason, Unsubscribe},
};
use gapless_service::{health, retry::Pauses};
use gapless_wire::topic::UPLINK_FILTER;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Onward,
    access::topics,
    broker_drops,
    inflow::Inflow,
    session::Fault,
    switchboard::{Outlet, UNSENT_BYTES_MAX},
};

/// Holds a full MQTT 5 window of ordinary messages, so that pings are still read while the sink has no room.
const GATHERED_BYTES_MAX: usize = 48 << 20;
/// For all of the broker's gateways together.
const DOWNLINK_BYTES_MAX: u32 = 16 << 20;
const EVERYTHING: &str = "#";

/// Checks the filters that the user named. With none, it gives the mappings' topics or, with no mapping, everything.
pub fn filters(mut filters: Vec<String>, decoder: &Decoder) -> Result<Vec<String>, String> {
    if filters.is_empty() {
        filters = decoder.topic_filters();
        filters.push(if filters.is_empty() { EVERYTHING } else { "gapless/readings/#" }.into());
    }
    filters.iter().try_for_each(|filter| filter::validate(filter))?;
    let risk = "a broker reorders a shared subscription's messages, and loses those in flight to a member that dies";
    match filters.iter().find(|filter| filter.starts_with("$share/")) {
        Some(shared) => Err(format!("{shared} is refused: {risk}; give each bridge its own topics")),
        None => Ok(filters),
    }
}

/// Takes the messages that match `filters`, and all that gateways send, until `stop`, and reconnects for ever.
pub async fn subscribe(options: ClientOptions, mut filters: Vec<String>, onward: Onward, stop: CancellationToken) {
    filters.extend(onward.gateways.is_some().then(|| UPLINK_FILTER.into()));
    let _watch = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(broker_drops::watch(options.clone())));
    keep(Subscription { options, filters, subscribed: metrics::Gauge::noop() }, onward, stop).await;
}

/// One session at the broker.
pub(crate) struct Subscription {
    pub(crate) options: ClientOptions,
    pub(crate) filters: Vec<String>,
    pub(crate) subscribed: metrics::Gauge,
}

pub(crate) async fn keep(subscription: Subscription, onward: Onward, stop: CancellationToken) {
    let (options, mut pauses) = (&subscription.options, Pauses::default());
    while let Some(connected) = stop.run_until_cancelled(Client::connect(options)).await {
        let since = Instant::now();
        let outcome = match connected {
            Ok(client) => follow(client, &subscription, onward.clone(), &stop).await,
            Err(error) => Err(error.into()),
        };
        if let Err(fault) = outcome {
            health::fails("broker", format_args!("{}: {fault}", options.url));
            stop.run_until_cancelled(pauses.wait(since.elapsed())).await;
        }
    }
}

async fn follow(
    mut client: Client,
    subscription: &Subscription,
    onward: Onward,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    let mut inflow = Inflow::new(onward.clone(), GATHERED_BYTES_MAX);
    if let Err(fault) = take(&mut client, &mut inflow, &onward.decoder, subscription, stop).await {
        subscription.subscribed.set(0);
        // The broker sends again what was not acknowledged, but not what came at QoS 0.
        drop(client);
        health::fails("broker", &fault);
        inflow.drain(drop).await?;
        return Err(fault);
    }
    inflow.drain(|ack| drop(client.queue(ack))).await?;
    client.close().await;
    Ok(())
}

async fn take(
    client: &mut Client,
    inflow: &mut Inflow,
    decoder: &Decoder,
    subscription: &Subscription,
    stop: &CancellationToken,
) -> Result<(), Fault> {
    let filters = &subscription.filters;
    let subscribed = filter::disjoint(filters);
    client.subscribe(&subscribed, QoS::AtLeastOnce)?;
    if !subscribed.iter().any(|filter| filter == EVERYTHING) {
        // The session may still hold the default from an earlier run, and would then bring each message twice.
        let topic_filters = vec![EVERYTHING.into()];
        client.queue(Packet::Unsubscribe(Unsubscribe {
            packet_id: NonZeroU16::MIN,
            user_properties: vec![],
            topic_filters,
        }))?;
    }
    let mut last_taken: Option<Box<Publish>> = None;
    let mut outlet = Outlet::new(DOWNLINK_BYTES_MAX);
    loop {
        let now = Timestamp::now();
        let mut listen = inflow.has_room();
        while listen && let Some(packet) = client.next_packet()? {
            match packet {
                Packet::Publish(publish) if publish.qos == QoS::ExactlyOnce => {
                    return Err(Error::Protocol("a message at QoS 2 on a subscription at QoS 1".into()).into());
                }
                Packet::Publish(publish) => {
                    let wanted = filters.iter().any(|filter| filter::matches(filter, &publish.topic));
                    if !wanted || last_taken.as_ref().is_some_and(|last| is_second_copy(last, &publish)) {
                        inflow.pass(&publish);
                    } else {
                        // The broker decides who publishes on a topic, but cannot see which devices a payload names.
                        let name = decoder.knows_senders().then(|| topics::publisher(&publish.topic)).flatten();
                        let sender = name.map(|name| decoder.sender(name));
                        inflow.accept(&publish, sender.as_ref(), publish.retain, now, &mut outlet);
                        last_taken = Some(publish);
                    }
                }
                Packet::SubscribeAck(ack) => {
                    info!(filters = ?subscribed, version = ?client.version(), "subscribed");
                    if ack.status.contains(&SubscribeAckReason::GrantedQos0) {
                        warn!("the broker granted only QoS 0, so it will not send again what we fail to take");
                    }
                    subscription.subscribed.set(1);
                    health::works("broker");
                }
                _ => {}
            }
            listen = inflow.has_room();
        }
        inflow.take_requests().try_for_each(|request| client.offer(request).map(drop))?;
        tokio::select! {
            biased;
            () = stop.cancelled() => return Ok(()),
            message = outlet.next(), if client.unsent_bytes() < UNSENT_BYTES_MAX => {
                client.offer(message)?;
            }
            acks = inflow.confirmed(listen) => acks?.try_for_each(|ack| client.queue(ack))?,
            moved = client.exchange(listen) => moved?,
        }
    }
}

/// The session keeps the filters of earlier runs, and a broker may send a message once for each filter that takes it.
/// Such copies come one after the other, under different subscription ids.
fn is_second_copy(first: &Publish, next: &Publish) -> bool {
    let [first_ids, next_ids] = [first, next].map(|publish| publish.properties.as_ref().map(|p| &p.subscription_ids));
    first_ids != next_ids && first.topic == next.topic && first.payload == next.payload && first.retain == next.retain
}
