//! Compares what gateways hold with what the store holds, and has them send again what it lacks.
//! - Both sides are computed from the readings themselves: no key, summary or receipt is trusted.
//! - A reading counts as healed only once it has been read back from the store.

mod compare;
mod line;
mod report;
mod run;
mod schedule;

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use gapless_model::{Downlink, GatewayId, Timestamp};
use gapless_service::retry;
use gapless_store::{Result, Store, StoreError};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::{info, warn};

pub use self::{
    line::Line,
    report::{Difference, Equation, Outcome, Report, Trigger},
};
use self::{run::Run, schedule::Plan};
use crate::{AuditSettings, gaps::Wanted, word};

/// So many runs that nobody waits for go at once.
const SCHEDULED_MAX: usize = 2;
/// And so many of any kind read the store at once.
const RUNS_MAX: usize = 8;
/// On a start, the last sweep is looked for among so many of a gateway's reports.
const REPORTS_RECALLED: i32 = 400;

/// Runs reconciliations, when asked and by itself.
pub struct Reconciler {
    store: Arc<dyn Store>,
    line: Arc<Line>,
    turns: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By when they started, which is their id.
    running: BTreeMap<Timestamp, Arc<Mutex<Report>>>,
    /// A gateway has none while its reports are being recalled.
    plans: BTreeMap<GatewayId, Option<Plan>>,
    wanted: BTreeMap<GatewayId, Vec<Wanted>>,
    last_id: i64,
}

impl Reconciler {
    /// Questions go down `downlink`. The answers are to be offered to [`answers`](Self::answers).
    pub fn new(store: Arc<dyn Store>, downlink: Arc<dyn Downlink>) -> Arc<Self> {
        let line = Arc::new(Line::new(downlink));
        for outcome in [Outcome::Matched, Outcome::Healed, Outcome::Mismatch, Outcome::Unreachable] {
            count(outcome, 0, 0, 0);
        }
        Arc::new(Self { store, line, turns: Semaphore::new(RUNS_MAX), state: Mutex::default() })
    }

    /// Where gateways' answers go.
    pub fn answers(&self) -> Arc<dyn Downlink> {
        self.line.clone()
    }

    /// Starts one for an operator, unless the same is running.
    pub fn request(self: &Arc<Self>, gateway: &GatewayId, times: &Range<Timestamp>, by: &str) -> Report {
        let mut state = self.state.lock();
        let wanted = Report::new(gateway, Trigger::Manual, times, Some(by.into()));
        let is_same = |report: &Report| {
            (&report.gateway, report.trigger, report.from, report.to)
                == (gateway, wanted.trigger, wanted.from, wanted.to)
        };
        let running = state.running.values().map(|report| report.lock().clone()).find(is_same);
        running.unwrap_or_else(|| self.start(&mut state, wanted.clone()))
    }

    /// The newest reports of these gateways, running ones included.
    pub async fn reports(&self, gateways: &[GatewayId], up_to: Timestamp, limit: usize) -> Result<Vec<Report>> {
        let running: Vec<_> =
            self.state.lock().running.range(..=up_to).map(|(_, report)| report.lock().clone()).collect();
        let running = running.into_iter().filter(|report| gateways.contains(&report.gateway));
        let mut reports: BTreeMap<_, _> = running.map(|report| (report.started_at, report)).collect();
        for gateway in gateways {
            for entry in self.store.journal(&journal(gateway), up_to, limit as i32).await? {
                let report: Report = serde_json::from_str(&entry)
                    .map_err(|error| StoreError::Unusable(format!("a stored report is damaged: {error}")))?;
                reports.insert(report.started_at, report);
            }
            while reports.len() > limit {
                reports.pop_first();
            }
        }
        Ok(reports.into_values().rev().collect())
    }

    /// Notes the sequence gaps that gateways will not fill unless they are asked.
    pub(crate) fn want(&self, wanted: BTreeMap<GatewayId, Vec<Wanted>>) {
        self.state.lock().wanted = wanted;
    }

