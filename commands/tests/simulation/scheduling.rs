use gapless_commands::{
    Entry, Priority, State,
    scheduler::{Limits, Session},
};

use crate::world::{World, ms, name};

fn narrow() -> Limits {
    Limits { frames_per_second: 20.try_into().unwrap(), ..Limits::default() }
}

/// Milliseconds from each command that left to the next.
fn pauses(world: &World) -> Vec<u128> {
    world.deliveries().windows(2).map(|pair| pair[1].0.since(pair[0].0).as_millis()).collect()
}

/// Replies are lost, but for a heartbeat every half minute.
fn run_deaf(world: &mut World, half_minutes: usize) {
    let heartbeat = gapless_commands::message::Reply::decode;
    for _ in 0..half_minutes {
        world.faults.are_replies_lost = true;
        world.run(ms(30_000));
        let (now, key) = (world.now, crate::world::key().of(&name("site")));
        let payload = world.gateway("site").executor.as_ref().unwrap().rider(ms(now.millis() as u64), now).unwrap();
        let mut reply = heartbeat(&payload, &key).unwrap();
        reply.acks.clear();
        world.dispatcher.handle_reply(&name("site"), &reply.encode(&key), now).unwrap();
    }
}

#[test]
fn unanswered_command_is_sent_five_more_times_then_is_dead_until_a_result_rides_up() {
    let mut world = World::with_site(Limits::default());
    let id = world.send("site", 0..1, |_| ());
    run_deaf(&mut world, 3);
    world.run(ms(20_000));
    assert_eq!(pauses(&world), [300, 900, 2700, 8100, 24_300]);
    assert_eq!((world.state(id), world.runs.len()), (State::Dead, 1));
    assert_eq!(world.dispatcher.scheduler.peer(&name("site"), world.now), Some((Session::Unreachable, false)));
    let now = world.now;
    let rider = world.gateway("site").executor.as_ref().unwrap().rider(ms(0), now).unwrap();
    world.dispatcher.handle_reply(&name("site"), &rider, now).unwrap();
    world.run(ms(1));
    assert_eq!(world.state(id), State::Executed);
}

#[test]
fn slow_link_gets_no_needless_retransmission() {
    let mut world = World::new(1, Limits::default());
    world.delay_ms = 900..=1100;
    world.start("site");
    for _ in 0..50 {
        world.run(ms(3000));
        world.send("site", 0..1, |_| ());
    }
    world.run(ms(10_000));
    assert_eq!((world.deliveries().len(), world.runs.len()), (50, 50));
}

#[test]
fn losing_every_ack_for_thirty_seconds_keeps_traffic_under_one_and_a_half_times_normal() {
    // With no shaping to slow the new commands, only the cap on retransmissions holds it.
    [false, true].into_iter().for_each(lose_every_ack);
}

fn lose_every_ack(plain: bool) {
    let mut world = World::new(1, Limits::default());
    world.dispatcher.scheduler.plain = plain;
    let sites: Vec<_> = (0..10).map(|n| format!("site{n}")).collect();
    sites.iter().for_each(|site| world.start(site));
    let mut traffic = vec![];
    for (phase, are_replies_lost) in [false, true, false].into_iter().enumerate() {
        world.faults.are_replies_lost = are_replies_lost;
        world.sent.clear();
        for n in phase * 1500..(phase + 1) * 1500 {
            world.send(&sites[n % 10], n..n + 1, |_| ());
            world.run(ms(20));
        }
        traffic.push((world.sent.len(), world.sent.iter().map(|(_, sent)| sent.payload.len()).sum::<usize>()));
    }
    let [normal, deaf, _] = traffic[..] else { unreachable!() };
    assert!((deaf.0 > normal.0 || !plain) && deaf.0 * 2 < normal.0 * 3 && deaf.1 * 2 < normal.1 * 3, "{traffic:?}");
    world.run(ms(60_000));
    assert!(world.orders.keys().all(|id| world.state(*id) == State::Executed));
    assert_eq!(world.runs.len(), 4500);
}

#[test]
fn commands_wait_for_an_absent_gateway_and_go_by_priority_and_age_unless_expired() {
    let mut world = World::new(1, Limits::default());
    let stale = world.send("site", 9..10, |order| order.expires_at = order.id.0.plus(ms(5000)));
    let priorities = [Priority::L3, Priority::L2, Priority::L1, Priority::L2, Priority::L0];
    let ids: Vec<_> = (0..5).map(|n| world.send("site", n..n + 1, |order| order.priority = priorities[n])).collect();
    world.run(ms(100_000));
    world.restart_dispatcher();
    assert!(ids.iter().all(|id| world.state(*id) == State::Queued));
    world.start("site");
    world.run(ms(100));
    assert_eq!(world.runs.iter().map(|(_, job)| job.0).collect::<Vec<_>>(), [4, 2, 1, 3, 0].map(|n| ids[n]));
    assert_eq!(world.state(stale), State::Expired);
}

