//! The whole pipeline in one thread, on a simulated network, clock and disk. `docs/simulation.md` is its manual.
//! `SIM_SEEDS=N` runs that many seeds, and `SIM_SEED=N` runs one again and prints what happens in it.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[expect(dead_code, reason = "the spool's tests use the rest")]
#[path = "../../edge/tests/agent/support/disk.rs"]
mod disk;
mod faults;
mod journal;
mod model;
mod parts;
mod plant;
mod run;
mod storm;
mod system;
mod verdict;
mod world;

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use parking_lot::Mutex;

use crate::{faults::Fault, journal::Event, run::simulate};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SEEDS: u64 = 300;
/// No seed is begun once this many have failed.
const FAILURES_MAX: usize = 5;
const PROGRESS_EVERY: u64 = 5000;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn whatever_fails_the_promises_hold() {
    let (first, count) = (variable("SIM_SEED"), variable("SIM_SEEDS"));
    let count = count.unwrap_or(if first.is_some() { 1 } else { SEEDS });
    let (first, started, taken) = (first.unwrap_or(0), Instant::now(), AtomicU64::new(0));
    let (failed, reached) = (Mutex::new(vec![]), Mutex::new(BTreeMap::<String, u64>::new()));
    let work = || {
        while failed.lock().len() < FAILURES_MAX
            && let Some(step) = Some(taken.fetch_add(1, Relaxed)).filter(|step| *step < count)
        {
            let journal = simulate(first + step, count == 1);
            journal.reached().for_each(|name| *reached.lock().entry(name).or_default() += 1);
            if let Some(failure) = journal.failure {
                println!("SIM_SEED={} {failure}", first + step);
                failed.lock().push(first + step);
            }
            if (step + 1) % PROGRESS_EVERY == 0 {
                println!("{} seeds run", step + 1);
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));

    let (failed, reached) = (failed.into_inner(), reached.into_inner());
    assert!(failed.is_empty(), "the seeds {failed:?} fail; SIM_SEED=N runs one again and prints what happens");
    println!("{count} seeds passed in {:.1?}. The number of them that had each fault or event:", started.elapsed());
    for name in Fault::ALL.iter().map(Fault::to_string).chain(Event::ALL.iter().map(Event::to_string)) {
        println!("{:>8} {name}", reached.get(&name).unwrap_or(&0));
        assert!(count < SEEDS || reached.contains_key(&name), "no seed had {name}, so the simulation does not test it");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let digest = |seed| simulate(seed, false).digest();
    let first: Vec<_> = (0..10).map(digest).collect();
    // Another thread has other hash keys, and another order gives each seed another past.
    let again = std::thread::spawn(move || (0..10).rev().map(digest).collect::<Vec<_>>()).join().unwrap();
    assert!(first.iter().eq(again.iter().rev()), "{first:x?} came again as {again:x?}");
    assert!(first.windows(2).all(|pair| pair[0] != pair[1]));
}
