//! What every long-running process needs: configuration, logs, metrics, health, back-off and shutdown.

mod budget;
pub mod config;
pub mod health;
pub mod http;
pub mod logs;
pub mod retry;
pub mod shutdown;

pub use budget::{Budget, Share};