#[test]
fn nothing_is_sent_to_a_gateway_that_has_stopped() {
    let mut world = World::with_site(Limits::default());
    world.gateway("site").executor.as_mut().unwrap().handle_leaving(ms(0));
    world.run(ms(20));
    let id = world.send("site", 0..1, |_| ());
    world.run(ms(301_000));
    assert_eq!((world.state(id), world.deliveries().len()), (State::Expired, 0));
}

#[test]
fn shaping_holds_the_rate_and_an_urgent_command_goes_first() {
    let mut world = World::with_site(narrow());
    for n in 0..400 {
        world.send("site", n..n + 1, |_| ());
    }
    world.run(ms(5000));
    let early = world.runs.len();
    let urgent = world.send("site", 999..1000, |order| order.priority = Priority::L1);
    world.run(ms(200));
    assert_eq!(world.state(urgent), State::Executed);
    world.run(ms(4800));
    let late = world.runs.len() - early;
    assert!(early > 20 && early < late && late <= 103, "{early} and then {late} in five seconds");
}

#[test]
fn urgent_command_bypasses_shaping_after_half_a_second_within_its_share() {
    let mut world = World::with_site(Limits { bytes_per_second: 1000.try_into().unwrap(), ..Limits::default() });
    let noise: String = std::iter::repeat_with(|| world.random.alphanumeric()).take(16_000).collect();
    world.send("site", 0..1, |order| order.arguments = format!(r#"{{"noise":"{noise}"}}"#));
    world.run(ms(100));
    for n in 1..50 {
        world.send("site", n..n + 1, |order| order.priority = Priority::L1);
    }
    world.run(ms(20_000));
    let bypassed: usize = world.sent[1..].iter().map(|(_, sent)| sent.payload.len()).sum();
    assert_eq!(pauses(&world)[0], 600);
    assert!((900..1100).contains(&bypassed), "{bypassed} bytes, where 5 % is 1000");
}

#[test]
fn plain_mode_has_no_priorities_shaping_or_multicast() {
    let mut world = World::with_site(narrow());
    world.dispatcher.scheduler.plain = true;
    let bulk = world.send("site", 0..100, |order| order.priority = Priority::L3);
    let urgent = world.send("site", 100..101, |order| order.priority = Priority::L1);
    world.run(ms(1));
    let sent: Vec<_> = world.deliveries().iter().map(|(_, delivery)| (delivery.id, delivery.devices.len())).collect();
    assert_eq!(sent, [vec![(bulk, 1); 100], vec![(urgent, 1)]].concat());
}

#[test]
fn flapping_gateway_causes_no_storm() {
    let mut world = World::with_site(Limits::default());
    world.handler_ms = 50_000..=50_000;
    let id = world.send("site", 0..200, |_| ());
    for _ in 0..200 {
        world.run(ms(200));
        world.reconnect("site");
    }
    assert!(world.deliveries().len() < 100, "{} messages for 200 returns", world.deliveries().len());
    world.run(ms(60_000));
    assert_eq!((world.tally(id).0, world.runs.len()), ([(State::Executed, 200)].into(), 200));
}

#[test]
fn gateway_that_is_full_says_so_and_takes_the_rest_later() {
    let mut world = World::with_site(Limits::default());
    world.handler_ms = 20_000..=20_000;
    let ids: Vec<_> = (0..6).map(|n| world.send("site", n * 200..(n + 1) * 200, |_| ())).collect();
    world.run(ms(500));
    assert_eq!(world.dispatcher.scheduler.peer(&name("site"), world.now), Some((Session::Busy, true)));
    assert_eq!(world.runs.len(), 1000);
    world.run(ms(200_000));
    assert!(ids.iter().all(|id| world.tally(*id).0 == [(State::Executed, 200)].into()));
}

#[test]
fn cancelling_stops_what_has_not_started_and_tells_the_truth_about_the_rest() {
    let mut world = World::with_site(Limits::default());
    world.faults.are_replies_lost = true;
    let (ran, queued) = (world.send("site", 0..1, |_| ()), world.send("site", 0..1, |_| ()));
    world.run(ms(50));
    world.faults.is_bridge_down = true;
    let lost = world.send("site", 1..2, |_| ());
    world.run(ms(50));
    [ran, queued, lost].into_iter().for_each(|id| world.append(Entry::Cancel(id, "asked".into())));
    world.faults = Default::default();
    world.run(ms(5000));
    assert_eq!([ran, queued, lost].map(|id| world.state(id)), [State::Executed, State::Cancelled, State::Cancelled]);
    assert_eq!(world.runs.len(), 1);
}
