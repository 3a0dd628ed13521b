//! The real dispatcher and executors on a simulated clock, network and disk.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod crashes;
mod devices;
#[expect(dead_code, reason = "the spool's tests use the rest")]
#[path = "../../../edge/tests/agent/support/disk.rs"]
mod disk;
mod groups;
mod handover;
mod scheduling;
mod trust;
mod world;
