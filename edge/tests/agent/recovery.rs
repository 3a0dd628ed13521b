//! Crashes and damage.

use std::path::Path;

use gapless_edge::{Disk, Folder, Limits, Policy, Selection};
use gapless_model::Batch;
use gapless_wire::LossKind;

use crate::support::*;

fn fresh(disk: SimDisk) -> Rig {
    Rig::on(disk, Limits::default(), 2)
}

fn bookmarked(rig: &mut Rig, indexes: std::ops::Range<u64>) {
    let bookmark = Some(("log.csv".into(), indexes.end.to_le_bytes().into()));
    rig.append(Batch { readings: readings(indexes), ..Batch::default() }, bookmark).expect("room");
}

fn bookmark(rig: &Rig) -> Option<u64> {
    rig.agent.spool.bookmarks().next().and_then(|(_, bytes)| Some(u64::from_le_bytes(*bytes.first_chunk()?)))
}

#[test]
fn a_write_torn_at_any_byte_costs_only_what_was_never_confirmed() {
    let mut rig = Rig::new();
    bookmarked(&mut rig, 0..6);
    let segment = rig.disk.named(".seg").concat();
    let confirmed = rig.disk.state().files[&segment].len();
    bookmarked(&mut rig, 6..12);
    let whole = rig.disk.state().files[&segment].len();
    for (cut, padded) in (confirmed..whole).flat_map(|cut| [(cut, cut), (cut, whole)]) {
        let disk = rig.disk.copy();
        disk.tamper(|files| {
            let file = files.get_mut(&segment).unwrap();
            file.truncate(cut);
            file.resize(padded, 0xFF);
        });
        let mut after = fresh(disk);
        assert_eq!(bookmark(&after), Some(6), "cut at {cut}");
        after.collect(20..23, 3);
        after.restart();
        after.drain();
        assert_eq!((after.centre.indexes(), after.counts().lost), ((0..6).chain(20..23).collect(), 0), "cut at {cut}");
    }
}

#[test]
fn a_position_is_never_saved_without_all_of_its_readings() {
    let mut rig = Rig::new();
    bookmarked(&mut rig, 0..3);
    let segment = rig.disk.named(".seg").concat();
    let confirmed = rig.disk.state().files[&segment].len();
    bookmarked(&mut rig, 3..10_000);
    let length = rig.disk.state().files[&segment].len() - confirmed;
    for hole in [0, length / 2, length - 1] {
        let disk = rig.disk.copy();
        disk.tamper(|files| files.get_mut(&segment).unwrap()[confirmed + hole] ^= 1);
        let after = fresh(disk);
        assert_eq!((bookmark(&after), after.counts().collected), (Some(3), 3));
    }
    rig.restart();
    assert_eq!((bookmark(&rig), rig.counts().collected), (Some(10_000), 10_000));
    bookmarked(&mut rig, 10_001..10_001);
    rig.power_cut(seconds(1));
    assert_eq!(bookmark(&rig), Some(10_001));
}

/// The readings that the losses name, which must be exactly those that did not arrive.
#[track_caller]
fn assert_loss_is_exact(rig: &mut Rig, collected: u64) -> Vec<u64> {
    rig.drain();
    rig.run(seconds(15));
    let mut named = vec![];
    for loss in rig.centre.losses() {
        let device: u64 = loss.device.as_ref().expect("a device").as_str()[3..].parse().expect("its number");
        let indexes: Vec<_> = loss.sequence.clone().expect("numbers").map(|no| (no as u64 - 1) * 3 + device).collect();
        assert!(indexes.iter().all(|index| (loss.from..=loss.to).contains(&time_of(*index))));
        assert_eq!((loss.kind, loss.count), (LossKind::Lost, indexes.len() as u64));
        named.extend(indexes);
    }
    named.sort_unstable();
    assert_eq!(rig.centre.indexes(), (0..collected).filter(|index| !named.contains(index)).collect::<Vec<_>>());
    assert_eq!(rig.counts().lost, named.len() as u64);
    named
}

