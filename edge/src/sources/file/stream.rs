//! One run of a logger's rows, known by its content: a name or an inode passes to other rows on rotation, and a copy
//! has a new inode and the same rows.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use gapless_decode::files::{FileError, FileOptions, Follower, Lineage, Position, Row};
use gapless_model::{Digest, Timestamp};
use serde::{Deserialize, Serialize};

use super::family::Inode;

const MARK_BYTES: u64 = 4096;

/// An offset, and a hash of the bytes before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub offset: u64,
    hash: u64,
}

impl Mark {
    fn at(file: &File, offset: u64) -> io::Result<Self> {
        let mut bytes = vec![0; offset.min(MARK_BYTES) as usize];
        file.read_exact_at(&mut bytes, offset.saturating_sub(MARK_BYTES))?;
        Ok(Self { offset, hash: u128::from_be_bytes(Digest::of(&bytes).0) as u64 })
    }

    pub(super) fn is_in(self, file: &File) -> io::Result<bool> {
        match Self::at(file, self.offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            found => Ok(found? == self),
        }
    }
}

/// What is saved of a stream.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    /// Rises with each stream that is found.
    pub serial: u64,
    /// The end of its first row.
    pub first: Mark,
    /// The end of what has been read.
    pub last: Mark,
    position: Position,
}

impl Bookmark {
    pub(super) fn new(serial: u64) -> Self {
        Self { serial, ..Self::default() }
    }
}

/// A file that stays open, so that its last rows can be read after it is deleted or moved away.
pub(super) struct Held {
    pub file: Arc<File>,
    pub inode: Inode,
    pub path: PathBuf,
    follower: Option<Follower>,
}

impl Held {
    pub(super) fn new(file: Arc<File>, inode: Inode, path: &Path) -> Self {
        Self { file, inode, path: path.into(), follower: None }
    }

    pub(super) fn header(&self) -> &str {
        self.follower.as_ref().map_or("", Follower::header)
    }

    /// The rows after the bookmark, which moves past them. There are none if that is all for now.
    pub(super) fn read(
        &mut self,
        bookmark: &mut Bookmark,
        (lineage, options): (Lineage<'_>, &FileOptions),
        ended: bool,
        now: Timestamp,
    ) -> Result<Vec<(Row, String)>, FileError> {
        let fault = |cause| FileError::Io { path: self.path.clone(), cause };
        let mut follower = self.follower.take();
        if follower.is_none() && self.file.metadata().map_err(fault)?.len() > bookmark.position.offset {
            follower = Follower::open((self.file.clone(), &self.path), lineage, options, bookmark.position, now)?;
        }
        let Some(mut follower) = follower else { return Ok(vec![]) };
        let rows = loop {
            match follower.read(ended, now)? {
                Some(rows) if rows.is_empty() => {}
                rows => break rows.unwrap_or_default(),
            }
        };
        let last = Mark::at(&self.file, follower.read_to()).map_err(fault)?;
        // Truncated and written again meanwhile, it would have given the middle of other rows.
        if bookmark.last.offset > 0 && !bookmark.last.is_in(&self.file).map_err(fault)? {
            return Ok(vec![]);
        }
        let first = if bookmark.first.offset == 0 { last } else { bookmark.first };
        (*bookmark, self.follower) =
            (Bookmark { first, last, position: follower.position(), ..*bookmark }, Some(follower));
        Ok(rows)
    }
}
