//! Time gaps: every real one, and no false alarm.

use gapless_audit::{Cause, Kind};
use gapless_model::{Action, Arrival, Batch, Message, Quarantined, Refusal};

use crate::support::{NOON, Rig, at, reading};

/// The second before each gap, and its count.
async fn gaps(seconds: impl IntoIterator<Item = f64>, interval: Option<&str>) -> Vec<(f64, u64)> {
    let mut rig = Rig::new();
    interval.into_iter().for_each(|interval| rig.register(interval));
    rig.write_readings(seconds.into_iter().map(reading)).await;
    rig.gaps(1e7).await.iter().map(|gap| (gap.from.since(NOON).as_secs_f64().round(), gap.missing)).collect()
}

fn every(interval: f64, slots: u32, is_missing: impl Fn(u32) -> bool) -> impl Iterator<Item = f64> {
    (0..slots).filter(move |slot| !is_missing(*slot)).map(move |slot| f64::from(slot) * interval)
}

#[tokio::test]
async fn every_hole_is_found_with_its_count_at_any_interval() {
    for interval in [0.05, 1.0, 7.0, 60.0, 600.0, 3600.0, 86_400.0] {
        let is_missing = |slot| [1, 59, 61, 398].contains(&slot) || (100..227).contains(&slot);
        let expected = [(0.0, 1), (58.0, 1), (60.0, 1), (99.0, 127), (397.0, 1)]
            .map(|(slot, n): (f64, _)| ((slot * interval).round(), n));
        assert_eq!(gaps(every(interval, 400, is_missing), None).await, expected, "every {interval} s");
    }
}

#[tokio::test]
async fn random_losses_at_one_hertz_are_gaps_and_not_drift() {
    let mut random = fastrand::Rng::with_seed(1);
    let kept: Vec<_> =
        (0..5000).filter(|slot| *slot == 0 || *slot == 4999 || random.f64() > 0.05).map(f64::from).collect();
    let found: u64 = gaps(kept.clone(), None).await.iter().map(|(_, missing)| missing).sum();
    assert_eq!(found, 5000 - kept.len() as u64);
}

#[tokio::test]
async fn slow_clock_is_no_gap_and_hides_no_outage() {
    for (pace, interval) in [(1.063, None), (1.002, None), (1.063, Some("1s")), (1.3, Some("1s"))] {
        let ticks = || every(pace, 4000, |_| false).map(f64::floor);
        assert_eq!(gaps(ticks(), interval).await, [], "every {pace} s");
        let found = gaps(ticks().filter(|second| !(2000.0..2060.0).contains(second)), interval).await;
        assert!(matches!(found[..], [(1998.0..=1999.0, 60..=62)]), "every {pace} s: {found:?}");
    }
}

#[tokio::test]
async fn jitter_is_no_gap_and_hides_no_outage() {
    for (seed, jitter, interval) in [(1, 1.0, None), (2, 2.5, None), (3, 4.0, None), (4, 4.5, Some("10s"))] {
        let mut random = fastrand::Rng::with_seed(seed);
        let seconds = every(10.0, 2000, |slot| (900..930).contains(&slot))
            .map(|second| second + jitter * (2.0 * random.f64() - 1.0));
        let found = gaps(seconds.collect::<Vec<_>>(), interval).await;
        assert!(matches!(found[..], [(_, 29..=31)]), "jitter of {jitter} s: {found:?}");
    }
}

#[tokio::test]
async fn readings_that_were_stamped_late_and_all_came_are_no_gap() {
    let held_up = |second: f64| if (1000.0..1040.0).contains(&second) { 1039.0 + second / 1e4 } else { second };
    assert_eq!(gaps(every(10.0, 300, |_| false).map(held_up), None).await, []);
}

