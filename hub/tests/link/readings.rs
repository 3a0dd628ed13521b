use std::collections::{BTreeMap, BTreeSet};

use gapless_frames::node::{Error, Status};
use gapless_hub::{Notice, simulation::START};
use gapless_model::{Quality, Reading, Reason, Timestamp, Value as Stored};

use super::*;

fn values(reading: &Reading) -> Vec<String> {
    reading.fields().iter().map(|field| field.value.as_ref().map_or(String::new(), Stored::to_string)).collect()
}

#[test]
fn every_reading_arrives_with_its_own_values_and_one_identity_through_loss_and_restarts_of_the_edge() {
    for seed in 0..8 {
        let (mut world, mut random) = (lossy(0.2, seed), fastrand::Rng::with_seed(seed));
        let (mut rpm, mut taken) = (14_000, BTreeMap::new());
        for total in 100_000..101_500 {
            rpm += random.i64(-40..=40);
            if record(&mut world, &Status::new(&[(0, Value::Number(rpm, 1)), (1, Value::Number(total, 0))])).is_ok() {
                taken.insert(total.to_string(), (rpm as f64 / 10.0).to_string());
            }
            world.run(SECOND / 10);
            if total % 400 == 399 {
                world.restart_edge();
                // An edge's clock may be another after a restart.
                world.epoch = world.epoch.plus(SECOND * 7);
            }
        }
        world.run(MINUTE * 5);
        let stored: BTreeMap<_, _> = world.stored.iter().map(|it| (it.id(), values(it))).collect();
        assert!(stored.len() < world.stored.len() && taken.len() > 1000, "seed {seed} stored nothing twice, or little");
        assert_eq!((stored.len(), world.node.waiting()), (taken.len(), 0), "seed {seed}");
        assert_eq!(stored.into_values().map(|it| (it[1].clone(), it[0].clone())).collect::<BTreeMap<_, _>>(), taken);
        let sizes: BTreeSet<_> = frames(&world.board.up.log, Kind::Status).iter().map(|frame| frame.1.len()).collect();
        assert!(sizes.len() > 1);
    }
}

#[test]
fn nothing_is_acknowledged_until_the_spool_has_it_and_resends_meanwhile_are_not_stored_twice() {
    let mut world = connected(|_| ());
    world.is_spool_working = false;
    (0..128).for_each(|total| record_total(&mut world, total).unwrap());
    world.run(MINUTE);
    assert_eq!((record_total(&mut world, 0), world.node.counts().acknowledged), (Err(Error::Full), 0));
    assert!(world.node.counts().resent > 64);
    world.is_spool_working = true;
    world.run(MINUTE);
    assert_eq!((world.stored.len(), world.node.waiting()), (128, 0));
}

#[test]
fn what_the_spool_could_not_take_is_taken_from_a_resend() {
    let mut world = connected(|_| ());
    world.is_spool_working = false;
    record_total(&mut world, 1).unwrap();
    world.run(SECOND / 10);
    let (intake, now) = (world.hub.take_intake().unwrap(), world.now());
    world.hub.handle_stored(intake.receipt, false, now);
    world.is_spool_working = true;
    world.run(MINUTE);
    assert_eq!((world.stored.len(), world.stored[0].id()), (1, intake.readings[0].id()));
}

#[test]
fn sixty_four_statuses_get_one_ack_at_once_and_fewer_get_one_after_the_wait() {
    let mut world = connected(|node| node.ack_wait_ms = 800);
    let acks_before = frames(&world.down.log, Kind::Ack).len();
    (0..67).for_each(|total| record_total(&mut world, total).unwrap());
    world.run(SECOND / 2);
    assert_eq!(world.node.waiting(), 3);
    world.run(SECOND);
    assert_eq!((world.node.waiting(), frames(&world.down.log, Kind::Ack).len() - acks_before), (0, 2));
}

#[test]
fn deltas_are_shorter_and_one_whose_base_the_edge_lacks_is_sent_again_in_full() {
    let mut world = connected(|_| ());
    let take = |world: &mut World, total| {
        record(world, &Status::new(&[(0, Value::Number(total, 2)), (1, Value::Number(total, 0))])).unwrap();
        world.run(SECOND * 3);
    };
    (0..2).for_each(|step| take(&mut world, 5_000_000_000 + step));
    let sizes: Vec<_> = frames(&world.board.up.log, Kind::Status).iter().map(|frame| frame.1.len() - 39).collect();
    assert_eq!(sizes, [16, 9]);
    // Two more bases reach the edge and push the first out, and the node hears of neither in time.
    for total in [7_000_000_000, 8_000_000_000] {
        world.down.loss = 1.0;
        take(&mut world, total);
        world.down.loss = 0.0;
        world.run(MINUTE);
    }
    take(&mut world, 5_000_000_002);
    assert_eq!(frames(&world.down.log, Kind::Nack).len(), 1);
    assert_eq!((world.stored.len(), values(&world.stored[4])), (5, vec!["50000000.02".into(), "5000000002".into()]));
}

