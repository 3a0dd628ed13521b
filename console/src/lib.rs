//! The HTTP API and the web page, and the operations that they share with the command line.

mod access;
pub mod actions;
mod api;
pub mod csv;
mod page;
pub mod quarantine;
mod settings;
pub mod when;

use std::sync::Arc;

use axum::Router;
use gapless_audit::Audit;
use gapless_store::Store;

pub use self::{
    access::{Access, Role},
    settings::{ConsoleSettings, Token},
};

/// What the routes work on.
pub struct Console {
    /// The store.
    pub store: Arc<dyn Store>,
    /// The running audit.
    pub audit: Arc<Audit>,
    /// Decodes quarantined items again.
    pub replayer: quarantine::Replayer,
    /// Who may do what.
    pub access: Access,
    /// `standalone` or `cluster`.
    pub deployment: &'static str,
    /// How many items are open in quarantine.
    pub open_items: quarantine::OpenCount,
}

impl Console {
    /// The page at `/`, and the API at `/api/v1`.
    pub fn routes(self) -> Router {
        let console = Arc::new(self);
        console.open_items.get(&console.store);
        api::routes(console).fallback(page::serve).layer(axum::middleware::map_response(page::protect))
    }
}