#[tokio::test]
async fn device_that_reports_on_change_has_no_gaps() {
    for (seed, readings) in (0..30).zip([6, 12, 40, 600].into_iter().cycle()) {
        let (mut random, mut second) = (fastrand::Rng::with_seed(seed), 0.0);
        let changes = (0..readings).map(|_| {
            second += (-60.0 * random.f64().ln()).ceil();
            second
        });
        assert_eq!(gaps(changes.collect::<Vec<_>>(), None).await, [], "seed {seed}");
    }
    let bursts = || every(1.0, 3000, |slot| slot % 1000 > 100);
    assert_eq!((gaps(bursts(), None).await.len(), gaps(bursts(), Some("on-change")).await.len()), (2, 0));
}

#[tokio::test]
async fn new_interval_is_no_gap_unless_the_register_says_otherwise() {
    let seconds = || every(10.0, 500, |_| false).chain(every(60.0, 300, |_| false).map(|second| second + 5000.0));
    assert_eq!(gaps(seconds(), None).await, []);
    assert_eq!(gaps(seconds(), Some("10s")).await.iter().map(|(_, missing)| missing).sum::<u64>(), 299 * 5);
}

#[tokio::test]
async fn live_device_that_falls_silent_has_an_open_gap_until_late_data_closes_it() {
    let live = |second| {
        let mut reading = reading(second);
        reading.received_at = at(second + 0.1);
        reading
    };
    let mut rig = Rig::new();
    rig.write_readings(every(10.0, 20, |_| false).map(live)).await;
    assert_eq!(rig.gaps(210.0).await, []);
    let [gap] = &rig.gaps(295.0).await[..] else { panic!("there is one gap") };
    assert_eq!((gap.from, gap.missing, gap.cause, gap.open), (at(190.0), 10, Cause::DeviceSilent, true));

    let arrival = Arrival { at: at(250.0), nonce: 0 };
    let message = Message { topic: "plant/d/state", payload: b"?", arrival, redelivered: false, retained: false };
    let refused = vec![Quarantined::new(&message, Refusal::malformed("no"), Action::Held)];
    rig.write(Batch { refused, ..Batch::default() }).await;
    assert_eq!(rig.causes(295.0).await, [(Kind::Time, 10, Cause::Quarantined)]);

    rig.write_readings(every(10.0, 30, |slot| slot < 20).map(reading)).await;
    assert_eq!(rig.gaps(295.0).await, []);
}

#[tokio::test]
async fn flaky_stretches_stray_rows_and_regular_losses_hide_no_gap() {
    let total = |gaps: Vec<(f64, u64)>| (gaps.len(), gaps.iter().map(|(_, missing)| missing).sum::<u64>());
    let flaky = |slot| (400..500).contains(&slot) && (slot % 5 == 1 || slot % 5 == 3 || (440..470).contains(&slot));
    assert_eq!(total(gaps(every(600.0, 1000, flaky), None).await), (29, 58));
    assert_eq!(total(gaps(every(600.0, 10, |slot| slot == 3 || slot == 7), None).await), (2, 2));
    assert_eq!(total(gaps(every(600.0, 500, |slot| (200..210).contains(&slot) && slot % 2 == 0), None).await), (5, 5));
    assert_eq!(total(gaps(every(60.0, 7000, |slot| slot % 1440 == 700), None).await), (5, 5));
    let events = [90.2, 90.4, 90.7, 98.75, 101.25].map(|hour| hour * 3600.0);
    assert_eq!(gaps(every(3600.0, 200, |slot| slot == 100).chain(events), None).await, [(99.0 * 3600.0, 1)]);
}

#[tokio::test]
async fn device_whose_clock_is_hours_off_is_missed_when_it_falls_silent() {
    let mut rig = Rig::new();
    let two_hours_slow = |second| {
        let mut reading = reading(second);
        reading.received_at = at(second + 7200.0);
        reading
    };
    rig.write_readings(every(10.0, 20, |_| false).map(two_hours_slow)).await;
    assert_eq!(
        (rig.causes(7400.0).await, rig.causes(7495.0).await),
        (vec![], vec![(Kind::Time, 10, Cause::DeviceSilent)])
    );
}
