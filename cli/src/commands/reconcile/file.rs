//! Compares a logger's file with the store. A row is stored if the store has each of its values at its time, so it
//! does not matter by what way, or in how many messages, they came.

use std::{io::Write, path::Path};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_decode::files::Row;
use gapless_model::{DeviceId, Reading, Timestamp};
use gapless_store::{Corrections, HOUR, Store};
use serde::Serialize;
use serde_json::json;

use super::{Args, DIFFERENCES_PRINTED_MAX};
use crate::{Outcome, config::Config, files::Rows, print};

/// The file is compared this much at a time.
const CHUNK_BYTES: usize = 32 << 20;
const SCANS_AT_ONCE: usize = 16;
const DIFFERENCES_MAX: usize = 1000;
const REFUSALS_DESCRIBED_MAX: u64 = 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Found {
    Stored,
    /// The store has a reading of that time, and lacks a value or has another.
    Different,
    Missing,
    Expired,
    Retracted,
}

/// Rows of one device that follow each other in time and were found alike.
#[derive(Serialize)]
struct Stretch {
    device: DeviceId,
    from: Timestamp,
    to: Timestamp,
    rows: u64,
    found: Found,
}

#[derive(Default, Serialize)]
struct Comparison {
    file: String,
    rows: u64,
    stored: u64,
    different: u64,
    missing: u64,
    expired: u64,
    retracted: u64,
    refused: u64,
    differences: Vec<Stretch>,
}

pub(super) async fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<(serde_json::Value, Outcome)> {
    let (options, register, range) =
        (args.layout.options(&args.decoding), args.decoding.register(config)?, args.between.range()?);
    let (store, mut comparisons) = (args.store.open(config).await?, vec![]);
    for path in &args.file {
        let (mut rows, mut comparison) = (Rows::open(path, &options, register.clone())?, Comparison::of(path));
        let (mut chunk, mut bytes) = (vec![], 0);
        while let Some(Row { line, reading }) = rows.next().transpose()? {
            match reading {
                Ok(reading) if !range.contains(&reading.collected_at()) => {}
                Ok(reading) => {
                    bytes += reading.memory();
                    chunk.push(reading);
                }
                Err(refusal) => {
                    (comparison.rows, comparison.refused) = (comparison.rows + 1, comparison.refused + 1);
                    if comparison.refused <= REFUSALS_DESCRIBED_MAX {
                        eprintln!("{}", rows.refusal(line, &refusal));
                    }
                }
            }
            if bytes >= CHUNK_BYTES {
                comparison.add(&*store, std::mem::take(&mut chunk)).await?;
                bytes = 0;
            }
        }
        comparison.add(&*store, chunk).await?;
        let mut out = print::stdout();
        if json {
            print::json_line(&mut out, &comparison)?
        } else {
            comparison.describe(&mut out)?
        }
        out.flush()?;
        if comparison.missing > 0 {
            eprintln!("it was read as: {}; `gapless import` with the same flags stores what is missing", rows.layout());
        }
        comparisons.push(comparison);
    }
    let is_clean = comparisons
        .iter()
        .all(|comparison| comparison.stored + comparison.expired + comparison.retracted == comparison.rows);
    Ok((json!(comparisons), if is_clean { Outcome::Success } else { Outcome::Finding }))
}

impl Comparison {
    fn of(path: &Path) -> Self {
        Self { file: path.display().to_string(), ..Self::default() }
    }

    async fn add(&mut self, store: &dyn Store, mut rows: Vec<Reading>) -> anyhow::Result<()> {
        rows.sort_by(|a, b| (a.device(), a.collected_at()).cmp(&(b.device(), b.collected_at())));
        let corrections = store.corrections().await?;
        let runs = rows.chunk_by(|a, b| a.device() == b.device() && b.collected_at().since(a.collected_at()) <= HOUR);
        let found: Vec<_> = stream::iter(runs)
            .map(|run| look_up(store, &corrections, run))
            .buffered(SCANS_AT_ONCE)
            .try_concat()
            .await?;
        let verdicts: Vec<_> = rows.iter().zip(found).collect();
        for alike in verdicts.chunk_by(|(a, x), (b, y)| a.device() == b.device() && x == y) {
            let (&(first, found), rows) = (&alike[0], alike.len() as u64);
            self.rows += rows;
            *match found {
                Found::Stored => &mut self.stored,
                Found::Different => &mut self.different,
                Found::Missing => &mut self.missing,
                Found::Expired => &mut self.expired,
                Found::Retracted => &mut self.retracted,
            } += rows;
            if matches!(found, Found::Different | Found::Missing) && self.differences.len() < DIFFERENCES_MAX {
                let (from, to) = (first.collected_at(), alike[alike.len() - 1].0.collected_at());
                self.differences.push(Stretch { device: first.device().clone(), from, to, rows, found });
            }
        }
        Ok(())
    }

    fn describe(&self, out: &mut impl Write) -> std::io::Result<()> {
        let Self { file, rows, stored, different, missing, expired, retracted, refused, differences } = self;
        writeln!(
            out,
            "{file}: rows {rows} = stored {stored} + different {different} + missing {missing} + past retention \
             {expired} + retracted {retracted} + unreadable {refused}"
        )?;
        for Stretch { device, from, to, rows, found } in differences.iter().take(DIFFERENCES_PRINTED_MAX) {
            writeln!(out, "  {device}  {from} to {to}  {rows} {}", gapless_audit::word(found))?;
        }
        if differences.len() > DIFFERENCES_PRINTED_MAX {
            writeln!(out, "  and more, which --json lists")?;
        }
        Ok(())
    }
}

/// What became of each of one device's rows, which are in the order of time.
async fn look_up(store: &dyn Store, corrections: &Corrections, rows: &[Reading]) -> gapless_store::Result<Vec<Found>> {
    let kept_from = store.layout().kept_from(rows[0].device(), Timestamp::now());
    let absent = |row: &Reading| match () {
        () if corrections.bar(row) => Found::Retracted,
        () if row.collected_at() < kept_from => Found::Expired,
        () => Found::Missing,
    };
    let mut found: Vec<_> = rows.iter().map(absent).collect();
    let range = rows[0].collected_at()..Timestamp(rows[rows.len() - 1].collected_at().0 + 1);
    let mut pages = gapless_store::readings(store, rows[0].device(), range);
    while let Some(page) = pages.try_next().await? {
        for instant in gapless_store::instants(&page) {
            let time = instant[0].collected_at();
            let first = rows.partition_point(|row| row.collected_at() < time);
            for (row, found) in
                rows[first..].iter().zip(&mut found[first..]).take_while(|(row, _)| row.collected_at() == time)
            {
                let has = |field| instant.iter().any(|stored| stored.fields().contains(field));
                let is_there =
                    instant.iter().any(|stored| stored.fields() == row.fields()) || row.fields().iter().all(has);
                *found = if is_there { Found::Stored } else { Found::Different };
            }
        }
    }
    Ok(found)
}
