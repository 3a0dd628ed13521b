//! Kafka's log, its producers and its committed offsets.
//! - A producer's records reach each partition in order. One that fails to write a record writes no more.
//! - A write or a commit may land and yet be reported as failed.
//! - A member that has lost a partition can still fetch from it, but not commit.

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use gapless_consumer::{Partition, Records};
use gapless_model::{Batch, Durable, Sink, SinkError};
use parking_lot::Mutex;
use tokio::{
    sync::{
        Notify,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
        oneshot,
    },
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    clock::{self, Outage},
    group::Member,
    process::Process,
};
use crate::{
    faults::{Fault, any, up_to},
    journal::{self, Event},
    model::Model,
};

/// Each partition's topic and number. Elsewhere a partition goes by its place here.
pub(crate) const PARTITIONS: [(&str, i32); 5] =
    [("readings", 0), ("readings", 1), ("readings", 2), ("quarantine", 0), ("heartbeats", 0)];
const QUARANTINE: usize = 3;
pub(crate) const HEARTBEATS: usize = 4;

#[derive(Default)]
struct Log {
    /// Each holds one record.
    records: Mutex<Vec<Batch>>,
    committed: Mutex<Option<i64>>,
    grown: Notify,
}

pub(crate) struct Kafka {
    pub(crate) outage: Outage,
    logs: [Log; PARTITIONS.len()],
    model: Arc<Model>,
}

impl Kafka {
    pub(crate) fn new(model: Arc<Model>) -> Arc<Self> {
        Arc::new(Self { outage: Outage::default(), logs: Default::default(), model })
    }

    pub(crate) fn end(&self, place: usize) -> i64 {
        self.logs[place].records.lock().len() as i64
    }

    pub(crate) fn committed(&self, place: usize) -> Option<i64> {
        *self.logs[place].committed.lock()
    }

    pub(crate) fn producer(self: &Arc<Self>, process: &Process) -> Arc<dyn Sink> {
        let (queue, queued) = unbounded_channel();
        process.spawn(self.clone().produce(queued, process.clone()));
        Arc::new(Producer(queue))
    }

    async fn produce(self: Arc<Self>, mut queued: UnboundedReceiver<Queued>, process: Process) {
        let mut request = vec![];
        while queued.recv_many(&mut request, usize::MAX).await > 0 {
            let (mut by_partition, mut waiting) = (<[Vec<Batch>; PARTITIONS.len()]>::default(), vec![]);
            for (batch, outcome) in request.drain(..) {
                split(batch).for_each(|(place, record)| by_partition[place].push(record));
                waiting.push(outcome);
            }
            let mut writes: Vec<_> = by_partition.into_iter().enumerate().filter(|(_, all)| !all.is_empty()).collect();
            fastrand::shuffle(&mut writes);
            for (place, records) in writes {
                travel().await;
                self.outage.wait_out().await;
                if Fault::ProducerFails.strikes(60) {
                    drop((waiting, queued));
                    sleep(up_to(2000)).await;
                    return process.kill(up_to(1000));
                }
                records.iter().for_each(|record| self.model.handle_logged(place, record));
                self.logs[place].records.lock().extend(records);
                self.logs[place].grown.notify_waiters();
            }
            travel().await;
            for outcome in waiting.into_iter().filter(|_| !Fault::KafkaWriteUnknown.strikes(20)) {
                outcome.send(()).ok();
            }
        }
    }

    async fn reach(&self) -> Result<(), &'static str> {
        travel().await;
        if self.outage.is_on() { Err("no broker answers") } else { Ok(()) }
    }
}

async fn travel() {
    clock::travel(Fault::KafkaSlow.strikes(20)).await;
}

/// Each record, with its partition.
fn split(Batch { readings, refused, reports, .. }: Batch) -> impl Iterator<Item = (usize, Batch)> {
    let readings = readings.into_iter().map(|reading| {
        let place = reading.device().as_str().bytes().map(usize::from).sum::<usize>() % QUARANTINE;
        (place, Batch { readings: vec![reading], ..Batch::default() })
    });
    let refused = refused.into_iter().map(|item| (QUARANTINE, Batch { refused: vec![item], ..Batch::default() }));
    let reports = reports.into_iter().map(|report| (HEARTBEATS, Batch { reports: vec![report], ..Batch::default() }));
    readings.chain(refused).chain(reports)
}

type Queued = (Batch, oneshot::Sender<()>);

struct Producer(UnboundedSender<Queued>);

#[async_trait]
impl Sink for Producer {
    async fn submit(&self, batch: Batch) -> Durable {
        let (settled, outcome) = oneshot::channel();
        self.0.send((batch, settled)).ok();
        Box::pin(async { outcome.await.map_err(|_| SinkError("Kafka did not confirm a record".into())) })
    }
}

/// A partition that the group has given to a member.
pub(crate) struct Assignment {
    pub(crate) kafka: Arc<Kafka>,
    pub(crate) place: usize,
    pub(crate) member: Member,
    pub(crate) revoked: CancellationToken,
}

impl Partition for Assignment {
    type Error = &'static str;

    fn name(&self) -> (&str, i32) {
        PARTITIONS[self.place]
    }

    fn revoked(&self) -> &CancellationToken {
        &self.revoked
    }

    async fn committed(&self) -> Result<Option<i64>, Self::Error> {
        self.kafka.reach().await.map(|()| self.kafka.committed(self.place))
    }

    async fn watermarks(&self) -> Result<(i64, i64), Self::Error> {
        self.kafka.reach().await.map(|()| (0, self.kafka.end(self.place)))
    }

    async fn commit(&self, offset: i64) -> Result<(), Self::Error> {
        self.kafka.reach().await?;
        if !self.member.holds(self.place as u16) {
            journal::note(Event::ZombieCommitRefused, (self.place, offset));
            return Err("the group has rebalanced");
        }
        let is_unknown = Fault::CommitUnknown.strikes(4);
        if !is_unknown || fastrand::bool() {
            journal::note(Event::Committed, (self.place, offset));
            self.kafka.model.handle_offset("Kafka", self.place, offset);
            *self.kafka.logs[self.place].committed.lock() = Some(offset);
        }
        if is_unknown { Err("the commit timed out") } else { Ok(()) }
    }

    fn read_from(&self, offset: i64) -> impl Records {
        Fetcher { from: self, next: offset }
    }
}

struct Fetcher<'a> {
    from: &'a Assignment,
    next: i64,
}

impl Records for Fetcher<'_> {
    type Fetched = Range<usize>;

    async fn next(&mut self) -> Option<(Range<i64>, Self::Fetched)> {
        let Assignment { kafka, place, member, .. } = self.from;
        while self.next >= kafka.end(*place) {
            kafka.logs[*place].grown.notified().await;
        }
        kafka.outage.wait_out().await;
        let span = self.next..kafka.end(*place).min(self.next + any(&[1, 3, 20, 1000]));
        if !member.holds(*place as u16) {
            journal::note(Event::ZombieFetched, (place, &span));
        }
        self.next = span.end;
        Some((span.clone(), span.start as usize..span.end as usize))
    }

    async fn decode(&self, fetched: &Self::Fetched) -> Batch {
        let (mut batch, records) = (Batch::default(), self.from.kafka.logs[self.from.place].records.lock());
        records[fetched.clone()].iter().for_each(|record| batch.append(record.clone()));
        batch
    }
}
