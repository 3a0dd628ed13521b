//! How a command for many devices is spread out, and when it has succeeded.

use std::time::Duration;

use crate::{Order, State, Tally, Target};

/// The most devices in a batch, and so in a message.
pub const BATCH: usize = 200;
const JITTER_MS: std::ops::RangeInclusive<u64> = 1000..=3000;
const SUCCESS_PERCENT: usize = 95;

/// Deals the targets into stages at random, so that an early stage is no single site. `percents` rise, and each is
/// the share that has been reached by the end of a stage. The last stage takes the rest, and none is empty.
pub fn deal(targets: &mut [Target], percents: &[f64], seed: u64) {
    let mut places: Vec<usize> = (0..targets.len()).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut places);
    let mut ends: Vec<_> = percents.iter().map(|share| (share * places.len() as f64 / 100.0).ceil() as usize).collect();
    ends.dedup();
    for (rank, place) in places.into_iter().enumerate() {
        targets[place].stage = ends.iter().filter(|end| rank >= **end).count() as u8;
    }
}

/// How long after its stage's release each of the stage's targets may go. The first batch goes at once, each other
/// batch after a pause of its own, and one gateway's batches one pause after another.
pub(crate) fn delays(order: &Order, stage: u8) -> Vec<(u32, Duration)> {
    let mut random = fastrand::Rng::with_seed(order.id.0.0 as u64);
    let staged: Vec<_> = (0..).zip(&order.targets).filter(|(_, target)| target.stage == stage).collect();
    let (mut delays, mut delay, mut filled) = (vec![], Duration::ZERO, 0);
    for of_peer in staged.chunk_by(|(_, a), (_, b)| a.peer == b.peer) {
        for (nth, batch) in of_peer.chunks(BATCH).enumerate() {
            if filled + batch.len() > BATCH {
                let after = if nth == 0 { Duration::ZERO } else { delay };
                (delay, filled) = (after + Duration::from_millis(random.u64(JITTER_MS)), 0);
            }
            filled += batch.len();
            delays.extend(batch.iter().map(|(target, _)| (*target, delay)));
        }
    }
    delays
}

/// `Some(true)` once 95 % have executed, and `Some(false)` once they no longer can.
pub fn has_succeeded(tally: &Tally) -> Option<bool> {
    let is_enough = |count: usize| count * 100 >= tally.count(|_| true) * SUCCESS_PERCENT;
    let executed = tally.count(|state| state == State::Executed);
    if is_enough(executed) {
        Some(true)
    } else {
        (!is_enough(executed + tally.count(|state| !state.is_final()))).then_some(false)
    }
}
