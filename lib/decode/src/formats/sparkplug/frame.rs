//! One Sparkplug message, parsed but not yet matched with its birth.

use gapless_model::{DeviceId, Message, NAME_BYTES_MAX, Refusal};
use prost::bytes::Bytes;

use super::wire::{self, Datum, Metric, Payload, Template};
use crate::{limits::NESTING_MAX, output::Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Birth,
    Data,
    Death,
}

pub(super) struct Frame<'a> {
    pub(super) verb: Verb,
    /// `group/node`.
    pub(super) node: DeviceId,
    /// Empty in the node's own messages.
    pub(super) device: &'a str,
    pub(super) timestamp: Option<u64>,
    pub(super) seq: Option<u8>,
    /// A template's members follow it.
    pub(super) metrics: Vec<Placed>,
}

pub(super) struct Placed {
    pub(super) metric: Metric,
    /// The place of the template that it is a member of.
    pub(super) parent: Option<usize>,
}

impl<'a> Frame<'a> {
    /// Commands and the state of host applications are `None`.
    pub(super) fn read(message: &Message<'a>) -> Result<Option<Self>, Refusal> {
        if message.topic.len() > 2 * NAME_BYTES_MAX {
            return Err(Refusal::too_large("bytes in the topic", message.topic.len(), 2 * NAME_BYTES_MAX));
        }
        let mut levels = message.topic.splitn(5, '/').skip(1);
        let [group, kind, node, device] = std::array::from_fn(|_| levels.next().unwrap_or_default());
        let verb = match (kind, device.is_empty()) {
            ("NBIRTH", true) | ("DBIRTH", false) if !node.is_empty() => Verb::Birth,
            ("NDATA", true) | ("DDATA", false) if !node.is_empty() => Verb::Data,
            ("NDEATH", true) | ("DDEATH", false) if !node.is_empty() => Verb::Death,
            ("NCMD" | "DCMD", _) => return Ok(None),
            _ if group == "STATE" => return Ok(None),
            _ => return Err(Refusal::malformed("the topic is not spBv1.0/GROUP/TYPE/NODE[/DEVICE]")),
        };
        let Payload { timestamp, metrics, seq } = wire::read(Bytes::copy_from_slice(message.payload))?;
        let node = compact_str::format_compact!("{group}/{node}").parse()?;
        let mut frame = Self { verb, node, device, timestamp, seq: seq.map(|seq| seq as u8), metrics: Vec::new() };
        frame.add(metrics, None, 0)?;
        Ok(Some(frame))
    }

    fn add(&mut self, metrics: Vec<Bytes>, parent: Option<usize>, depth: usize) -> Result<(), Refusal> {
        if depth == NESTING_MAX {
            return Err(Refusal::too_large("or more templates inside one another", depth + 1, NESTING_MAX));
        }
        Tally { values: self.metrics.len() + metrics.len(), ..Tally::default() }.check()?;
        self.metrics.reserve(metrics.len());
        for bytes in metrics {
            let mut metric: Metric = wire::read(bytes)?;
            let template = metric.datum.take_if(|datum| matches!(datum, Datum::Template(_)));
            self.metrics.push(Placed { metric, parent });
            if let Some(Datum::Template(bytes)) = template
                && let Template { metrics, is_definition: false } = wire::read(bytes)?
            {
                self.add(metrics, Some(self.metrics.len() - 1), depth + 1)?;
            }
        }
        Ok(())
    }

    /// The number that ties a node's death to its birth.
    pub(super) fn session(&self) -> Option<u64> {
        let placed = self.metrics.iter().find(|placed| placed.metric.name == wire::BIRTH_DEATH_SEQUENCE)?;
        match placed.metric.datum {
            Some(Datum::Long(number)) => Some(number),
            Some(Datum::Int(number)) => Some(number.into()),
            _ => None,
        }
    }
}
