//! Payloads and files to readings.

pub mod time;
