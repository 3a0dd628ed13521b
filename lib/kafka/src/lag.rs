//! How far each partition's store is behind Kafka, in records and in seconds.

use gapless_model::Timestamp;
use parking_lot::Mutex;

/// Where a partition's work stands.
#[derive(Default)]
pub(crate) struct Position(Mutex<State>);

#[derive(Default)]
struct State {
    next_offset: Option<i64>,
    /// When the oldest record that is not stored was written or, until it is fetched, when we first knew of it.
    waiting_since: Option<Timestamp>,
}

impl Position {
    pub(crate) fn advance(&self, next_offset: i64) {
        *self.0.lock() = State { next_offset: Some(next_offset), waiting_since: None };
    }

    pub(crate) fn working_on(&self, logged_at: Timestamp) {
        self.0.lock().waiting_since = Some(logged_at);
    }

    /// Records and seconds behind a partition that ends at this offset.
    pub(crate) fn lag(&self, end: i64, now: Timestamp) -> (f64, f64) {
        let mut state = self.0.lock();
        match state.next_offset.map_or(0, |next| end - next) {
            ..=0 => (0.0, 0.0),
            records => (records as f64, now.since(*state.waiting_since.get_or_insert(now)).as_secs_f64()),
        }
    }
}

pub(crate) fn publish(topic: &str, partition: i32, (records, seconds): (f64, f64)) {
    let labels = [("topic", topic.to_owned()), ("partition", partition.to_string())];
    metrics::gauge!("gapless_consumer_lag_records", &labels).set(records);
    metrics::gauge!("gapless_consumer_lag_seconds", &labels).set(seconds);
}
