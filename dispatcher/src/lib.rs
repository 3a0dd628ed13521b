//! The centre's side of commands, around the logic in `commands/`.
//! The store is the only record: one [`Desk`] writes its log, and each [`Service`] follows the log and adds steps.
//! Signals between them save time, and carry a plain device's result until its dispatcher has logged it.

mod desk;
mod log;
mod request;
mod service;
mod signals;
mod view;

pub use desk::{Desk, DeskError};
pub use request::Request;
pub use service::Service;
pub use signals::{Inbox, SHARDS, Signals, as_old_news, inbox, shard_of};
pub use view::{DeviceLife, Moment, Record, Summary};
