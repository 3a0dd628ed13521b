//! What a birth declares, and how it completes the metrics of later data.

use compact_str::CompactString;
use foldhash::HashMap;
use gapless_model::{NAME_BYTES_MAX, Reason, Refusal};

use super::{
    frame::{Frame, Placed, Verb},
    metric,
};
use crate::output::Tally;

/// About what a map spends on an entry, besides its text.
const ENTRY_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Birth {
    names: HashMap<u64, CompactString>,
    datatypes: HashMap<CompactString, u32>,
    pub(super) bytes: usize,
}

impl Birth {
    /// Takes a frame whose names are complete.
    pub(super) fn of(frame: &Frame<'_>) -> Self {
        let mut birth = Self::default();
        for Placed { metric, .. } in &frame.metrics {
            birth.names.extend(metric.alias.map(|alias| (alias, metric.name.as_str().into())));
            birth.datatypes.insert(metric.name.as_str().into(), metric.datatype);
            birth.bytes += 2 * (ENTRY_BYTES + metric.name.len());
        }
        birth
    }

    /// Whether every alias that both declare has the same name and type in each.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        self.names.iter().all(|(alias, name)| {
            other
                .names
                .get(alias)
                .is_none_or(|its| its == name && other.datatypes.get(name) == self.datatypes.get(name))
        })
    }
}

/// Gives every metric its full name and its type. If one cannot have them, none of the message can be trusted.
pub(super) fn complete(frame: &mut Frame<'_>, birth: Option<&Birth>) -> Result<(), Refusal> {
    let Frame { verb, node, metrics, .. } = frame;
    let unknown = |what: String| {
        Refusal::new(Reason::UNKNOWN_ALIAS, format!("no birth of {node} that declares {what} has been seen"))
    };
    let mut tally = Tally::default();
    for at in 0..metrics.len() {
        let (earlier, rest) = metrics.split_at_mut(at);
        let Placed { metric, parent } = &mut rest[0];
        if metric.name.is_empty() {
            let Some(alias) = metric.alias.filter(|_| *verb != Verb::Birth) else {
                return Err(Refusal::malformed("a metric has no name"));
            };
            let name = birth.and_then(|birth| birth.names.get(&alias));
            metric.name = name.ok_or_else(|| unknown(format!("alias {alias}")))?.as_str().into();
        } else if let Some(parent) = parent {
            metric.name = format!("{}/{}", earlier[*parent].metric.name, metric.name);
        }
        if metric.name.len() > NAME_BYTES_MAX {
            return Err(Refusal::too_large("bytes in a metric's name", metric.name.len(), NAME_BYTES_MAX));
        }
        tally.bytes += metric.name.len();
        tally.check()?;
        if let Some(parent) = parent {
            metric.timestamp = metric.timestamp.or(earlier[*parent].metric.timestamp);
        }
        if metric.datatype == 0 {
            match birth.and_then(|birth| birth.datatypes.get(metric.name.as_str())) {
                Some(datatype) => metric.datatype = *datatype,
                None if *verb == Verb::Data && metric::needs_type(metric) => {
                    return Err(unknown(format!("the type of {:?}", metric.name)));
                }
                None => {}
            }
        }
    }
    Ok(())
}
