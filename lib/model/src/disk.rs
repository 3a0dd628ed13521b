//! The few things that a gateway asks of a disk, so that a test can be one and lose power.

use std::io;

/// A flat folder of files. Nothing is durable until it is synced.
pub trait Disk: Send {
    /// Each file's name and length.
    fn list(&mut self) -> io::Result<Vec<(String, u64)>>;
    /// Fills the buffer, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read(&mut self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// Writes, making the file if need be. A failure may leave a part written.
    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Makes the file's bytes and its name durable. After a failure, what was unsynced may be gone for good.
    fn sync(&mut self, name: &str) -> io::Result<()>;
    /// Shortens a file.
    fn truncate(&mut self, name: &str, length: u64) -> io::Result<()>;
    /// Removes a file.
    fn remove(&mut self, name: &str) -> io::Result<()>;
}
