//! The real disk.

use std::{
    collections::VecDeque,
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
};

pub use gapless_model::Disk;

const OPEN_FILES_MAX: usize = 6;

/// A real folder, locked against other processes for as long as this lives.
pub struct Folder {
    path: PathBuf,
    folder: File,
    names_are_synced: bool,
    open: VecDeque<(String, File)>,
}

impl Folder {
    /// Makes the folder if need be, for its owner alone.
    pub fn create(path: &Path) -> io::Result<Self> {
        let missing = path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        for parent in fs::canonicalize(path)?.ancestors().skip(1).take(missing) {
            File::open(parent)?.sync_all()?;
        }
        Self::open(path)
    }

    /// Fails with [`io::ErrorKind::WouldBlock`] while another process has the folder.
    pub fn open(path: &Path) -> io::Result<Self> {
        let folder = File::open(path)?;
        folder.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(io::ErrorKind::WouldBlock, "another gapless-edge is using it"),
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { path: path.into(), folder, names_are_synced: false, open: VecDeque::new() })
    }

    fn file(&mut self, name: &str, create: bool) -> io::Result<&File> {
        let entry = match self.open.iter().position(|(open, _)| open == name).and_then(|at| self.open.remove(at)) {
            Some(entry) => entry,
            None => {
                self.names_are_synced &= !create;
                let path = self.path.join(name);
                match File::options().read(true).write(true).create(create).truncate(false).open(&path) {
                    // After a fault the system may have made the disk read-only, and the backlog must still drain.
                    Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem && !create => {
                        (name.into(), File::open(path)?)
                    }
                    file => (name.into(), file?),
                }
            }
        };
        self.open.truncate(OPEN_FILES_MAX - 1);
        self.open.push_front(entry);
        Ok(&self.open[0].1)
    }
}

impl Disk for Folder {
    fn list(&mut self) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: fs::DirEntry| Ok((entry.file_name().to_string_lossy().into(), entry.metadata()?.len()));
        fs::read_dir(&self.path)?.map(|entry| describe(entry?)).collect()
    }

    fn read(&mut self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file(name, false)?.read_exact_at(buffer, offset)
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file(name, offset == 0)?.write_all_at(bytes, offset)
    }

    fn sync(&mut self, name: &str) -> io::Result<()> {
        let file = self.file(name, false)?;
        file.sync_data()?;
        if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 {
            self.open.pop_front();
            return Err(io::Error::new(io::ErrorKind::NotFound, format!("{name} was deleted while in use")));
        }
        if !self.names_are_synced {
            self.folder.sync_all()?;
            self.names_are_synced = true;
        }
        Ok(())
    }

    fn truncate(&mut self, name: &str, length: u64) -> io::Result<()> {
        self.file(name, false)?.set_len(length)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.open.retain(|(open, _)| open != name);
        fs::remove_file(self.path.join(name))
    }
}
