use std::collections::BTreeSet;

use gapless_commands::Outcome;

use super::*;

fn units(count: usize) -> Vec<String> {
    (0..count).map(|unit| format!("{NAME}/{unit}")).collect()
}

fn send(world: &mut World, arguments: &str, lives: Duration) -> gapless_commands::JobId {
    (world.command(&[NAME.into()], "set_power", arguments, lives), 0)
}

fn outcome(world: &World, job: gapless_commands::JobId) -> Option<Outcome> {
    world.outcomes.get(&job).map(|outcome| outcome.0.clone())
}

#[test]
fn nothing_runs_twice_late_or_out_of_order_and_every_outcome_is_true_through_loss_and_restarts() {
    let mut seen = BTreeSet::new();
    for seed in 0..10 {
        let (mut world, mut random, devices) = (lossy(0.15, seed), fastrand::Rng::with_seed(seed), units(20));
        let mut sent = vec![];
        for n in 0..600 {
            let (lives, device) = (Duration::from_millis(random.u64(100..20_000)), &devices[random.usize(..20)..][..1]);
            let id = world.command(device, "set_power", &format!(r#"{{"limit_kw":{n}}}"#), lives);
            sent.push((id, world.board.now + lives));
            world.run(SECOND / 4);
            match n {
                200 => world.restart_edge(),
                100 | 400 => world.restart_node(),
                _ => {}
            }
        }
        world.run(MINUTE * 10);
        let number = |run: &gapless_hub::simulation::Execution| run.arguments[0].1.unwrap().0 as usize;
        for (n, (id, deadline)) in sent.into_iter().enumerate() {
            let runs: Vec<_> = world.board.executed.iter().filter(|run| number(run) == n).collect();
            assert!(runs.len() <= 1 && runs.iter().all(|run| run.at < deadline), "seed {seed}, command {n}: {runs:?}");
            let (word, is_true) = match outcome(&world, (id, 0)) {
                Some(Outcome::Executed(_)) => ("executed", runs.len() == 1),
                Some(Outcome::Expired) => ("expired", runs.is_empty()),
                Some(Outcome::Failed(_)) => ("failed", false),
                Some(Outcome::Unknown(_)) => ("unknown", true),
                None => ("forgotten by the edge", n <= 200),
            };
            assert!(is_true, "seed {seed}, command {n} is {word}");
            seen.insert(word);
        }
        for unit in 0..20 {
            assert!(world.board.executed.iter().filter(|run| run.unit == unit.to_string()).map(number).is_sorted());
        }
    }
    assert_eq!(seen.len(), 4, "{seen:?}");
}

#[test]
fn command_that_was_held_back_on_the_link_expires_at_the_node() {
    let mut world = connected(|_| ());
    world.down.delay_ms = 3000..=3000;
    let job = send(&mut world, "{}", SECOND * 2);
    world.run(SECOND * 10);
    assert_eq!((outcome(&world, job), world.board.executed.len()), (Some(Outcome::Expired), 0));
}

#[test]
fn node_that_restarts_before_its_result_arrives_is_not_asked_again() {
    let mut world = connected(|_| ());
    world.board.up.loss = 1.0;
    let job = send(&mut world, "{}", MINUTE);
    world.run(SECOND / 10);
    world.restart_node();
    world.board.up.loss = 0.0;
    world.run(SECOND * 10);
    assert!(matches!(outcome(&world, job), Some(Outcome::Unknown(_))) && world.board.executed.len() == 1);
}

#[test]
fn long_command_is_asked_about_until_it_ends() {
    let mut world = connected(|_| ());
    world.board.outcome = node::Outcome::Started;
    let job = send(&mut world, "{}", SECOND);
    world.run(SECOND * 10);
    assert_eq!(outcome(&world, job), None);
    world.board.lanes.get_mut("").unwrap().finish(2, Err(17));
    world.run(MINUTE);
    assert_eq!(
        (outcome(&world, job), world.board.executed.len()),
        (Some(Outcome::Failed("the device's code is 17".into())), 1)
    );
}

#[test]
fn commands_wait_for_an_absent_node_up_to_a_limit() {
    let mut world = lossy(1.0, 1);
    world.command(&units(500), "set_power", "{}", MINUTE * 5);
    world.run(MINUTE * 2);
    let one_too_many = send(&mut world, "{}", MINUTE * 5);
    world.run(SECOND);
    (world.board.up.loss, world.down.loss) = (0.0, 0.0);
    world.run(MINUTE * 2);
    assert!(matches!(outcome(&world, one_too_many), Some(Outcome::Failed(_))));
    assert_eq!((world.board.executed.len(), world.outcomes.len()), (500, 501));
}

#[test]
fn nothing_is_sent_to_a_sleeping_node_until_it_wakes() {
    let mut world = connected(|_| ());
    world.node.sleep(&mut world.board);
    let (asleep, now) = (world.board.up.pop(MINUTE).unwrap(), world.now());
    world.hub.handle_datagram(0, &asleep, now);
    // It wakes as the world runs on, and the edge does not hear that yet.
    world.board.up.loss = 1.0;
    send(&mut world, "{}", MINUTE);
    world.run(SECOND * 2);
    assert!(frames(&world.down.log, Kind::Command).is_empty());
    world.board.up.loss = 0.0;
    world.run(SECOND * 10);
    assert_eq!(world.board.executed.len(), 1);
}

#[test]
fn group_shares_one_message_unless_the_mode_is_plain() {
    for (plain, messages) in [(false, 1), (true, 100)] {
        let (hub, node) = settings();
        let mut world = <World>::new(Settings { plain, ..hub }, node, 0.0, 10..=10, 1);
        (world.down.bits_per_second, world.board.up.bits_per_second) = (1e7, 1e7);
        world.run(SECOND);
        world.command(&units(100), "set_power", r#"{"limit_kw":1}"#, MINUTE);
        world.run(SECOND);
        assert_eq!((frames(&world.down.log, Kind::Command).len(), world.board.executed.len()), (messages, 100));
    }
}

#[test]
fn group_that_outgrows_the_nodes_room_goes_in_several_fragmented_messages() {
    let (mut world, devices) = (roomy(0.0, 1), (0..150).map(|unit| format!("{NAME}/{unit:040}")).collect::<Vec<_>>());
    (world.down.bits_per_second, world.down.delay_ms) = (1e7, 10..=10);
    world.command(&devices, "set_power", "{}", MINUTE);
    world.run(MINUTE);
    let heads = frames(&world.down.log, Kind::Command).into_iter().map(|frame| frame.0);
    assert_eq!(
        heads.filter(|head| head.retries == 0 && head.index == 0).map(|head| head.total).collect::<Vec<_>>(),
        [4, 3]
    );
    assert_eq!((world.board.executed.len(), world.node.counts().reassembly_failures), (150, 0));
}

#[test]
fn argument_goes_exactly_or_the_command_fails_and_says_why() {
    let mut world = connected(|_| ());
    for (json, digits) in [
        ("-0.050", (-5, 2)),
        ("1.5e3", (1500, 0)),
        ("25E-9", (25, 9)),
        ("9007199254740993", (9_007_199_254_740_993, 0)),
    ] {
        send(&mut world, &format!(r#"{{"limit_kw":{json}}}"#), MINUTE);
        world.run(SECOND);
        assert_eq!(world.board.executed.pop().unwrap().arguments, [(3, Some(digits))]);
    }
    let long = format!(r#"{{"ramp_s":"{}"}}"#, "x".repeat(5000));
    for (arguments, why) in [
        (r#"{"limit_kw":1e-10}"#, "9 decimal places"),
        (r#"{"limit_kw":1e19}"#, "18 digits"),
        (r#"{"limit_kw":[1]}"#, "must be text"),
        (r#"{"other":1}"#, "not among the words"),
        (&long, "longer than the 512 bytes"),
    ] {
        let job = send(&mut world, arguments, MINUTE);
        world.run(SECOND);
        assert!(matches!(outcome(&world, job), Some(Outcome::Failed(said)) if said.contains(why)), "{why}");
    }
    assert!(world.board.executed.is_empty());
}
