//! What to tell gateways once a batch is durable. It does no I/O.
//! - A duplicate counts as stored, since it usually means that the first receipt was lost.
//! - So does a reading that is past retention, or in a deleted stretch: the store has done all that it ever will with it.

use std::collections::BTreeMap;

use gapless_model::{Batch, Downward, GatewayId, Origin, Reading};
use gapless_wire::{Receipt, topic::Channel};

/// One receipt for each gateway and epoch.
#[derive(Default)]
pub(crate) struct Receipts(BTreeMap<(GatewayId, i64), Receipt>);

impl Receipts {
    /// For every record of the batch that has an origin.
    pub(crate) fn of(batch: &Batch) -> Self {
        let mut receipts = Self::default();
        for run in batch.readings.chunk_by(Reading::is_followed_by) {
            if let Some(origin) = &run[0].origin {
                let numbers = origin.sequence_no..origin.sequence_no.saturating_add(run.len() as i64);
                receipts.to(origin).store(run[0].device(), numbers);
            }
        }
        for item in &batch.refused {
            if let Some((device, origin)) = &item.origin {
                let numbers = origin.sequence_no..origin.sequence_no.saturating_add(1);
                receipts.to(origin).refuse(device, numbers, &item.refusal);
            }
        }
        receipts
    }

    /// Each is at most one MQTT payload long.
    pub(crate) fn messages(self) -> impl Iterator<Item = Downward> {
        self.0.into_iter().flat_map(|((gateway, _), receipt)| {
            let topic = Channel::Receipt.of(&gateway);
            receipt.encode().into_iter().map(move |payload| Downward { topic: topic.clone(), payload })
        })
    }

    fn to(&mut self, origin: &Origin) -> &mut Receipt {
        self.0.entry((origin.gateway.clone(), origin.epoch)).or_insert_with(|| Receipt::new(origin.epoch))
    }
}
