//! Random faults from a seed, against the real decoder, spool, sender, bridge, ingest and SQLite store.
//! `SIM_SEED=N` runs one seed again, and `SIM_SEEDS=N` runs more of them.
//!
//! The source is a numbered file that resumes from its saved position, so the model is plain: each line that was
//! collected is stored or quarantined exactly once, unless the policy has owned up to it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::TryStreamExt;
use gapless_consumer::{Ingest, Memory};
use gapless_decode::{Decoded, Decoder};
use gapless_edge::Policy;
use gapless_model::{Arrival, Digest, Downlink, Downward, Message, Reading, TimeSource, Timestamp};
use gapless_store::{Quarantine, Reads, StoreSettings, Trust, Writes, sqlite::SqliteStore};
use gapless_wire::{Heartbeat, Loss, LossKind, topic::Channel};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::support::*;

const STEPS: usize = 120;
const DEVICES: u64 = 4;

#[derive(Default)]
struct Outbox(Mutex<Vec<Vec<u8>>>);

impl Downlink for Outbox {
    fn offer(&self, message: Downward) {
        self.0.lock().push(message.payload);
    }
}

struct RealCentre {
    runtime: Runtime,
    decoder: Decoder,
    store: Arc<SqliteStore>,
    outbox: Arc<Outbox>,
    ingest: Option<Ingest>,
    losses: BTreeMap<(i64, u64), Loss>,
    _directory: tempfile::TempDir,
}

impl RealCentre {
    fn new() -> Self {
        let directory = tempfile::tempdir().expect("scratch space");
        Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime"),
            decoder: Decoder::new(&[], None).expect("no mappings"),
            store: Arc::new(SqliteStore::create(directory.path(), &StoreSettings::default()).expect("a store")),
            outbox: Arc::default(),
            ingest: None,
            losses: BTreeMap::new(),
            _directory: directory,
        }
    }

    fn rows(&self) -> Vec<Reading> {
        let scan =
            |device| self.store.scan(&name(&format!("wt-{device}")), Timestamp::MIN..Timestamp::MAX).try_concat();
        (0..DEVICES).flat_map(|device| self.runtime.block_on(scan(device)).expect("rows")).collect()
    }

    fn quarantined(&self) -> usize {
        let items = self.store.quarantined(Digest([0; 16]), Digest([255; 16])).try_concat();
        self.runtime.block_on(items).expect("items").len()
    }
}

impl Centre for RealCentre {
    fn receive(&mut self, channel: Channel, payload: &[u8], now: Timestamp) -> Vec<Vec<u8>> {
        if channel == Channel::Heartbeat {
            let heartbeat = Heartbeat::decode(payload).expect("a heartbeat");
            assert!(heartbeat.counts.balance(), "{:?}", heartbeat.counts);
            self.losses.extend(heartbeat.losses.iter().map(|loss| ((loss.epoch, loss.id), loss.clone())));
            return heartbeat.clock_reply(now).map_or(vec![], |reply| reply.encode());
        }
        self.runtime.block_on(async {
            if self.ingest.is_none() {
                let progress = self.store.progress("simulation").await.expect("progress");
                let ingest =
                    Ingest::new(self.store.clone(), Memory::new(Default::default()).expect("memory"), &progress);
                self.ingest = Some(ingest.with_downlink(self.outbox.clone()));
            }
            let ingest = self.ingest.as_mut().expect("it is started");
            ingest
                .write(gapless_bridge::unpack(&self.decoder, &name(GATEWAY), None, payload, now), Trust::Memory, now)
                .await;
            if ingest.keys_are_due(now) {
                ingest.write_keys(now).await;
                ingest.write_progress("simulation", "simulation", 0, 0).await;
            }
        });
        std::mem::take(&mut self.outbox.0.lock())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Timed,
    Timeless,
    /// The gateway cannot decode it.
    Garbage,
    /// The centre refuses it.
    Poison,
}

fn kind_of(index: u64) -> Line {
    match index % 101 {
        7 => Line::Garbage,
        50 => Line::Poison,
        rest if rest % 5 == 0 => Line::Timeless,
        _ => Line::Timed,
    }
}

struct Simulation {
    rig: Rig<RealCentre>,
    decoder: Decoder,
    /// The lines before this were confirmed as durable.
    confirmed: u64,
}

impl Simulation {
    fn position(&self) -> u64 {
        let saved = self.rig.agent.spool.bookmarks().next().and_then(|(_, bytes)| bytes.first_chunk().copied());
        saved.map_or(0, u64::from_le_bytes)
    }

