//! The audit and its console, as `standalone` and `console` both run them.

use std::sync::Arc;

use gapless_audit::{Audit, Parts, Queue, Webhook, reconcile::Reconciler};
use gapless_console::{Access, Console, Role, Token, quarantine::Replayer};
use gapless_model::Downlink;
use gapless_service::http;
use gapless_store::{Store, sqlite::SqliteStore};
use tracing::{info, warn};

use crate::config::{Config, secret};

/// What can be checked before anything is connected.
pub(crate) struct Prepared {
    access: Access,
    webhook: Option<Webhook>,
}

pub(crate) struct Wiring {
    /// The audit has a handle of its own, so that its long reads hold up no request.
    pub(crate) stores: [Arc<dyn Store>; 2],
    pub(crate) file: Option<SqliteStore>,
    pub(crate) replayer: Replayer,
    pub(crate) downlink: Arc<dyn Downlink>,
    pub(crate) queue: Option<Arc<dyn Queue>>,
    pub(crate) desk: Option<Arc<gapless_dispatcher::Desk>>,
}

/// Call it once HTTP is being served.
pub(crate) fn prepare(config: &Config) -> anyhow::Result<Prepared> {
    config.audit.check().map_err(anyhow::Error::msg)?;
    let from_environment = std::env::var("GAPLESS_TOKEN").ok().filter(|secret| !secret.is_empty()).map(|secret| {
        Token { name: "environment".into(), role: Role::Operator, secret: Some(secret), secret_file: None }
    });
    let tokens: Vec<_> = config.console.tokens.iter().cloned().chain(from_environment).collect();
    let is_loopback = http::address().is_some_and(|address| address.ip().is_loopback());
    let webhook = secret("GAPLESS_WEBHOOK", std::env::var("GAPLESS_WEBHOOK").ok())?.or(config.console.webhook.clone());
    Ok(Prepared { access: Access::new(&tokens, is_loopback).map_err(anyhow::Error::msg)?, webhook })
}

impl Prepared {
    /// Starts the audit and serves the console.
    pub(crate) fn start(
        self,
        config: &Config,
        Wiring { stores, file, replayer, downlink, queue, desk }: Wiring,
    ) -> Arc<Audit> {
        let [audits_store, store] = stores;
        let (reconciler, register) = (Reconciler::new(audits_store.clone(), downlink), replayer.decoder.register());

        let audit = Audit::start(Parts {
            store: audits_store,
            register,
            queue,
            reconciler,
            webhook: self.webhook,
            settings: config.audit,
        });
        if self.access.is_closed() {
            warn!("off loopback the console admits nobody without a token: set GAPLESS_TOKEN or [[console.token]]");
        }
        let console = Console {
            store,
            file,
            audit: audit.clone(),
            replayer,
            desk,
            access: self.access,
            open_items: Default::default(),
        };
        http::mount(console.routes());
        http::address().into_iter().for_each(|address| info!("the console is at http://{address}"));
        audit
    }
}
