//! What a drill found.

use std::{collections::BTreeMap, fmt};

use gapless_model::Timestamp;
use serde::Serialize;

use crate::Equation;

/// A whole drill, as it is saved.
#[derive(Serialize)]
pub struct Report {
    /// It passed if none failed and one passed.
    pub verdict: Verdict,
    /// When it began.
    pub from: Timestamp,
    /// When it ended.
    pub to: Timestamp,
    /// The versions and servers that it ran on.
    pub on: BTreeMap<&'static str, String>,
    /// Each scenario.
    pub runs: Vec<Run>,
}

impl Report {
    /// Of the runs since `from`.
    pub fn new(from: Timestamp, on: BTreeMap<&'static str, String>, runs: Vec<Run>) -> Self {
        let verdict = runs.iter().map(|run| run.verdict).max().unwrap_or(Verdict::NotRun);
        Self { verdict, from, to: Timestamp::now(), on, runs }
    }
}

/// How something came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It needs what is not here.
    NotRun,
    /// The fault was seen to act, and the promises held.
    Passed,
    /// A promise broke, or something that should have happened did not.
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotRun => "not run",
            Self::Passed => "passed",
            Self::Failed => "FAILED",
        })
    }
}

/// One scenario's outcome.
#[derive(Serialize)]
pub struct Run {
    /// Its name.
    pub scenario: &'static str,
    /// How it came out.
    pub verdict: Verdict,
    /// When it began.
    pub from: Timestamp,
    /// When it ended.
    pub to: Timestamp,
    /// Absent if it did not get as far as reading the store.
    pub equation: Option<Equation>,
    /// Why it failed, or was not run.
    pub findings: Vec<String>,
    /// What was done, and what was seen.
    pub steps: Vec<Step>,
    /// The soak's measurements.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub usage: Vec<Usage>,
}

/// Something done or seen.
#[derive(Serialize)]
pub struct Step {
    /// When.
    pub at: Timestamp,
    /// What.
    pub what: String,
}

/// How much of something one process held during a soak.
#[derive(Serialize)]
pub struct Usage {
    /// Which process.
    pub process: String,
    /// `memory_mb`, `descriptors`, `spool_mb`, or `backlog_mb` for the part of a spool that has no receipt.
    pub of: &'static str,
    /// The median in each third of the run.
    pub medians: [f64; 3],
    /// The most that was seen.
    pub peak: f64,
}
