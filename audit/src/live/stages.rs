//! The backlog at each stage, and which way it is going.

use std::{collections::VecDeque, ops::Range, time::Duration};

use gapless_model::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

/// A rate is taken over this long.
const RATE_OVER: Duration = Duration::from_secs(20);
/// A backlog is given this long to shrink.
pub(super) const CONVERGE_WITHIN: Duration = Duration::from_secs(300);
/// What has waited less than this is only passing through.
pub(super) const PASSING: Duration = Duration::from_secs(10);

/// What one partition holds.
pub struct Extent {
    /// Its topic.
    pub topic: String,
    /// Its number.
    pub partition: i32,
    /// Its records' offsets.
    pub offsets: Range<i64>,
}

/// Kafka, as far as the audit needs it.
#[async_trait::async_trait]
pub trait Queue: Send + Sync {
    /// The consumer group that fills the store.
    fn group(&self) -> &str;

    /// Every partition that the group reads.
    async fn extents(&self) -> Result<Vec<Extent>, String>;
}

/// Where readings can wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StageName {
    /// In gateways' spools, as they last reported.
    Edge,
    /// In Kafka, and not in the store.
    Kafka,
    /// In the store, and not yet checked.
    Store,
}

/// One stage's backlog.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Stage {
    /// Which.
    pub stage: StageName,
    /// How many records.
    pub backlog: u64,
    /// How that changes. It is 0 for what is only passing through.
    pub per_second: f64,
    /// When it will be gone, if it is shrinking.
    pub seconds_to_clear: Option<f64>,
    /// How long the oldest has waited.
    pub oldest_seconds: Option<f64>,
    /// Why the figures are not fresh.
    pub fault: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) at: Timestamp,
    pub(super) depth: u64,
    pub(super) oldest: Duration,
}

/// The samples since a backlog formed, going back little further than it is given to shrink.
#[derive(Default)]
pub(super) struct Trend(VecDeque<Sample>);

impl Trend {
    pub(super) fn add(&mut self, sample: Sample) {
        if self.0.back().is_some_and(|last| last.at == sample.at) {
            return;
        }
        if self.0.back().is_some_and(|last| last.oldest < PASSING || last.at > sample.at) || sample.oldest < PASSING {
            self.0.clear();
        }
        self.0.push_back(sample);
        while self.0.get(1).is_some_and(|second| sample.at.since(second.at) >= CONVERGE_WITHIN) {
            self.0.pop_front();
        }
    }

    pub(super) fn per_second(&self) -> f64 {
        let Some(last) = self.0.back() else { return 0.0 };
        let earlier = self.0.iter().rfind(|sample| last.at.since(sample.at) >= RATE_OVER).unwrap_or(&self.0[0]);
        (last.depth as f64 - earlier.depth as f64) / last.at.since(earlier.at).as_secs_f64().max(1.0)
    }

    pub(super) fn stage(&self, stage: StageName, fault: Option<String>) -> Stage {
        let last = self.0.back().filter(|last| last.depth > 0);
        Stage::new(stage, last.map_or(0, |last| last.depth), self.per_second(), last.map(|last| last.oldest), fault)
    }

    /// The first and the last sample, once a backlog has had its time to shrink.
    pub(super) fn overdue(&self) -> Option<(Sample, Sample)> {
        Some((*self.0.front()?, *self.0.back()?)).filter(|(first, last)| last.at.since(first.at) >= CONVERGE_WITHIN)
    }
}

impl Stage {
    pub(super) fn new(
        stage: StageName,
        backlog: u64,
        per_second: f64,
        oldest: Option<Duration>,
        fault: Option<String>,
    ) -> Self {
        let seconds_to_clear = (per_second < 0.0).then(|| backlog as f64 / -per_second);
        Self {
            stage,
            backlog,
            per_second,
            seconds_to_clear,
            oldest_seconds: oldest.map(|age| age.as_secs_f64()),
            fault,
        }
    }
}
