//! A hub and a real node, on a virtual clock.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod commands;
mod readings;
mod trust;
mod vectors;

use std::time::Duration;

use gapless_frames::{Found, Head, Kind, node, scan_datagram, tlv::Value};
use gapless_hub::{Settings, node_key, simulation::World};

const KEY: &str = "0123456789abcdef0123456789abcdef";
const NAME: &str = "pump-7";
const WORDS: &[&str] = &["rpm", "total", "set_power", "limit_kw", "ramp_s"];
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

fn settings() -> (Settings, node::Settings<'static>) {
    let key = KEY.parse().unwrap();
    let node = node::Settings::new(NAME, node_key(&key, NAME), WORDS);
    (Settings { key: Some(key), ..Settings::default() }, node)
}

/// In session, on a link that loses nothing.
fn connected(change: impl FnOnce(&mut node::Settings<'static>)) -> World {
    let (hub, mut node) = settings();
    change(&mut node);
    let mut world = World::new(hub, node, 0.0, 10..=10, 1);
    world.run(SECOND);
    assert!(world.node.is_connected());
    world
}

fn lossy(loss: f64, seed: u64) -> World {
    let (hub, node) = settings();
    World::new(hub, node, loss, 100..=200, seed)
}

/// As `lossy`, with a node that has room for messages of several frames.
fn roomy(loss: f64, seed: u64) -> World<16, 4096> {
    let (hub, node) = settings();
    World::new(hub, node, loss, 100..=200, seed)
}

fn record<const S: usize, const B: usize>(
    world: &mut World<S, B>,
    status: &node::Status<'_>,
) -> Result<(), node::Error> {
    world.node.record(status, node::Host::uptime_ms(&world.board))
}

fn record_total(world: &mut World, total: i64) -> Result<(), node::Error> {
    record(world, &node::Status::new(&[(1, Value::Number(total, 0))]))
}

/// The frames of this type in a log, each with its bytes.
fn frames(log: &[Vec<u8>], kind: Kind) -> Vec<(Head, Vec<u8>)> {
    let mut frames = vec![];
    for bytes in log {
        scan_datagram(bytes, |found| match found {
            Found::Frame(frame) if frame.head.kind == kind => frames.push((frame.head, bytes.clone())),
            _ => {}
        });
    }
    frames
}
