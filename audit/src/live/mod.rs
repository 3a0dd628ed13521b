//! The audit as it runs beside the pipeline. Exactly one may run on a store.

mod alerts;
mod board;
mod gauges;
mod rounds;
mod stages;
mod watch;
mod webhook;

use std::sync::Arc;

use gapless_decode::Register;
use gapless_store::Store;
use parking_lot::RwLock;

pub use self::{
    alerts::{Alert, AlertKind, DISK_DAYS_MIN},
    board::{Board, Totals},
    stages::{Extent, Queue, Stage, StageName},
    watch::Watch,
    webhook::Webhook,
};
use crate::{AuditSettings, Auditor, reconcile::Reconciler};

/// What the audit works with.
pub struct Parts {
    /// The store.
    pub store: Arc<dyn Store>,
    /// Devices' intervals, sites and groups.
    pub register: Option<Arc<Register>>,
    /// Kafka, if readings pass through it.
    pub queue: Option<Arc<dyn Queue>>,
    /// It compares the store with the gateways.
    pub reconciler: Arc<Reconciler>,
    /// Where alerts go.
    pub webhook: Option<Webhook>,
    /// Thresholds and schedules.
    pub settings: AuditSettings,
}

/// The running audit.
pub struct Audit {
    /// For any device over any range.
    pub auditor: Auditor,
    /// Every device's last 24 hours.
    pub board: RwLock<Board>,
    /// The gateways, the backlogs and the alerts.
    pub watch: RwLock<Watch>,
    /// It compares the store with the gateways.
    pub reconciler: Arc<Reconciler>,
    /// In standalone, how many days the disk has left, if it is filling.
    pub disk_days_left: RwLock<Option<f64>>,
    settings: AuditSettings,
}

impl Audit {
    /// Runs until the process ends. Nothing that it does needs finishing.
    pub fn start(Parts { store, register, queue, reconciler, webhook, settings }: Parts) -> Arc<Self> {
        let auditor = Auditor::new(store, register);
        let audit = Arc::new(Self {
            auditor,
            board: RwLock::default(),
            watch: RwLock::default(),
            disk_days_left: RwLock::default(),
            reconciler,
            settings,
        });
        tokio::spawn(rounds::run(audit.clone()));
        tokio::spawn(watch::run(audit.clone(), queue, webhook));
        audit
    }
}
