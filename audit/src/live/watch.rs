//! Looks at the gateways and the backlogs every few seconds, however long the audit's rounds take.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gapless_model::{GatewayId, Timestamp};
use gapless_store::{DEAD_COMMANDS, GatewayState, Mark, Store};

use super::{
    Alert, Audit, Queue, Stage, StageName, Webhook,
    alerts::{Alerts, Signs, dead_command},
    gauges,
    stages::{Sample, Trend},
};
use crate::{
    gaps::{is_backlogged, is_silent},
    knowledge::complete_to,
};

const TICK: Duration = Duration::from_secs(2);
/// A store that takes longer to answer must not hide Kafka's lag.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

/// How things stood a moment ago.
#[derive(Default)]
pub struct Watch {
    /// Each gateway by name, and whether it is heard from in time.
    pub gateways: Vec<(GatewayState, bool)>,
    /// In the order in which readings pass them.
    pub stages: Vec<Stage>,
    /// Those that are firing.
    pub alerts: Vec<Alert>,
}

#[derive(Default)]
struct Watcher {
    marks: Vec<Mark>,
    gateways: Vec<(GatewayState, bool)>,
    spools: BTreeMap<GatewayId, Trend>,
    kafka: Trend,
    last_dead_command: Option<String>,
    /// Since when each partition that has never had a mark has been seen to hold records.
    unmarked: BTreeMap<(String, i32), Timestamp>,
}

pub(super) async fn run(audit: Arc<Audit>, queue: Option<Arc<dyn Queue>>, webhook: Option<Webhook>) {
    let (mut watcher, mut alerts, posts) = (Watcher::default(), Alerts::default(), webhook.map(Webhook::start));
    loop {
        let reading = tokio::time::timeout(STORE_PATIENCE, watcher.read(&*audit.auditor.store)).await;
        let store_fault =
            reading.map_or_else(|_| Some("the store does not answer".into()), |read| read.err().map(|e| e.to_string()));
        let mut stages = vec![watcher.edge()];
        if let Some(queue) = &queue {
            let fault = watcher.read_kafka(&**queue).await.err();
            stages.push(watcher.kafka.stage(StageName::Kafka, fault));
        }
        let now = Timestamp::now();
        let ready = watcher.gateways.iter().filter(|(_, is_online)| *is_online);
        let ready = ready.map(|(state, _)| (state.gateway.clone(), is_backlogged(state)));
        audit.reconciler.schedule(ready.filter(|_| store_fault.is_none()), &audit.settings, now);
        {
            let board = audit.board.read();
            let (backlog, oldest) = board.unchecked.map(|(readings, since)| (readings, now.since(since))).unzip();
            stages.push(Stage::new(StageName::Store, backlog.unwrap_or(0), 0.0, oldest, store_fault));
            let Watcher { gateways, spools, kafka, .. } = &watcher;
            let signs = Signs {
                totals: &board.totals,
                gateways,
                spools,
                kafka,
                mismatches: audit.reconciler.mismatches(),
                disk_days_left: *audit.disk_days_left.read(),
            };
            let dead = watcher.last_dead_command.as_deref().and_then(|entry| dead_command(entry, now));
            for change in alerts.handle(signs.alerts(now).into_iter().chain(dead).collect(), now) {
                posts.iter().for_each(|posts| posts.send(&change));
            }
            let watch = Watch { gateways: gateways.clone(), stages, alerts: alerts.firing() };
            gauges::publish(&board, &watch, now);
            *audit.watch.write() = watch;
        }
        tokio::time::sleep(TICK).await;
    }
}

impl Watcher {
    async fn read(&mut self, store: &dyn Store) -> gapless_store::Result<()> {
        // The marks first, so that no heartbeat which they cover is missed.
        self.marks = store.marks().await?;
        self.last_dead_command = store.journal(DEAD_COMMANDS, Timestamp::MAX, 1).await?.pop();
        let as_of = complete_to(&self.marks);
        self.gateways =
            store.gateways().await?.into_iter().map(|state| (state.clone(), !is_silent(&state, as_of))).collect();
        for (GatewayState { gateway, received_at, heartbeat, retired_at }, _) in &self.gateways {
            let oldest = Duration::from_secs(heartbeat.figures.oldest_unconfirmed_seconds.unwrap_or(0));
            let sample = Sample { at: retired_at.unwrap_or(*received_at), depth: heartbeat.counts.waiting, oldest };
            self.spools.entry(gateway.clone()).or_default().add(sample);
        }
        Ok(())
    }

    /// The backlog is gone when the slowest gateway's is.
    fn edge(&self) -> Stage {
        let stages = self.gateways.iter().map(|(state, _)| self.spools[&state.gateway].stage(StageName::Edge, None));
        let mut sum = Stage::new(StageName::Edge, 0, 0.0, None, None);
        let mut clear_in = Some(0.0f64);
        for (stage, (state, is_online)) in stages.zip(&self.gateways) {
            sum.backlog = sum.backlog.saturating_add(stage.backlog);
            sum.oldest_seconds = sum.oldest_seconds.into_iter().chain(stage.oldest_seconds).reduce(f64::max);
            if is_backlogged(state) {
                // Its own forecast is there from its first heartbeat on.
                let own = state.heartbeat.figures.seconds_to_drain.map(|seconds| seconds.max(1) as f64);
                let own = own.or(stage.seconds_to_clear).filter(|_| *is_online);
                sum.per_second += own.map_or(stage.per_second.max(0.0), |seconds| stage.backlog as f64 / -seconds);
                clear_in = clear_in.zip(own).map(|(a, b)| a.max(b));
            }
        }
        let silent = self.gateways.iter().filter(|(state, is_online)| !is_online && state.retired_at.is_none()).count();
        let fault = match silent {
            0 => None,
            1 => Some("1 gateway is offline, and may hold more".into()),
            _ => Some(format!("{silent} gateways are offline, and may hold more")),
        };
        Stage { seconds_to_clear: clear_in.filter(|seconds| *seconds > 0.0), fault, ..sum }
    }

    async fn read_kafka(&mut self, queue: &dyn Queue) -> Result<(), String> {
        let (extents, now) = (queue.extents().await?, Timestamp::now());
        let mut sum = Sample { at: now, depth: 0, oldest: Duration::ZERO };
        for extent in extents {
            let is_own = |mark: &&Mark| {
                (&*mark.group, &mark.topic, mark.partition) == (queue.group(), &extent.topic, extent.partition)
            };
            let mark = self.marks.iter().find(is_own);
            let records =
                (extent.offsets.end - mark.map_or(0, |mark| mark.next_offset).max(extent.offsets.start)).max(0) as u64;
            let key = (extent.topic.clone(), extent.partition);
            let since = match mark {
                _ if records == 0 => now,
                Some(mark) => mark.complete_to,
                None => *self.unmarked.entry(key).or_insert(now),
            };
            gauges::publish_lag(&extent, records, now.since(since));
            (sum.depth, sum.oldest) = (sum.depth + records, sum.oldest.max(now.since(since)));
        }
        self.kafka.add(sum);
        Ok(())
    }
}
