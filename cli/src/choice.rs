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
        let register = self.register.load(config)?;
        let auditor = Auditor::survey(self.store.open(config).await?, register).await?;
        let devices = Choice { patterns: self.patterns, group: self.group, site: self.site }.devices(&auditor)?;
        Ok((Arc::new(auditor), devices))
    }
}

/// The format that a file's name implies.
pub(crate) fn format_of<F: clap::ValueEnum>(output: Option<&PathBuf>) -> Option<F> {
    F::from_str(output?.extension()?.to_str()?, true).ok()
}
