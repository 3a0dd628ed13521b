//! Works out up to what time a partition is wholly in the store, so that a reading which only waits in Kafka is never
//! taken for one that its device did not send.

use std::{collections::VecDeque, time::Duration};

use futures::{Stream, stream};
use gapless_model::Timestamp;

use crate::Partition;

const INTERVAL: Duration = Duration::from_secs(3);
/// Past this many, every other one is forgotten, and the mark moves in longer steps.
const ENDS_MAX: usize = 1024;

/// Where the partition ended at each time. None comes while Kafka cannot be reached.
pub(crate) fn ends(partition: &impl Partition) -> impl Stream<Item = (i64, Timestamp)> {
    stream::unfold(Duration::ZERO, move |mut pause| async move {
        loop {
            tokio::time::sleep(std::mem::replace(&mut pause, INTERVAL)).await;
            let asked_at = Timestamp::now();
            if let Ok((_, end)) = partition.watermarks().await {
                return Some(((end, asked_at), INTERVAL));
            }
        }
    })
}

#[derive(Default)]
pub(crate) struct Completion {
    unreached: VecDeque<(i64, Timestamp)>,
    reached: Option<Timestamp>,
}

impl Completion {
    pub(crate) fn handle_end(&mut self, end: (i64, Timestamp)) {
        if self.unreached.len() >= ENDS_MAX {
            self.unreached = self.unreached.iter().copied().step_by(2).collect();
        }
        self.unreached.push_back(end);
    }

    /// With the records before this offset, the store has all that the partition had at that time.
    pub(crate) fn complete_to(&mut self, next_offset: i64) -> Option<Timestamp> {
        while let Some((_, at)) = self.unreached.pop_front_if(|(end, _)| *end <= next_offset) {
            self.reached = Some(at);
        }
        self.reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_moves_only_with_the_offset() {
        let mut completion = Completion::default();
        [(5, 1), (9, 2), (9, 3)].into_iter().for_each(|(end, at)| completion.handle_end((end, Timestamp(at))));
        assert_eq!(
            [4, 8, 9].map(|offset| completion.complete_to(offset)),
            [None, Some(Timestamp(1)), Some(Timestamp(3))]
        );
    }
}
