//! The bound on a queue, in bytes.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bytes taken from a [`Budget`], given back on drop.
pub type Share = OwnedSemaphorePermit;

/// Makes whoever fills a queue wait, first come first served, once it holds its limit.
#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    bytes_max: u32,
}

impl Budget {
    /// A budget of this many bytes.
    pub fn new(bytes_max: u32) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes_max as usize)), bytes_max }
    }

    /// Waits until the bytes are free. More than the whole budget takes the whole budget.
    pub async fn take(&self, bytes: usize) -> Share {
        let bytes = bytes.min(self.bytes_max as usize) as u32;
        self.free.clone().acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }

    /// Takes the bytes if they are free now.
    pub fn try_take(&self, bytes: usize) -> Option<Share> {
        self.free.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    /// How many bytes are taken.
    pub fn used(&self) -> usize {
        self.bytes_max as usize - self.free.available_permits()
    }
}
