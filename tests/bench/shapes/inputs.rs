//! The shapes of input. Each ends about now, and has a device named wt-00.

use std::time::Duration;

use bytes::Bytes;
use gapless_model::Timestamp;
use gapless_tests::Load;
use itertools::Itertools;

use crate::filled::messages;

const DAY: Duration = Duration::from_secs(86_400);
const TEN_MINUTES: Duration = Duration::from_secs(600);
const TWENTY_HERTZ: Duration = Duration::from_millis(50);
const WINDOW: u16 = 8192;

type Messages = Vec<(String, Bytes)>;

pub(super) struct Shape {
    pub(super) name: &'static str,
    pub(super) about: &'static str,
    /// It has this many times fewer readings than a run usually has.
    pub(super) fewer: usize,
    /// How many messages its client leaves unacknowledged.
    pub(super) window: u16,
    pub(super) messages: fn(usize) -> Messages,
}

const USUAL: Shape = Shape { name: "", about: "", fewer: 1, window: WINDOW, messages: farm };

pub(super) const SHAPES: [Shape; 7] = [
    Shape {
        name: "kilohertz",
        about: "One device at 1 kHz",
        messages: |count| until_now(1, count, Duration::from_millis(1)),
        ..USUAL
    },
    Shape { name: "one-value", about: "Readings of one value", messages: |count| of_width(1, count), ..USUAL },
    Shape { name: "wide", about: "Readings of 500 values", fewer: 50, messages: |count| of_width(500, count), ..USUAL },
    Shape { name: "duplicates", about: "Half of them duplicates", messages: half_duplicates, ..USUAL },
    Shape { name: "shuffled", about: "A year's backlog in random order", messages: shuffled_year, ..USUAL },
    Shape { name: "five-years", about: "Every ten minutes, for up to five years", messages: five_years, ..USUAL },
    Shape { name: "lockstep", about: "A client that waits for each PUBACK", fewer: 500, window: 1, ..USUAL },
];

fn until_now(devices: usize, readings: usize, step: Duration) -> Messages {
    let start = Timestamp::now().minus(step * readings.div_ceil(devices) as u32).floor(step);
    messages(Load { devices, readings }, start, step).collect()
}

fn farm(count: usize) -> Messages {
    until_now(50, count, TWENTY_HERTZ)
}

fn of_width(values: usize, readings: usize) -> Messages {
    let (load, mut random) = (Load { devices: 50, readings }, fastrand::Rng::with_seed(1));
    let start = Timestamp::now().minus(TWENTY_HERTZ * (readings / load.devices) as u32).floor(TWENTY_HERTZ);
    let message = |index: usize| {
        let time = start.plus(TWENTY_HERTZ * (index / load.devices) as u32);
        let mut values = (0..values).map(|tag| format!(r#""tag_{tag}":{}"#, f64::from(random.u32(..99_999)) / 100.0));
        let payload = format!(r#"{{"collected_at":"{time}","values":{{{}}}}}"#, values.join(","));
        (format!("gapless/readings/{}", load.device(index)), payload.into())
    };
    (0..readings).map(message).collect()
}

/// Each stretch comes twice, as after a lost acknowledgement.
fn half_duplicates(count: usize) -> Messages {
    farm(count / 2).chunks(5000).flat_map(|stretch| [stretch, stretch].concat()).collect()
}

fn shuffled_year(count: usize) -> Messages {
    let devices = count.div_ceil(365 * 144);
    let mut messages = until_now(devices, count, 365 * DAY / (count / devices) as u32);
    fastrand::Rng::with_seed(1).shuffle(&mut messages);
    messages
}

fn five_years(count: usize) -> Messages {
    until_now(count.div_ceil(5 * 365 * 144), count, TEN_MINUTES)
}
