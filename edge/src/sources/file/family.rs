//! The files that a path stands for: those that are being written, and those that they were rotated to.

use std::{
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use gapless_decode::glob;

const FILES_MAX: usize = 20_000;
const PACKED: [&str; 7] = ["gz", "bz2", "xz", "zst", "lz4", "zip", "7z"];

/// What a file in the directory is to us, in the order in which they are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kinship {
    /// It is read only if it goes on from a file that we know.
    Stranger,
    /// Its name has something added, as `log.csv.1` has.
    Rotated,
    Current,
}

pub(super) struct Member {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub kinship: Kinship,
}

pub(super) struct Family {
    directory: PathBuf,
    pattern: String,
}

impl Family {
    pub(super) fn new(path: &Path) -> Result<Self, &'static str> {
        let pattern = path.file_name().and_then(OsStr::to_str).filter(|_| !path.is_dir());
        let pattern = pattern.ok_or("`path` must name a file, or files by a name such as *.csv")?.into();
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if directory.to_string_lossy().contains('*') {
            return Err("`*` may stand only in the file's own name");
        }
        Ok(Self { directory: directory.into(), pattern })
    }

    /// The file's name without its extension, unless there may be several.
    pub(super) fn stem(&self) -> Option<&str> {
        Path::new(&self.pattern).file_stem().and_then(OsStr::to_str).filter(|_| !self.pattern.contains('*'))
    }

    /// In the order in which to read them: oldest first.
    pub(super) fn list(&self) -> io::Result<Vec<Member>> {
        let mut members = vec![];
        for entry in fs::read_dir(&self.directory)? {
            if members.len() == FILES_MAX {
                return Err(io::Error::other(format!(
                    "the directory holds over {FILES_MAX} files; move old ones away"
                )));
            }
            let path = entry?.path();
            // A file may be gone by now.
            if let Ok(metadata) = fs::metadata(&path)
                && metadata.is_file()
            {
                members.push(Member { kinship: self.kinship(&path), path, metadata });
            }
        }
        members.sort_by_cached_key(|file| (file.kinship, file.metadata.modified().ok(), file.path.clone()));
        Ok(members)
    }

    fn kinship(&self, path: &Path) -> Kinship {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_packed = path.extension().is_some_and(|extension| PACKED.iter().any(|packed| extension == *packed));
        let is_rotated = |mark| glob::matches(&format!("{}{mark}*", self.pattern), &name);
        if is_packed || (name.starts_with('.') && !self.pattern.starts_with('.')) {
            Kinship::Stranger
        } else if glob::matches(&self.pattern, &name) {
            Kinship::Current
        } else if ['.', '-', '_'].into_iter().any(is_rotated) {
            Kinship::Rotated
        } else {
            Kinship::Stranger
        }
    }
}

/// A file, whatever its name.
pub(super) type Inode = (u64, u64);

pub(super) fn inode(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

/// Changes whenever the file is written or renamed.
pub(super) type Version = (u64, i64, i64, Kinship);

impl Member {
    pub(super) fn version(&self) -> Version {
        (self.metadata.len(), self.metadata.ctime(), self.metadata.ctime_nsec(), self.kinship)
    }
}
