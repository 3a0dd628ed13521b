//! What ingest tells gateways, on a real SQLite store.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::{ops::Range, sync::Arc, time::Duration};

use gapless_consumer::{Ingest, Memory};
use gapless_model::{
    Action, Arrival, Batch, Downlink, Downward, Field, Message, Origin, Quarantined, Reading, Refusal, Timestamp, Value,
};
use gapless_store::{Audits, StoreSettings, Trust, sqlite::SqliteStore};
use gapless_wire::Receipt;
use parking_lot::Mutex;
use tempfile::TempDir;

const NOON: Timestamp = Timestamp(1_772_366_400_000_000_000);
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Default)]
struct Heard(Mutex<Vec<(String, Receipt)>>);

impl Downlink for Heard {
    fn offer(&self, message: Downward) {
        self.0.lock().push((message.topic, Receipt::decode(&message.payload).unwrap()));
    }
}

fn start() -> (TempDir, Arc<SqliteStore>, Arc<Heard>, Ingest) {
    let (directory, heard) = (tempfile::tempdir().unwrap(), Arc::<Heard>::default());
    let settings = StoreSettings { retention: Some(DAY), ..Default::default() };
    let store = Arc::new(SqliteStore::create(directory.path(), &settings).unwrap());
    let ingest = Ingest::new(store.clone(), Memory::new(Default::default()).unwrap(), &[]);
    (directory, store, heard.clone(), ingest.with_downlink(heard))
}

fn origin(gateway: &str, epoch: i64, sequence_no: i64) -> Origin {
    Origin { gateway: gateway.parse().unwrap(), epoch, sequence_no }
}

fn reading(time: Timestamp, value: f64, origin: Option<Origin>) -> Reading {
    let fields = vec![Field::good("v", Value::Number(value))];
    let mut reading = Reading::new("d".parse().unwrap(), time, fields, None, NOON).unwrap();
    reading.origin = origin;
    reading
}

fn stored(gateway: &str, epoch: i64, ranges: impl IntoIterator<Item = Range<i64>>) -> (String, Receipt) {
    let mut receipt = Receipt::new(epoch);
    ranges.into_iter().for_each(|range| receipt.store(&"d".parse().unwrap(), range));
    (format!("gapless/downlink/{gateway}/receipt"), receipt)
}

#[tokio::test]
async fn each_gateway_and_epoch_hears_of_its_stored_repeated_expired_and_refused_records_and_no_others() {
    let (_directory, store, heard, mut ingest) = start();
    let readings = vec![
        reading(NOON, 1.0, Some(origin("a", 1, 0))),
        reading(NOON, 1.0, Some(origin("a", 1, 1))),
        reading(NOON.minus(2 * DAY), 2.0, Some(origin("a", 1, 2))),
        reading(NOON, 3.0, Some(origin("a", 2, 3))),
        reading(NOON, 3.0, Some(origin("b", 2, 4))),
        reading(NOON, 4.0, None),
        reading(NOON, 5.0, Some(origin("a", 1, 5))),
    ];
    let (arrival, refusal) = (Arrival { at: Timestamp::MAX, nonce: 0 }, Refusal::malformed("no"));
    let message = Message { topic: "t", payload: b"?", arrival, redelivered: false, retained: false };
    let mut item = Quarantined::new(&message, refusal.clone(), Action::Held);
    item.origin = Some(("d".parse().unwrap(), origin("a", 1, 3)));
    assert_eq!(ingest.write(Batch { readings, refused: vec![item], ..Batch::default() }, Trust::Memory, NOON).await, 4);

    let mut first = stored("a", 1, [0..3, 5..6]);
    first.1.refuse(&"d".parse().unwrap(), 3..4, &refusal);
    assert_eq!(*heard.0.lock(), [first, stored("a", 2, Some(3..4)), stored("b", 2, Some(4..5))]);

    let (changes, _) = store.changes(&mut Default::default()).await.unwrap();
    let numbered = &changes.numbered[&("d".parse().unwrap(), "a".parse().unwrap(), 1)];
    let numbered: Vec<_> = numbered.iter().map(|arrived| (arrived.numbers.clone(), arrived.refused)).collect();
    assert_eq!(numbered, [(0..3, false), (5..6, false), (3..4, true)]);
}

#[tokio::test]
async fn no_receipt_goes_out_until_the_store_has_the_batch() {
    let (directory, _store, heard, mut ingest) = start();
    let blocker = rusqlite::Connection::open(directory.path().join("gapless.db")).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    let batch = Batch { readings: vec![reading(NOON, 1.0, Some(origin("a", 1, 0)))], ..Batch::default() };
    tokio::join!(ingest.write(batch, Trust::Memory, NOON), async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        assert!(heard.0.lock().is_empty());
        blocker.execute_batch("COMMIT").unwrap();
    });
    assert_eq!(*heard.0.lock(), [stored("a", 1, Some(0..1))]);
}

#[tokio::test]
async fn always_write_passes_dedup_for_its_own_readings_alone() {
    let (_directory, _store, _heard, mut ingest) = start();
    let readings = [0, 1].map(|number| reading(NOON, number as f64, Some(origin("a", 1, number))));
    let mut batch = Batch { readings: readings.into(), ..Batch::default() };
    assert_eq!(ingest.write(batch.clone(), Trust::Memory, NOON).await, 2);
    batch.readings[1].always_write = true;
    for _ in ["against the open run", "against the key table"] {
        assert_eq!(ingest.write(batch.clone(), Trust::Memory, NOON).await, 1);
        ingest.write_keys(NOON).await;
    }
}
