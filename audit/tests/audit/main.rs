//! The audit on a real store.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod sequence;
mod summaries;
mod support;
mod time;
