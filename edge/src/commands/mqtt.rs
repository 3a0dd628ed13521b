//! Carries out a command by publishing it on a local broker.
//! It goes once, at QoS 0, on a connection of its own: at QoS 1 a broker may deliver it twice, or keep it for a
//! device that is away and deliver it late.

use std::{sync::Arc, time::Duration};

use gapless_commands::{
    Priority,
    plain::{self, Word},
};
use gapless_decode::glob;
use gapless_model::Timestamp;
use gapless_mqtt::{BrokerUrl, Client, ClientOptions, Error, Packet, QoS};
use serde::Deserialize;
use tokio::{sync::Semaphore, time::timeout};

use super::{Call, Handler, Outcome, is_late};
use crate::{Now, sources::settings::period};

/// Other calls wait their turn, but for L0 and L1.
const CONNECTIONS_MAX: usize = 64;

/// A `[[commands.mqtt]]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Publisher {
    broker: BrokerUrl,
    names: Vec<String>,
    devices: Option<Vec<String>>,
    topic: String,
    reply_topic: Option<String>,
    #[serde(default = "ten_seconds", deserialize_with = "period")]
    timeout: Duration,
    #[serde(skip, default = "turns")]
    turns: Arc<Semaphore>,
}

fn ten_seconds() -> Duration {
    Duration::from_secs(10)
}

fn turns() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(CONNECTIONS_MAX))
}

#[async_trait::async_trait]
impl Handler for Publisher {
    fn takes(&self, call: &Call) -> bool {
        let any = |patterns: &[String], text| patterns.iter().any(|pattern| glob::matches(pattern, text));
        any(&self.names, &call.name) && self.devices.as_ref().is_none_or(|devices| any(devices, call.device.as_str()))
    }

    async fn execute(&self, call: &Call) -> Outcome {
        let fill = |template: &str| template.replace("{device}", call.device.as_str());
        let topic = fill(&self.topic);
        let reply_topic = self.reply_topic.as_deref().map_or_else(|| format!("{topic}/reply"), fill);
        if topic.is_empty() || [&topic, &reply_topic].iter().any(|topic| topic.contains(['+', '#'])) {
            return Outcome::Failed(format!("{topic:?} and {reply_topic:?} must be topics, without + or #"));
        }
        let _turn = if call.priority > Priority::L1 { Some(self.turns.acquire().await) } else { None };
        let is_shared = !self.reply_topic.as_ref().unwrap_or(&self.topic).contains("{device}");
        let mut client = match timeout(self.timeout, self.connect(&reply_topic)).await.unwrap_or(Err(Error::Silent)) {
            Ok(client) => client,
            Err(error) => return Outcome::Failed(format!("it was not published: {}: {error}", self.broker)),
        };
        if is_late(call) {
            return Outcome::Expired;
        }
        let outcome =
            match timeout(self.timeout, exchange(&mut client, call, topic, !reply_topic.is_empty(), is_shared)).await {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(error)) => Outcome::Unknown(format!("{}: {error}", self.broker)),
                Err(_) => Outcome::Unknown(format!("it was published, and no reply came on {reply_topic:?}")),
            };
        client.close().await;
        outcome
    }
}

impl Publisher {
    async fn connect(&self, reply_topic: &str) -> Result<Client, Error> {
        let mut client = Client::connect(&ClientOptions::passing(self.broker.clone(), "command")).await?;
        if !reply_topic.is_empty() {
            client.subscribe(&[reply_topic.into()], QoS::AtMostOnce)?;
            while !matches!(next(&mut client).await?, Packet::SubscribeAck(_)) {}
        }
        Ok(client)
    }
}

async fn exchange(
    client: &mut Client,
    call: &Call,
    topic: String,
    wants_reply: bool,
    is_shared: bool,
) -> Result<Outcome, Error> {
    let Call { job, device, name, arguments, deadline, .. } = call;
    let Ok(arguments) = serde_json::from_str(arguments) else { return Ok(Outcome::Failed("bad arguments".into())) };
    let expires_at = Timestamp::now().plus(deadline.saturating_sub(Now::read().uptime));
    let command = plain::Command { id: job.0.to_string(), device, name, arguments, expires_at };
    if !client.offer(gapless_mqtt::publish(topic.into(), command.encode(None).into(), None))? {
        return Ok(Outcome::Failed("it was not published: it is over the broker's packet size limit".into()));
    }
    client.queue(Packet::PingRequest)?;
    loop {
        let reply = match next(client).await? {
            Packet::PingResponse if !wants_reply => {
                return Ok(Outcome::Executed("published; no reply is asked".into()));
            }
            Packet::Publish(publish) => plain::Reply::decode(&publish.payload, None).unwrap_or_default(),
            _ => continue,
        };
        // Devices that share a reply topic share the id too.
        let is_ours =
            reply.id.as_ref() == Some(&command.id) && reply.device.map_or(!is_shared, |named| named == *device);
        match reply.state.filter(|_| is_ours) {
            Some(Word::Executed) => return Ok(Outcome::Executed(reply.detail)),
            Some(Word::Failed) => return Ok(Outcome::Failed(reply.detail)),
            Some(Word::Unknown) => return Ok(Outcome::Unknown(reply.detail)),
            Some(Word::Expired) => return Ok(Outcome::Expired),
            _ => {}
        }
    }
}

async fn next(client: &mut Client) -> Result<Packet, Error> {
    loop {
        match client.next_packet()? {
            Some(packet) => return Ok(packet),
            None => client.exchange(true).await?,
        }
    }
}