#[test]
fn damage_anywhere_in_an_old_segment_costs_one_commit_and_is_reported_exactly() {
    let mut rig = Rig::with(limits(256, Policy::Refuse));
    rig.collect(0..1500, 30);
    let segment = rig.disk.named(".seg")[1].clone();
    let length = rig.disk.state().files[&segment].len();
    for at in (0..length).step_by(1297).chain([3, 4, 7, 8, 12]).chain([length - 1]) {
        let mut after = fresh(rig.disk.copy());
        after.disk.tamper(|files| files.get_mut(&segment).unwrap()[at] ^= 0x40);
        assert_eq!(assert_loss_is_exact(&mut after, 1500).len(), 30, "damage at {at}");
        let (kept, state) = (after.disk.named(".bin").concat(), after.disk.state());
        assert!(state.files[&segment].windows(state.files[&kept].len()).any(|bytes| bytes == state.files[&kept]));
    }
}

#[test]
fn a_segment_that_is_deleted_or_cut_short_is_an_exact_loss_and_collection_goes_on() {
    for (place, kept_bytes) in [(0, None), (2, None), (1, Some(3000))] {
        let mut rig = Rig::with(limits(256, Policy::Refuse));
        rig.collect(0..2400, 30);
        let segment = rig.disk.named(".seg")[place].clone();
        rig.disk.tamper(|files| match kept_bytes {
            Some(length) => files.get_mut(&segment).unwrap().truncate(length),
            None => drop(files.remove(&segment)),
        });
        assert!(rig.agent.spool.check().unwrap_err().contains(&segment));
        rig.restart();
        rig.collect(2400..2430, 30);
        assert!(!assert_loss_is_exact(&mut rig, 2430).is_empty());
    }
}

#[test]
fn damage_in_the_newest_segment_is_reported_whether_or_not_the_state_had_been_saved() {
    for is_saved in [false, true] {
        let mut rig = Rig::new();
        rig.collect(0..90, 30);
        if is_saved {
            rig.agent.spool.save().unwrap();
        }
        let segment = rig.disk.named(".seg").concat();
        rig.disk.tamper(|files| {
            files.get_mut(&segment).map(|file| (file.len() / 2, file)).map_or((), |(at, file)| file[at] ^= 1)
        });
        rig.restart();
        assert_eq!(assert_loss_is_exact(&mut rig, 90), (30..60).collect::<Vec<_>>());
    }
}

#[test]
fn a_spool_without_its_state_sends_all_that_it_holds() {
    for damaged in [&["state.0"][..], &["state.1"], &["state.0", "state.1"]] {
        let mut rig = Rig::with(limits(256, Policy::Refuse));
        rig.collect(0..2000, 50);
        rig.disk.tamper(|files| damaged.iter().for_each(|name| files.get_mut(*name).unwrap()[9] ^= 1));
        rig.restart();
        rig.collect(2000..2003, 3);
        assert!(assert_loss_is_exact(&mut rig, 2003).is_empty());
    }
}

#[test]
fn nothing_is_confirmed_after_a_failed_sync_and_the_next_try_uses_another_file() {
    let mut rig = Rig::new();
    rig.collect(0..30, 30);
    rig.disk.state().failing_syncs = 1;
    assert!(rig.offer(30..60).is_err());
    assert_eq!(rig.counts().collected, 30);
    rig.collect(30..90, 30);
    assert_eq!(rig.disk.named(".seg").len(), 2);
    rig.power_cut(seconds(1));
    assert!(assert_loss_is_exact(&mut rig, 90).is_empty());
}

#[test]
fn a_start_reads_no_more_for_a_larger_backlog() {
    let mut rig = Rig::with(limits(1024, Policy::Refuse));
    rig.collect(0..60_000, 500);
    let on_disk = rig.disk.state().bytes();
    rig.disk.state().bytes_read = 0;
    rig.restart();
    let read = rig.disk.state().bytes_read;
    assert!(on_disk > 500_000 && read < 60_000, "read {read} of {on_disk}");
    assert!(assert_loss_is_exact(&mut rig, 60_000).is_empty());
}

