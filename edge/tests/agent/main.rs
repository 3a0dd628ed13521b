//! The real spool, sender and heartbeat, on a simulated disk, link and clock.

mod clock;
mod filling;
mod recovery;
mod sending;
mod support;
