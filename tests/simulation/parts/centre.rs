//! The centre's programs: bridges, consumers, dispatchers and the console.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use gapless_audit::reconcile::Reconciler;
use gapless_bridge::{Gateways, Onward, Reception, access::Gate};
use gapless_commands::{Key, Settings, scheduler::Limits};
use gapless_consumer::{DedupSettings, Memory, Worker};
use gapless_decode::Decoder;
use gapless_dispatcher::{Desk, SHARDS, Service, as_old_news, shard_of};
use gapless_model::{Downlink, Downward};
use gapless_service::retry;
use parking_lot::Mutex;
use tokio::{sync::watch, task::AbortHandle, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    faults::{Fault, any},
    journal::{self, Event},
    model::Model,
    plant::{METER, name},
    world::{
        database::Database,
        group::Group,
        kafka::{Assignment, Kafka, PARTITIONS},
        network::Network,
        process::Process,
        signals::Topic,
    },
};

/// How long a revoked partition's work may go on, as in `lib/kafka`.
const HANDOVER: Duration = Duration::from_secs(5);

pub(crate) fn key() -> Key {
    "the centre's key, which is long enough".parse().unwrap()
}

/// The servers that the programs share.
pub(crate) struct Centre {
    pub(crate) network: Arc<Network>,
    pub(crate) kafka: Arc<Kafka>,
    pub(crate) database: Arc<Database>,
    pub(crate) consumers: Arc<Group>,
    pub(crate) dispatchers: Arc<Group>,
    pub(crate) decoder: Arc<Decoder>,
    downlink: Arc<Topic>,
    signals: Arc<Topic>,
    console: Mutex<Option<Console>>,
}

/// A console that has started.
#[derive(Clone)]
pub(crate) struct Console {
    pub(crate) process: Process,
    pub(crate) desk: Arc<Desk>,
    pub(crate) reconciler: Arc<Reconciler>,
}

struct Held {
    task: AbortHandle,
    revoked: CancellationToken,
    revoked_at: Option<Instant>,
}

impl Centre {
    pub(crate) fn new(model: &Arc<Model>) -> Arc<Self> {
        let kafka = Kafka::new(model.clone());
        let outage = || kafka.outage.clone();
        Arc::new(Self {
            network: Arc::default(),
            database: Database::new(model.clone()),
            consumers: Group::new(PARTITIONS.len() as u16, outage()),
            dispatchers: Group::new(SHARDS, outage()),
            decoder: Arc::new(Decoder::new(&[], None).unwrap()),
            downlink: Arc::new(Topic::new(outage())),
            signals: Arc::new(Topic::new(outage())),
            console: Mutex::default(),
            kafka,
        })
    }

    pub(crate) fn console(&self) -> Option<Console> {
        self.console.lock().clone().filter(|console| !console.process.is_dead())
    }

    pub(crate) async fn run_bridge(self: Arc<Self>, process: Process) {
        let mut gateways = Gateways::default();
        gateways.answers = Some(self.downlink.clone());
        gateways.replies = Some(self.signals.clone());
        let switchboard = gateways.switchboard.clone();
        process.spawn(self.downlink.follow(move |message| switchboard.offer(message)));
        let onward =
            Onward { decoder: self.decoder.clone(), sink: self.kafka.producer(&process), gateways: Some(gateways) };
        // A gate with no credentials is for loopback only. Nothing binds the address.
        let gate = Gate::new(&Default::default(), None, ([127, 0, 0, 1], 0).into()).unwrap();
        let reception = Arc::new(Reception::new(gate, onward, CancellationToken::new()));
        let mut streams = self.network.listen();
        while let Some(stream) = streams.recv().await {
            let reception = reception.clone();
            process.spawn(async move { drop(reception.serve_stream(stream).await) });
        }
    }

    pub(crate) async fn run_consumer(self: Arc<Self>, process: Process) {
        let (member, memory, store) = (self.consumers.join(), dedup_memory(), self.database.client(&process));
        let mut held = BTreeMap::<u16, Held>::new();
        loop {
            held.retain(|_, held| !held.task.is_finished());
            let granted = member.poll(&held.keys().copied().collect());
            for (place, held) in held.iter_mut().filter(|(place, _)| !granted.contains(place)) {
                held.revoked.cancel();
                held.revoked_at.get_or_insert_with(Instant::now);
                if held.revoked_at.is_some_and(|at| at.elapsed() >= HANDOVER) {
                    journal::note(Event::HandoverAbandoned, place);
                    held.task.abort();
                }
            }
            for place in granted {
                held.entry(place).or_insert_with(|| {
                    let (kafka, member, revoked) = (self.kafka.clone(), member.clone(), CancellationToken::new());
                    let partition = Assignment { kafka, place: place.into(), member, revoked: revoked.clone() };
                    let (store, memory, downlink) = (store.clone(), memory.clone(), self.downlink.clone());
                    let worker = Worker { partition, group: "gapless".into(), store, memory, downlink };
                    Held { task: process.spawn(worker.run()), revoked, revoked_at: None }
                });
            }
            member.rest().await;
        }
    }

    pub(crate) async fn run_dispatcher(self: Arc<Self>, process: Process) {
        let ((signals, inbox), (shards, held)) = (gapless_dispatcher::inbox(), watch::channel(BTreeSet::new()));
        let settings = Settings { key: key(), unsigned: [name(METER)].into(), limits: Limits::default() };
        let service = Service { store: self.database.client(&process), settings, downlink: self.downlink.clone() };
        process.spawn(service.run(inbox, held.clone(), CancellationToken::new()));
        let is_for = |shards: &BTreeSet<u16>, signal: &Downward| shard_of(signal).is_some_and(|s| shards.contains(&s));
        let onward = signals.clone();
        process.spawn(self.signals.follow(move |signal| {
            if is_for(&held.borrow(), &signal) {
                onward.offer(signal);
            }
        }));
        let member = self.dispatchers.join();
        loop {
            let before = shards.borrow().clone();
            let granted = member.poll(&before);
            if granted != before {
                let gained = &granted - &before;
                shards.send_replace(granted);
                let old = self.signals.records().into_iter().filter(|signal| is_for(&gained, signal));
                old.filter_map(as_old_news).for_each(|signal| signals.offer(signal));
            }
            member.rest().await;
        }
    }

    pub(crate) async fn run_console(self: Arc<Self>, process: Process) {
        let store = self.database.client(&process);
        let reconciler = Reconciler::new(store.clone(), self.downlink.clone());
        let answers = reconciler.answers();
        process.spawn(self.downlink.follow(move |message| answers.offer(message)));
        let open = || Desk::open(store.clone(), self.signals.clone(), key(), BTreeSet::new());
        let desk = Arc::new(retry::forever("commands", open).await);
        *self.console.lock() = Some(Console { process, desk: desk.clone(), reconciler });
        desk.watch_stages().await;
    }
}

fn dedup_memory() -> Arc<Memory> {
    let (keys, bloom_error_rate) =
        if Fault::TinyBloomFilter.strikes(1) { (any(&[2, 8, 32]), 0.5) } else { (1000, 0.0001) };
    let cache_megabytes = if Fault::NoKeyCache.strikes(1) { 0 } else { 1 };
    let bloom_keys = NonZeroU32::new(keys).unwrap();
    Memory::new(DedupSettings { bloom_keys, bloom_error_rate, cache_megabytes, ..DedupSettings::default() }).unwrap()
}
