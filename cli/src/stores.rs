//! Opens whichever store a command is pointed at.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use gapless_store::{Store, sqlite::SqliteStore};

use crate::config::Config;

#[derive(clap::Args)]
pub(crate) struct StoreArgs {
    /// The directory of a standalone store
    #[arg(long, env = "GAPLESS_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    scylla: crate::cluster::ScyllaArgs,
}

impl StoreArgs {
    pub(crate) async fn open(self, config: &Config) -> anyhow::Result<Arc<dyn Store>> {
        #[cfg(feature = "cluster")]
        {
            let sqlite = rank(self.data.as_deref(), "GAPLESS_DATA", config.data.is_some());
            let cql = rank(self.scylla.hosts.scylla.as_deref(), "GAPLESS_SCYLLA", !config.scylla.hosts.is_empty());
            anyhow::ensure!(sqlite != cql || cql == 0, "two stores are named; give just one of --data and --scylla");
            if cql > sqlite {
                return Ok(Arc::new(
                    gapless_store::cql::CqlStore::open(&self.scylla.settings(config)?, &config.store).await?,
                ));
            }
        }
        let directory =
            self.data.or(config.data.clone()).context("name the store with --data DIR or --scylla HOSTS")?;
        Ok(Arc::new(SqliteStore::open(&directory, &config.store)?))
    }
}

/// A flag beats a variable, which beats the file.
#[cfg(feature = "cluster")]
fn rank(given: Option<&(impl AsRef<std::ffi::OsStr> + ?Sized)>, variable: &str, in_file: bool) -> u8 {
    match given {
        Some(value) if std::env::var_os(variable).as_deref() != Some(value.as_ref()) => 3,
        Some(_) => 2,
        None => in_file.into(),
    }
}
