//! The gateway agent: it keeps each reading on disk until the centre's receipt says that the database has it.
//!
//! ```no_run
//! use gapless_edge::{Edge, Settings};
//! use gapless_model::{Field, Reading, Timestamp, Value};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let edge = Edge::start(Settings::new("site-a", "/var/lib/my-spool", "mqtt://centre:1883".parse()?)).await?;
//! let (now, values) = (Timestamp::now(), vec![Field::good("rpm", Value::Number(14.2))]);
//! edge.handle().record(vec![Reading::new("wt-07".parse()?, now, values, None, now)?]).await?;
//! edge.stop().await;
//! # Ok(())
//! # }
//! ```
//!
//! [`Edge`] and [`Handle`] are all that most programs need. Under them, [`Agent`] joins a [`Spool`] to a [`Sender`]
//! with no threads or sockets, and [`Link`] is the MQTT connection.

mod agent;
mod clock;
pub mod commands;
pub mod control;
mod driver;
mod edge;
mod handle;
mod link;
mod sender;
pub mod sources;
mod spool;

pub use agent::{Agent, Request, Status};
pub use clock::Now;
pub use edge::{Edge, Settings, StartError};
pub use handle::Handle;
pub use link::{Link, LinkEvent};
pub use sender::{Attempts, BATCH_RECORDS_MAX, Backfill, Backlog, Lane, Leg, Parcel, Sender, Totals};
pub use spool::{AppendError, Disk, Folder, Held, Limits, Policy, Selection, Spool, Start, Submission};
