//! The HTTP API and the web page, and the operations that they share with the command line.

mod access;
pub mod actions;
mod api;
pub mod corrections;
mod error;
mod page;
pub mod quarantine;
mod settings;
pub mod when;

use std::sync::Arc;

use axum::Router;
use gapless_audit::Audit;
use gapless_model::DeviceId;
use gapless_store::{Store, sqlite::SqliteStore};

pub use self::{
    access::{Access, Role},
    error::Error,
    settings::{ConsoleSettings, Token},
};

/// What the routes work on.
pub struct Console {
    /// The store.
    pub store: Arc<dyn Store>,
    /// The same, if it is standalone's file.
    pub file: Option<SqliteStore>,
    /// The running audit.
    pub audit: Arc<Audit>,
    /// Decodes quarantined items again.
    pub replayer: quarantine::Replayer,
    /// Takes commands, if they are on.
    pub desk: Option<Arc<gapless_dispatcher::Desk>>,
    /// Who may do what.
    pub access: Access,

    /// How many items are open in quarantine.
    pub open_items: quarantine::OpenCount,
}

impl Console {
    fn names(&self, device: &DeviceId) -> Vec<DeviceId> {
        gapless_audit::names(self.audit.auditor.register().as_deref(), device)
    }

    /// The page at `/`, and the API at `/api/v1`.
    pub fn routes(self) -> Router {
        let console = Arc::new(self);
        console.open_items.get(&console.store);
        api::routes(console).fallback(page::serve).layer(axum::middleware::map_response(page::protect))
    }
}
