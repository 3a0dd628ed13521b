//! Rates and forecasts, from a sample each second.

use std::{collections::VecDeque, time::Duration};

use gapless_wire::{Counts, Figures};
use metrics::{counter, gauge};

use crate::{Spool, Totals};

const SAMPLES_MAX: usize = 11;
/// While everything is confirmed sooner than this, there is no backlog to forecast.
const BACKLOG_FROM: Duration = Duration::from_secs(3);
/// The warning comes at half full, or sooner with this little time left.
const WARN_SECONDS_LEFT: u64 = 3600;

#[derive(Clone, Copy)]
struct Sample {
    at: Duration,
    totals: Totals,
    waiting: u64,
    unconfirmed_bytes: u64,
    written_bytes: u64,
}

#[derive(Default)]
pub(super) struct Meter(VecDeque<Sample>);

impl Meter {
    pub(super) fn sample(&mut self, spool: &Spool, totals: Totals, at: Duration) {
        self.0.truncate(SAMPLES_MAX - 1);
        let (unconfirmed_bytes, written_bytes) = (spool.unconfirmed_bytes(), spool.written_bytes());
        self.0.push_front(Sample { at, totals, waiting: spool.counts().waiting, unconfirmed_bytes, written_bytes });
    }

    fn rate(&self, of: impl Fn(&Sample) -> u64) -> f64 {
        let span = self.0.front().zip(self.0.back()).filter(|(new, old)| new.at > old.at);
        span.map_or(0.0, |(new, old)| (of(new) as f64 - of(old) as f64) / (new.at - old.at).as_secs_f64())
    }

    pub(super) fn figures(&self, spool: &Spool, oldest: Option<Duration>, was_filling: bool) -> Figures {
        let (waiting, unconfirmed_bytes) = (spool.counts().waiting, spool.unconfirmed_bytes());
        let (disk_bytes, disk_bytes_max) = spool.disk_bytes();
        let growth = self.rate(|sample| sample.waiting);
        let time_for = |amount: u64, rate: f64| (rate > 0.0).then(|| (amount as f64 / rate).ceil() as u64);
        let is_growing = growth > 0.0 && oldest.is_some_and(|age| age >= BACKLOG_FROM);
        // Space is taken in whole blocks and freed in whole segments, so while nothing drains the bytes written say more.
        let is_draining = self.rate(|sample| sample.totals.backfilled) > 0.0;
        let bytes_rate = self.rate(|sample| if is_draining { sample.unconfirmed_bytes } else { sample.written_bytes });
        let acts_at = spool.policy_acts_at_bytes();
        let seconds_to_full = time_for(acts_at.saturating_sub(unconfirmed_bytes), bytes_rate).filter(|_| is_growing);
        let is_soon = seconds_to_full.map_or(was_filling, |left| left < WARN_SECONDS_LEFT);
        Figures {
            oldest_unconfirmed_seconds: oldest.map(|age| age.as_secs()),
            backfill_rate: self.rate(|sample| sample.totals.backfilled) as f32,
            retry_rate: self.rate(|sample| sample.totals.resent) as f32,
            seconds_to_drain: if waiting == 0 { Some(0) } else { time_for(waiting, -growth) },
            seconds_to_full,
            filling: unconfirmed_bytes > acts_at / 2 || (is_soon && unconfirmed_bytes > acts_at / 10),
            disk_bytes,
            unconfirmed_bytes,
            disk_bytes_max,
            restarts: spool.restarts(),
            ..Figures::default()
        }
    }
}

/// Sets the metrics. What is not known is NaN.
pub(super) fn publish(counts: &Counts, figures: &Figures, is_connected: bool, window: usize) {
    let counters = [
        ("gapless_edge_collected_total", counts.collected),
        ("gapless_edge_acknowledged_total", counts.acknowledged),
        ("gapless_edge_dropped_total", counts.dropped),
        ("gapless_edge_thinned_total", counts.thinned),
        ("gapless_edge_lost_total", counts.lost),
        ("gapless_edge_refused_total", counts.refused),
        ("gapless_edge_restarts_total", figures.restarts),
        ("gapless_edge_link_sent_bytes_total", figures.link_bytes_sent),
        ("gapless_edge_link_received_bytes_total", figures.link_bytes_received),
    ];
    counters.into_iter().for_each(|(name, total)| counter!(name).absolute(total));
    let seconds = |seconds: Option<u64>| seconds.map_or(f64::NAN, |seconds| seconds as f64);
    let gauges = [
        ("gapless_edge_waiting", counts.waiting as f64),
        ("gapless_edge_dead", counts.dead as f64),
        ("gapless_edge_oldest_unconfirmed_seconds", figures.oldest_unconfirmed_seconds.unwrap_or(0) as f64),
        ("gapless_edge_backfill_per_second", figures.backfill_rate.into()),
        ("gapless_edge_retries_per_second", figures.retry_rate.into()),
        ("gapless_edge_receipt_latency_seconds", seconds(figures.receipt_latency_ms.map(u64::from)) / 1000.0),
        ("gapless_edge_time_to_drain_seconds", seconds(figures.seconds_to_drain)),
        ("gapless_edge_time_to_full_seconds", seconds(figures.seconds_to_full)),
        ("gapless_edge_spool_filling", u8::from(figures.filling).into()),
        ("gapless_edge_spool_bytes", figures.disk_bytes as f64),
        ("gapless_edge_spool_unconfirmed_bytes", figures.unconfirmed_bytes as f64),
        ("gapless_edge_spool_limit_bytes", figures.disk_bytes_max as f64),
        ("gapless_edge_clock_ahead_seconds", figures.clock_ahead_ms.map_or(f64::NAN, |ms| ms as f64 / 1000.0)),
        ("gapless_edge_connected", u8::from(is_connected).into()),
        ("gapless_edge_window", window as f64),
    ];
    gauges.into_iter().for_each(|(name, value)| gauge!(name).set(value));
}
