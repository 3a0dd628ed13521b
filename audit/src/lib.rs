//! Proves that the store is complete, or says where it is not: gaps, reconciliation and alerts.
//! `docs/proof.md` gives the rules.

mod auditor;
mod gaps;
mod knowledge;
mod live;
pub mod reconcile;
mod series;
mod settings;
mod summary;
mod survey;

pub use auditor::{Auditor, Device, Finding};
pub use gaps::{Cause, Cell, CheckedBy, Gap, Grid, IntervalSource, Kind};
pub use live::{Alert, AlertKind, Audit, Board, Extent, Parts, Queue, Stage, StageName, Totals, Watch, Webhook};
pub use series::{HourSummary, Series};
pub use settings::AuditSettings;
pub use summary::Stats;
pub use survey::Survey;

/// The word that a kind, a cause or an outcome has in JSON, for a label or a table.
pub fn word(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
