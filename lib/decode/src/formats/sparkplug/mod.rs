//! Sparkplug B, whose data names its metrics by aliases that an earlier birth declared.
//! - A message with an alias that is not known gives no readings: it is quarantined, and a rebirth is requested.
//! - The lock covers only what is remembered of the nodes. Parsing and hashing happen outside it.

mod birth;
mod frame;
mod metric;
mod node;
mod wire;

use std::{collections::BTreeMap, sync::Arc};

use compact_str::{CompactString, format_compact};
use gapless_model::{Action, DeviceId, Quarantined, Reason, Refusal, Timestamp};
use parking_lot::Mutex;

use self::{
    birth::Birth,
    frame::{Frame, Placed, Verb},
    node::Node,
};
use crate::{
    Decoded, Request,
    groups::Groups,
    mapping::{Rule, Scope},
    output::Output,
};

/// Past this much of births and held data, the nodes that have been quiet longest are forgotten.
const MEMORY_BYTES_MAX: usize = 256_000_000;

#[derive(Debug, Default)]
pub(crate) struct Sparkplug(Mutex<Nodes>);

#[derive(Debug, Default)]
struct Nodes {
    by_name: BTreeMap<DeviceId, Node>,
    bytes: usize,
}

impl Sparkplug {
    pub(crate) fn decode(&self, rule: &Rule, scope: &Scope<'_>, output: &mut Output<'_>) -> Result<(), Refusal> {
        let Some(mut frame) = Frame::read(output.message)? else { return Ok(()) };
        // Before anything is remembered, or one client could redefine another node's aliases.
        output.permit(&frame.node)?;
        let now = output.message.arrival.at;
        let mut declared = None;
        if frame.verb == Verb::Birth {
            let completed = birth::complete(&mut frame, None);
            // Even a birth that cannot be read ends the aliases of the one before.
            declared = Some(Arc::new(if completed.is_ok() { Birth::of(&frame) } else { Birth::default() }));
            if let Err(refusal) = completed {
                self.with_node(&frame.node, now, |node| follow(node, &frame, declared, output));
                return Err(refusal);
            }
        }
        let (known, released) = self.with_node(&frame.node, now, |node| follow(node, &frame, declared, output));
        match frame.verb {
            Verb::Death => return Ok(()),
            Verb::Birth => {}
            Verb::Data => birth::complete(&mut frame, known.as_deref())
                .inspect_err(|refusal| self.await_birth(&frame, refusal, output))?,
        }
        add_metrics(&frame, rule, scope, output)?;
        for item in released {
            replay(item, known.as_deref(), rule, scope, output);
        }
        Ok(())
    }

    fn await_birth(&self, frame: &Frame<'_>, refusal: &Refusal, output: &mut Output<'_>) {
        let message = output.message;
        if refusal.reason != Reason::UNKNOWN_ALIAS {
            return;
        }
        self.with_node(&frame.node, message.arrival.at, |node| {
            // A retained message may be from any earlier session.
            if !message.retained && !node.is_past(frame.device, message.arrival.at) {
                node.hold(frame.device, Quarantined::new(message, refusal.clone(), Action::Held));
                ask_for_rebirth(node, frame, output);
            }
        });
    }

    fn with_node<T>(&self, name: &DeviceId, now: Timestamp, change: impl FnOnce(&mut Node) -> T) -> T {
        let nodes = &mut *self.0.lock();
        let bytes_before = nodes.by_name.get(name).map_or(0, Node::bytes);
        let node = nodes.by_name.entry(name.clone()).or_insert_with(|| Node::new(now));
        node.heard_at = node.heard_at.max(now);
        let result = change(node);
        nodes.bytes = nodes.bytes + node.bytes() - bytes_before;
        if nodes.bytes > MEMORY_BYTES_MAX {
            nodes.shrink_to(MEMORY_BYTES_MAX / 4 * 3);
        }
        result
    }
}

impl Nodes {
    fn shrink_to(&mut self, bytes: usize) {
        let mut by_age: Vec<_> = self.by_name.iter().map(|(name, node)| (node.heard_at, name.clone())).collect();
        by_age.sort_unstable();
        for (_, name) in by_age {
            if self.bytes > bytes {
                self.bytes -= self.by_name.remove(&name).map_or(0, |node| node.bytes());
            }
        }
    }
}

