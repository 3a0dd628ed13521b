//! Whether each thing that this process depends on works. A change is logged once, not on every try.

use std::{collections::BTreeMap, fmt::Display};

use parking_lot::Mutex;
use tracing::{info, warn};

const STARTING: &str = "starting";

static FAULTS: Mutex<BTreeMap<&'static str, String>> = Mutex::new(BTreeMap::new());

/// Keeps the process unready until the part first works.
pub fn starting(part: &'static str) {
    FAULTS.lock().insert(part, STARTING.into());
}

/// Notes that the part works.
pub fn works(part: &'static str) {
    let fault = FAULTS.lock().remove(part);
    if fault.is_some_and(|fault| fault != STARTING) {
        info!(part, "working again");
    }
}

/// Notes that the part has failed.
pub fn fails(part: &'static str, cause: impl Display) {
    let cause = cause.to_string();
    metrics::counter!("gapless_faults_total", "part" => part).increment(1);
    let earlier = FAULTS.lock().insert(part, cause.clone());
    if earlier.as_ref() != Some(&cause) {
        warn!(part, cause, "not working; trying again until it does");
    }
}

/// A line for each part that does not work.
pub fn faults() -> Vec<String> {
    FAULTS.lock().iter().map(|(part, cause)| format!("{part}: {cause}")).collect()
}