    fn collect(&mut self, count: u64) {
        let (first, mut decoded) = (self.position(), Decoded::default());
        for index in first..first + count {
            let time = if kind_of(index) == Line::Timeless {
                String::new()
            } else {
                format!(r#""collected_at":"{}","#, time_of(index))
            };
            let padding = (0..12).map(|_| format!("{:016x}", self.rig.random.u64(..))).collect::<String>();
            let line = format!(
                r#"{{"device":"wt-{}",{time}"values":{{"index":{index},"padding":"{padding}"}}}}"#,
                index % DEVICES
            );
            let payload = &line.as_bytes()[usize::from(kind_of(index) == Line::Garbage)..];
            let arrival = Arrival { at: self.rig.now().wall, nonce: self.rig.random.i64(..) };
            let message = Message { topic: "gapless/readings", payload, arrival, redelivered: false, retained: false };
            self.decoder.decode(&message, &mut decoded);
            if let Some(reading) = decoded.batch.readings.last_mut().filter(|_| kind_of(index) == Line::Poison) {
                *reading = reading.moved(reading.device().clone(), Timestamp(index as i64)).expect("a reading");
            }
        }
        if self.rig.append(decoded.batch, Some(("file".into(), (first + count).to_le_bytes().into()))).is_ok() {
            self.confirmed = first + count;
        }
    }

    fn step(&mut self) {
        let mut random = self.rig.random.fork();
        let rig = &mut self.rig;
        match random.u8(..100) {
            0..45 => self.collect([1, 5, 40, 400][random.usize(..4)]),
            45..65 => rig.run(Duration::from_millis([10, 60, 900, 7000][random.usize(..4)])),
            65..73 => rig.link(random.u8(..3) > 0),
            73..77 => rig.restart(),
            77..86 => {
                rig.disk.state().steps_left = Some(random.u32(..7));
                self.collect(random.u64(1..300));
                self.rig.run(Duration::from_millis(random.u64(..2) * 6000));
                self.rig.power_cut(seconds(random.u64(..600)));
                self.rig.link(random.bool());
            }
            86..89 => rig.centre.ingest = None,
            89..91 => rig.disk.state().failing_syncs = random.u32(1..3),
            91..94 => {
                let mut disk = rig.disk.state();
                disk.bytes_max = disk.bytes_max.is_none().then(|| disk.bytes() + random.usize(..20_000));
            }
            94..96 => rig.clock_error_nanos = [0, 0, -rig.time.0, 7_200_000_000_000][random.usize(..4)],
            96 => drop(rig.agent.spool.retry_dead()),
            _ => {
                let mut loss = || [0.0, 0.08, 0.5, 1.0][random.usize(..4)];
                rig.weather =
                    Weather { loss_up: loss(), loss_down: loss(), repeats: 0.1, jitter_ms: 300, ..Weather::default() };
            }
        }
        assert!(self.position() >= self.confirmed, "a confirmed commit is gone");
        assert_eq!(self.rig.agent.spool.check(), Ok(()));
    }

    fn settle_and_compare(&mut self) {
        let (lines, rig) = (self.position(), &mut self.rig);
        rig.disk.state().bytes_max = None;
        rig.weather = Weather::default();
        rig.drain();
        rig.run(seconds(40));
        let (counts, rows) = (rig.counts(), rig.centre.rows());
        assert_eq!((counts.collected, counts.lost), (lines, 0));
        assert!(rig.disk.state().peak_bytes as u64 <= rig.limits.size_max.0);

        let stored: BTreeMap<_, _> = rows.iter().map(|row| (index_of(row), row)).collect();
        assert_eq!(stored.len(), rows.len(), "a line is stored twice");
        for (index, row) in &stored {
            match kind_of(*index) {
                Line::Timed => assert_eq!((row.collected_at(), row.time_source), (time_of(*index), TimeSource::Source)),
                Line::Timeless => {
                    assert!((T0.minus(seconds(86_400))..rig.time.plus(seconds(7200))).contains(&row.collected_at()))
                }
                Line::Garbage | Line::Poison => panic!("line {index} should have been refused"),
            }
        }
        let losses = &rig.centre.losses;
        assert_eq!(losses.values().map(|loss| loss.count).sum::<u64>(), counts.dropped);
        for index in (0..lines).filter(|index| kind_of(*index) == Line::Timed && !stored.contains_key(index)) {
            let device = Some(name(&format!("wt-{}", index % DEVICES)));
            let names = |loss: &Loss| loss.device == device && (loss.from..=loss.to).contains(&time_of(index));
            assert!(losses.values().any(names), "line {index} is missing, and no loss names it");
        }
        let (arrived, dropped) = ((rows.len() + rig.centre.quarantined()) as u64, counts.dropped);
        if losses.values().any(|loss| loss.kind == LossKind::Dropped) {
            // What was dropped while its receipt was on the way has arrived all the same.
            assert!((lines - dropped..=lines).contains(&arrived) && rig.limits.when_full == Policy::DropOldest);
        } else {
            assert_eq!((arrived + dropped, counts.acknowledged), (lines, rows.len() as u64));
            assert!(dropped == 0 || rig.limits.when_full == Policy::Thin);
        }
    }
}

/// Gives all that the agent sent, as a trace of the run.
fn simulate(seed: u64) -> Vec<(Timestamp, Channel, usize)> {
    println!("SIM_SEED={seed}");
    let policy = [Policy::Refuse, Policy::Refuse, Policy::DropOldest, Policy::Thin][seed as usize % 4];
    let rig = Rig::on(SimDisk::default(), limits(256, policy), RealCentre::new(), seed);
    let mut simulation = Simulation { rig, decoder: Decoder::new(&[], None).expect("no mappings"), confirmed: 0 };
    (0..STEPS).for_each(|_| simulation.step());
    simulation.settle_and_compare();
    println!("{:?}", simulation.rig.counts());
    simulation.rig.sent
}

#[test]
fn whatever_fails_each_line_is_stored_once_or_accounted_for() {
    let number = |variable| std::env::var(variable).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("SIM_SEED");
    let count = number("SIM_SEEDS").unwrap_or(if first.is_some() { 1 } else { 12 });
    (0..count).for_each(|step| drop(simulate(first.unwrap_or(0) + step)));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(99), simulate(99));
}
