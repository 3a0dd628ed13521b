//! Packs rows into unlogged batches.
//! - A lane's rows land in order: they share one batch, or their batches go one after another.
//! - A batch spans partitions only where they have the same replicas and shard, so no coordinator fans it out.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use scylla::{
    serialize::row::SerializeRow,
    statement::{
        batch::{Batch, BatchType},
        prepared::PreparedStatement,
    },
};

use super::Cql;
use crate::{Result, StoreError};

const ROWS_MAX: usize = 250;
/// Under the size at which ScyllaDB warns.
const ONE_PARTITION_BYTES_MAX: usize = 120 << 10;
/// Under the 50 KiB at which Cassandra fails a batch that spans partitions.
const MANY_PARTITIONS_BYTES_MAX: usize = 40 << 10;
/// A lane with this many rows is worth a request of its own.
const OWN_REQUEST_ROWS: usize = 32;
const LANES_AT_ONCE: usize = 16;

/// A row to insert.
pub(super) trait Insert: SerializeRow + Sync {
    /// The table's name.
    const TABLE: &'static str;

    /// Rows of one lane keep their order. With the number, it names the row's partition.
    fn partition(&self) -> (&str, i64);

    /// No less than the server counts for it.
    fn bytes(&self) -> usize;

    /// Rows of one shape share a statement.
    fn shape(&self) -> u16 {
        0
    }

    /// The statement for this row's shape.
    fn statement(&self) -> String;
}

/// Each replica's host id and shard.
type Replicas = Vec<(u128, u32)>;

struct Request<'a, I> {
    rows: Vec<&'a I>,
    bytes: usize,
    replicas: Replicas,
    spans_partitions: bool,
}

struct Statements(Vec<(u16, Arc<PreparedStatement>)>);

impl Statements {
    fn of(&self, row: &impl Insert) -> &PreparedStatement {
        let shape = row.shape();
        &self.0.iter().find(|(known, _)| *known == shape).expect("every shape was prepared").1
    }
}

impl Cql {
    pub(super) async fn insert<I: Insert>(&self, rows: &[I]) -> Result<()> {
        let mut statements = Statements(vec![]);
        for row in rows {
            if statements.0.iter().all(|(shape, _)| *shape != row.shape()) {
                statements.0.push((row.shape(), self.prepared(&row.statement()).await?));
            }
        }
        let cluster = self.session.get_cluster_state();
        let lanes = plan(rows, |row| {
            let token = statements.of(row).calculate_token(row).ok().flatten();
            let replicas = token.map(|token| cluster.get_token_endpoints(&self.keyspace, I::TABLE, token));
            let mut replicas: Replicas =
                replicas.iter().flatten().map(|(node, shard)| (node.host_id.as_u128(), *shard)).collect();
            replicas.sort_unstable();
            replicas
        });
        let writes: Vec<_> = lanes.iter().map(|lane| self.write_lane(lane, &statements)).collect();
        stream::iter(writes).buffer_unordered(LANES_AT_ONCE).try_collect::<()>().await?;
        metrics::counter!("gapless_store_rows_written_total", "table" => I::TABLE).increment(rows.len() as u64);
        Ok(())
    }

