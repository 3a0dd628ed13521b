use std::collections::BTreeSet;

use gapless_commands::{Entry, State, Tally, Target, group, scheduler::Limits};

use crate::world::{START, World, ms, name};

#[test]
fn command_to_100_000_devices_with_a_tenth_offline_accounts_for_every_one() {
    let mut world = World::new(1, Limits::default());
    (0..500).filter(|n| n % 10 != 0).for_each(|n| world.start(&format!("site{n:03}")));
    let target = |n| Target { peer: name(format!("site{:03}", n / 200)), device: name(format!("d{n}")), stage: 0 };
    let id = world.send("none", 0..0, |order| order.targets = (0..100_000).map(target).collect());
    world.run(ms(301_000));
    assert_eq!(world.tally(id).0, [(State::Expired, 10_000), (State::Executed, 90_000)].into());
    assert_eq!(world.runs.iter().map(|(_, job)| job).collect::<BTreeSet<_>>().len(), 90_000);
    assert_eq!((world.runs.len(), world.deliveries().len()), (90_000, 450));
    assert!(world.runs.iter().all(|(at, _)| (ms(1000)..ms(3100)).contains(&at.since(START))));
}

#[test]
fn one_gateways_batches_are_a_message_each_and_one_to_three_seconds_apart() {
    let mut world = World::with_site(Limits::default());
    world.send("site", 0..900, |_| ());
    world.run(ms(20_000));
    let sent = world.deliveries();
    assert_eq!(sent.iter().map(|(_, batch)| batch.devices.len()).collect::<Vec<_>>(), [200, 200, 200, 200, 100]);
    assert!(sent.windows(2).all(|pair| (ms(1000)..=ms(3000)).contains(&pair[1].0.since(pair[0].0))));
}

#[test]
fn devices_of_a_lost_batch_are_retried_singly() {
    let mut world = World::with_site(Limits::default());
    world.faults.is_bridge_down = true;
    let id = world.send("site", 0..200, |_| ());
    world.run(ms(1));
    world.faults.is_bridge_down = false;
    world.run(ms(10_000));
    assert_eq!(world.tally(id).0, [(State::Executed, 200)].into());
    assert_eq!(world.deliveries().iter().filter(|(_, delivery)| delivery.devices.len() == 1).count(), 200);
}

#[test]
fn stage_goes_only_when_it_is_released_and_a_halt_cancels_the_rest() {
    let mut world = World::with_site(Limits::default());
    let id = world.send("site", 0..300, |order| group::deal(&mut order.targets, &[1.0, 30.0], 7));
    world.run(ms(10_000));
    assert_eq!(world.runs.len(), 3);
    world.append(Entry::Release(id, 1));
    world.restart_dispatcher();
    world.run(ms(10_000));
    world.append(Entry::Cancel(id, "halted".into()));
    world.run(ms(10_000));
    assert_eq!(world.tally(id).0, [(State::Cancelled, 210), (State::Executed, 90)].into());
}

#[test]
fn group_succeeds_at_95_percent_and_fails_once_that_is_out_of_reach() {
    let verdict = |executed, failed, sent| {
        group::has_succeeded(&Tally([(State::Executed, executed), (State::Failed, failed), (State::Sent, sent)].into()))
    };
    assert_eq!([verdict(95, 0, 5), verdict(94, 5, 1), verdict(0, 6, 94)], [Some(true), None, Some(false)]);
}
