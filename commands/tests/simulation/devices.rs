//! Plain MQTT devices. The end-to-end tests have one that signs.

use gapless_commands::{State, scheduler::Limits};
use serde_json::{Value, json};

use crate::world::{World, ms, name};

const DEVICE: &str = "unsigned";

fn say(world: &mut World, message: Value, then_ms: u64) {
    world.dispatcher.handle_reply(&name(DEVICE), message.to_string().as_bytes(), world.now).unwrap();
    world.run(ms(then_ms));
}

fn attempts(world: &World) -> usize {
    world.sent.iter().filter(|(_, sent)| sent.payload.starts_with(br#"{"id""#)).count()
}

#[test]
fn device_gets_one_attempt_across_restarts_and_its_late_result_still_counts() {
    let mut world = World::new(1, Limits::default());
    let id = world.send(DEVICE, 0..1, |_| ());
    for _ in 0..10 {
        say(&mut world, json!({}), 10_000);
        world.restart_dispatcher();
    }
    assert_eq!((attempts(&world), world.state(id)), (1, State::Dead));
    assert!(world.sent.iter().any(|(_, sent)| sent.sole_attempt == Some((id, 0))));
    say(&mut world, json!({ "id": id.to_string(), "state": "failed", "detail": "jammed" }), 1);
    assert_eq!((world.state(id), &world.latest(id)[0].detail[..]), (State::Failed, "jammed"));
}

#[test]
fn device_that_dedups_is_sent_to_again_but_not_after_the_expiry() {
    let mut world = World::new(1, Limits::default());
    let id = world.send(DEVICE, 0..1, |order| order.expires_at = order.id.0.plus(ms(2000)));
    say(&mut world, json!({ "dedup": true }), 60_000);
    assert_eq!((attempts(&world), world.state(id)), (3, State::Dead));
}

#[test]
fn nothing_goes_to_a_device_that_is_asleep_or_silent_until_it_speaks() {
    for (last_word, wait) in [(json!({ "state": "asleep" }), 1), (json!({ "within": 10 }), 26_000)] {
        let mut world = World::new(1, Limits::default());
        say(&mut world, last_word, wait);
        let id = world.send(DEVICE, 0..1, |_| ());
        world.run(ms(100_000));
        assert_eq!(attempts(&world), 0);
        say(&mut world, json!({}), 1);
        assert_eq!(world.state(id), State::Sent);
    }
}

#[test]
fn reply_with_no_signature_is_refused_unless_the_device_is_listed() {
    let mut world = World::new(1, Limits::default());
    assert!(world.dispatcher.handle_reply(&name("other"), b"{}", world.now).is_err());
}

#[test]
fn device_that_has_started_is_waited_for_past_the_expiry_and_a_restart() {
    for dedup in [false, true] {
        let mut world = World::new(1, Limits::default());
        let id = world.send(DEVICE, 0..1, |order| order.expires_at = order.id.0.plus(ms(500)));
        say(&mut world, json!({ "dedup": dedup }), 10);
        say(&mut world, json!({ "dedup": dedup, "id": id.to_string(), "state": "delivered" }), 5000);
        world.restart_dispatcher();
        say(&mut world, json!({ "dedup": dedup }), 100_000);
        assert_eq!((attempts(&world), world.state(id)), (1, State::Delivered));
    }
}

#[test]
fn reply_with_no_time_leaves_a_set_time_withheld() {
    let mut world = World::new(1, Limits::default());
    say(&mut world, json!({ "time": "2020-01-01T00:00:00Z" }), 1);
    world.send(DEVICE, 0..1, |order| order.at = Some(order.id.0));
    say(&mut world, json!({}), 1000);
    assert_eq!(attempts(&world), 0);
}
