//! Runs a dispatcher for the shards that this process holds.
//! - A step is in the store before the message that it speaks of leaves, so a restart forgets nothing.
//! - Entries are applied in the log's order, with none left out, whether a nudge or a read brings them.
//! - After any pause the log is read before anything is sent, so a process that wakes late knows what was cancelled.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_commands::{CommandId, Dispatcher, Entry, Outgoing, Settings, State};
use gapless_model::{DeviceId, Downlink, Downward, Timestamp};
use gapless_service::{logs::Throttle, retry};
use gapless_store::{CommandLog, DEAD_COMMANDS, StoreError};
use gapless_wire::topic::{self, Channel};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::{
    Inbox, log,
    signals::{Nudge, OLD, shard},
};

const READ_EVERY: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_secs(2);
/// No more signals are taken in, or messages sent, between two writes.
const STEPS_A_TURN: usize = 2000;
/// Each of these costs the store two requests, and an urgent command must not wait behind thousands.
const SOLE_ATTEMPTS_A_TURN: usize = 64;
/// A message that was held up for longer is dropped, since another dispatcher may have taken over and cancelled it.
const LEAVES_WITHIN: Duration = Duration::from_secs(5);
const REQUESTS_AT_ONCE: usize = 32;

/// A dispatcher and its surroundings.
pub struct Service {
    /// The log.
    pub store: Arc<dyn CommandLog>,
    /// Its keys and limits.
    pub settings: Settings,
    /// The way to peers.
    pub downlink: Arc<dyn Downlink>,
}

/// One set of shards, for as long as it is held.
struct Tenure<'a> {
    service: &'a Service,
    shards: BTreeSet<u16>,
    dispatcher: Dispatcher,
    claimant: i64,
    /// Through which each peer was last heard.
    bridges: BTreeMap<DeviceId, String>,
    /// The stamp of the last entry that was applied.
    cursor: Timestamp,
    read_at: Timestamp,
    tidied_at: Timestamp,
    newly_dead: Option<CommandId>,
    /// Signals that came after the shards had changed, for the next tenure.
    early: Vec<Downward>,
}

impl Service {
    /// Runs until `stop`. When the shards change it starts afresh from the store.
    pub async fn run(self, mut inbox: Inbox, mut held: watch::Receiver<BTreeSet<u16>>, stop: CancellationToken) {
        let mut early = vec![];
        while !stop.is_cancelled() {
            let shards = held.borrow_and_update().clone();
            let loading = retry::forever("commands", || Tenure::load(&self, shards.clone()));
            let Some(mut tenure) = stop.run_until_cancelled(loading).await else { return };
            early.iter().for_each(|signal| tenure.handle_signal(signal));
            loop {
                let pause = tenure.turn(&mut inbox, &held).await;
                tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Ok(()) = held.changed() => break,
                Some((signal, _)) = inbox.0.recv() => tenure.receive(signal, &held), () = tokio::time::sleep(pause) => {} }
            }
            early = tenure.early;
        }
    }
}

impl<'a> Tenure<'a> {
    async fn load(service: &'a Service, shards: BTreeSet<u16>) -> Result<Self, StoreError> {
        let (dispatcher, claimant, now) =
            (Dispatcher::new(service.settings.clone()), fastrand::i64(..), Timestamp::now());
        let [cursor, read_at, tidied_at] = [Timestamp::MIN; 3];
        let mut tenure = Self {
            service,
            shards,
            dispatcher,
            claimant,
            bridges: BTreeMap::new(),
            cursor,
            read_at,
            tidied_at,
            newly_dead: None,
            early: vec![],
        };
        let newest = log::newest(&*service.store, now).await?;
        tenure.read(now).await?;
        tenure.cursor = tenure.cursor.max(newest);
        Ok(tenure)
    }

    /// Applies the entries after the cursor that are open after this time.
    async fn read(&mut self, open_after: Timestamp) -> Result<(), StoreError> {
        let (store, now) = (&*self.service.store, Timestamp::now());
        let recent = log::recent(now);
        let stamps = recent.start.max(Timestamp(self.cursor.0 + 1))..recent.end;
        let (entries, plain) = tokio::try_join!(store.entries(stamps, open_after), store.plain_mode())?;
        let with_steps = stream::iter(entries).map(|logged| async move {
            let entry = Entry::decode(&logged.entry)?;
            let steps = if let Entry::Issue(order) = &entry { log::steps(store, order.id).await? } else { vec![] };
            Ok::<_, StoreError>((entry, logged.stamp, steps))
        });
        let mut with_steps = with_steps.buffered(REQUESTS_AT_ONCE).boxed();
        while let Some((entry, stamp, steps)) = with_steps.try_next().await? {
            self.apply(entry, stamp, &steps);
        }
        (self.dispatcher.scheduler.plain, self.read_at) = (plain, now);
        Ok(())
    }

    fn apply(&mut self, entry: Entry, stamp: Timestamp, steps: &[gapless_commands::Step]) {
        self.dispatcher.handle_entry(entry, stamp, steps, |peer| self.shards.contains(&shard(peer)));
        self.cursor = stamp;
    }

    fn receive(&mut self, signal: Downward, held: &watch::Receiver<BTreeSet<u16>>) {
        if held.has_changed().unwrap_or(false) { self.early.push(signal) } else { self.handle_signal(&signal) }
    }

