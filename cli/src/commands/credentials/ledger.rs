//! Changes the credentials file: one command at a time, and whole or not at all, since listeners are reading it.

use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use gapless_bridge::access::{Change, CredentialsFile, Proof};
use gapless_model::Timestamp;

use crate::config::Config;

pub(super) const PRIVATE: u32 = 0o600;
pub(super) const PUBLIC: u32 = 0o644;

#[derive(clap::Args)]
pub(crate) struct FileArgs {
    /// The credentials file [default: security.listener.credentials]
    #[arg(long, env = "GAPLESS_LISTENER_CREDENTIALS", value_name = "FILE")]
    credentials: Option<PathBuf>,
}

impl FileArgs {
    pub(super) fn path(&self, config: &Config) -> anyhow::Result<PathBuf> {
        let path = self.credentials.as_ref().or(config.security.listener.credentials.as_ref());
        path.cloned().context("name the credentials file with --credentials FILE")
    }
}

#[derive(clap::Args)]
pub(crate) struct ChangeArgs {
    #[command(flatten)]
    file: FileArgs,
    /// Who is making the change, for the record [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

/// The file, open for a change.
pub(super) struct Ledger {
    pub(super) file: CredentialsFile,
    pub(super) change: Change,
    path: PathBuf,
    _lock: File,
}

impl ChangeArgs {
    pub(super) fn open(self, config: &Config) -> anyhow::Result<Ledger> {
        let path = self.file.path(config)?;
        // A link is followed, so that the file which listeners read is the one that changes.
        let path = path.canonicalize().or_else(|_| std::path::absolute(&path))?;
        // The file itself is replaced, so its directory carries the lock.
        let lock =
            File::open(path.parent().unwrap_or(&path)).and_then(|directory| directory.lock().map(|()| directory));
        let lock = lock.with_context(|| format!("cannot open the directory of {}", path.display()))?;
        let file = if path.try_exists()? { CredentialsFile::read(&path)? } else { CredentialsFile::default() };
        let login = || ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let by = self.by.or_else(login).unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        let change = Change { at: Timestamp::now().floor(Duration::from_secs(1)).to_string(), by };
        Ok(Ledger { file, change, path, _lock: lock })
    }
}

impl Ledger {
    pub(super) fn revoke(&mut self, name: &str) -> Option<Proof> {
        self.file.revoke(name, &self.change)
    }

    pub(super) fn save(self) -> anyhow::Result<()> {
        let mode = self.path.metadata().map_or(PUBLIC, |file| file.mode());
        replace(&self.path, &toml::to_string(&self.file)?, mode)
    }
}

/// Writes a file durably and in one step. One that it replaces keeps its owner, so that a service can still read it.
pub(super) fn replace(path: &Path, text: &str, mode: u32) -> anyhow::Result<()> {
    let write = || {
        let absolute = std::path::absolute(path)?;
        let directory = absolute.parent().unwrap_or(&absolute);
        fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(text.as_bytes())?;
        if let Ok(earlier) = path.metadata() {
            std::os::unix::fs::fchown(file.as_file(), Some(earlier.uid()), Some(earlier.gid())).ok();
        }
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(directory)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
