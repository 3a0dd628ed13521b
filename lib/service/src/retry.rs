//! An outage of any length is a reason to wait, never to give up.

use std::{fmt::Display, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};

use crate::health;

/// Doubling from 50 ms to 2 s, each lengthened at random by up to as much again.
fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times()
}

/// Repeats the step while its error is `passing`, and keeps the part's health up to date.
pub async fn when<T, E: Display, F: Future<Output = Result<T, E>>>(
    part: &'static str,
    passing: impl FnMut(&E) -> bool,
    step: impl FnMut() -> F,
) -> Result<T, E> {
    let mut retrying = None;
    let failed = |error: &E, _| {
        retrying.get_or_insert_with(|| health::Retrying::new(part));
        health::fails(part, error);
    };
    let outcome = step.retry(backoff()).when(passing).notify(failed).await;
    drop(retrying);
    outcome.inspect(|_| health::works(part))
}

/// Repeats the step until it works.
pub async fn forever<T, E: Display, F: Future<Output = Result<T, E>>>(
    part: &'static str,
    step: impl FnMut() -> F,
) -> T {
    match when(part, |_| true, step).await {
        Ok(outcome) => outcome,
        Err(error) => unreachable!("the back-off has no end, yet gave up on: {error}"),
    }
}

/// Spaces out the connections of a loop that reconnects.
pub struct Pauses(backon::ExponentialBackoff);

impl Default for Pauses {
    fn default() -> Self {
        Self(backoff().build())
    }
}

impl Pauses {
    /// Waits before the next connection. One that `lasted` a while starts the back-off afresh.
    pub async fn wait(&mut self, lasted: Duration) {
        if lasted > Duration::from_secs(10) {
            *self = Self::default();
        }
        tokio::time::sleep(self.0.next().unwrap_or_default()).await;
    }
}
