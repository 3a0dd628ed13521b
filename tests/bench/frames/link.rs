//! Commands of priority L2 for the 1,000 units of a node at the far end of a bad link.

use std::{collections::BTreeMap, fmt, num::NonZeroU32, time::Duration};

use gapless_commands::{Outcome, scheduler::Limits};
use gapless_frames::{Key, node};
use gapless_hub::{
    Settings,
    simulation::{Board, World},
};

pub(super) const DESCRIPTION: &str = "5 % loss and 150 ± 50 ms each way, offered at half of 200 kbit/s";
pub(super) const WORDS: &[&str] = &["set_power", "limit_kw", "ramp_s"];
pub(super) const LOSS: f64 = 0.05;
pub(super) const DELAY_MS: std::ops::RangeInclusive<u64> = 100..=200;
pub(super) const BYTES_PER_SECOND: u32 = 25_000;
pub(super) const LIVES: Duration = Duration::from_secs(300);
/// The mean length of these commands' frames.
const FRAME_BYTES: f64 = 55.0;

pub(super) fn node() -> node::Settings<'static> {
    node::Settings::new("mast", Key::NONE, WORDS)
}

/// The pause before each command, its device and its arguments. Both are drawn at random.
pub(super) fn offers(count: usize, seed: u64) -> impl Iterator<Item = (Duration, String, String)> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(move |n| {
        let pause = -(1.0 - random.f64()).ln() * FRAME_BYTES * 2.0 / f64::from(BYTES_PER_SECOND);
        let (device, arguments) =
            (format!("mast/{}", random.u32(..1000)), format!(r#"{{"limit_kw":{n},"ramp_s":30}}"#));
        (Duration::from_secs_f64(pause), device, arguments)
    })
}

pub(super) struct Figures {
    pub(super) executed_percent: f64,
    pub(super) twice: usize,
    pub(super) mean: f64,
    pub(super) p99: f64,
}

impl Figures {
    /// Each command has its outcome, and the time from its offer until the edge knew that.
    pub(super) fn of(mut ends: Vec<(Outcome, Duration)>, board: &Board) -> Self {
        let mut runs = BTreeMap::new();
        board.executed.iter().for_each(|run| *runs.entry(run.arguments[0]).or_insert(0) += 1);
        let confirmed = ends.iter().filter(|end| matches!(end.0, Outcome::Executed(_))).count();
        ends.sort_by_key(|end| end.1);
        Self {
            executed_percent: 100.0 * confirmed.min(runs.len()) as f64 / ends.len() as f64,
            twice: runs.values().filter(|times| **times > 1).count(),
            mean: ends.iter().map(|end| end.1.as_secs_f64()).sum::<f64>() / ends.len() as f64,
            p99: ends[ends.len() * 99 / 100].1.as_secs_f64(),
        }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { executed_percent, twice, mean, p99 } = self;
        write!(f, "{executed_percent:6.2} % executed, {twice} twice, mean {mean:.2} s, p99 {p99:.2} s")
    }
}

pub(super) fn simulate(count: usize, plain: bool, seed: u64) -> Figures {
    let limits = Limits { bytes_per_second: NonZeroU32::new(BYTES_PER_SECOND).expect("not zero"), ..Limits::default() };
    let mut world = World::<1, 512>::new(Settings { key: None, limits, plain }, node(), LOSS, DELAY_MS, seed);
    while !world.node.is_connected() {
        world.run(Duration::from_secs(1));
    }
    let mut offered = vec![];
    for (pause, device, arguments) in offers(count, seed) {
        world.run(pause);
        offered.push((world.command(&[device], WORDS[0], &arguments, LIVES), world.board.now));
    }
    world.run(LIVES * 3);
    let end = |(id, at): (_, Duration)| (world.outcomes[&(id, 0)].0.clone(), world.outcomes[&(id, 0)].1 - at);
    Figures::of(offered.into_iter().map(end).collect(), &world.board)
}
