//! The store's bare limit: gapless's own table, written by the driver from rows made beforehand, with no logic.

use std::{collections::BTreeMap, time::Instant};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_model::Digest;
use gapless_store::cql::{CqlSettings, CqlStore};
use gapless_tests::{Load, VALUE_NAMES};
use itertools::Itertools;
use scylla::{
    statement::batch::{Batch, BatchType},
    value::CqlTimestamp,
};

use crate::{report::Run, stand::Stand};

const ROWS_A_BATCH: usize = 100;
const BATCHES_AT_ONCE: usize = 64;

/// A batch holds one device's rows where a device has enough of them, and otherwise spans partitions.
pub(crate) async fn run(stand: &Stand, name: &str, load: Load) -> anyhow::Result<Run> {
    let pipeline = stand.pipeline().await?;
    let mut settings = CqlSettings::default();
    (settings.hosts, settings.keyspace) = (pipeline.cql.clone(), pipeline.name.clone());
    CqlStore::create(&settings, &Default::default()).await?;
    let columns = "device, bucket, collected_at, nanos, event_id, received_ns, numbers";
    let insert = stand
        .session
        .prepare(format!("INSERT INTO {}.readings ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", pipeline.name))
        .await?;

    let row = |index: usize| {
        let (time, id) = (load.time(index), Digest::of(&index.to_be_bytes()).0);
        let bucket = CqlTimestamp(time.floor(std::time::Duration::from_secs(3600)).millis());
        let numbers: BTreeMap<_, _> = VALUE_NAMES.into_iter().zip(load.values(index)).collect();
        (load.device(index), bucket, CqlTimestamp(time.millis()), 0, id, time.0, numbers)
    };
    let round = load.devices * ROWS_A_BATCH;
    let order = (0..load.readings)
        .sorted_by_key(|index| if round <= load.readings { (index / round, index % load.devices) } else { (0, 0) });
    let rows = order.map(row).collect_vec();

    let started = Instant::now();
    let write = async |rows: &[_]| {
        let batch = Batch::new_with_statements(BatchType::Unlogged, vec![insert.clone().into(); rows.len()]);
        stand.session.batch(&batch, rows).await.map(drop)
    };
    stream::iter(rows.chunks(ROWS_A_BATCH)).map(write).buffer_unordered(BATCHES_AT_ONCE).try_collect::<()>().await?;
    let run = Run::of(name, load.readings as f64 / started.elapsed().as_secs_f64(), load.readings, &[]);
    stand.clear(&pipeline).await?;
    Ok(run)
}