/// Updates the node. Answers with the birth that now holds for the frame, and the data that it releases.
fn follow(
    node: &mut Node,
    frame: &Frame<'_>,
    declared: Option<Arc<Birth>>,
    output: &mut Output<'_>,
) -> (Option<Arc<Birth>>, Vec<Quarantined>) {
    let now = output.message.arrival.at;
    // Sparkplug forbids retaining these messages, so one that is retained says nothing of the present session.
    if output.message.retained || node.is_past(frame.device, now) {
        return (None, Vec::new());
    }
    let is_of_node = frame.device.is_empty();
    if !(is_of_node && frame.verb == Verb::Death)
        && let Some(gap) = node.handle_seq(now, frame, is_of_node && frame.verb == Verb::Birth)
    {
        output.decoded.sequence_gaps.push(gap);
        // Nodes report by exception, so only a birth restores the values that the gap held.
        ask_for_rebirth(node, frame, output);
    }
    if frame.verb == Verb::Death {
        node.handle_death(frame);
    }
    let released = declared.map_or_else(Vec::new, |birth| node.handle_birth(now, frame, birth));
    (node.birth_of(frame.device), released)
}

fn ask_for_rebirth(node: &mut Node, frame: &Frame<'_>, output: &mut Output<'_>) {
    let now = output.message.arrival.at;
    if node.poll_rebirth(now) {
        let namespace = output.message.topic.split('/').next().unwrap_or_default();
        output.decoded.requests.push(Request {
            topic: format!("{namespace}/{}", frame.node.as_str().replacen('/', "/NCMD/", 1)),
            payload: wire::rebirth_command(now.millis().max(0).unsigned_abs()),
        });
    }
}

/// Decodes held data under its own stamp. Unless all of it is now sound, it stays in quarantine.
fn replay(item: Quarantined, birth: Option<&Birth>, rule: &Rule, scope: &Scope<'_>, output: &mut Output<'_>) {
    let (message, mut decoded) = (item.message(), Decoded::default());
    let mut its_output = Output::new(&message, output.register, &mut decoded);
    its_output.sender = output.sender;
    let outcome = Frame::read(&message).and_then(|frame| {
        let Some(mut frame) = frame else { return Ok(()) };
        birth::complete(&mut frame, birth)?;
        add_metrics(&frame, rule, scope, &mut its_output)
    });
    its_output.finish(outcome);
    output.decoded.batch.readings.append(&mut decoded.batch.readings);
    if decoded.batch.refused.is_empty() {
        output.decoded.replayed.push(item);
    }
}

fn add_metrics(frame: &Frame<'_>, rule: &Rule, scope: &Scope<'_>, output: &mut Output<'_>) -> Result<(), Refusal> {
    let message = output.message;
    let device: CompactString = if frame.device.is_empty() {
        frame.node.as_str().into()
    } else {
        format_compact!("{}/{}", frame.node, frame.device)
    };
    let mut scope = scope.fork();
    scope.capture("device", device);
    let is_protocol = |name: &str| {
        name == wire::BIRTH_DEATH_SEQUENCE || name.starts_with("Node Control/") || name.starts_with("Device Control/")
    };
    Groups::gather(output, |groups| {
        frame.metrics.iter().filter(|placed| !is_protocol(&placed.metric.name)).try_for_each(
            |Placed { metric, .. }| {
                let millis = metric.timestamp.or(frame.timestamp).map(|millis| millis.try_into().unwrap_or(i64::MAX));
                let time = rule.clock.choose(millis.map(|millis| Ok(Timestamp::from_millis(millis))), 0, message);
                // Refused without a time, it spoils no reading: no change of mapping could ever add it to one.
                let time = if metric::is_opaque(metric) { Err(metric::unsupported(metric)) } else { time };
                scope.nested(|scope| {
                    scope.capture("name", metric.name.as_str());
                    rule.record(scope, groups, |_| time, |fields| metric::add_values(metric, fields))
                })
            },
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nodes_that_have_been_quiet_longest_are_forgotten_first() {
        let sparkplug = Sparkplug::default();
        for (now, name) in (0..).zip(["a", "b", "c", "a"]) {
            sparkplug.with_node(&name.parse().unwrap(), Timestamp(now), |_| ());
        }
        let mut nodes = sparkplug.0.into_inner();
        nodes.shrink_to(nodes.bytes - 1);
        assert_eq!(nodes.by_name.keys().map(DeviceId::as_str).collect::<Vec<_>>(), ["a", "c"]);
        assert_eq!(nodes.bytes, nodes.by_name.values().map(Node::bytes).sum::<usize>());
    }
}
