//! Proves that the store is complete, or says where it is not: gaps, reconciliation and alerts.
//! `docs/proof.md` gives the rules.

mod auditor;
pub mod corrections;
mod finding;
mod gaps;
mod history;
mod knowledge;
mod live;
pub mod reconcile;
mod register_copy;
mod series;
mod settings;
mod summary;

pub use auditor::Auditor;
pub use finding::{Device, Finding};
pub use gaps::{Cause, Cell, CheckedBy, Gap, Grid, IntervalSource, Kind};
pub use history::{History, latest, names, readings};
pub use live::{
    Alert, AlertKind, Audit, Board, DISK_DAYS_MIN, Extent, Parts, Queue, Stage, StageName, Totals, Watch, Webhook,
};
pub use register_copy::stored_register;
pub use series::{Contents, HourSummary, Series};
pub use settings::AuditSettings;
pub use summary::{Kinds, Stats};

/// The word that a kind, a cause or an outcome has in JSON, for a label or a table.
pub fn word(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
