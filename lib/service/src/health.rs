//! Whether each thing that this process depends on works. A change is logged once, not on every try.

use std::{collections::BTreeMap, fmt::Display};

use parking_lot::Mutex;
use tracing::{info, warn};

use crate::logs::Throttle;

const STARTING: &str = "starting";

static FAULTS: Mutex<BTreeMap<&'static str, Fault>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Fault {
    cause: String,
    /// Steps that are being tried again. While there are any, another step's success does not clear the fault.
    retries: usize,
}

/// Keeps the process unready until the part first works.
pub fn starting(part: &'static str) {
    FAULTS.lock().entry(part).or_default().cause = STARTING.into();
}

/// Notes that the part works.
pub fn works(part: &'static str) {
    let cleared = FAULTS.lock().extract_if(part..=part, |_, fault| fault.retries == 0).next();
    if cleared.is_some_and(|(_, fault)| fault.cause != STARTING) {
        info!(part, "working again");
    }
}

/// Notes that the part has failed.
pub fn fails(part: &'static str, cause: impl Display) {
    static OTHER_CAUSES: Throttle = Throttle::new();
    let cause = cause.to_string();
    metrics::counter!("gapless_faults_total", "part" => part).increment(1);
    let earlier = std::mem::replace(&mut FAULTS.lock().entry(part).or_default().cause, cause.clone());
    if earlier.is_empty() || earlier == STARTING || (earlier != cause && OTHER_CAUSES.allows()) {
        warn!(part, cause, "not working; trying again until it does");
    }
}

/// Holds a part's fault in place until it is dropped.
pub(crate) struct Retrying(&'static str);

impl Retrying {
    pub(crate) fn new(part: &'static str) -> Self {
        FAULTS.lock().entry(part).or_default().retries += 1;
        Self(part)
    }
}

impl Drop for Retrying {
    fn drop(&mut self) {
        FAULTS.lock().entry(self.0).and_modify(|fault| fault.retries -= 1);
    }
}

/// A line for each part that does not work.
pub fn faults() -> Vec<String> {
    FAULTS.lock().iter().map(|(part, fault)| format!("{part}: {}", fault.cause)).collect()
}
