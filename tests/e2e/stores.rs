//! One conformance suite for both stores.

use std::{sync::Arc, time::Duration};

use futures::TryStreamExt;
use gapless_model::{
    Action, Arrival, Batch, DeviceId, Digest, Field, Message, Origin, Quality, QuarantineId, Quarantined, Reading,
    Refusal, TimeSource, Timestamp, Value,
};
use gapless_store::{
    KeyRun, Progress, Status, Store, StoreError, StoreSettings, Trust, Window,
    cql::{CqlSettings, CqlStore},
    sqlite::SqliteStore,
};
use gapless_tests::{Backend, Pipeline, until};
use itertools::Itertools;

use crate::on_both_backends;

on_both_backends!(
    every_kind_of_reading_comes_back_whole_and_once,
    ranges_are_in_order_across_pages_and_buckets,
    keys_and_progress_are_unions_and_last_writes,
    ingest_never_revives_a_quarantined_item,
    bucket_width_is_fixed_when_the_store_is_made,
    readings_and_keys_expire_by_their_own_time,
);

const NOON: Timestamp = Timestamp(1_772_366_400_000_000_000);
const ALL: std::ops::Range<Timestamp> = Timestamp::MIN..Timestamp::MAX;

async fn create(pipeline: &Pipeline, settings: StoreSettings) -> Result<Box<dyn Store>, StoreError> {
    if pipeline.cql.is_empty() {
        return Ok(Box::new(SqliteStore::create(&pipeline.path("data"), &settings)?));
    }
    let mut cql = CqlSettings::default();
    (cql.hosts, cql.keyspace) = (pipeline.cql.clone(), pipeline.name.clone());
    Ok(Box::new(CqlStore::create(&cql, &settings).await?))
}

pub(crate) async fn fresh(backend: Backend) -> (Pipeline, Box<dyn Store>) {
    let pipeline = Pipeline::new(backend);
    let store = create(&pipeline, StoreSettings::default()).await.unwrap();
    (pipeline, store)
}

fn device(name: &str) -> DeviceId {
    name.parse().unwrap()
}

fn reading(name: &str, time: Timestamp, value: f64) -> Reading {
    Reading::new(device(name), time, vec![Field::good("v", Value::Number(value))], None, NOON).unwrap()
}

fn origin(sequence_no: i64) -> Origin {
    Origin { gateway: device("gw"), epoch: i64::MIN, sequence_no }
}

pub(crate) async fn write(store: &dyn Store, batch: Batch) {
    store.write(Arc::new(batch), &Default::default(), Trust::Memory, Timestamp::now()).await.unwrap();
}

async fn read(store: &dyn Store, name: &str, range: std::ops::Range<Timestamp>) -> Vec<Reading> {
    gapless_store::readings(store, &device(name), range).try_concat().await.unwrap()
}

async fn every_kind_of_reading_comes_back_whole_and_once(backend: Backend) {
    let (_pipeline, store) = fresh(backend).await;
    let numbers =
        [0.1, -2.0, 1e300, 1.8446744073709552e19, f64::MIN_POSITIVE, f64::NAN, f64::NEG_INFINITY].map(Value::Number);
    let integers =
        [(1 << 53) + 1, (1 << 55) - 1, 1 << 55, -(1 << 55), i64::MIN.into(), u64::MAX.into()].map(Value::Integer);
    let texts = ["", "NaN", "'\"\0\n😀", &"x".repeat(300_000)].map(|text| Value::Text(text.into()));
    let values = numbers.into_iter().chain(integers).chain(texts).chain([Value::Boolean(false)]);
    let mut fields = values.enumerate().map(|(index, value)| Field::good(format!("é\"{index}"), value)).collect_vec();
    Field::apply_quality(&mut fields, [("é\"3".into(), Quality::Uncertain), ("failed".into(), Quality::Bad)]);
    let mut whole =
        Reading::new(device("it's"), NOON, fields.clone(), Some("id".into()), Timestamp(NOON.0 + 1)).unwrap();
    (whole.time_source, whole.possible_repeat, whole.origin) = (TimeSource::Corrected, true, Some(origin(9)));
    let alone = |(step, field): (i64, Field)| {
        Reading::new(device("it's"), Timestamp(NOON.0 + step), vec![field], None, NOON).unwrap()
    };
    let readings = [whole].into_iter().chain((1..).zip(fields).map(alone)).collect_vec();
    for _ in 0..2 {
        write(&*store, Batch { readings: readings.clone(), ..Batch::default() }).await;
    }
    assert_eq!(read(&*store, "it's", ALL).await, readings);
}

async fn ranges_are_in_order_across_pages_and_buckets(backend: Backend) {
    let (_pipeline, store) = fresh(backend).await;
    let at = |step: i64| Timestamp(NOON.0 + step * 1_700_000_001);
    let mut ordered = (0..9000).map(|step| reading("a", at(step), 1.0)).collect_vec();
    // More readings of one instant than fit a page, in the order of their sequence numbers.
    ordered.extend((0..9000).map(|number| {
        let mut tied = reading("a", at(9000), number as f64);
        tied.origin = Some(origin(number));
        tied
    }));
    let mut readings = ordered.iter().cloned().chain([reading("ab", NOON, 1.0), reading("B", NOON, 1.0)]).collect_vec();
    fastrand::Rng::with_seed(1).shuffle(&mut readings);
    write(&*store, Batch { readings, ..Batch::default() }).await;

    assert!(read(&*store, "a", ALL).await == ordered);
    assert!(read(&*store, "a", at(100)..at(7000)).await == ordered[100..7000]);
    assert!(read(&*store, "a", Timestamp(at(5).0 + 1)..Timestamp(at(6).0 + 1)).await == ordered[6..7]);
    assert_eq!((read(&*store, "a", at(5)..at(5)).await, read(&*store, "nobody", ALL).await), (vec![], vec![]));
    assert_eq!(store.devices().await.unwrap(), ["B", "a", "ab"].map(device));
    assert_eq!(gapless_store::latest(&*store, &device("a")).await.unwrap(), ordered.pop().map(|last| (NOON, last)));
    assert_eq!(gapless_store::latest(&*store, &device("nobody")).await.unwrap(), None);
}

