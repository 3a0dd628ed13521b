//! Takes commands. It is the log's only writer, which is what puts them in order.
//! - An entry is written whole or not at all, and no later one is begun before it is in the store.
//! - A write goes on when its caller has gone, so an idempotency key is never missed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use gapless_commands::{CommandId, Entry, GRACE, Key, Order, State, group};
use gapless_model::{Digest, Timestamp};
use gapless_service::retry;
use gapless_store::{COMMANDS_KEPT_FOR, CommandLog, Logged, StoreError};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use crate::{
    Record, Request, Signals, Summary,
    log::{self, DAY},
    signals::{Nudge, shard},
    view::HALTED,
};

const PATIENCE: Duration = Duration::from_secs(10);
const STAGES_EVERY: Duration = Duration::from_millis(500);
/// Over all commands that have not expired; and idempotency keys, which last a day longer.
const OPEN_TARGETS_MAX: usize = 2_000_000;
const KEYS_MAX: usize = 1_000_000;

/// Why the desk did not do as asked.
#[derive(Debug, thiserror::Error)]
pub enum DeskError {
    /// The request is at fault.
    #[error("{0}")]
    Refused(String),
    /// No command has the id.
    #[error("there is no command {0}")]
    Missing(CommandId),
    /// It may work later.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Where commands are given and looked up. Run one.
pub struct Desk {
    store: Arc<dyn CommandLog>,
    signals: Signals,
    key: Key,
    system: BTreeSet<String>,
    ledger: Arc<Mutex<Ledger>>,
}

/// What follows from the recent log.
struct Ledger {
    last: Timestamp,
    keys: BTreeMap<Digest, (CommandId, Timestamp)>,
    /// When each command expires, and how many targets it has.
    open: BTreeMap<(Timestamp, CommandId), usize>,
    open_targets: usize,
    /// Commands with stages yet to be released: the stage that is under way, and how many there are.
    staged: BTreeMap<CommandId, (u8, u8)>,
}

impl Desk {
    /// Reads the recent log. `system` names the commands that may be L0.
    pub async fn open(
        store: Arc<dyn CommandLog>,
        signals: Signals,
        key: Key,
        system: BTreeSet<String>,
    ) -> Result<Self, StoreError> {
        let (now, (keys, open, open_targets, staged)) = (Timestamp::now(), Default::default());
        let mut ledger = Ledger { last: log::newest(&*store, now).await?, keys, open, open_targets, staged };
        for logged in store.entries(log::recent(now), now.minus(DAY)).await? {
            ledger.note(&Entry::decode(&logged.entry)?);
        }
        Ok(Self { store, signals, key, system, ledger: Arc::new(Mutex::new(ledger)) })
    }

    /// Gives a command, unless its key has given it already.
    pub async fn send(&self, request: Request) -> Result<Record, DeskError> {
        let mut ledger = self.lock().await?;
        let known = request.key.as_ref().and_then(|key| ledger.keys.get(&key_of(&request.by, key)));
        if let Some(&(id, _)) = known.filter(|(_, until)| Timestamp::now() < *until) {
            drop(ledger);
            let record = self.record(id).await?;
            let other = || {
                DeskError::Refused(format!("the key gave another command, {id}; see its status before sending again"))
            };
            return request.repeats(&record.order).then_some(record).ok_or_else(other);
        }
        let stamp = ledger.next_stamp();
        let order = request.order(CommandId(stamp), &self.system).map_err(DeskError::Refused)?;
        if !ledger.has_room(order.targets.len(), stamp) {
            let limits =
                format!("{OPEN_TARGETS_MAX} devices' commands have yet to expire, or {KEYS_MAX} keys are in use");
            return Err(StoreError::Unavailable(format!("{limits}; try later, and give shorter times to live")).into());
        }
        self.append(ledger, stamp, Entry::Issue(order.clone()), &order).await?;
        info!(id = %order.id, name = order.name, by = order.by, devices = order.targets.len(), "took a command");
        Ok(Record::new(order, vec![], stamp))
    }

    /// Cancels the command wherever it has not started.
    pub async fn cancel(&self, id: CommandId, by: &str) -> Result<Record, DeskError> {
        let record = self.record(id).await?;
        let ledger = self.lock().await?;
        let stamp = ledger.next_stamp();
        self.append(ledger, stamp, Entry::Cancel(id, format!("cancelled by {by}")), &record.order).await?;
        Ok(record)
    }

    /// A command and its life.
    pub async fn record(&self, id: CommandId) -> Result<Record, DeskError> {
        let found = self.store.entries(id.0..id.0.plus(Duration::from_nanos(1)), Timestamp::MIN).await?;
        let record = if let Some(logged) = found.first() { self.record_of(logged).await? } else { None };
        record.ok_or(DeskError::Missing(id))
    }

    /// The newest commands, or the newest before this one.
    pub async fn list(&self, before: Option<CommandId>, limit: usize) -> Result<Vec<Summary>, DeskError> {
        let (now, mut summaries) = (Timestamp::now(), vec![]);
        let mut end = before.map_or(Timestamp::MAX, |id| id.0).min(now.plus(DAY));
        while summaries.len() < limit {
            let wanted = limit - summaries.len();
            let page = self.store.newest_entries(now.minus(COMMANDS_KEPT_FOR)..end, wanted).await?;
            let (count, oldest) = (page.len(), page.last().map(|logged| logged.stamp));
            let summary = |logged| async move { self.record_of(&logged).await.map(|found| found.map(|r| r.summary())) };
            let found: Vec<_> = stream::iter(page).map(summary).buffered(8).try_collect().await?;
            summaries.extend(found.into_iter().flatten());
            let Some(oldest) = oldest.filter(|_| count == wanted) else { break };
            end = oldest;
        }
        Ok(summaries)
    }

