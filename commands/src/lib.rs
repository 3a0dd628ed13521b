//! The way down. A command is never executed twice, or after it has expired, and what became of it is recorded.
//! Nothing here does I/O or reads a clock.
//!
//! At the centre a [`Dispatcher`] speaks to gateways and plain devices for a [`Scheduler`], which knows no format.
//! At a gateway an [`Executor`] decides what may run.

mod command;
mod contact;
mod dispatcher;
mod executor;
pub mod group;
mod key;
mod life;
mod memory;
pub mod message;
pub mod plain;
pub mod scheduler;

pub use command::{CommandId, Entry, GRACE, JobId, Order, Priority, Target};
pub use dispatcher::{Dispatcher, Outgoing, Settings, names_a_command};
pub use executor::{Call, Executor, Outcome};
pub use key::Key;
pub use life::{State, Step, Tally, latest};
pub use scheduler::Scheduler;
