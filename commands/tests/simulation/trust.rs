//! Clocks that are wrong, messages that are late, and messages that are forged.

use gapless_commands::{
    Key, State,
    message::{Ack, Reply},
    scheduler::Limits,
};

use crate::world::{World, key, ms, name};

#[test]
fn command_that_sat_in_a_queue_does_not_run_whatever_the_wall_clock_says() {
    for wait in [1001, 3_600_000] {
        let mut world = World::with_site(Limits::default());
        world.faults.is_bridge_down = true;
        world.send("site", 0..1, |order| order.expires_at = order.id.0.plus(ms(1000)));
        world.run(ms(wait));
        world.gateway("site").skew_ms = -(wait as i64);
        world.inject("site", world.sent[0].1.payload.clone());
        world.run(ms(100));
        assert_eq!(world.runs, []);
    }
}

#[test]
fn command_for_a_set_time_is_withheld_while_the_clock_is_off_and_others_are_not() {
    let mut world = World::with_site(Limits::default());
    world.gateway("site").skew_ms = 6000;
    world.reconnect("site");
    let at = world.now.plus(ms(2000));
    let (timed, other) = (world.send("site", 0..1, |order| order.at = Some(at)), world.send("site", 1..2, |_| ()));
    world.run(ms(60_000));
    assert_eq!((world.state(timed), world.state(other)), (State::Queued, State::Executed));
    world.gateway("site").skew_ms = 4000;
    world.run(ms(31_000));
    assert_eq!(world.state(timed), State::Executed);
}

#[test]
fn command_with_another_key_or_any_bit_changed_does_not_run() {
    let mut world = World::with_site(Limits::default());
    world.faults.is_bridge_down = true;
    world.send("site", 0..1, |_| ());
    world.run(ms(1));
    let (genuine, delivery) = (world.sent[0].1.payload.clone(), world.deliveries().remove(0).1);
    world.inject("site", delivery.encode(&key().of(&name("neighbour"))));
    for place in 0..genuine.len() {
        let mut changed = genuine.clone();
        changed[place] ^= 1;
        world.inject("site", changed);
        world.inject("site", genuine[..place].into());
    }
    world.run(ms(1));
    assert_eq!(world.runs, []);
    (0..3).for_each(|_| world.inject("site", genuine.clone()));
    world.run(ms(1));
    assert_eq!(world.runs.len(), 1);
}

#[test]
fn gateway_cannot_give_another_gateways_result() {
    let mut world = World::with_site(Limits::default());
    world.faults.is_bridge_down = true;
    let id = world.send("site", 0..1, |_| ());
    world.send("neighbour", 0..1, |_| ());
    world.run(ms(1));
    let acks = vec![Ack { job: (id, 0), state: State::Executed, detail: String::new(), repeat: false }];
    let reply =
        Reply { boot: 1, connection: 1, memory: 1, uptime_ms: 1, wall: world.now, is_leaving: false, ping: None, acks };
    let mut offer = |topic: &str, key: Key| {
        let is_taken = world.dispatcher.handle_reply(&name(topic), &reply.encode(&key), world.now).is_ok();
        world.run(ms(1));
        (is_taken, world.state(id))
    };
    assert_eq!(offer("site", key().of(&name("neighbour"))), (false, State::Sent));
    assert_eq!(offer("neighbour", key().of(&name("neighbour"))), (true, State::Sent));
    assert_eq!(offer("site", key().of(&name("site"))), (true, State::Executed));
}

#[test]
fn a_peers_key_is_what_the_manual_says() {
    // From Python's `hmac`.
    assert_eq!(key().of(&name("site")).reveal(), "3c4414456f38805c8c26c146cd3a93d627371c26fbe4e0b9b5c0a05c66706caf");
}