    async fn write_lane<I: Insert>(&self, lane: &[Request<'_, I>], statements: &Statements) -> Result<()> {
        for request in lane {
            match self.write_batch(&request.rows, statements).await {
                // The server may have been given a lower limit on batches than its default.
                Err(StoreError::Unusable(_)) if request.rows.len() > 1 => {
                    for row in request.rows.chunks(1) {
                        self.write_batch(row, statements).await?;
                    }
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn write_batch<I: Insert>(&self, rows: &[&I], statements: &Statements) -> Result<()> {
        let _turn = self.requests.acquire().await;
        let texts = rows.iter().map(|row| statements.of(*row).clone().into()).collect();
        let mut batch = Batch::new_with_statements(BatchType::Unlogged, texts);
        batch.set_is_idempotent(true);
        self.session.batch(&batch, rows).await?;
        Ok(())
    }
}

/// Sequences of requests, which may run side by side.
fn plan<I: Insert>(rows: &[I], replicas_of: impl Fn(&I) -> Replicas) -> Vec<Vec<Request<'_, I>>> {
    let mut rows: Vec<&I> = rows.iter().collect();
    rows.sort_by_key(|row| row.partition().0);
    let mut lanes = vec![];
    let mut shared = indexmap::IndexMap::<Replicas, Request<'_, I>, foldhash::fast::FixedState>::default();
    for lane in rows.chunk_by(|a, b| a.partition().0 == b.partition().0) {
        let mut requests = split(lane, &replicas_of);
        let Some(small) = requests.pop_if(|last| last.rows.len() == lane.len() && lane.len() < OWN_REQUEST_ROWS) else {
            lanes.push(requests);
            continue;
        };
        match shared.get_mut(&small.replicas) {
            Some(open) if open.has_room(small.rows.len(), small.bytes, true) => {
                open.rows.extend(small.rows);
                open.bytes += small.bytes;
            }
            _ => lanes.extend(shared.insert(small.replicas.clone(), small).map(|full| vec![full])),
        }
    }
    lanes.extend(shared.into_values().map(|request| vec![request]));
    lanes
}

fn split<'a, I: Insert>(lane: &[&'a I], replicas_of: impl Fn(&I) -> Replicas) -> Vec<Request<'a, I>> {
    let mut requests: Vec<Request<'a, I>> = vec![];
    for run in lane.chunk_by(|a, b| a.partition().1 == b.partition().1) {
        let replicas = replicas_of(run[0]);
        for (index, row) in run.iter().enumerate() {
            let (bytes, new_partition) = (row.bytes(), index == 0);
            match requests.last_mut() {
                Some(open) if open.replicas == replicas && open.has_room(1, bytes, new_partition) => {
                    open.rows.push(row);
                    open.bytes += bytes;
                    open.spans_partitions |= new_partition;
                }
                _ => requests.push(Request {
                    rows: vec![row],
                    bytes,
                    replicas: replicas.clone(),
                    spans_partitions: false,
                }),
            }
        }
    }
    requests
}

impl<I> Request<'_, I> {
    fn has_room(&self, rows: usize, bytes: usize, new_partition: bool) -> bool {
        let spans = self.spans_partitions || new_partition;
        let bytes_max = if spans { MANY_PARTITIONS_BYTES_MAX } else { ONE_PARTITION_BYTES_MAX };
        self.rows.len() + rows <= ROWS_MAX && self.bytes + bytes <= bytes_max
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    #[derive(scylla::SerializeRow)]
    struct Row {
        device: String,
        bucket: i64,
        bytes: i64,
        place: i64,
    }

    impl Insert for Row {
        const TABLE: &'static str = "rows";

        fn partition(&self) -> (&str, i64) {
            (&self.device, self.bucket)
        }

        fn bytes(&self) -> usize {
            self.bytes as usize
        }

        fn statement(&self) -> String {
            String::new()
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_row_goes_once_in_its_devices_order_and_within_the_limits(
            rows in prop::collection::vec(("a|[a-z]", prop_oneof![20 => Just(0i64), 1 => 0..3i64], 1..9000i64), 0..400),
        ) {
            let rows: Vec<_> = (0..).zip(rows).map(|(place, (device, bucket, bytes))| Row { device, bucket, bytes, place }).collect();
            let replicas_of = |row: &Row| vec![((i64::from(row.device.as_bytes()[0]) + row.bucket / 2) as u128 % 3, 0)];
            let lanes = plan(&rows, replicas_of);
            for request in lanes.iter().flatten() {
                let bytes: usize = request.rows.iter().map(|row| row.bytes()).sum();
                let one_partition = request.rows.iter().map(|row| row.partition()).all_equal();
                let bytes_max = if one_partition { ONE_PARTITION_BYTES_MAX } else { MANY_PARTITIONS_BYTES_MAX };
                prop_assert!(bytes <= bytes_max);
                prop_assert!(request.rows.iter().map(|row| replicas_of(row)).all_equal());
            }
            for (device, own) in rows.iter().into_group_map_by(|row| &row.device) {
                let places = |lane: &Vec<Request<'_, Row>>| -> Vec<i64> {
                    lane.iter().flat_map(|request| &request.rows).filter(|row| row.device == *device).map(|row| row.place).collect()
                };
                let carried: Vec<_> = lanes.iter().map(places).filter(|places| !places.is_empty()).collect();
                prop_assert_eq!(carried, [own.iter().map(|row| row.place).collect_vec()]);
            }
        }
    }
}
