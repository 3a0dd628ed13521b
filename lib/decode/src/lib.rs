//! Payloads and files to readings.

pub mod files;
pub mod time;
