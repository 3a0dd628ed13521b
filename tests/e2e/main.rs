//! The product as its users run it. Tests that need servers are ignored by plain `cargo test`; `make test` runs them.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod brokers;
mod commands;
mod crashes;
mod deploy;
mod drill_command;
mod drills;
mod export;
mod field;
mod frames;
mod gateways;
mod import;
mod inputs;
mod interop;
mod kafka;
mod listener;
mod locked;
mod proof;
mod quarantine;
mod recovery;
mod security;
mod sources;
mod stores;

use tokio::sync::RwLock;

/// A test that stops a shared server holds this alone; every other test on them shares it.
static SERVERS: RwLock<()> = RwLock::const_new(());

/// Makes two tests of each function that takes a backend.
macro_rules! on_both_backends {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test(flavor = "multi_thread")]
            async fn standalone() {
                super::$test(gapless_tests::Backend::Standalone).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs servers"]
            async fn cluster() {
                let _shared = crate::SERVERS.read().await;
                super::$test(gapless_tests::Backend::Cluster).await;
            }
        }
    )+};
}
pub(crate) use on_both_backends;
