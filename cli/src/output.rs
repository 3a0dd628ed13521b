//! Standard output, or a file that gets its name only once it is whole.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use tempfile::NamedTempFile;

pub(crate) struct Output(Option<(NamedTempFile, PathBuf)>);

impl Output {
    pub(crate) fn open(path: Option<PathBuf>) -> anyhow::Result<(Self, Box<dyn Write + Send>)> {
        let Some(path) = path.filter(|path| path != Path::new("-")) else {
            return Ok((Self(None), Box::new(io::stdout())));
        };
        let cannot = || format!("cannot write {}", path.display());
        // A pipe or a device cannot be replaced.
        if path.exists() && !path.is_file() {
            return Ok((Self(None), Box::new(std::fs::File::create(&path).with_context(cannot)?)));
        }
        let (directory, usual) = (
            path.parent().filter(|parent| *parent != Path::new("")),
            std::os::unix::fs::PermissionsExt::from_mode(0o666),
        );
        let file = tempfile::Builder::new()
            .prefix(".unfinished-")
            .permissions(usual)
            .tempfile_in(directory.unwrap_or(Path::new(".")))
            .with_context(cannot)?;
        let writer = file.reopen().with_context(cannot)?;
        Ok((Self(Some((file, path))), Box::new(writer)))
    }

    pub(crate) fn finish(self) -> anyhow::Result<()> {
        let Some((file, path)) = self.0 else { return Ok(()) };
        file.persist(&path).map(drop).with_context(|| format!("cannot write {}", path.display()))
    }
}
