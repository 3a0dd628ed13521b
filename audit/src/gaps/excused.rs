//! Times at which no reading is due: the device was out of service, or its readings were deleted.

use std::ops::Range;

use gapless_model::Timestamp;
use gapless_store::Retraction;
use rangemap::RangeSet;

use super::timeline::Pause;

/// The parts of a pause that are outside those times. Its missing readings are taken to be evenly spaced.
pub(super) fn outside(pause: &Pause, out_of_service: &[Range<Timestamp>], retractions: &[Retraction]) -> Vec<Pause> {
    let (length, parts) = (pause.to.since(pause.from).as_nanos().max(1), u128::from(pause.missing) + 1);
    let time_of = |slot: u128| Timestamp(pause.from.0.saturating_add((length * slot / parts) as i64)).min(pause.to);
    let first_from = |time: Timestamp| (time.since(pause.from).as_nanos() * parts).div_ceil(length);
    // A deleted reading may have been a little off its slot.
    let half = pause.to.since(pause.from).div_f64(2.0 * parts as f64);
    let deleted =
        retractions.iter().filter_map(Retraction::deleted).map(|times| times.from.minus(half)..times.to.plus(half));
    let excused = out_of_service.iter().cloned().chain(retractions.iter().map(Retraction::range)).chain(deleted);
    let slots = excused.map(|times| first_from(times.start)..first_from(times.end));
    let slots: RangeSet<_> = slots.filter(|slots| !slots.is_empty()).collect();
    let part = |slots: Range<u128>| Pause {
        from: time_of(slots.start - 1),
        to: time_of(slots.end),
        missing: (slots.end - slots.start) as u64,
    };
    slots.gaps(&(1..parts)).map(part).collect()
}
