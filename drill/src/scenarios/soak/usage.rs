//! Whether memory, descriptors and spools level off.

use std::{collections::BTreeMap, convert::Infallible, fs, time::Duration};

use crate::{
    Usage,
    stage::{Process, Site},
};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// From the second third to the last, a median may rise by this share, and by this many megabytes or descriptors more.
const RISE_MAX: (f64, f64) = (0.1, 4.0);

/// The others are killed to the end.
pub(super) fn is_watched(process: &Process) -> bool {
    !process.name.starts_with("second")
}

pub(super) struct Watch<'a> {
    site: &'a Site<'a>,
    samples: BTreeMap<(String, &'static str), Vec<f64>>,
}

impl<'a> Watch<'a> {
    pub(super) fn of(site: &'a Site<'a>) -> Self {
        Self { site, samples: BTreeMap::new() }
    }

    pub(super) async fn sample(&mut self) -> Infallible {
        let site = self.site;
        let mut add = |process: &Process, of, amount: Option<f64>| {
            self.samples.entry((process.name.clone(), of)).or_default().push(amount.unwrap_or(0.0));
        };
        loop {
            for process in site.centre.processes().chain([&site.gateway().process]).filter(|own| is_watched(own)) {
                add(process, "memory_mb", resident_megabytes(process));
                add(process, "descriptors", fs::read_dir(process.proc().join("fd")).ok().map(|all| all.count() as f64));
            }
            for gateway in &site.gateways {
                let files = fs::read_dir(gateway.spool()).into_iter().flatten().flatten();
                let bytes: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
                add(&gateway.process, "spool_mb", Some(bytes as f64 / 1e6));
                let unconfirmed = gateway.process.metric("gapless_edge_spool_unconfirmed_bytes").await;
                add(&gateway.process, "backlog_mb", Some(unconfirmed as f64 / 1e6));
            }
            tokio::time::sleep(SAMPLE_EVERY).await;
        }
    }

    pub(super) fn finish(self) -> Vec<Usage> {
        self.samples.into_iter().map(|((process, of), samples)| summarise(process, of, &samples)).collect()
    }
}

fn resident_megabytes(process: &Process) -> Option<f64> {
    let status = fs::read_to_string(process.proc().join("status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next())?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}

fn summarise(process: String, of: &'static str, samples: &[f64]) -> Usage {
    let rounded = |amount: f64| (amount * 10.0).round() / 10.0;
    let medians = [0, 1, 2].map(|third| {
        let mut part = samples[third * samples.len() / 3..(third + 1) * samples.len() / 3].to_vec();
        part.sort_by(f64::total_cmp);
        part.get(part.len() / 2).copied().map_or(0.0, rounded)
    });
    Usage { process, of, medians, peak: rounded(samples.iter().copied().fold(0.0, f64::max)) }
}

/// A finding, if it did not level off.
pub(super) fn growth(Usage { process, of, medians: [_, second, last], .. }: &Usage) -> Option<String> {
    (*last > second * (1.0 + RISE_MAX.0) + RISE_MAX.1)
        .then(|| format!("the {process}'s {of} grew from {second} to {last}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_is_growth_and_a_cache_that_fills_or_a_burst_is_not() {
        let grows = |amount: fn(f64) -> f64| {
            let samples: Vec<_> = (0..1800).map(|second| amount(second.into())).collect();
            growth(&summarise("consumer".into(), "memory_mb", &samples)).is_some()
        };
        assert!(grows(|second| 100.0 + second / 20.0));
        assert!(!grows(|second| second.min(500.0)));
        assert!(!grows(|second| if second > 1700.0 { 900.0 } else { 100.0 }));
    }
}
