//! The topics between a gateway and the centre. A gateway's name is one level of them.

use gapless_model::{GatewayId, Refusal};

/// Matches all that gateways send.
pub const UPLINK_FILTER: &str = "gapless/uplink/+/+";

/// What a topic carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// An [`Uplink`](crate::Uplink), to the centre.
    Batch,
    /// A [`Heartbeat`](crate::Heartbeat), to the centre.
    Heartbeat,
    /// A [`Receipt`](crate::Receipt), to the gateway.
    Receipt,
    /// A [`Question`](crate::Question), to the gateway.
    Question,
    /// An [`Answer`](crate::Answer), to the centre.
    Answer,
    /// A command or a ping, to a gateway or a plain device.
    Command,
    /// What became of commands, to the centre.
    Reply,
}

impl Channel {
    /// This gateway's topic.
    pub fn of(self, gateway: &GatewayId) -> String {
        match self {
            Self::Batch => format!("gapless/uplink/{gateway}/batch"),
            Self::Heartbeat => format!("gapless/uplink/{gateway}/heartbeat"),
            Self::Receipt => format!("gapless/downlink/{gateway}/receipt"),
            Self::Question => format!("gapless/downlink/{gateway}/question"),
            Self::Answer => format!("gapless/uplink/{gateway}/answer"),
            Self::Command => format!("gapless/downlink/{gateway}/command"),
            Self::Reply => format!("gapless/uplink/{gateway}/reply"),
        }
    }
}

/// Matches all that the centre sends to this gateway.
pub fn downlink_filter(gateway: &GatewayId) -> String {
    format!("gapless/downlink/{gateway}/+")
}

/// The gateway and the channel, if the topic is one of ours.
pub fn parse(topic: &str) -> Option<(GatewayId, Channel)> {
    let (direction, rest) = topic.strip_prefix("gapless/")?.split_once('/')?;
    let (name, leaf) = rest.split_once('/')?;
    let channel = match (direction, leaf) {
        ("uplink", "batch") => Channel::Batch,
        ("uplink", "heartbeat") => Channel::Heartbeat,
        ("downlink", "receipt") => Channel::Receipt,
        ("downlink", "question") => Channel::Question,
        ("uplink", "answer") => Channel::Answer,
        ("downlink", "command") => Channel::Command,
        ("uplink", "reply") => Channel::Reply,
        _ => return None,
    };
    Some((gateway(name).ok()?, channel))
}

/// Checks that a name can be a gateway's.
pub fn gateway(name: &str) -> Result<GatewayId, Refusal> {
    if name.is_empty() || name.contains(['/', '+', '#']) {
        return Err(Refusal::malformed(format!("{name:?} cannot name a gateway: it must be a word without /, + or #")));
    }
    name.parse()
}

/// A topic with the name of one bridge after it, as it is written between the bridges and the dispatchers.
pub fn via(topic: &str, bridge: &str) -> String {
    format!("{topic}#{bridge}")
}

/// The topic, and the bridge if [`via`] has added one.
pub fn split_via(topic: &str) -> (&str, Option<&str>) {
    topic.split_once('#').map_or((topic, None), |(topic, bridge)| (topic, Some(bridge)))
}