fn run_of(window: &Window, oldest: Timestamp, ids: std::ops::Range<u8>) -> KeyRun {
    KeyRun { window: window.clone(), oldest, ids: ids.map(|id| Digest([id; 16])).collect() }
}

async fn keys_and_progress_are_unions_and_last_writes(backend: Backend) {
    let (_pipeline, store) = fresh(backend).await;
    let [window, other] =
        [NOON, NOON.plus(Duration::from_secs(3600))].map(|bucket| Window { device: device("a"), bucket });
    let runs = [run_of(&window, NOON, 10..11), run_of(&window, NOON, 0..3), run_of(&other, NOON, 3..9)];
    for _ in 0..2 {
        store.write_keys(runs.clone().into(), NOON).await.unwrap();
    }
    assert_eq!(
        store.keys(&window, usize::MAX).await.unwrap().into_iter().sorted_by_key(|run| run.ids.len()).collect_vec(),
        runs[..2]
    );

    let progress =
        |partition, next_offset| Progress { topic: "t".into(), partition, next_offset, newest_key: Timestamp::MIN };
    for (group, written) in [("g", progress(0, 9)), ("g", progress(1, 4)), ("g", progress(0, 5)), ("h", progress(0, 1))]
    {
        store.write_progress(group, &written).await.unwrap();
    }
    assert_eq!(store.progress("g").await.unwrap(), [progress(0, 5), progress(1, 4)]);
}

async fn ingest_never_revives_a_quarantined_item(backend: Backend) {
    let (_pipeline, store) = fresh(backend).await;
    let item = |hours: u64| {
        let arrival = Arrival { at: NOON.plus(Duration::from_secs(3600 * hours)), nonce: -1 };
        let message =
            Message { topic: "t/é", payload: &[0xFF; 200_000], arrival, redelivered: false, retained: false };
        Quarantined {
            origin: (hours == 1).then(|| (device("a"), origin(3))),
            ..Quarantined::new(&message, Refusal::malformed("why"), Action::Held)
        }
    };
    let items = [0, 1, 20, 50].map(item);
    write(&*store, Batch { refused: items.to_vec(), replayed: vec![items[3].clone()], ..Batch::default() }).await;
    store.set_status(vec![items[1].id()], Status::Discarded).await.unwrap();
    write(&*store, Batch { refused: items.to_vec(), ..Batch::default() }).await;

    let listed = async |first, last| store.quarantined(first, last).try_concat().await.unwrap();
    let all = listed(QuarantineId::first_at(Timestamp::MIN), QuarantineId::first_at(Timestamp::MAX)).await;
    assert!(all.iter().map(|entry| &entry.item).eq(&items));
    assert_eq!(
        all.iter().map(|entry| entry.status).collect_vec(),
        [Status::Open, Status::Discarded, Status::Open, Status::Replayed]
    );
    assert!(listed(items[1].id(), items[2].id()).await == all[1..3]);
}

async fn bucket_width_is_fixed_when_the_store_is_made(backend: Backend) {
    let pipeline = Pipeline::new(backend);
    let with = async |seconds: Option<u64>| {
        create(&pipeline, StoreSettings { bucket: seconds.map(Duration::from_secs), ..Default::default() }).await
    };
    with(Some(60)).await.unwrap();
    assert_eq!(with(None).await.unwrap().layout().bucket.as_secs(), 60);
    assert!(with(Some(3600)).await.is_err_and(|error| error.to_string().contains("buckets of 60 s")));
}

async fn readings_and_keys_expire_by_their_own_time(backend: Backend) {
    let (pipeline, day) = (Pipeline::new(backend), Duration::from_secs(86_400));
    let settings = StoreSettings { retention: Some(day), ..Default::default() };
    let store = create(&pipeline, settings.clone()).await.unwrap();
    let (old, new) = (Timestamp::now().minus(day).plus(Duration::from_secs(2)), Timestamp::now());
    let windows = [old, new].map(|time| Window { device: device("a"), bucket: time.floor(store.layout().bucket) });
    write(&*store, Batch { readings: vec![reading("a", old, 1.0), reading("a", new, 2.0)], ..Batch::default() }).await;
    store.write_keys([run_of(&windows[0], old, 0..1), run_of(&windows[1], new, 1..2)].into(), new).await.unwrap();
    until("the old reading and its key have expired", async || {
        if backend == Backend::Standalone {
            SqliteStore::open(&pipeline.path("data"), &settings).unwrap().expire(Timestamp::now()).await.unwrap();
        }
        (store.span(&device("a")).await.unwrap() == Some((new, new))
            && store.keys(&windows[0], usize::MAX).await.unwrap().is_empty())
        .then_some(())
    })
    .await;
    assert_eq!(store.keys(&windows[1], usize::MAX).await.unwrap().len(), 1);
}