#[test]
fn long_statuses_arrive_in_fragments_that_shrink_under_loss() {
    let (mut world, mut random) = (roomy(0.2, 3), fastrand::Rng::with_seed(3));
    let texts: Vec<String> = (0..30).map(|_| (0..4000).map(|_| random.alphanumeric()).collect()).collect();
    for text in &texts {
        record(&mut world, &Status::new(&[(0, Value::Text(text))])).unwrap();
        world.run(SECOND * 15);
    }
    world.run(MINUTE * 5);
    let stored: BTreeSet<_> = world.stored.iter().map(|reading| values(reading).concat()).collect();
    assert!(world.stored.len() == 30 && stored == texts.into_iter().collect());
    let totals: BTreeSet<_> = frames(&world.board.up.log, Kind::Status).iter().map(|frame| frame.0.total).collect();
    assert_eq!((totals.first(), totals.last()), (Some(&4), Some(&9)));
}

#[test]
fn message_that_never_becomes_whole_gets_a_nack() {
    let mut world = roomy(0.0, 1);
    world.run(SECOND);
    world.board.up.loss = 1.0;
    record(&mut world, &Status::new(&[(0, Value::Text(&"x".repeat(3000)))])).unwrap();
    world.run(SECOND / 10);
    let ((head, first), now) = (frames(&world.board.up.log, Kind::Status).remove(0), world.now());
    world.hub.handle_datagram(0, &first, now);
    world.run(SECOND * 11);
    assert_eq!(frames(&world.down.log, Kind::Nack).iter().map(|frame| frame.0.id).collect::<Vec<_>>(), [head.id]);
}

#[test]
fn three_wrong_crcs_ask_for_a_sync_and_the_node_sends_again_at_once() {
    let mut world = connected(|_| ());
    world.board.up.loss = 1.0;
    record_total(&mut world, 1).unwrap();
    world.run(SECOND / 100);
    let (mut damaged, now) = (frames(&world.board.up.log, Kind::Status).remove(0).1, world.now());
    (world.board.up.loss, damaged[20]) = (0.0, !damaged[20]);
    world.hub.handle_bytes(0, &damaged.repeat(3), now);
    world.run(SECOND / 10);
    assert_eq!((frames(&world.board.up.log, Kind::Sync).len(), world.stored.len()), (1, 1));
    world.node.receive(&damaged.repeat(3), &mut world.board);
    world.run(SECOND / 10);
    assert_eq!((frames(&world.down.log, Kind::Sync).len(), world.node.counts().realignments), (1, 0));
}

#[test]
fn stale_and_folded_readings_are_dropped_only_when_asked_and_are_counted() {
    for is_asked in [false, true] {
        let mut world = connected(|node| node.fold_within = is_asked.then_some(2));
        for (total, pause_ms) in [(100, 10), (102, 10), (103, 150), (103, 1000)] {
            record_total(&mut world, total).unwrap();
            world.run(Duration::from_millis(pause_ms));
        }
        world.board.up.loss = 1.0;
        let stale_after_ms = is_asked.then_some(2000);
        record(&mut world, &Status { stale_after_ms, ..Status::new(&[(1, Value::Number(7, 0))]) }).unwrap();
        world.run(SECOND * 5);
        world.board.up.loss = 0.0;
        world.run(MINUTE);
        let (stored, counts) =
            (world.stored.iter().flat_map(values).collect::<Vec<_>>().join(" "), world.node.counts());
        let expected = if is_asked { ("100 103 103", 1, 1) } else { ("100 102 103 103 7", 0, 0) };
        assert_eq!((&*stored, counts.folded, counts.stale), expected);
    }
}

#[test]
fn values_and_units_are_stored_exactly_and_a_wrong_time_goes_to_quarantine() {
    let mut world = connected(|_| ());
    let all =
        [Value::Number(-3, 1), Value::Number(i64::MAX, 0), Value::Boolean(false), Value::Text("é"), Value::Missing];
    let all: Vec<_> = (0..).zip(all).collect();
    record(&mut world, &Status { unit: "3", ..Status::new(&all) }).unwrap();
    record(&mut world, &Status { utc_ms: Some(1_772_366_400), ..Status::new(&all) }).unwrap();
    world.run(SECOND);
    let reading = &world.stored[0];
    assert_eq!(values(reading), ["é", "", "-0.3", "false", "9223372036854775807"]);
    assert_eq!((reading.device().as_str(), reading.fields()[1].quality), ("pump-7/3", Quality::Bad));
    assert_eq!((&world.unreadable[0].refusal.reason, world.node.waiting()), (&Reason::TIME_OUT_OF_RANGE, 0));
}

#[test]
fn node_with_no_clock_holds_its_readings_until_the_edge_knows_the_time() {
    let mut world = lossy(0.0, 1);
    world.epoch = Timestamp(0);
    world.run(SECOND * 10);
    record_total(&mut world, 1).unwrap();
    world.run(MINUTE);
    assert!(world.node.is_connected() && world.stored.is_empty());
    world.epoch = START;
    world.run(MINUTE);
    assert!(world.stored[0].collected_at().millis().abs_diff(START.millis() + 10_000) <= 100);
    world.epoch = START.plus(MINUTE);
    world.run(MINUTE * 2);
    assert!(matches!(world.hub.take_notices()[..], [Notice::Skewed(_, -60_300..=-60_000)]));
}
