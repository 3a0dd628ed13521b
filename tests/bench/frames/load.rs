//! Statuses of many nodes through a hub, from bytes to readings and from there to signed acks. One thread does it all,
//! and makes the nodes' frames too. The spool is taken to answer at once.

use std::time::{Duration, Instant};

use gapless_frames::{
    FRAME_BYTES_MAX, Found, Frame, Head, Key, Kind, ORDER_MARK, scan_datagram,
    tlv::{Item, Items, Value, Writer, integer, tag},
};
use gapless_hub::{Hub, Now, Settings, node_key};
use gapless_model::Timestamp;

/// Makes the benchmark's program run this alone.
pub(crate) const ARGUMENT: &str = "--hub-load";
pub(super) const NODES: usize = 50_000;
pub(super) const KEY: &str = "0123456789abcdef0123456789abcdef";
const RATE: f64 = 300_000.0;
const FRAMES_A_ROUND: usize = 256;

/// The least of a node: it keeps nothing and never sends again.
pub(super) struct Talker {
    key: Key,
    last_id: u64,
}

impl Talker {
    /// `exchange` sends a frame and gives the answer. The first status has the id 3.
    pub(super) fn connect(name: &str, mut exchange: impl FnMut(&[u8]) -> Vec<u8>) -> Self {
        let mut talker = Self { key: node_key(&KEY.parse().expect("a key"), name), last_id: 0 };
        let ack_wait_ms = gapless_frames::node::Settings::new(name, talker.key, &[]).ack_wait_ms;
        let numbers = [(tag::ORDER, ORDER_MARK), (tag::ROOM, 256), (tag::WAIT, ack_wait_ms.into()), (tag::PERIOD, 600)];
        let words = ["rpm", "power_kw", "wind_ms", "temperature"].map(|word| (tag::WORD, Value::Text(word)));
        let hello = [&numbers.map(|(tag, number)| integer(tag, number))[..], &[(tag::NAME, Value::Text(name))], &words];
        let mut out = [0; FRAME_BYTES_MAX];
        let welcome = exchange(talker.write(Kind::Hello, 0, &hello.concat(), &mut out));
        each_frame(&welcome, |frame| talker.key = talker.key.session(1, number(frame, tag::NONCE)).up);
        exchange(talker.write(Kind::Heartbeat, 0, &[integer(tag::MEMORY, 1)], &mut out));
        talker
    }

    /// Four values, which differ with `n`.
    pub(super) fn status<'a>(&mut self, unit: &str, n: usize, time: Timestamp, out: &'a mut [u8]) -> &'a [u8] {
        let value = |word: u8| (word, Value::Number((n as i64 * 7919 + i64::from(word) * 101) % 30_000, 1));
        let items = [(tag::UNIT, Value::Text(unit)), value(0), value(1), value(2), value(3)];
        self.write(Kind::Status, time.millis() as u64, &items[usize::from(unit.is_empty())..], out)
    }

    fn write<'a>(&mut self, kind: Kind, time_ms: u64, items: &[Item<'_>], out: &'a mut [u8]) -> &'a [u8] {
        self.last_id += 1;
        let payload = Writer::<128>::of(items.iter().copied()).expect("it fits");
        Head::new(kind, self.last_id, time_ms).write(payload.bytes(), &self.key, out)
    }
}

pub(super) fn number(frame: Frame<'_>, tag: u8) -> u64 {
    Items::read(frame.payload).ok().and_then(|items| items.integer(tag)).expect("the edge's frame has it") as u64
}

fn each_frame(bytes: &[u8], mut each: impl FnMut(Frame<'_>)) {
    scan_datagram(bytes, |found| {
        if let Found::Frame(frame) = found {
            each(frame);
        }
    });
}

/// Prints the rate flat out, the p99 in ms at the target's rate, and the peak memory in MB.
pub(crate) fn print(frames: usize) -> std::io::Result<()> {
    let (flat_out, _) = offer(frames, f64::INFINITY);
    let (_, p99) = offer(frames, RATE);
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    println!("{:?}", [frames as f64 / flat_out.as_secs_f64(), p99 * 1e3, peak.unwrap_or(f64::NAN) * 1024.0 / 1e6]);
    Ok(())
}

/// How long it took, and the p99 in seconds from when a frame was due to its ack.
fn offer(frames: usize, rate: f64) -> (Duration, f64) {
    let (mut hub, booted) = (Hub::new(Settings { key: KEY.parse().ok(), ..Settings::default() }, 1), Instant::now());
    let now = || Now { uptime: booted.elapsed(), wall: Timestamp::now() };
    let connect = |node: usize| {
        Talker::connect(&format!("turbine-{node}"), |frame| {
            let mut answer = vec![];
            hub.handle_datagram(node, frame, now());
            hub.poll(now(), |_, frame| answer.extend(frame));
            answer
        })
    };
    let mut talkers: Vec<_> = (0..NODES).map(connect).collect();
    let (started, mut out, mut sent) = (Instant::now(), [0; FRAME_BYTES_MAX], 0);
    let mut waits: Vec<f32> = Vec::with_capacity(frames);
    while waits.len() < frames {
        let (at, due) = (now(), (started.elapsed().as_secs_f64() * rate) as usize);
        let end = due.min(frames).min(sent + FRAMES_A_ROUND);
        for n in std::mem::replace(&mut sent, end)..end {
            hub.handle_datagram(n % NODES, talkers[n % NODES].status("", n, at.wall, &mut out), at);
        }
        while let Some(intake) = hub.take_intake() {
            assert!(intake.unreadable.is_empty(), "every status is a reading");
            hub.handle_stored(intake.receipt, true, now());
        }
        let first = waits.len();
        hub.poll(now(), |node, ack| {
            each_frame(ack, |ack| {
                let bits = number(ack, tag::BITS);
                let ids = (0..=bits.ilog2())
                    .filter(|bit| bits >> bit & 1 == 1)
                    .map(|bit| ack.head.id as usize + bit as usize);
                waits.extend(ids.map(|id| (((id - 3) * NODES + node) as f64 / rate) as f32));
            });
        });
        let polled = started.elapsed().as_secs_f32();
        waits[first..].iter_mut().for_each(|due| *due = polled - *due);
    }
    let took = started.elapsed();
    (took, (*waits.select_nth_unstable_by(frames * 99 / 100, f32::total_cmp).1).into())
}
