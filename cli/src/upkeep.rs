//! Standalone's care of its file: expiry, giving space back, and a warning before the disk is full.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use gapless_audit::{Audit, DISK_DAYS_MIN};
use gapless_model::Timestamp;
use gapless_service::retry;
use gapless_store::{
    Writes,
    sqlite::{Space, SqliteStore},
};
use metrics::gauge;
use tracing::warn;

/// The first looks come sooner, doubling up to this.
const INTERVAL: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// Growth is judged over at least this long, and at most a day.
const GROWTH_OVER_MIN: Duration = Duration::from_secs(600);
const WARNINGS_APART: Duration = Duration::from_secs(3600);

pub(crate) async fn run(store: SqliteStore, audit: Arc<Audit>) {
    let (mut growth, mut warned_at, mut pause) = (Growth::default(), Timestamp::MIN, Duration::from_secs(1));
    loop {
        let tidy = async || {
            store.expire(Timestamp::now()).await?;
            store.give_back().await?;
            store.space().await
        };
        let (space, now) = (retry::forever("retention", tidy).await, Timestamp::now());
        let days_left = growth.days_left(space, now, store.layout().longest_retention());
        gauge!("gapless_store_bytes").set(space.used_bytes as f64);
        gauge!("gapless_disk_free_bytes").set(space.free_bytes as f64);
        gauge!("gapless_disk_days_left").set(days_left.unwrap_or(f64::INFINITY));
        *audit.disk_days_left.write() = days_left;
        if let Some(days) = days_left.filter(|days| *days < DISK_DAYS_MIN && now.since(warned_at) >= WARNINGS_APART) {
            warn!("the store's disk will be full in {days:.1} days; make room, or shorten store.retention");
            warned_at = now;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(INTERVAL);
    }
}

/// The store's size over the last day.
#[derive(Default)]
struct Growth(VecDeque<(Timestamp, u64)>);

impl Growth {
    fn days_left(&mut self, space: Space, now: Timestamp, retention: Option<Duration>) -> Option<f64> {
        self.0.retain(|(at, _)| *at < now && now.since(*at) <= DAY);
        self.0.push_back((now, space.used_bytes));
        let (first, last) = (self.0[0], self.0[self.0.len() - 1]);
        let middle = *self.0.iter().find(|(at, _)| at.since(first.0) >= now.since(first.0) / 2)?;
        let a_day = |(from, before): (Timestamp, u64), (to, after): (Timestamp, u64)| {
            (after as f64 - before as f64) / to.since(from).div_duration_f64(DAY)
        };
        // The slower half counts, so that one import is no trend.
        let rate = a_day(first, middle).min(a_day(middle, last));
        let days = (now.since(first.0) >= GROWTH_OVER_MIN && rate > 0.0).then(|| space.free_bytes as f64 / rate)?;
        // Retention stops the growth by then.
        Some(days).filter(|days| retention.is_none_or(|retention| *days < retention.div_duration_f64(DAY)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After so many minutes, with a gigabyte free.
    fn days_left(minutes: u32, used: impl Fn(u64) -> u64, retention_days: Option<u32>) -> Option<f64> {
        let mut growth = Growth::default();
        let look = |minute| {
            let space = Space { used_bytes: used(u64::from(minute)), free_bytes: 1_440_000_000 };
            growth.days_left(space, Timestamp(0).plus(INTERVAL * minute), retention_days.map(|days| DAY * days))
        };
        (0..=minutes).map(look).collect::<Vec<_>>().pop()?.map(f64::round)
    }

    #[test]
    fn steady_growth_gives_the_days_left_and_an_import_or_a_level_store_gives_none() {
        let steady = |minute| 100_000 * minute;
        assert_eq!([days_left(3000, steady, None), days_left(9, steady, None)], [Some(10.0), None]);
        assert_eq!([days_left(60, steady, Some(30)), days_left(60, steady, Some(7))], [Some(10.0), None]);
        assert_eq!(days_left(60, |minute| if minute > 40 { 1 << 40 } else { 0 }, None), None);
    }
}
