//! Prints each run and target as it is measured, and all the targets again at the end.

use std::time::Duration;

use gapless_tests::{Process, root};
use serde_json::json;

/// One contender's run.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) rate: f64,
    pub(crate) cpu_micros: f64,
    pub(crate) megabytes: f64,
}

impl Run {
    /// CPU and memory are those of the contender's own processes.
    pub(crate) fn of(name: &str, rate: f64, readings: usize, processes: &[&Process]) -> Self {
        let cpu: Duration = processes.iter().map(|process| process.cpu()).sum();
        Self::new(name, rate, cpu / readings as u32, processes.iter().map(|process| process.peak_megabytes()).sum())
    }

    pub(crate) fn new(name: &str, rate: f64, cpu_each: Duration, megabytes: f64) -> Self {
        let cpu_micros = cpu_each.as_secs_f64() * 1e6;
        let cost = if cpu_each.is_zero() {
            String::new()
        } else {
            format!("{cpu_micros:6.1} µs of CPU each {megabytes:6.0} MB")
        };
        println!("  {name:44} {rate:9.0} readings/s {cost}");
        Self { rate, cpu_micros, megabytes }
    }
}

pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub(crate) struct Report {
    lines: Vec<(String, serde_json::Value)>,
}

impl Report {
    pub(crate) fn add(&mut self, area: &str, name: &str, measured: f64, target: Target) {
        let (sign, target, met) = match target {
            Target::AtLeast(target) => ("≥", target, measured >= target),
            Target::AtMost(target) => ("≤", target, measured <= target),
        };
        let verdict = if met { "met" } else { "MISSED" };
        let line = format!("{area:9} {name:66} {measured:11.2}  {sign} {target:<7} {verdict}");
        println!("  {line}");
        self.lines
            .push((line, json!({ "area": area, "name": name, "measured": measured, "target": target, "met": met })));
    }

    pub(crate) fn finish(self) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.lines.is_empty(),
            "no target was measured; docs/performance.md names the areas and cases"
        );
        println!();
        self.lines.iter().for_each(|(line, _)| println!("{line}"));
        let missed = self.lines.iter().filter(|(_, json)| json["met"] == false).count();
        println!("{missed} of {} targets are missed", self.lines.len());
        let lines: String = self.lines.iter().map(|(_, json)| format!("{json}\n")).collect();
        Ok(std::fs::write(root().join("target/bench.jsonl"), lines)?)
    }
}
