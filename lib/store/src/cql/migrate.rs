//! Makes and migrates the keyspace. On one that is up to date, nothing needs the right to create.

use gapless_model::Timestamp;
use itertools::Itertools;
use scylla::{
    policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy},
    statement::Statement,
};
use tracing::{info, warn};

use super::{Cql, each_row};
use crate::{Result, StoreError, StoreSettings};

pub(super) const MIGRATIONS: [&str; 2] =
    [include_str!("../../migrations/cql/1.cql"), include_str!("../../migrations/cql/2.cql")];
const REPLICAS: usize = 3;

pub(super) async fn migrate(cql: &Cql, nodes_named: usize, settings: &StoreSettings) -> Result<()> {
    let bucket = settings.bucket_seconds()?;
    apply_missing(cql, nodes_named).await.map_err(|error| match error {
        StoreError::Unusable(cause) => StoreError::Unusable(format!(
            "cannot make or migrate the keyspace {}: {cause}; see docs/operations.md for making it beforehand",
            cql.keyspace
        )),
        passing => passing,
    })?;
    if bucket_seconds(cql).await?.is_none() {
        // An earlier write gets the greater timestamp, so the first of several consumers decides, with no
        // lightweight transaction, which older ScyllaDB refuses on tablets.
        let first_wins = (1 << 50) - Timestamp::now().millis();
        let insert = "INSERT INTO $.settings (name, value) VALUES ('bucket_seconds', ?) USING TIMESTAMP ?";
        cql.execute(insert, (bucket, first_wins)).await?;
    }
    Ok(())
}

async fn apply_missing(cql: &Cql, nodes_named: usize) -> Result<()> {
    let version = version(cql).await?;
    if version == MIGRATIONS.len() {
        return Ok(());
    }
    if cql.session.get_cluster_state().get_keyspace(&cql.keyspace).is_none() {
        create_keyspace(cql, nodes_named).await?;
    }
    cql.session.use_keyspace(&cql.keyspace, false).await.map_err(|error| StoreError::Unavailable(error.to_string()))?;
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(version) {
        info!(keyspace = cql.keyspace, version = index + 1, "migrating");
        for statement in migration.split(';').filter(|statement| !statement.trim().is_empty()) {
            change_schema(cql, statement).await?;
        }
    }
    Ok(())
}

async fn create_keyspace(cql: &Cql, nodes_named: usize) -> Result<()> {
    let cluster = cql.session.get_cluster_state();
    let nodes = cluster.get_nodes_info().iter().filter_map(|node| node.datacenter.as_deref()).counts();
    let (joined, named) = (nodes.values().sum::<usize>(), nodes_named.min(REPLICAS));
    if joined < named {
        let cause =
            format!("{joined} of the {named} nodes that --scylla names have joined, too few to replicate a keyspace");
        return Err(StoreError::Unavailable(cause));
    }
    if nodes.values().any(|count| *count < REPLICAS) {
        warn!("with under three nodes, a power cut keeps acknowledged writes only under commitlog_sync: batch");
    }
    let factor = |(name, count): (&&str, &usize)| format!("'{}': {}", name.replace('\'', "''"), REPLICAS.min(*count));
    let create = format!(
        "CREATE KEYSPACE IF NOT EXISTS {} WITH replication = {{'class': 'NetworkTopologyStrategy', {}}}",
        cql.keyspace,
        nodes.iter().map(factor).sorted().join(", ")
    );
    change_schema(cql, &create).await
}

/// Every consumer asks the same node. Through two at once, Cassandra can give one table two identities.
async fn change_schema(cql: &Cql, text: &str) -> Result<()> {
    let (cluster, mut statement) = (cql.session.get_cluster_state(), Statement::new(text));
    let first = cluster.get_nodes_info().iter().filter(|node| node.is_connected()).map(|node| node.host_id).min();
    statement.set_load_balancing_policy(
        first.map(|id| SingleTargetLoadBalancingPolicy::new(NodeIdentifier::HostId(id), None)),
    );
    cql.session.query_unpaged(statement, ()).await?;
    Ok(())
}

pub(super) async fn require_current(cql: &Cql) -> Result<()> {
    if version(cql).await? == MIGRATIONS.len() {
        return Ok(());
    }
    let next = "`gapless migrate` or a consumer makes and migrates it, and --keyspace names another";
    Err(StoreError::Unusable(format!("the keyspace {} is missing or out of date; {next}", cql.keyspace)))
}

pub(super) async fn version(cql: &Cql) -> Result<usize> {
    let cluster = cql.session.get_cluster_state();
    if !cluster.get_keyspace(&cql.keyspace).is_some_and(|keyspace| keyspace.tables.contains_key("migrations")) {
        return Ok(0);
    }
    let applied = column::<i32>(cql, "SELECT version FROM $.migrations").await?;
    match applied.into_iter().max().unwrap_or(0).unsigned_abs() as usize {
        version if version > MIGRATIONS.len() => Err(StoreError::from_later_release(version, MIGRATIONS.len())),
        version => Ok(version),
    }
}

pub(super) async fn bucket_seconds(cql: &Cql) -> Result<Option<i64>> {
    Ok(column(cql, "SELECT value FROM $.settings WHERE name = 'bucket_seconds'").await?.pop())
}

async fn column<T: for<'f, 'm> scylla::deserialize::value::DeserializeValue<'f, 'm>>(
    cql: &Cql,
    text: &str,
) -> Result<Vec<T>> {
    let result = cql.session.execute_unpaged(&*cql.prepared(text).await?, ()).await?;
    each_row(&result.into_rows_result().map_err(StoreError::damaged)?, |(value,)| Ok(value))
}