    fn handle_signal(&mut self, Downward { topic, payload }: &Downward) {
        static REFUSALS: Throttle = Throttle::new();
        let (topic, bridge) = topic::split_via(topic);
        if let Some((peer, _)) = topic.strip_prefix(OLD).and_then(topic::parse) {
            self.dispatcher.handle_old_reply(&peer, payload, Timestamp::now());
        } else if let Some((peer, _)) = topic::parse(topic).filter(|(peer, _)| self.shards.contains(&shard(peer))) {
            match self.dispatcher.handle_reply(&peer, payload, Timestamp::now()) {
                Ok(()) => self.bridges.extend(bridge.map(|bridge| (peer, bridge.into()))),
                Err(refusal) if REFUSALS.allows() => warn!(%peer, cause = refusal.cause, "ignoring a reply"),
                Err(_) => {}
            }
        } else if let Some(nudge) = Nudge::read(payload, &self.service.settings.key).filter(|n| n.stamp > self.cursor) {
            match Entry::decode(&nudge.entry) {
                Ok(entry) if nudge.previous == self.cursor => self.apply(entry, nudge.stamp, &[]),
                _ => self.read_at = Timestamp::MIN,
            }
        }
    }

    /// Does all that can be done now, and says how long there is until the next thing.
    async fn turn(&mut self, inbox: &mut Inbox, held: &watch::Receiver<BTreeSet<u16>>) -> Duration {
        for (signal, _) in std::iter::from_fn(|| inbox.0.try_recv().ok()).take(STEPS_A_TURN) {
            self.receive(signal, held);
        }
        self.settle_doubts().await;
        let mut pauses = retry::Pauses::default();
        while !(self.read_at..self.read_at.plus(READ_EVERY)).contains(&Timestamp::now()) {
            match self.read(Timestamp::MIN).await {
                Ok(()) => {
                    gapless_service::health::works("commands");
                    break;
                }
                Err(error) => gapless_service::health::fails("commands", error),
            }
            pauses.wait(Duration::ZERO).await;
        }
        let now = Timestamp::now();
        let (mut outgoing, mut sole_attempts) = (vec![], 0);
        while outgoing.len() < STEPS_A_TURN
            && sole_attempts < SOLE_ATTEMPTS_A_TURN
            && let Some(message) = self.dispatcher.poll_transmit(now)
        {
            sole_attempts += usize::from(message.sole_attempt.is_some());
            outgoing.push(Outgoing { leaves_by: message.leaves_by.min(now.plus(LEAVES_WITHIN)), ..message });
        }
        let steps = self.dispatcher.scheduler.take_steps();
        self.newly_dead =
            steps.iter().find(|(_, step)| step.state == State::Dead).map(|(id, _)| *id).or(self.newly_dead);
        let rows = log::pack(steps);
        if !rows.is_empty() {
            retry::forever("commands", || self.service.store.write_steps(rows.clone())).await;
        }
        stream::iter(outgoing).for_each_concurrent(REQUESTS_AT_ONCE, |message| self.send(message, held)).await;
        if !(self.tidied_at..self.tidied_at.plus(TIDY_EVERY)).contains(&now) {
            self.tidy(now).await;
        }
        self.dispatcher.poll_timeout().min(self.read_at.plus(READ_EVERY)).since(Timestamp::now()).min(READ_EVERY)
    }

    async fn settle_doubts(&mut self) {
        let store = &*self.service.store;
        let read = |id| async move { (id, retry::forever("commands", || log::steps(store, id)).await) };
        let mut reads = stream::iter(self.dispatcher.scheduler.take_doubted()).map(read).buffered(REQUESTS_AT_ONCE);
        while let Some((id, steps)) = reads.next().await {
            self.dispatcher.scheduler.handle_steps(id, &steps);
        }
    }

    async fn tidy(&mut self, now: Timestamp) {
        self.dispatcher.tidy(now);
        self.bridges.retain(|peer, _| self.dispatcher.scheduler.peer(peer, now).is_some());
        self.tidied_at = now;
        if let Some(id) = self.newly_dead.take() {
            warn!(%id, "a command is dead: it was sent, and no answer came");
            let entry = format!("{now} A command got no answer; `gapless command status {id} --state dead` says where");
            retry::forever("commands", || self.service.store.write_journal(DEAD_COMMANDS, now, entry.clone())).await;
        }
    }

    /// A sole attempt is made by one dispatcher, and through one bridge, since several may subscribe to one broker.
    async fn send(
        &self,
        Outgoing { peer, payload, leaves_by, sole_attempt }: Outgoing,
        held: &watch::Receiver<BTreeSet<u16>>,
    ) {
        let mut topic = Channel::Command.of(&peer);
        if let Some((id, target)) = sole_attempt {
            if !retry::forever("commands", || self.service.store.claim(id.0, target, self.claimant)).await {
                return;
            }
            topic = topic::via(&topic, self.bridges.get(&peer).map_or("", String::as_str));
        }
        if Timestamp::now() < leaves_by && held.borrow().contains(&shard(&peer)) {
            self.service.downlink.offer(Downward { topic, payload });
        }
    }
}
