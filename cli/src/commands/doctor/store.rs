//! Whether ScyllaDB or Cassandra keeps what it acknowledges, and agrees with us on the time.

use std::collections::BTreeMap;

use gapless_store::{
    StoreSettings,
    cql::{self, CqlSettings, NodeSurvey, Survey},
};
use itertools::Itertools;

use super::findings::{
    Findings,
    Level::{Fail, Ok, Unknown, Warn},
};

/// As far as a gateway's clock may be out before its times are corrected.
const SKEW_MILLIS_MAX: i64 = 5000;

pub(super) async fn check(findings: &mut Findings, settings: &CqlSettings, store: &StoreSettings) {
    findings.about(format_args!("keyspace {}", settings.keyspace));
    if let Some(survey) = findings.or_fail("connection", cql::survey(settings, store).await) {
        judge(findings, &survey, settings.datacenter.as_deref());
    }
}

fn judge(findings: &mut Findings, survey: &Survey, home: Option<&str>) {
    let joined = survey.nodes.iter().map(|node| node.datacenter.as_str()).counts();
    let used: Vec<_> = survey.nodes.iter().filter(|node| home.is_none_or(|home| node.datacenter == home)).collect();
    if used.is_empty() {
        let known = joined.keys().sorted().join(", ");
        return findings.add(Fail, "connection", format!("scylla.datacenter has no node; the cluster has {known}"));
    }
    let (up, down): (Vec<_>, Vec<_>) = used.into_iter().partition(|node| node.clock_ahead_millis.is_some());
    if down.is_empty() {
        findings.add(Ok, "connection", format!("nodes: {}", up.len()));
    } else {
        findings.add(
            Warn,
            "connection",
            format!("no answer from {}", down.iter().map(|node| &node.address).join(", ")),
        );
    }
    if survey.is_current {
        findings.add(Ok, "tables", "they are up to date");
    } else {
        findings.add(Warn, "tables", "they are missing or out of date; `gapless migrate` makes them");
    }
    let to_be_made = || joined.iter().map(|(name, nodes)| ((*name).to_owned(), 3.min(*nodes))).collect();
    let replicas = survey.replicas.clone().unwrap_or_else(to_be_made);
    let is_replicated = judge_replicas(findings, &replicas, home);
    judge_sync(findings, &up, is_replicated);
    judge_clocks(findings, &up);
}

/// Whether a quorum is more than one node, with one to spare.
fn judge_replicas(findings: &mut Findings, replicas: &BTreeMap<String, usize>, home: Option<&str>) -> bool {
    let counts = |name: &str| name.is_empty() || home.is_none_or(|home| home == name);
    let count: usize = replicas.iter().filter(|(name, _)| counts(name)).map(|(_, count)| count).sum();
    let (level, detail) = match count {
        0 => (Fail, "the keyspace has no replica in the data centre that is used; ALTER KEYSPACE, then repair"),
        1 => (Fail, "a lost disk loses its readings; give it 3, on as many nodes"),
        2 => (Warn, "writes wait while any one node is down; give it 3, on as many nodes"),
        _ => (Ok, "writes go on while one node is down"),
    };
    findings.add(level, "replication", format!("{count}: {detail}"));
    count >= 3
}

fn judge_sync(findings: &mut Findings, nodes: &[&NodeSurvey], is_replicated: bool) {
    let modes: Option<Vec<_>> = nodes.iter().map(|node| node.commitlog_sync.as_deref()).collect();
    let (level, detail) = match modes.filter(|modes| !modes.is_empty()).map(|modes| modes.contains(&"periodic")) {
        None => (Unknown, "commitlog_sync cannot be read; with under 3 replicas it must be batch"),
        Some(false) => (Ok, "a write is synced before it is acknowledged"),
        Some(true) if is_replicated => (Ok, "periodic: safe unless a quorum of nodes loses power at once"),
        Some(true) => (Fail, "periodic: a power cut loses acknowledged writes; set commitlog_sync: batch"),
    };
    findings.add(level, "commit log", detail);
}

fn judge_clocks(findings: &mut Findings, nodes: &[&NodeSurvey]) {
    let skews = nodes.iter().filter_map(|node| Some((node.clock_ahead_millis?.abs(), &node.address)));
    let risk = "a reading with no time of its own gets a wrong one if it is ours that is out; run NTP on both";
    match skews.max() {
        None => findings.add(Unknown, "clock skew", "no node gave its time"),
        Some((millis @ ..1000, _)) => findings.add(Ok, "clock skew", format!("{millis} ms")),
        Some((millis, address)) => {
            let level = if millis > SKEW_MILLIS_MAX { Fail } else { Warn };
            findings.add(level, "clock skew", format!("{millis} ms from {address}: {risk}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_that_loses_writes_is_named_and_a_sound_cluster_passes() {
        let (replication, log, skew) = ("replication", "commit log", "clock skew");
        for (replicas, home, sync, last_clock, expected) in [
            (("east", 3), None, Some("periodic"), Some(20), vec![]),
            (("", 3), Some("east"), Some("periodic"), Some(0), vec![]),
            (("west", 3), Some("east"), Some("batch"), Some(0), vec![(Fail, replication)]),
            (("east", 3), Some("west"), Some("batch"), Some(0), vec![(Fail, "connection")]),
            (("east", 2), None, Some("periodic"), Some(0), vec![(Warn, replication), (Fail, log)]),
            (("east", 1), None, None, Some(0), vec![(Fail, replication), (Unknown, log)]),
            (("east", 3), None, Some("group"), None, vec![(Warn, "connection")]),
            (("east", 3), None, Some("batch"), Some(2000), vec![(Warn, skew)]),
            (("east", 3), None, Some("batch"), Some(-60_000), vec![(Fail, skew)]),
        ] {
            let node = |clock_ahead_millis| NodeSurvey {
                datacenter: "east".into(),
                commitlog_sync: sync.map(Into::into),
                clock_ahead_millis,
                ..Default::default()
            };
            let (nodes, kept) = ([Some(0), Some(0), last_clock].map(node).into(), [(replicas.0.into(), replicas.1)]);
            let mut findings = Findings::default();
            judge(&mut findings, &Survey { nodes, replicas: Some(kept.into()), is_current: true }, home);
            assert_eq!(findings.faults(), expected, "{replicas:?} {home:?} {sync:?} {last_clock:?}");
        }
    }
}
