//! Anything may die at any step. `SIM_SEED` replays one run, and `SIM_RUNS` asks for more.

use std::collections::{BTreeMap, BTreeSet};

use gapless_commands::{Entry, Priority, State, scheduler::Limits};

use crate::world::{Faults, World, ms};

const GATEWAYS: [&str; 2] = ["north", "south"];

#[test]
fn killing_anything_at_any_point_runs_nothing_twice_late_or_out_of_order() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("SIM_SEED").map_or(0..number("SIM_RUNS").unwrap_or(30), |seed| seed..seed + 1);
    let states: BTreeSet<_> = seeds.clone().flat_map(|seed| check(&storm(seed), seed)).collect();
    if seeds.count() >= 30 {
        let wanted = [State::Executed, State::Expired, State::Cancelled, State::Unknown, State::Dead];
        assert!(states.is_superset(&wanted.into()), "the storm reached only {states:?}");
    }
}

fn storm(seed: u64) -> World {
    let mut world = World::new(seed, Limits::default());
    GATEWAYS.iter().for_each(|gateway| world.start(gateway));
    (world.delay_ms, world.handler_ms) = (1..=400, 0..=600);
    world.faults = Faults { loss: 0.1, echoes: 0.2, dispatcher_deaths: 0.01, ..Faults::default() };
    for _ in 0..200 {
        let mut random = world.random.fork();
        let gateway = GATEWAYS[random.usize(..2)];
        match random.u32(..100) {
            0..55 => {
                let first = random.usize(..4);
                world.send(gateway, first..first + random.usize(1..4), |order| {
                    order.priority = Priority::ALL[random.usize(1..3)];
                    order.at = (random.u8(..8) == 0).then(|| order.id.0.plus(ms(random.u64(..3000))));
                    order.expires_at = order.turn().plus(ms([300, 2000, 60_000][random.usize(..3)]));
                });
            }
            55..61 => {
                let id = world.orders.keys().nth_back(2).copied();
                id.into_iter().for_each(|id| world.append(Entry::Cancel(id, "asked".into())));
            }
            61..66 => world.restart_dispatcher(),
            66..69 => world.faults.is_bridge_down = true,
            69..78 => {
                world.faults.is_bridge_down = false;
                world.reconnect(gateway);
            }
            78..82 => world.gateway(gateway).disk.state().steps_left = Some(random.u32(..6)),
            82..84 => world.gateway(gateway).disk.state().failing_syncs = 1,
            84..86 => world.gateway(gateway).skew_ms = random.i64(-3..3) * 3_600_000,
            86..88 => world.gateway(gateway).executor = None,
            88 => {
                world.gateway(gateway).disk.tamper(|files| files.clear());
                world.start(gateway);
            }
            89..93 => world.start(gateway),
            _ => {
                world.gateway(gateway).disk.lose_power(&mut random);
                world.start(gateway);
            }
        }
        world.run(ms(random.u64(..700)));
    }
    // One gateway never comes back.
    (world.faults.is_bridge_down, world.faults.dispatcher_deaths) = (false, 0.0);
    world.gateway(GATEWAYS[0]).executor = None;
    world.gateway(GATEWAYS[1]).disk.state().steps_left = None;
    world.start(GATEWAYS[1]);
    world.run(ms(3_700_000));
    world
}

fn check(world: &World, seed: u64) -> BTreeSet<State> {
    let (mut ran, mut last_turns, mut states) = (BTreeSet::new(), BTreeMap::new(), BTreeSet::new());
    for &(at, job) in &world.runs {
        let order = &world.orders[&job.0];
        assert!(ran.insert(job), "{job:?} ran twice; SIM_SEED={seed}");
        assert!(order.at.is_none_or(|set| at >= set) && at < order.expires_at, "{job:?} ran at {at}; SIM_SEED={seed}");
        let earlier = last_turns.insert((&order.targets[job.1 as usize].device, order.priority), (order.turn(), job.0));
        assert!(earlier < Some((order.turn(), job.0)), "{job:?} ran out of order; SIM_SEED={seed}");
    }
    for id in world.orders.keys() {
        for step in world.latest(*id) {
            let has_run = ran.contains(&(*id, step.target));
            let is_true = match step.state {
                State::Executed => has_run,
                State::Expired | State::Cancelled | State::Failed => !has_run,
                State::Unknown | State::Dead => true,
                State::Queued | State::Sent | State::Delivered => false,
            };
            assert!(is_true, "{id} ended as {step:?}, and has_run is {has_run}; SIM_SEED={seed}");
            states.insert(step.state);
        }
    }
    states
}

#[test]
fn command_that_was_started_before_a_crash_is_unknown_and_never_runs_again() {
    let mut world = World::with_site(Limits::default());
    world.handler_ms = 5000..=5000;
    let id = world.send("site", 0..1, |_| ());
    world.run(ms(100));
    assert_eq!(world.state(id), State::Delivered);
    world.gateway("site").disk.lose_power(&mut fastrand::Rng::with_seed(1));
    world.start("site");
    world.run(ms(60_000));
    assert_eq!((world.state(id), world.runs.len()), (State::Unknown, 1));
}

#[test]
fn repeat_after_a_restart_gets_the_recorded_result() {
    let mut world = World::with_site(Limits::default());
    world.faults.are_replies_lost = true;
    let id = world.send("site", 0..1, |_| ());
    world.run(ms(2000));
    world.faults.are_replies_lost = false;
    world.start("site");
    world.restart_dispatcher();
    world.run(ms(2000));
    assert_eq!((world.state(id), world.runs.len()), (State::Executed, 1));
}

#[test]
fn no_damage_to_the_memory_lets_a_command_run_again() {
    let until_run = || {
        let mut world = World::with_site(Limits::default());
        world.faults.are_replies_lost = true;
        let id = world.send("site", 0..1, |_| ());
        world.run(ms(100));
        world.faults.are_replies_lost = false;
        (world, id)
    };
    let length = until_run().0.gateway("site").disk.state().files.values().map(Vec::len).sum();
    for place in 0..length {
        let (mut world, id) = until_run();
        world.gateway("site").disk.tamper(|files| files.values_mut().for_each(|file| file[place] ^= 0x10));
        world.start("site");
        world.run(ms(2000));
        assert_eq!((world.state(id), world.runs.len()), (State::Unknown, 1), "byte {place}");
    }
}

#[test]
fn memory_forgets_commands_that_have_long_expired() {
    let mut world = World::with_site(Limits::default());
    let bytes = |world: &mut World| world.gateway("site").disk.state().files.values().map(Vec::len).sum::<usize>();
    world.send("site", 0..200, |_| ());
    world.run(ms(1_000_000));
    assert!(bytes(&mut world) > 1000);
    world.run(ms(2_000_000));
    assert!(bytes(&mut world) < 50);
}
