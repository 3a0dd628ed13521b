//! Ingest on a real SQLite store, against a plain model.

use std::{collections::BTreeSet, error::Error, sync::Arc, time::Duration};

use futures::TryStreamExt;
use gapless_consumer::{DedupSettings, Ingest, Memory};
use gapless_model::{Batch, Field, Origin, Reading, Refusal, Timestamp, Value};
use gapless_store::{Audits, Trust, Writes, sqlite::SqliteStore};
use proptest::prelude::*;

const NOON: Timestamp = Timestamp(1_772_366_400_000_000_000);
const NOW: Timestamp = Timestamp(NOON.0 + 86_400_000_000_000);

/// Three share each instant, and they span several buckets.
fn reading(number: u8) -> Result<Reading, Refusal> {
    let time = NOON.plus(Duration::from_secs(200 * u64::from(number / 3)));
    let mut reading =
        Reading::new("d".parse()?, time, vec![Field::good("v", Value::Number(number.into()))], None, NOW)?;
    reading.origin = Some(Origin { gateway: "gw".parse()?, epoch: 1, sequence_no: number.into() });
    Ok(reading)
}

fn batch(numbers: impl IntoIterator<Item = u8>) -> Result<Batch, Refusal> {
    Ok(Batch { readings: numbers.into_iter().map(reading).collect::<Result<_, _>>()?, ..Batch::default() })
}

#[derive(Clone, Debug)]
enum Step {
    Write(Vec<u8>),
    Checkpoint,
    Restart,
}

/// Each reading is found new exactly once, however small the filter, and the changes end with every number.
async fn check(steps: Vec<Step>, bloom_keys: u32, bloom: bool) -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let store = Arc::new(SqliteStore::create(directory.path(), &Default::default())?);
    let settings =
        DedupSettings { bloom, bloom_keys: bloom_keys.try_into()?, bloom_error_rate: 0.2, ..Default::default() };
    let (mut ingest, mut model) = (Ingest::new(store.clone(), Memory::new(settings)?, &[]), BTreeSet::new());
    for step in steps.into_iter().chain([Step::Checkpoint]) {
        if let Step::Write(numbers) = step {
            let new = numbers.iter().filter(|number| model.insert(**number)).count();
            assert_eq!(ingest.write(batch(numbers)?, Trust::Memory, NOW).await, new);
            continue;
        }
        ingest.write_keys(NOW).await;
        ingest.write_progress("g", "t", 0, 0).await;
        if matches!(step, Step::Restart) {
            ingest = Ingest::new(store.clone(), Memory::new(settings)?, &store.progress("g").await?);
        }
    }
    let stored = gapless_store::readings(&*store, &"d".parse()?, Timestamp::MIN..Timestamp::MAX).try_concat().await?;
    assert_eq!(stored, batch(model.iter().copied())?.readings);
    let (changes, _) = store.changes(&mut Default::default()).await?;
    let arrivals = changes.numbered.into_values().flatten();
    let numbered: BTreeSet<_> = arrivals.flat_map(|arrived| arrived.numbers).map(|number| number as u8).collect();
    assert_eq!(numbered, model);
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 60, ..Default::default() })]

    #[test]
    fn dedup_agrees_with_a_set(
        steps in prop::collection::vec(
            prop_oneof![4 => prop::collection::vec(any::<u8>(), 0..40).prop_map(Step::Write), 2 => Just(Step::Checkpoint), 1 => Just(Step::Restart)],
            1..25,
        ),
        bloom_keys in prop_oneof![Just(3), Just(50), Just(10_000)],
        bloom in prop::bool::weighted(0.8),
    ) {
        tokio::runtime::Runtime::new()?.block_on(check(steps, bloom_keys, bloom)).map_err(|error| TestCaseError::fail(error.to_string()))?;
    }
}

#[tokio::test]
async fn replay_writes_what_dedup_would_drop_and_keys_wait_until_they_are_cheap() -> Result<(), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let store = Arc::new(SqliteStore::create(directory.path(), &Default::default())?);
    let mut ingest = Ingest::new(store, Memory::new(DedupSettings::default())?, &[]);
    let after = |millis| NOW.plus(Duration::from_millis(millis));
    assert_eq!(ingest.write(batch(0..5)?, Trust::Memory, NOW).await, 5);
    assert_eq!(ingest.write(batch(0..5)?, Trust::Nothing, NOW).await, 5);
    assert!(!ingest.keys_are_due(after(1500)) && ingest.keys_are_due(after(30_000)));
    ingest.write(batch(5..20)?, Trust::Memory, after(1400)).await;
    assert!(ingest.keys_are_due(after(1500)));
    Ok(())
}

#[tokio::test]
async fn backlog_that_outgrows_the_cache_loads_only_the_keys_that_its_readings_pay_for() -> Result<(), Box<dyn Error>> {
    const DEVICES: u64 = 100;
    let directory = tempfile::tempdir()?;
    let store = Arc::new(SqliteStore::create(directory.path(), &Default::default())?);
    let batch = |millis: std::ops::Range<u64>| {
        let reading = |number: u64| {
            let (device, time) = (format!("d{}", number % DEVICES), NOON.plus(Duration::from_millis(number / DEVICES)));
            Reading::new(device.parse()?, time, vec![Field::good("v", Value::Number(1.0))], None, NOW)
        };
        let readings = (DEVICES * millis.start..DEVICES * millis.end).map(reading).collect::<Result<_, Refusal>>()?;
        Ok::<_, Refusal>(Batch { readings, ..Batch::default() })
    };
    // The cache holds about 52,000 keys, and the hour has 100,000.
    let settings = DedupSettings { cache_megabytes: 1, ..Default::default() };
    let mut ingest = Ingest::new(store.clone(), Memory::new(settings)?, &[]);
    ingest.write(batch(0..1000)?, Trust::Memory, NOW).await;
    ingest.write_keys(NOW).await;

    // Only a load finds these duplicates, so each that is written again is a load that was spared.
    let written_again = ingest.write(batch(0..1)?, Trust::Memory, NOW).await;
    assert!((10..50).contains(&written_again), "{written_again}");
    let rows = gapless_store::readings(&*store, &"d99".parse()?, Timestamp::MIN..Timestamp::MAX).try_concat().await?;
    assert_eq!(rows.len(), 1000);

    ingest.write(batch(1000..1200)?, Trust::Memory, NOW).await;
    let last_device = Batch { readings: batch(1..2)?.readings.split_off(99), ..Batch::default() };
    assert_eq!(ingest.write(last_device, Trust::Memory, NOW).await, 0, "loads go on once they are paid for");
    Ok(())
}