#[test]
fn a_wiped_or_restored_spool_is_not_confused_with_its_past() {
    for is_wiped in [true, false] {
        let mut rig = Rig::new();
        let earlier = if is_wiped { SimDisk::default() } else { rig.disk.copy() };
        rig.collect(0..3, 3);
        rig.link(true);
        rig.run(seconds(1) / 100);
        // The old batch is on its way. Its receipt will name the same devices and numbers as the new one, which is lost.
        rig.disk = earlier;
        rig.restart();
        rig.collect(3..6, 3);
        rig.weather.loss_up = 1.0;
        rig.agent.handle_link(true, rig.now());
        rig.run(seconds(1));
        assert_eq!((rig.centre.indexes(), rig.counts().waiting), (vec![0, 1, 2], 3));
        rig.weather.loss_up = 0.0;
        rig.drain();
        assert_eq!(rig.centre.indexes(), [0, 1, 2, 3, 4, 5]);
    }
}

#[test]
fn numbers_rise_across_restarts_and_heartbeats_give_each_epochs_newest() {
    let mut rig = Rig::new();
    rig.collect(0..9, 3);
    rig.power_cut(seconds(5));
    rig.collect(9..15, 3);
    rig.drain();
    let heartbeat = &rig.centre.heartbeats[0];
    let streams = heartbeat.streams.iter().filter(|stream| stream.device == name("wt-1"));
    let streams: Vec<_> =
        streams.map(|stream| (stream.epoch == heartbeat.epoch, stream.first, stream.newest)).collect();
    assert_eq!((streams, heartbeat.figures.restarts), (vec![(true, 4, 5), (false, 1, 3)], 1));
}

/// `BLESS=1` writes a missing folder. One that exists is what gateways in the field hold, and is never changed.
#[test]
fn a_spool_in_the_first_format_is_still_read() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/agent/golden/spool-1");
    if std::env::var_os("BLESS").is_some() && !path.exists() {
        let mut rig = Rig::new();
        rig.centre.refuses = vec![1];
        rig.collect(0..3, 3);
        rig.drain();
        rig.agent.spool.save().unwrap();
        rig.clock_error_nanos = -rig.time.0;
        rig.restart();
        rig.append(Batch { readings: vec![rig.stamped(3)], ..Batch::default() }, None).unwrap();
        rig.agent.spool.save().unwrap();
        bookmarked(&mut rig, 4..7);
        let mut folder = Folder::create(&path).unwrap();
        rig.disk.state().files.iter().for_each(|(name, bytes)| folder.write(name, 0, bytes).unwrap());
    }
    let disk = SimDisk::default();
    for entry in std::fs::read_dir(path).unwrap().map(Result::unwrap) {
        disk.tamper(|files| {
            drop(files.insert(entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap()))
        });
    }
    let mut rig = fresh(disk);
    let counts = rig.counts();
    assert_eq!((counts.acknowledged, counts.dead, counts.waiting, bookmark(&rig)), (2, 1, 4, Some(7)));
    let dead = rig.agent.spool.list(Selection::Dead, 9).unwrap().remove(0);
    assert_eq!(
        (dead.record.unwrap().id(), dead.refusal.unwrap().cause),
        (readings(1..2)[0].id(), "rpm is text".into())
    );
    rig.drain();
    assert_eq!(rig.centre.indexes(), [3, 4, 5, 6]);
    assert!(rig.centre.rows.values().all(|reading| reading.collected_at() > time_of(0)));
}

#[test]
fn a_disk_that_fails_for_a_while_costs_nothing_and_a_bad_sector_only_its_own_records() {
    let mut rig = Rig::new();
    rig.collect(0..500, 100);
    rig.restart();
    rig.collect(500..800, 100);
    let copy = rig.disk.copy();
    rig.disk.state().faulty = Some(String::new());
    rig.link(true);
    rig.run(seconds(600));
    rig.disk.state().faulty = None;
    rig.drain();
    assert_eq!((rig.counts().lost, rig.centre.indexes()), (0, (0..800).collect()));

    let mut rig = Rig::on(copy, rig.limits, 2);
    let first = rig.disk.named(".seg").remove(0);
    rig.disk.state().faulty = Some(first);
    rig.drain();
    assert_eq!((rig.counts().lost, rig.centre.indexes()), (500, (500..800).collect()));
}

#[test]
fn a_state_file_on_a_bad_sector_is_replaced() {
    let mut rig = Rig::new();
    rig.disk.state().faulty = Some("state.0".into());
    rig.append(gapless_model::Batch { readings: vec![rig.stamped(0)], ..Default::default() }, None).unwrap();
    rig.drain();
    assert_eq!(rig.centre.indexes(), [0]);
}