    /// Starts what is due among the gateways that are online. Each comes with whether it has a backlog.
    pub(crate) fn schedule(
        self: &Arc<Self>,
        gateways: impl Iterator<Item = (GatewayId, bool)>,
        settings: &AuditSettings,
        now: Timestamp,
    ) {
        let state = &mut *self.state.lock();
        for (gateway, is_backlogged) in gateways {
            let busy: Vec<_> = state.running.values().map(|report| report.lock().gateway.clone()).collect();
            let wanted = state.wanted.get(&gateway).map_or(&[][..], Vec::as_slice);
            match state.plans.get_mut(&gateway) {
                None => {
                    state.plans.insert(gateway.clone(), None);
                    tokio::spawn(self.clone().recall(gateway));
                }
                Some(Some(plan)) if busy.len() < SCHEDULED_MAX && !busy.contains(&gateway) => {
                    if let Some((trigger, times)) = plan.due(wanted, is_backlogged, settings, now) {
                        self.start(state, Report::new(&gateway, trigger, &times, None));
                    }
                }
                Some(_) => {}
            }
        }
    }

    /// Each gateway whose readings the store has been found to lack, with what happened in words.
    pub(crate) fn mismatches(&self) -> Vec<(GatewayId, String)> {
        let (state, now) = (self.state.lock(), Timestamp::now());
        state
            .plans
            .iter()
            .filter_map(|(gateway, plan)| Some((gateway.clone(), plan.as_ref()?.mismatch(now)?)))
            .collect()
    }

    async fn recall(self: Arc<Self>, gateway: GatewayId) {
        let (_turn, gateways) = (self.turns.acquire().await, [gateway.clone()]);
        let recalled = retry::when("store", StoreError::is_passing, || {
            self.reports(&gateways, Timestamp::MAX, REPORTS_RECALLED as usize)
        });
        let mut plan = Plan::new(Timestamp::now());
        recalled.await.unwrap_or_default().iter().rev().for_each(|report| plan.handle_report(report));
        self.state.lock().plans.insert(gateway, Some(plan));
    }

    fn start(self: &Arc<Self>, state: &mut State, mut report: Report) -> Report {
        state.last_id = Timestamp::now().0.max(state.last_id + 1);
        (report.started_at, report.id) = (Timestamp(state.last_id), state.last_id.to_string());
        let shared = Arc::new(Mutex::new(report.clone()));
        state.running.insert(report.started_at, shared.clone());
        tokio::spawn(self.clone().run(shared, state.wanted.get(&report.gateway).cloned().unwrap_or_default()));
        report
    }

    async fn run(self: Arc<Self>, shared: Arc<Mutex<Report>>, wanted: Vec<Wanted>) {
        let _turn = self.turns.acquire().await;
        let report = Run::new(&*self.store, &self.line, &shared, wanted).finish().await;
        let Report { gateway, outcome, missing, healed, started_at, .. } = &report;
        count(*outcome, 1, *missing, *healed);
        match outcome {
            Outcome::Healed | Outcome::Mismatch => {
                warn!(%gateway, missing, healed, "the store lacked readings that it had acknowledged")
            }
            Outcome::Unreachable => info!(%gateway, "cannot reconcile: the gateway does not answer"),
            Outcome::Matched | Outcome::Retired | Outcome::Running => {}
        }
        let (name, entry) = (journal(gateway), serde_json::to_string(&report).expect("a report is JSON"));
        retry::forever("store", || self.store.write_journal(&name, *started_at, entry.clone())).await;
        let mut state = self.state.lock();
        state.running.remove(started_at);
        if let Some(Some(plan)) = state.plans.get_mut(gateway) {
            plan.handle_report(&report);
        }
    }
}

fn journal(gateway: &GatewayId) -> String {
    format!("reconciliation/{gateway}")
}

fn count(outcome: Outcome, runs: u64, missing: u64, healed: u64) {
    metrics::counter!("gapless_reconciliations_total", "outcome" => word(outcome)).increment(runs);
    metrics::counter!("gapless_reconciliation_missing_total").increment(missing);
    metrics::counter!("gapless_reconciliation_healed_total").increment(healed);
}
