//! Compares the store with the drill's record, reading by reading.

use std::fmt;

use futures::TryStreamExt;
use gapless_model::{Digest, Reading, Timestamp};
use gapless_store::Store;
use gapless_wire::{Loss, LossKind};
use serde::Serialize;

use crate::record::Record;

/// collected = stored + quarantined + waiting + dropped + lost + missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Equation {
    /// Acknowledged to the drill, by a gateway or by the centre.
    pub collected: u64,
    /// Found in the store, with the right time and values.
    pub stored: u64,
    /// Found in quarantine.
    pub quarantined: u64,
    /// Still on a gateway.
    pub waiting: u64,
    /// Gone, and reported to the centre as dropped by a policy.
    pub dropped: u64,
    /// Gone, and reported to the centre as lost to damage.
    pub lost: u64,
    /// Gone, and nobody said so.
    pub missing: u64,
    /// Further copies that the centre says it received. They are no part of the sum.
    pub duplicates_received: u64,
}

impl fmt::Display for Equation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { collected, stored, quarantined, waiting, dropped, lost, missing, duplicates_received } = self;
        write!(
            f,
            "collected {collected} = stored {stored} + quarantined {quarantined} + waiting {waiting} + dropped \
             {dropped} + lost {lost} + missing {missing}; duplicates received {duplicates_received}"
        )
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) equation: Equation,
    /// Rows and quarantined items beyond the first for one reading.
    doubled: u64,
    /// Rows whose time or values no reading had.
    altered: u64,
    disordered: u64,
    /// Offered, and never acknowledged.
    unanswered: u64,
    /// What gateways report as gone though the store has it, or though it was never collected.
    overstated: u64,
}

impl Tally {
    /// Adds a record's readings.
    pub(crate) async fn add(&mut self, store: &dyn Store, record: &Record) -> anyhow::Result<()> {
        let mut found = vec![false; record.offered as usize];
        for device in 0..record.devices {
            let mut pages = store.scan(&record.device(device).parse()?, Timestamp::MIN..Timestamp::MAX);
            let mut latest = Timestamp::MIN;
            while let Some(page) = pages.try_next().await? {
                page.iter().for_each(|row| self.add_row(record, row, &mut found, &mut latest));
            }
        }
        if record.is_poisoned {
            let items = store.quarantined(Digest([0; 16]), Digest([255; 16])).try_concat().await?;
            for number in items.iter().filter_map(|entry| record.number_in(&entry.item.payload)) {
                self.doubled += u64::from(std::mem::replace(&mut found[number as usize], true));
            }
        }
        let losses = match &record.gateway {
            Some(gateway) => store.losses(&gateway.parse()?).await?,
            None => vec![],
        };
        self.account(record, &found, losses);
        Ok(())
    }

    fn add_row(&mut self, record: &Record, row: &Reading, found: &mut [bool], latest: &mut Timestamp) {
        self.disordered += u64::from(std::mem::replace(latest, row.collected_at()) > row.collected_at());
        match record.number_of(row) {
            Some(number) => self.doubled += u64::from(std::mem::replace(&mut found[number as usize], true)),
            None => self.altered += 1,
        }
    }

    /// A loss excuses no more readings than it counts, and only those of its device and time.
    fn account(&mut self, record: &Record, found: &[bool], mut losses: Vec<Loss>) {
        let (equation, mut waiting) = (&mut self.equation, record.gateway_counts.waiting);
        equation.collected += record.collected;
        self.unanswered += record.offered - record.collected;
        for number in 0..record.collected {
            let names = |loss: &&mut Loss| {
                loss.count > 0
                    && (loss.from..=loss.to).contains(&record.time(number))
                    && loss.device.as_ref().is_none_or(|device| device.as_str() == record.device(number))
            };
            let term = if found[number as usize] {
                if record.is_poison(number) { &mut equation.quarantined } else { &mut equation.stored }
            } else if let Some(loss) = losses.iter_mut().find(names) {
                loss.count -= 1;
                if loss.kind == LossKind::Lost { &mut equation.lost } else { &mut equation.dropped }
            } else if waiting > 0 {
                waiting -= 1;
                &mut equation.waiting
            } else {
                &mut equation.missing
            };
            *term += 1;
        }
        // A gateway collects a reading twice if its acknowledgement is lost, and may rightly report the loss of one copy.
        let repeats = record.gateway_counts.collected.saturating_sub(record.collected);
        self.overstated += losses.iter().map(|loss| loss.count).sum::<u64>().saturating_sub(repeats);
    }

