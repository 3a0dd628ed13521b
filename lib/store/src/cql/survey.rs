//! What the cluster says of itself and of our keyspace. Nothing is changed.

use std::collections::BTreeMap;

use futures::future::join_all;
use gapless_model::Timestamp;
use scylla::{
    cluster::{Node, metadata::Strategy},
    deserialize::value::DeserializeValue,
    policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy},
    statement::{Consistency, Statement},
};

use super::{Cql, CqlSettings, migrate};
use crate::{Result, StoreSettings};

/// Where Cassandra and ScyllaDB each keep their settings.
const SETTINGS_TABLES: [&str; 2] = ["system_views.settings", "system.config"];

/// The cluster.
#[derive(Default)]
pub struct Survey {
    /// Every node that has joined.
    pub nodes: Vec<NodeSurvey>,
    /// The keyspace's replicas in each data centre, or under "" if it knows of none. `None` with no keyspace.
    pub replicas: Option<BTreeMap<String, usize>>,
    /// Whether it has every migration.
    pub is_current: bool,
}

/// One node. What it would not say is `None`.
#[derive(Clone, Default)]
pub struct NodeSurvey {
    /// Where it is.
    pub address: String,
    /// Its data centre.
    pub datacenter: String,
    /// Its `release_version`.
    pub version: Option<String>,
    /// How far its clock is at least from ours, if it answers.
    pub clock_ahead_millis: Option<i64>,
    /// Its `commitlog_sync`.
    pub commitlog_sync: Option<String>,
}

/// Asks once. It fails as a consumer's start would, on settings that do not suit the keyspace.
pub async fn survey(settings: &CqlSettings, store: &StoreSettings) -> Result<Survey> {
    let cql = Cql::connect(settings).await?;
    let cluster = cql.session.get_cluster_state();
    let nodes = join_all(cluster.get_nodes_info().iter().map(|node| survey_node(&cql, node))).await;
    let replicas = cluster.get_keyspace(&cql.keyspace).map(|keyspace| match &keyspace.strategy {
        Strategy::NetworkTopologyStrategy { datacenter_repfactors } => {
            datacenter_repfactors.iter().map(|(name, count)| (name.clone(), *count)).collect()
        }
        Strategy::SimpleStrategy { replication_factor } => [(String::new(), *replication_factor)].into(),
        _ => BTreeMap::new(),
    });
    let has_home = settings.datacenter.as_ref().is_none_or(|home| nodes.iter().any(|node| node.datacenter == *home));
    let version = if has_home { migrate::version(&cql).await? } else { 0 };
    let recorded = if version > 0 { migrate::bucket_seconds(&cql).await? } else { None };
    store.layout(recorded.map_or_else(|| store.bucket_seconds(), Ok)?)?;
    Ok(Survey { nodes, replicas, is_current: version == migrate::MIGRATIONS.len() })
}

async fn survey_node(cql: &Cql, node: &Node) -> NodeSurvey {
    let asked = Timestamp::now().millis();
    let clock = ask::<i64>(cql, node, "SELECT toUnixTimestamp(now()) FROM system.local".into()).await;
    let answered = Timestamp::now().millis().max(asked);
    let mut commitlog_sync = None;
    for table in SETTINGS_TABLES {
        let select = format!("SELECT value FROM {table} WHERE name = 'commitlog_sync'");
        commitlog_sync = commitlog_sync.or(ask::<String>(cql, node, select).await);
    }
    NodeSurvey {
        address: node.address.to_string(),
        datacenter: node.datacenter.clone().unwrap_or_default(),
        version: ask(cql, node, "SELECT release_version FROM system.local".into()).await,
        clock_ahead_millis: clock.map(|clock| clock - clock.clamp(asked, answered)),
        // ScyllaDB gives it as JSON.
        commitlog_sync: commitlog_sync.map(|value| value.trim_matches('"').into()),
    }
}

async fn ask<T: for<'f, 'm> DeserializeValue<'f, 'm>>(cql: &Cql, node: &Node, text: String) -> Option<T> {
    let mut statement = Statement::new(text);
    statement.set_consistency(Consistency::One);
    let only = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::HostId(node.host_id), None);
    statement.set_load_balancing_policy(Some(only));
    let rows = cql.session.query_unpaged(statement, ()).await.ok()?.into_rows_result().ok()?;
    rows.first_row().ok().map(|(value,)| value)
}
