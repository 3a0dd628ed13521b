//! The real spool, sender and heartbeat, mostly on a simulated disk, link and clock.

mod clock;
mod eviction;
mod filling;
mod link;
mod recovery;
mod sending;
mod support;
