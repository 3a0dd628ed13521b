//! A command as it is asked for, and what is refused.

use std::{collections::BTreeSet, time::Duration};

use gapless_commands::{CommandId, Order, Priority, Target, group};
use gapless_model::{DeviceId, GatewayId, Timestamp};
use itertools::Itertools;

use crate::log::LIFE_MAX;

const DEVICES_MAX: usize = 200_000;
const ARGUMENTS_BYTES_MAX: usize = 16 << 10;
const NAME_BYTES_MAX: usize = 128;
const STAGES_MAX: usize = 10;

/// A command to be given.
#[derive(Clone, Debug)]
pub struct Request {
    /// What to do.
    pub name: String,
    /// A JSON object.
    pub arguments: String,
    /// Each device, with the gateway that it is behind.
    pub devices: Vec<(DeviceId, Option<GatewayId>)>,
    /// Its priority.
    pub priority: Priority,
    /// The time that it is set for.
    pub at: Option<Timestamp>,
    /// Counted from that time, or from now.
    pub ttl: Duration,
    /// The percentage of the devices that each stage reaches.
    pub stages: Vec<f64>,
    /// Who sends it.
    pub by: String,
    /// With the same key, the same sender gets the same command.
    pub key: Option<String>,
}

impl Request {
    /// `system` names the commands that may be L0.
    pub(crate) fn order(&self, id: CommandId, system: &BTreeSet<String>) -> Result<Order, String> {
        let Self { name, arguments, devices, priority, at, ttl, stages, by, key } = self.clone();
        let is_word = |text: &str| (1..=NAME_BYTES_MAX).contains(&text.len()) && !text.contains(char::is_control);
        let is_object = arguments.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(&arguments).is_ok();
        let arguments = compact(&arguments);
        let expires_at = at.unwrap_or(id.0).plus(ttl);
        let rises = [0.0].iter().chain(&stages).tuple_windows().all(|(a, b)| a < b && *b <= 100.0);
        let checks = [
            (is_word(&name), format!("a command's name is 1 to {NAME_BYTES_MAX} bytes of text")),
            (key.as_deref().is_none_or(is_word), format!("an idempotency key is 1 to {NAME_BYTES_MAX} bytes of text")),
            (is_object, "the arguments must be a JSON object".into()),
            (arguments.len() <= ARGUMENTS_BYTES_MAX, format!("the arguments are over {ARGUMENTS_BYTES_MAX} bytes")),
            ((1..=DEVICES_MAX).contains(&devices.len()), format!("name from 1 to {DEVICES_MAX} devices")),
            (expires_at > id.0, format!("it would have expired at {expires_at}; give a later time or a longer ttl")),
            (expires_at <= id.0.plus(LIFE_MAX), "it must expire within 7 days; give a shorter ttl".into()),
            (rises && stages.len() <= STAGES_MAX, format!("stages are up to {STAGES_MAX} rising percentages, as 1,30")),
            (
                priority != Priority::L0 || system.contains(&name),
                format!("{name:?} may not be sent at L0: add it to `commands.system`, or send it at L1"),
            ),
        ];
        if let Some((_, cause)) = checks.into_iter().find(|(holds, _)| !holds) {
            return Err(cause);
        }
        let mut targets: Vec<_> = devices.into_iter().unique().map(target).try_collect()?;
        if let Some(device) = targets.iter().map(|target| &target.device).duplicates().next() {
            return Err(format!("{device} is named behind two gateways, and would run it twice; name it once"));
        }
        targets.sort_by(|a, b| (&a.peer, &a.device).cmp(&(&b.peer, &b.device)));
        group::deal(&mut targets, &stages, id.0.0 as u64);
        Ok(Order { id, name, arguments, priority, at, expires_at, by, key, targets })
    }

    /// Whether this asks for that command again. A device may since have been heard through another gateway.
    pub(crate) fn repeats(&self, order: &Order) -> bool {
        let asked: BTreeSet<_> = self.devices.iter().map(|(device, _)| device).collect();
        (&self.name, &compact(&self.arguments), self.priority) == (&order.name, &order.arguments, order.priority)
            && (self.at, self.at.unwrap_or(order.id.0).plus(self.ttl)) == (order.at, order.expires_at)
            && asked == order.targets.iter().map(|target| &target.device).collect()
    }
}

/// The JSON without its white space. Parsing and writing it again could round a number.
fn compact(json: &str) -> String {
    let (mut is_in_text, mut is_escaped) = (false, false);
    let keep = |character: &char| {
        is_in_text ^= *character == '"' && !is_escaped;
        is_escaped = *character == '\\' && !is_escaped;
        is_in_text || !character.is_ascii_whitespace()
    };
    json.chars().filter(keep).collect()
}

fn target((device, gateway): (DeviceId, Option<GatewayId>)) -> Result<Target, String> {
    let peer = gapless_wire::topic::gateway(gateway.as_ref().unwrap_or(&device).as_str());
    let peer = peer.map_err(|refusal| match gateway {
        Some(_) => refusal.cause,
        None => format!("{device} is behind no known gateway, and its name cannot be a topic level; name its gateway"),
    })?;
    Ok(Target { peer, device, stage: 0 })
}

#[cfg(test)]
mod tests {
    #[test]
    fn arguments_lose_their_layout_and_nothing_else() {
        let json = r#"{ "a b" : "\" \\" ,
            "n": 0.10000000000000000001 }"#;
        assert_eq!(super::compact(json), r#"{"a b":"\" \\","n":0.10000000000000000001}"#);
    }
}
