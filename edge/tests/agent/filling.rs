//! The spool's limit, its policies, and a full disk.

use gapless_edge::{AppendError, Policy, Selection};
use gapless_model::Batch;
use gapless_wire::{Loss, LossKind};

use crate::support::*;

const LIMIT_KIB: u64 = 256;

/// Offers a hundred readings a second until one commit is refused, and gives the next index.
fn fill(rig: &mut Rig, mut next: u64) -> (u64, AppendError) {
    loop {
        if let Err(error) = rig.offer(next..next + 100) {
            return (next, error);
        }
        next += 100;
        rig.run(seconds(1));
    }
}

fn reported(rig: &mut Rig) -> Vec<Loss> {
    rig.drain();
    rig.run(seconds(11));
    assert!(rig.disk.state().peak_bytes as u64 <= rig.limits.size_max.0);
    assert_eq!(rig.centre.heartbeats.last().map(|heartbeat| heartbeat.counts), Some(rig.counts()));
    rig.centre.losses()
}

#[test]
fn a_steady_run_reuses_its_space_and_a_restart_sends_nothing_again() {
    let mut rig = Rig::with(limits(LIMIT_KIB, Policy::Refuse));
    rig.link(true);
    for first in (0..60_000).step_by(200) {
        rig.collect(first..first + 200, 200);
        rig.run(seconds(1));
    }
    assert_eq!(reported(&mut rig), []);
    assert!(rig.centre.heartbeats.iter().all(|heartbeat| !heartbeat.figures.filling));
    rig.power_cut(seconds(1));
    rig.drain();
    assert_eq!((rig.centre.arrivals.len(), rig.counts().acknowledged), (60_000, 60_000));
    let kept = rig.agent.spool.list(Selection::All, 60_000).unwrap().len();
    assert!((5000..30_000).contains(&kept), "{kept} acknowledged readings are kept");
}

#[test]
fn a_full_spool_refuses_and_drains_without_a_restart() {
    let mut rig = Rig::with(limits(LIMIT_KIB, Policy::Refuse));
    let (next, error) = fill(&mut rig, 0);
    assert!(matches!(error, AppendError::Full) && next > 8000, "{error} at {next}");
    rig.agent.spool.note_refused(&Batch { readings: readings(900_000..900_006), ..Batch::default() });
    let losses = reported(&mut rig);
    let first = losses.iter().find(|loss| loss.device == Some(name("wt-0"))).unwrap();
    assert_eq!(
        (first.kind, first.count, first.from, first.to),
        (LossKind::Refused, 2, time_of(900_000), time_of(900_003))
    );
    assert_eq!((losses.len(), rig.counts().refused), (3, 6));
    rig.collect(next..next + 3000, 100);
    rig.drain();
    assert_eq!(rig.centre.indexes(), (0..next + 3000).collect::<Vec<_>>());
}

#[test]
fn the_warning_comes_well_ahead_with_the_time_left() {
    let mut rig = Rig::with(limits(4096, Policy::Refuse));
    rig.weather.loss_down = 1.0;
    rig.link(true);
    let mut next = 0;
    while rig.offer(next..next + 1000).is_ok() {
        next += 1000;
        rig.run(seconds(1));
    }
    let warning = rig.centre.heartbeats.iter().find(|heartbeat| heartbeat.figures.filling).unwrap();
    let (foretold, took) =
        (warning.figures.seconds_to_full.unwrap() as f64, rig.time.since(warning.sent_at).as_secs_f64());
    assert!(
        took > rig.time.since(T0).as_secs_f64() / 2.0 && (0.85..1.15).contains(&(foretold / took)),
        "{foretold} {took}"
    );
}

