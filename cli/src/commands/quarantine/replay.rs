//! `gapless quarantine replay`
//! An item is decoded with its original stamp, so a second replay gives the same rows. It is marked only once its
//! readings are durable.

use futures::TryStreamExt;
use gapless_consumer::{Ingest, Memory};
use gapless_decode::Decoder;
use gapless_model::{Action, Batch, Quarantined, Reading, Reason, Timestamp};
use gapless_store::{Status, Trust};

use super::selection::Selection;
use crate::{Outcome, config::Config, decoding::DecodingArgs, print};

/// So many of the items that are still refused have their cause printed.
const CAUSES_MAX: usize = 10;

#[derive(Default, serde::Serialize)]
struct Summary {
    dry_run: bool,
    items: usize,
    replayed: usize,
    still_refused: usize,
    readings: usize,
}

pub(super) async fn run(
    selection: Selection,
    decoding: &DecodingArgs,
    config: &Config,
    json: bool,
) -> anyhow::Result<Outcome> {
    let mut summary = Summary { dry_run: selection.dry_run, ..Summary::default() };
    let (decoder, configured) = (decoding.decoder(config)?, decoding.is_given(config));
    let (store, mut pages) = selection.open(config).await?;
    let mut ingest = Ingest::new(store.clone(), Memory::new(config.dedup).map_err(anyhow::Error::msg)?, &[]);
    while let Some(page) = pages.try_next().await? {
        let (mut batch, mut replayed) = (Batch::default(), vec![]);
        for item in page.iter().filter(|entry| entry.status != Status::Replayed).map(|entry| &entry.item) {
            summary.items += 1;
            match decode_again(&decoder, item, configured) {
                Ok(readings) => {
                    batch.readings.extend(readings);
                    replayed.push(item.id());
                }
                Err(cause) => {
                    summary.still_refused += 1;
                    if summary.still_refused <= CAUSES_MAX {
                        eprintln!("{} is still refused: {}", item.id(), print::printable(&cause));
                    }
                }
            }
        }
        summary.replayed += replayed.len();
        if summary.dry_run {
            summary.readings += batch.readings.len();
        } else {
            summary.readings += ingest.write(batch, Trust::Nothing, Timestamp::now()).await;
            ingest.write_keys(Timestamp::now()).await;
            store.set_status(replayed, Status::Replayed).await?;
        }
    }
    let Summary { dry_run, items, replayed, still_refused, readings } = summary;
    let verb = if dry_run { "would replay" } else { "replayed" };
    let words = format!("{verb} {replayed} of {items} items, with {readings} readings; {still_refused} still refused");
    print::summary(json, &summary, &words)?;
    Ok(if still_refused > 0 { Outcome::Finding } else { Outcome::Success })
}

/// All of an item's readings, or why it stays. Nothing is stored from one that is still refused in part, since the
/// next change of the mapping might store that part again under other names.
fn decode_again(decoder: &Decoder, item: &Quarantined, configured: bool) -> Result<Vec<Reading>, String> {
    if item.action == Action::Truncated {
        return Err("only the start of it was kept".into());
    }
    if item.refusal.reason == Reason::FOREIGN_RECORD || item.topic.starts_with("kafka:") {
        return Err("it is a Kafka record; `gapless consumer --replay-from` reads those again".into());
    }
    let mut decoded = gapless_bridge::decode_again(decoder, item, Timestamp::now());
    match decoded.refused.pop() {
        Some(refused) => Err(refused.refusal.cause),
        // The defaults would have taken it, so it was refused under mappings or a register that we have not been given.
        None if !configured => Err("give the --config or --preset that the pipeline runs with".into()),
        None if decoded.readings.is_empty() => {
            Err("the mappings now find no reading in it; discard it if that is right".into())
        }
        None => Ok(decoded.readings),
    }
}
