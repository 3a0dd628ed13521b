//! Whether a broker gives us our topics, and keeps their messages while we are away.

use std::time::Duration;

use gapless_bridge::DROPPED_TOPIC;
use gapless_mqtt::{Client, ClientOptions, Error, Packet, Publisher, QoS, Version, packets::SubscribeAckReason};
use tokio::time::timeout;

use super::findings::{
    Findings,
    Level::{self, Fail, Unknown, Warn},
};

const ANSWER: Duration = Duration::from_secs(10);
/// A broker that has sent nothing for this long has no more to send.
const QUIET: Duration = Duration::from_secs(3);
const TRIAL: Duration = Duration::from_secs(300);
/// Small, so that the broker's other subscribers keep up.
const WINDOW: u16 = 20;

pub(super) async fn check(findings: &mut Findings, options: &ClientOptions, filters: &[String], queue: Option<usize>) {
    let Some(mut client) = findings.or_fail("connection", Client::connect(options).await) else { return };
    match client.version() {
        Some(Version::V3) => findings.add(Warn, "connection", "MQTT 3.1.1, where few messages may be in flight"),
        _ => findings.add(Level::Ok, "connection", "MQTT 5"),
    }
    let dropped = dropped(&mut client).await;
    if !filters.is_empty() {
        match findings.or_fail("subscription", subscribe(&mut client, filters).await) {
            Some(true) => {
                findings.add(Level::Ok, "subscription", format!("QoS 1 is granted for {}", filters.join(" ")))
            }
            Some(false) => findings.add(Fail, "subscription", "only QoS 0 is granted, so nothing is sent again"),
            None => {}
        }
    }
    client.close().await;
    let next = "raise its queue limit, which is max_queued_messages in Mosquitto";
    match dropped {
        Some(0) => findings.add(Level::Ok, "drops", "it has dropped no message since it started"),
        Some(count) => findings.add(Fail, "drops", format!("it has dropped {count} messages since it started; {next}")),
        None => findings.add(Unknown, "drops", "it gives no count of dropped messages"),
    }
    let Some(sent) = queue else {
        let next = "MQTT cannot ask for its limit, which is often 1,000; --try-queue MESSAGES finds out";
        return findings.add(Unknown, "queue", next);
    };
    match try_queue(options, sent).await {
        Ok(kept) if kept >= sent => findings.add(Level::Ok, "queue", format!("it kept all {sent} messages")),
        Ok(kept) => findings.add(Fail, "queue", format!("it kept {kept} of {sent} messages; {next}")),
        Err(error) => findings.add(Unknown, "queue", format!("it could not be tried: {error}")),
    }
}

async fn receive(client: &mut Client) -> Result<Packet, Error> {
    loop {
        match client.next_packet()? {
            Some(packet) => return Ok(packet),
            None => client.exchange(true).await?,
        }
    }
}

/// Whether QoS 1 is granted.
async fn subscribe(client: &mut Client, filters: &[String]) -> Result<bool, Error> {
    client.subscribe(filters, QoS::AtLeastOnce)?;
    let answer = async {
        loop {
            if let Packet::SubscribeAck(ack) = receive(client).await? {
                return Ok(!ack.status.contains(&SubscribeAckReason::GrantedQos0));
            }
        }
    };
    timeout(ANSWER, answer).await.unwrap_or(Err(Error::Silent))
}

async fn dropped(client: &mut Client) -> Option<u64> {
    subscribe(client, &[DROPPED_TOPIC.into()]).await.ok()?;
    let Packet::Publish(count) = timeout(QUIET, receive(client)).await.ok()?.ok()? else { return None };
    String::from_utf8_lossy(&count.payload).trim().parse().ok()
}

/// How many of so many messages a session gets after it has been away. The session is removed afterwards.
async fn try_queue(options: &ClientOptions, messages: usize) -> Result<usize, Error> {
    let kept = timeout(TRIAL, fill_and_count(options, messages)).await.unwrap_or(Err(Error::Silent));
    Client::connect(options).await?.close().await;
    kept
}

async fn fill_and_count(options: &ClientOptions, messages: usize) -> Result<usize, Error> {
    // A bridge that subscribes to everything passes over the downlink.
    let topic = format!("gapless/downlink/{}/receipt", options.client_id);
    let lasting = ClientOptions { persistent: true, ..options.clone() };
    let mut client = Client::connect(&lasting).await?;
    subscribe(&mut client, std::slice::from_ref(&topic)).await?;
    client.close().await;

    let sender = ClientOptions { client_id: format!("{}-sender", options.client_id), ..options.clone() };
    let mut publisher = Publisher::connect(sender, WINDOW).await?;
    for _ in 0..messages {
        publisher.publish(topic.clone(), [b' '; 200].as_slice()).await;
    }
    publisher.flush().await;

    let (mut client, mut kept) = (Client::connect(&lasting).await?, 0);
    while kept < messages
        && let Ok(packet) = timeout(QUIET, receive(&mut client)).await
    {
        if let Packet::Publish(publish) = packet?
            && let Some(packet_id) = publish.packet_id
        {
            kept += 1;
            client.queue(Packet::PublishAck(gapless_mqtt::packets::PublishAck { packet_id, ..Default::default() }))?;
        }
    }
    Ok(kept)
}
