//! What the doctor has found.

use std::{
    fmt::Display,
    io::{self, Write},
};

use serde::Serialize;

use crate::print::{Table, json_line};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Level {
    Ok,
    /// The server would not say.
    Unknown,
    Warn,
    /// It would lose data or stop a start.
    Fail,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    subject: String,
    check: &'static str,
    detail: String,
}

#[derive(Default)]
pub(super) struct Findings {
    subject: String,
    found: Vec<Finding>,
}

impl Findings {
    /// Names what the next findings are about.
    pub(super) fn about(&mut self, subject: impl Display) -> &mut Self {
        self.subject = subject.to_string();
        self
    }

    pub(super) fn add(&mut self, level: Level, check: &'static str, detail: impl Display) {
        self.found.push(Finding { level, subject: self.subject.clone(), check, detail: format!("{detail:#}") });
    }

    pub(super) fn or_fail<T>(&mut self, check: &'static str, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.add(Level::Fail, check, error)).ok()
    }

    pub(super) fn has_failure(&self) -> bool {
        self.found.iter().any(|finding| finding.level == Level::Fail)
    }

    pub(super) fn print(&self, out: &mut impl Write, json: bool) -> io::Result<()> {
        if json {
            return self.found.iter().try_for_each(|finding| json_line(out, finding));
        }
        let row = |Finding { level, subject, check, detail }: &Finding| {
            let level = format!("{level:?}");
            let level = if level == "Fail" { level.to_uppercase() } else { level.to_lowercase() };
            vec![level, subject.clone(), (*check).into(), detail.clone()]
        };
        Table::default().rows(out, &["level", "subject", "check", "detail"], self.found.iter().map(row).collect())
    }

    /// Each check that is not well.
    #[cfg(all(test, feature = "cluster"))]
    pub(super) fn faults(&self) -> Vec<(Level, &'static str)> {
        self.found.iter().filter(|finding| finding.level != Level::Ok).map(|f| (f.level, f.check)).collect()
    }
}