    /// What is wrong. Only damage excuses a loss.
    pub(crate) fn findings(&self, is_damaged: bool) -> Vec<String> {
        let Equation { collected, waiting, dropped, lost, missing, .. } = self.equation;
        let counts = [
            (missing, "readings were acknowledged, are not stored, and were not reported"),
            (self.doubled, "readings are stored more than once"),
            (self.altered, "rows have a time or values that no reading had"),
            (self.disordered, "rows are out of order"),
            (waiting, "readings still wait on a gateway"),
            (self.unanswered, "readings were never acknowledged"),
            (dropped, "readings were dropped, and no policy allowed it"),
            (if is_damaged { 0 } else { lost }, "readings were lost with no damage"),
            (self.overstated, "readings were reported as gone, and are not"),
        ];
        let wrong = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        wrong.chain((collected == 0).then(|| "nothing was collected".into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use gapless_model::{Field, Value};

    use super::*;

    fn record() -> Record {
        Record { offered: 10, collected: 10, ..Record::new("farm".into(), 1, 1) }
    }

    fn row(record: &Record, number: u64, fields: Vec<Field>) -> Reading {
        Reading::new(record.device(number).parse().unwrap(), record.time(number), fields, None, record.start).unwrap()
    }

    fn tally(record: &Record, change: impl FnOnce(&mut Vec<Reading>), losses: Vec<Loss>, waiting: u64) -> Tally {
        let mut rows = (0..10).map(|number| row(record, number, Record::fields(number))).collect();
        change(&mut rows);
        let (mut tally, mut found, mut latest) = (Tally::default(), [false; 10], Timestamp::MIN);
        rows.iter().for_each(|row| tally.add_row(record, row, &mut found, &mut latest));
        let gateway_counts = gapless_wire::Counts { waiting, ..Default::default() };
        tally.account(&Record { gateway_counts, ..record.clone() }, &found, losses);
        tally
    }

    #[test]
    fn each_way_in_which_a_store_can_be_wrong_is_found() {
        let record = record();
        let findings =
            |change: &dyn Fn(&mut Vec<Reading>)| tally(&record, change, vec![], 0).findings(false).join("; ");
        assert_eq!(findings(&|_| ()), "");
        assert_eq!(
            findings(&|rows| rows.truncate(8)),
            "2 readings were acknowledged, are not stored, and were not reported"
        );
        assert_eq!(findings(&|rows| rows.push(rows[9].clone())), "1 readings are stored more than once");
        assert_eq!(findings(&|rows| rows.swap(3, 4)), "1 rows are out of order");
        let mut fields = Record::fields(9);
        fields[1].value = Some(Value::Number(-1.0));
        let late = row(&record, 10, Record::fields(9));
        for wrong in [row(&record, 9, fields), late] {
            assert_eq!(findings(&|rows| rows.push(wrong.clone())), "1 rows have a time or values that no reading had");
        }
    }

    #[test]
    fn a_loss_excuses_only_what_it_names_and_only_after_damage() {
        let record = record();
        let (from, to) = (record.time(6), record.time(7));
        let loss =
            |count| Loss { epoch: 1, id: 1, kind: LossKind::Lost, device: None, sequence: None, from, to, count };
        let Equation { stored, lost, waiting, missing, .. } =
            tally(&record, |rows| rows.truncate(6), vec![loss(2)], 1).equation;
        assert_eq!([stored, lost, waiting, missing], [6, 2, 1, 1]);

        let without_two = |count| tally(&record, |rows| drop(rows.drain(6..8)), vec![loss(count)], 0);
        assert!(without_two(2).findings(true).is_empty());
        assert_eq!(without_two(2).findings(false), ["2 readings were lost with no damage"]);
        assert_eq!(without_two(1).equation.missing, 1);
        assert_eq!(without_two(3).findings(true), ["1 readings were reported as gone, and are not"]);
    }
}
