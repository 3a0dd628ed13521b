//! Clocks that are unset, wrong, or jump.

use gapless_model::{Batch, Reading, TimeSource, Timestamp};

use crate::support::*;

/// Stamps a reading every ten seconds, and gives the true times.
fn stamp(rig: &mut Rig, indexes: std::ops::Range<u64>) -> Vec<Timestamp> {
    let one = |index| {
        rig.run(seconds(10));
        rig.append(Batch { readings: vec![rig.stamped(index)], ..Batch::default() }, None).expect("room");
        rig.time
    };
    indexes.map(one).collect()
}

fn stored(rig: &mut Rig) -> Vec<(Timestamp, TimeSource)> {
    rig.drain();
    let mut rows: Vec<&Reading> = rig.centre.rows.values().collect();
    rows.sort_by_key(|reading| index_of(reading));
    rows.iter().map(|reading| (reading.collected_at(), reading.time_source)).collect()
}

fn marked(times: &[Timestamp], source: TimeSource) -> Vec<(Timestamp, TimeSource)> {
    times.iter().map(|time| (*time, source)).collect()
}

fn unset(rig: &mut Rig) {
    rig.clock_error_nanos = seconds(30).as_nanos() as i64 - rig.time.0;
    rig.restart();
}

#[test]
fn readings_stamped_in_1970_are_stored_at_their_true_times_and_a_sources_own_time_is_untouched() {
    let mut rig = Rig::new();
    unset(&mut rig);
    let before = stamp(&mut rig, 0..3);
    rig.restart();
    let straggler = (rig.stamped(3), rig.time);
    rig.clock_error_nanos = 0;
    let mixed = vec![straggler.0, rig.stamped(4), readings(5..6).remove(0)];
    rig.append(Batch { readings: mixed, ..Batch::default() }, None).unwrap();
    let expected = [
        marked(&before, TimeSource::Corrected),
        vec![
            (straggler.1, TimeSource::Corrected),
            (straggler.1, TimeSource::Arrival),
            (time_of(5), TimeSource::Source),
        ],
    ];
    assert_eq!(stored(&mut rig), expected.concat());
}

#[test]
fn a_clock_that_is_never_set_or_jumps_either_way_is_corrected_while_connected() {
    let mut rig = Rig::new();
    unset(&mut rig);
    rig.link(true);
    let mut expected = marked(&stamp(&mut rig, 0..2), TimeSource::Corrected);
    for (first, hours, source) in
        [(2, 0, TimeSource::Arrival), (4, 900, TimeSource::Corrected), (6, -1, TimeSource::Corrected)]
    {
        rig.clock_error_nanos = hours * 3_600_000_000_000;
        expected.extend(marked(&stamp(&mut rig, first..first + 2), source));
    }
    assert_eq!(stored(&mut rig), expected);
    assert_eq!(rig.centre.arrivals.len(), 8, "a jump expires no lease");
}

#[test]
fn a_resend_after_a_power_cut_has_the_same_corrected_time() {
    let mut rig = Rig::new();
    unset(&mut rig);
    stamp(&mut rig, 0..3);
    rig.weather.jitter_ms = 10;
    rig.link(true);
    while rig.centre.rows.is_empty() {
        rig.run(seconds(1) / 200);
    }
    rig.power_cut(seconds(500));
    rig.drain();
    assert!(rig.centre.rows.len() == 3 && rig.centre.arrivals.len() > 3);
}

#[test]
fn an_earlier_boot_is_corrected_if_its_clock_was_ever_set_and_else_estimated() {
    let mut rig = Rig::new();
    unset(&mut rig);
    let unset_then_set = stamp(&mut rig, 0..2);
    rig.clock_error_nanos = 0;
    let set = stamp(&mut rig, 2..3);
    rig.power_cut(seconds(100));
    unset(&mut rig);
    let never_set = stamp(&mut rig, 3..5);
    rig.power_cut(seconds(100));
    // All that is known is that the boot ended before the next began, so the estimate is late by the time without power.
    let estimates: Vec<_> = never_set.iter().map(|time| time.plus(seconds(100))).collect();
    let expected = [
        marked(&unset_then_set, TimeSource::Corrected),
        marked(&set, TimeSource::Arrival),
        marked(&estimates, TimeSource::Estimated),
    ];
    assert_eq!(stored(&mut rig), expected.concat());
}

#[test]
fn stamped_readings_wait_for_the_centres_time_and_a_stale_answer_is_ignored() {
    let mut rig = Rig::new();
    unset(&mut rig);
    let times = stamp(&mut rig, 0..1);
    rig.weather.loss_down = 1.0;
    rig.link(true);
    rig.run(seconds(60));
    let stale = rig.centre.heartbeats[0].clock_reply(rig.time).unwrap();
    rig.agent.handle_receipt(&stale, rig.now());
    rig.run(seconds(1));
    assert_eq!(rig.centre.arrivals, []);
    rig.weather.loss_down = 0.0;
    assert_eq!(stored(&mut rig), marked(&times, TimeSource::Corrected));
}

#[test]
fn a_clock_that_catches_up_after_the_machine_was_paused_is_left_alone() {
    let mut rig = Rig::new();
    rig.link(true);
    let mut times = stamp(&mut rig, 0..2);
    rig.pause(seconds(8 * 3600));
    times.extend(stamp(&mut rig, 2..4));
    assert_eq!(stored(&mut rig), marked(&times, TimeSource::Arrival));
}
