//! The flags that choose devices, and the look at the store that finds them.

use std::{path::PathBuf, sync::Arc};

use gapless_audit::Auditor;
use gapless_export::Choice;
use gapless_model::DeviceId;

use crate::{config::Config, decoding::RegisterArgs, stores::StoreArgs};

#[derive(clap::Args)]
pub(crate) struct ChoiceArgs {
    /// Only these devices; * stands for any run of characters [default: all]
    #[arg(value_name = "DEVICE")]
    patterns: Vec<String>,
    /// Only the register's devices of this group
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Only the register's devices at this site
    #[arg(long, value_name = "NAME")]
    site: Option<String>,
    #[command(flatten)]
    register: RegisterArgs,
    #[command(flatten)]
    store: StoreArgs,
}

impl ChoiceArgs {
    pub(crate) async fn survey(self, config: &Config) -> anyhow::Result<(Arc<Auditor>, Vec<DeviceId>)> {
        let store = self.store.open(config).await?;
        let register = self.register.or_stored(config, &*store).await?;
        let auditor = Auditor::survey(store, register).await?;
        let devices = Choice { patterns: self.patterns, group: self.group, site: self.site }.devices(&auditor)?;
        Ok((Arc::new(auditor), devices))
    }
}

/// The format that was given, or else the one that the file's name implies.
pub(crate) fn format_of<F: clap::ValueEnum>(given: Option<F>, output: Option<&PathBuf>) -> anyhow::Result<Option<F>> {
    let extension = output.and_then(|path| path.extension()?.to_str()).filter(|name| !name.eq_ignore_ascii_case("txt"));
    let unknown =
        |name| anyhow::anyhow!("it cannot write a .{name} file; choose another name, or one of the --format values");
    let implied = || extension.map(|name| F::from_str(name, true).map_err(|_| unknown(name))).transpose();
    given.map_or_else(implied, |given| Ok(Some(given)))
}
