//! Where a `[security.PART]` table's values come from: `GAPLESS_PART_KEY`, then the file, then its `secrets` directory.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
    str::FromStr,
};

use crate::files;

pub(crate) struct Variables<'a> {
    pub(crate) part: &'static str,
    /// Where the configuration file is.
    pub(crate) directory: &'a Path,
    pub(crate) lookup: &'a dyn Fn(&str) -> Option<String>,
}

impl Variables<'_> {
    pub(crate) fn get<T: FromStr<Err: Display>>(&self, key: &str) -> io::Result<Option<T>> {
        let name = format!("GAPLESS_{}_{key}", self.part).to_uppercase();
        let text = (self.lookup)(&name).filter(|text| !text.is_empty());
        text.map(|text| text.parse().map_err(|cause| io::Error::other(format!("{name}: {cause}")))).transpose()
    }

    pub(crate) fn replace<T: FromStr<Err: Display>>(&self, key: &str, value: &mut Option<T>) -> io::Result<()> {
        *value = self.get(key)?.or(value.take());
        Ok(())
    }

    pub(crate) fn replace_path(&self, key: &str, path: &mut Option<PathBuf>) -> io::Result<()> {
        *path = self.get(key)?.or(path.take().map(|relative| self.directory.join(relative)));
        Ok(())
    }

    /// Settles `secrets`, and then `ca`, `certificate` and `key`.
    pub(crate) fn replace_tls(
        &self,
        secrets: &mut Option<PathBuf>,
        paths: [&mut Option<PathBuf>; 3],
    ) -> io::Result<()> {
        self.replace_path("secrets", secrets)?;
        let names = [("ca", files::CA), ("certificate", files::CERTIFICATE), ("key", files::KEY)];
        for (path, (key, file)) in paths.into_iter().zip(names) {
            self.replace_path(key, path)?;
            *path = path.take().or_else(|| found(secrets.as_deref(), file));
        }
        Ok(())
    }
}

pub(crate) fn found(directory: Option<&Path>, file: &str) -> Option<PathBuf> {
    // One that we may not look at counts as there, so that reading it names the fault.
    directory.map(|directory| directory.join(file)).filter(|path| path.try_exists().unwrap_or(true))
}

/// A directory that failed to mount must not turn into a connection with no TLS.
pub(crate) fn check_tls(
    part: &str,
    secrets: Option<&Path>,
    certificate: Option<&Path>,
    key: Option<&Path>,
) -> io::Result<()> {
    let names = [files::CA, files::CERTIFICATE, files::KEY, files::USERNAME, files::PASSWORD];
    if let Some(directory) = secrets.filter(|_| names.iter().all(|file| found(secrets, file).is_none())) {
        let (directory, names) = (directory.display(), names.join(", "));
        return Err(io::Error::other(format!("security.{part}.secrets: {directory} holds none of {names}")));
    }
    if certificate.is_some() != key.is_some() {
        return Err(io::Error::other(format!("security.{part} needs both `certificate` and `key`, or neither")));
    }
    Ok(())
}
