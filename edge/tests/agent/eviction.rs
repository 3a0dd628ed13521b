//! Evictions that a power cut ends or follows.

use gapless_edge::Policy;
use gapless_wire::{Question, Want};

use crate::support::*;

const EACH: u64 = 500;

/// Fills a spool until its next commit evicts the first segment, and gives it as it is after each cut in that commit.
fn cut_short(policy: Policy, after_each_commit: fn(&mut Rig)) -> impl Iterator<Item = Rig> {
    let mut rig = Rig::with(limits(256, policy));
    rig.centre.refuses = (0..100).map(|commit| commit * EACH).collect();
    let (full, next) = (0..)
        .step_by(EACH as usize)
        .find_map(|next| {
            rig.agent.spool.save().expect("the disk works");
            let before = rig.disk.copy();
            rig.collect(next..next + EACH, EACH);
            after_each_commit(&mut rig);
            before.named(".seg").first().filter(|oldest| !rig.disk.named(".seg").contains(oldest))?;
            Some((before, next))
        })
        .expect("it fills");
    (0..12).map(move |steps| {
        let mut rig = Rig::on(full.copy(), rig.limits, 2);
        rig.disk.state().steps_left = Some(steps);
        rig.offer(next..next + EACH).ok();
        rig.power_cut(seconds(1));
        rig
    })
}

/// How many of the readings in this time reconciliation is told that the store has acknowledged.
fn offered(rig: &mut Rig, from: u64, to: u64) -> u64 {
    let times = time_of(from)..time_of(to);
    let question = Question { id: 1, positions: 0..u64::MAX, times, only: vec![], want: Want::Windows(u32::MAX) };
    let (answer, _) = rig.agent.spool.answer(&question, 0, usize::MAX).expect("the disk works");
    answer.windows.iter().map(|window| window.fingerprint.count).sum()
}

#[test]
fn refused_record_never_passes_for_acknowledged_or_for_lost() {
    for mut rig in cut_short(Policy::Refuse, Rig::drain) {
        assert_eq!(offered(&mut rig, 0, 1), 0);
        rig.agent.spool.retry_dead().unwrap();
        rig.drain();
        assert_eq!(rig.counts().lost, 0);
    }
}

#[test]
fn dropped_record_never_passes_for_acknowledged() {
    for mut rig in cut_short(Policy::DropOldest, |_| ()) {
        assert_eq!(offered(&mut rig, 0, EACH), 0);
    }
}

#[test]
fn eviction_on_a_full_disk_is_on_record_before_its_room_is_used() {
    let mut rig = Rig::with(limits(256, Policy::Refuse));
    rig.collect(0..4 * EACH, EACH);
    rig.drain();
    // The copy whose sync fails is removed, and others take its room, so the receipts cannot be saved.
    rig.disk.state().failing_syncs = 1;
    rig.agent.spool.save().unwrap_err();
    let bytes = rig.disk.state().bytes();
    rig.disk.state().bytes_max = Some(bytes);
    rig.collect(4 * EACH..5 * EACH, EACH);
    rig.power_cut(seconds(1));
    rig.drain();
    assert_eq!((rig.counts().acknowledged, rig.counts().lost), (5 * EACH, 0));
}
