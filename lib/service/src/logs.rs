//! Logs go to stderr, filtered by `GAPLESS_LOG`.

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tracing_subscriber::EnvFilter;

/// The drivers log every failed try; the health report says it once.
const FILTER_DEFAULT: &str = "info,scylla=off,opcua=off,librdkafka=off,rdkafka=off";

/// Starts logging.
pub fn init() {
    let filter = EnvFilter::try_from_env("GAPLESS_LOG").unwrap_or_else(|_| FILTER_DEFAULT.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
}

/// Keeps a flood of bad input from becoming a flood of log lines.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    const PAUSE: Duration = Duration::from_secs(10);

    /// A throttle that lets its first line through.
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Whether a line may be logged now.
    pub fn allows(&self) -> bool {
        let mut last = self.0.lock();
        let allowed = last.is_none_or(|last| last.elapsed() >= Self::PAUSE);
        if allowed {
            *last = Some(Instant::now());
        }
        allowed
    }
}
