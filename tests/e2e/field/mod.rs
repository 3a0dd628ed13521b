//! Failures that pipelines meet in the field. `docs/guarantees.md` lists them, with these tests and others.

mod bridge;
mod citations;
mod consumer;
mod decoding;
mod faults;
mod link;
mod operations;
mod publisher;
mod spool;

use std::time::Duration;

use gapless_tests::{Process, skipped};

/// Whether tests that take minutes are wanted. If not, says that this one is skipped.
fn runs_long_tests(what: &str) -> bool {
    let is_wanted = std::env::var("LONG_TESTS").is_ok_and(|value| value == "1");
    if !is_wanted {
        skipped(&format!("{what}, which takes minutes; LONG_TESTS=1 runs it"));
    }
    is_wanted
}

/// The promise is eight seconds, and a busy machine gets as much again.
async fn assert_stops_in_time(process: &mut Process) {
    let took = process.stop().await;
    assert!(took < Duration::from_secs(16), "it took {took:?} to stop");
}

/// Text that hardly compresses.
fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

/// The camera's reading of this second.
fn picture(second: usize, text: &str) -> String {
    format!(r#"{{"device":"camera","collected_at":{},"values":{{"picture":"{text}"}}}}"#, 1_772_366_400 + second)
}