    /// Whether commands go with no priorities, shaping or multicast, after switching that if asked.
    pub async fn plain_mode(&self, switch: Option<bool>) -> Result<bool, DeskError> {
        if let Some(plain) = switch {
            self.store.set_plain_mode(plain).await?;
        }
        Ok(self.store.plain_mode().await?)
    }

    /// Releases each stage when the one before has succeeded, and halts a command whose stage cannot. It never returns.
    pub async fn watch_stages(self: Arc<Self>) {
        metrics::counter!("gapless_commands_halted_total").increment(0);
        loop {
            let (started, staged) = (Instant::now(), self.ledger.lock().await.staged.clone());
            for (id, (stage, _)) in staged {
                if let Err(error) = self.judge(id, stage).await {
                    warn!(%id, %error, "cannot judge a command's stage; trying again");
                }
            }
            sleep(STAGES_EVERY + started.elapsed() * 4).await;
        }
    }

    async fn judge(&self, id: CommandId, stage: u8) -> Result<(), DeskError> {
        let record = self.record(id).await?;
        let tally = record.stage(stage);
        let Some(has_succeeded) = group::has_succeeded(&tally) else { return Ok(()) };
        let ledger = self.lock().await?;
        if !ledger.staged.contains_key(&id) {
            return Ok(());
        }
        let entry = if has_succeeded {
            Entry::Release(id, stage + 1)
        } else {
            let (bad, all) = (tally.count(|state| state.is_final() && state != State::Executed), tally.count(|_| true));
            let why = format!("{HALTED}, since {bad} of the {all} devices of stage {} did not execute it", stage + 1);
            warn!(%id, why, "a command has halted");
            metrics::counter!("gapless_commands_halted_total").increment(1);
            Entry::Cancel(id, why)
        };
        let stamp = ledger.next_stamp();
        self.append(ledger, stamp, entry, &record.order).await
    }

    async fn record_of(&self, logged: &Logged) -> Result<Option<Record>, StoreError> {
        let Entry::Issue(order) = Entry::decode(&logged.entry)? else { return Ok(None) };
        let steps = log::steps(&*self.store, order.id).await?;
        Ok(Some(Record::new(order, steps, Timestamp::now())))
    }

    async fn lock(&self) -> Result<OwnedMutexGuard<Ledger>, StoreError> {
        let busy = |_| StoreError::Unavailable("the store takes no commands, and this one was not taken".into());
        timeout(PATIENCE, self.ledger.clone().lock_owned()).await.map_err(busy)
    }

    async fn append(
        &self,
        mut ledger: OwnedMutexGuard<Ledger>,
        stamp: Timestamp,
        entry: Entry,
        order: &Order,
    ) -> Result<(), DeskError> {
        let logged = Logged { stamp, open_until: order.expires_at.plus(GRACE), entry: entry.encode() };
        let nudge = Nudge { previous: ledger.last, stamp, entry: logged.entry.clone() };
        let shards: BTreeSet<_> =
            order.targets.chunk_by(|a, b| a.peer == b.peer).map(|of| shard(&of[0].peer)).collect();
        let nudges: Vec<_> = shards.into_iter().map(|shard| nudge.signal(shard, &self.key)).collect();
        let (store, signals) = (self.store.clone(), self.signals.clone());
        let writing = tokio::spawn(async move {
            retry::forever("commands", || store.append_entry(logged.clone())).await;
            ledger.last = stamp;
            ledger.note(&entry);
            nudges.into_iter().for_each(|nudge| signals.offer(nudge));
        });
        let cause =
            "the store has not answered, and will take this when it does; to find out, repeat it with the same key";
        Ok(timeout(PATIENCE, writing).await.ok().and_then(Result::ok).ok_or(StoreError::Unavailable(cause.into()))?)
    }
}

impl Ledger {
    fn next_stamp(&self) -> Timestamp {
        Timestamp::now().max(Timestamp(self.last.0 + 1))
    }

    fn note(&mut self, entry: &Entry) {
        match entry {
            Entry::Issue(order @ Order { id, expires_at, by, key, targets, .. }) => {
                self.keys.extend(key.as_ref().map(|key| (key_of(by, key), (*id, expires_at.plus(DAY)))));
                self.open.insert((*expires_at, *id), targets.len());
                self.open_targets += targets.len();
                self.staged.extend(Some((*id, (0, order.stages()))).filter(|(_, (_, stages))| *stages > 1));
            }
            Entry::Release(id, stage) => {
                let stages = self.staged.remove(id).map(|(_, stages)| stages).filter(|stages| stage + 1 < *stages);
                self.staged.extend(stages.map(|stages| (*id, (*stage, stages))));
            }
            Entry::Cancel(id, _) => drop(self.staged.remove(id)),
        }
    }

    fn has_room(&mut self, targets: usize, now: Timestamp) -> bool {
        while let Some(expired) = self.open.first_entry().filter(|entry| entry.key().0 < now) {
            self.open_targets -= expired.remove();
        }
        if self.keys.len() >= KEYS_MAX {
            self.keys.retain(|_, (_, until)| now < *until);
        }
        self.open_targets + targets <= OPEN_TARGETS_MAX && self.keys.len() < KEYS_MAX
    }
}

fn key_of(by: &str, key: &str) -> Digest {
    Digest::of(format!("{by}\n{key}").as_bytes())
}