#[test]
fn drop_oldest_keeps_the_newest_and_names_what_it_dropped() {
    let mut rig = Rig::with(limits(LIMIT_KIB, Policy::DropOldest));
    // The sender holds the oldest when the link fails, and must let go of them too.
    rig.collect(0..300, 100);
    rig.weather.loss_up = 1.0;
    rig.link(true);
    rig.run(seconds(2));
    rig.link(false);
    rig.weather.loss_up = 0.0;
    rig.collect(300..45_000, 300);
    let losses = reported(&mut rig);
    let dropped = rig.counts().dropped;
    assert!(dropped > 20_000 && dropped < 37_000, "{dropped}");
    assert_eq!(rig.centre.indexes(), (dropped..45_000).collect::<Vec<_>>());
    assert_eq!(losses.len(), 3);
    let first = losses.iter().find(|loss| loss.device == Some(name("wt-0"))).unwrap();
    assert_eq!((first.kind, first.sequence.clone()), (LossKind::Dropped, Some(1..dropped as i64 / 3 + 1)));
    assert_eq!((first.from, first.to, first.count), (time_of(0), time_of(dropped - 3), dropped / 3));
}

#[test]
fn acknowledged_records_go_before_older_ones_that_wait() {
    let mut rig = Rig::with(limits(LIMIT_KIB, Policy::DropOldest));
    rig.backfill.readings_per_second = 1.try_into().ok();
    rig.collect(0..3000, 100);
    rig.restart();
    rig.link(true);
    for first in (3000..50_000).step_by(200) {
        rig.collect(first..first + 200, 200);
        rig.run(seconds(1));
    }
    assert!(rig.counts().waiting > 2000 && rig.counts().dropped == 0, "{:?}", rig.counts());
}

#[test]
fn thinning_keeps_one_in_ten_from_80_percent_until_50() {
    let mut rig = Rig::with(limits(512, Policy::Thin));
    let percent = |rig: &Rig| rig.agent.spool.unconfirmed_bytes() * 80 / rig.agent.spool.policy_acts_at_bytes();
    let mut next = 0;
    while !rig.agent.spool.is_thinning() {
        assert!(percent(&rig) <= 82);
        rig.collect(next..next + 600, 600);
        next += 600;
    }
    let thinned_from = next - 600;
    rig.backfill.readings_per_second = 500.try_into().ok();
    rig.power_cut(seconds(1));
    rig.agent.spool.save().unwrap();
    rig.link(true);
    loop {
        let before = percent(&rig);
        rig.collect(next..next + 600, 600);
        if !rig.agent.spool.is_thinning() {
            assert!((44..=50).contains(&before), "{before}");
            break;
        }
        next += 600;
        rig.run(seconds(1));
    }
    let losses = reported(&mut rig);
    let kept = (0..next + 600).filter(|index| !(thinned_from..next).contains(index) || index / 3 % 10 == 0);
    assert_eq!(rig.centre.indexes(), kept.collect::<Vec<_>>());
    assert_eq!(rig.counts().thinned, (next - thinned_from) / 10 * 9);
    assert_eq!(losses.iter().map(|loss| loss.count).sum::<u64>(), rig.counts().dropped);
    assert!(
        losses
            .iter()
            .all(|loss| loss.kind == LossKind::Thinned && loss.from > time_of(thinned_from) && loss.to < time_of(next))
    );
}

#[test]
fn a_disk_that_others_fill_loses_nothing_and_intake_resumes_unaided() {
    for policy in [Policy::Refuse, Policy::DropOldest] {
        let mut rig = Rig::with(limits(100_000, policy));
        rig.disk.state().bytes_max = Some(100_000);
        let (next, error) = fill(&mut rig, 0);
        assert!(matches!(error, AppendError::Disk(_)), "{error}");
        rig.power_cut(seconds(1));
        assert!(rig.offer(next..next + 100).is_err());
        rig.disk.state().bytes_max = Some(150_000);
        let (next, _) = fill(&mut rig, next);
        assert_eq!(rig.counts().waiting, next);
        // The disk is still full, and what is acknowledged makes the room.
        rig.drain();
        rig.collect(next..next + 1000, 100);
        rig.power_cut(seconds(1));
        assert_eq!(reported(&mut rig), []);
        assert_eq!(rig.centre.indexes(), (0..next + 1000).collect::<Vec<_>>());
    }
}
