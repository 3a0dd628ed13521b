//! What stands between the pipeline's parts, and fails on request.

pub(crate) mod broker;
mod proxy;
pub(crate) mod small_disk;

pub use proxy::{Carries, Loss, Proxy};
