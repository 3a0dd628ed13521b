//! A dispatcher that wakes after another has taken over from it.

use gapless_commands::{CommandId, Entry, State, Step, scheduler::Limits};

use crate::world::{World, ms};

/// A command that the first dispatcher never sent and the second did. Its handler is still running, and the first wakes.
fn sent_behind_its_back(ttl_ms: u64) -> (World, CommandId) {
    let mut world = World::new(1, Limits::default());
    world.handler_ms = 10_000..=10_000;
    let id = world.send("site", 0..1, |order| order.expires_at = order.id.0.plus(ms(ttl_ms)));
    let frozen = world.freeze_dispatcher();
    world.start("site");
    world.run(ms(1000));
    assert_eq!((world.state(id), world.runs.len()), (State::Delivered, 1));
    world.dispatcher = frozen;
    (world, id)
}

#[test]
fn late_dispatcher_cannot_call_a_command_that_ran_expired_or_cancelled() {
    for is_cancelled in [false, true] {
        let (mut world, id) = sent_behind_its_back(2000);
        world.faults.are_replies_lost = true;
        if is_cancelled {
            world.append(Entry::Cancel(id, "asked".into()));
        }
        world.run(ms(3000));
        assert_eq!(world.state(id), State::Delivered);
        world.faults.are_replies_lost = false;
        world.restart_dispatcher();
        world.run(ms(30_000));
        assert_eq!((world.state(id), world.runs.len()), (State::Executed, 1));
    }
}

#[test]
fn late_dispatcher_does_not_send_again_to_a_gateway_that_has_lost_its_memory() {
    let (mut world, id) = sent_behind_its_back(60_000);
    world.gateway("site").disk.tamper(|files| files.clear());
    world.start("site");
    world.run(ms(30_000));
    assert_eq!((world.state(id), world.runs.len()), (State::Unknown, 1));
}

#[test]
fn command_that_went_to_two_memories_holds_up_no_other() {
    let (mut world, id) = sent_behind_its_back(3_600_000);
    let to_former_memory = Step { target: 0, state: State::Sent, at: world.now, detail: "".into(), memory: Some(7) };
    world.steps.get_mut(&id).unwrap().push(to_former_memory);
    world.start("site");
    world.restart_dispatcher();
    let next = world.send("site", 0..1, |_| ());
    world.run(ms(30_000));
    assert_eq!((world.state(id), world.state(next), world.runs.len()), (State::Unknown, State::Executed, 2));
}
