//! The driver, a turn at a time, on a real folder whose syncs are watched and whose space runs out.

use std::{io, sync::Arc};

use futures::FutureExt;
use gapless_model::{Batch, Durable, Field, Reading, Sink, Timestamp, Value};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::*;
use crate::{Backfill, Disk, Folder, Handle, Limits, Spool, Start};

#[derive(Default)]
struct Watch {
    is_full: bool,
    outcomes: Vec<Durable>,
    /// For each sync of a segment, how many of those outcomes were known while it ran.
    confirmed_during_sync: Vec<usize>,
}

impl Watch {
    fn take_known(&mut self) -> Vec<Result<(), SinkError>> {
        let mut known = vec![];
        self.outcomes.retain_mut(|outcome| {
            tokio::task::unconstrained(outcome).now_or_never().map(|result| known.push(result)).is_none()
        });
        known
    }
}

struct WatchedDisk(Folder, Arc<Mutex<Watch>>);

impl Disk for WatchedDisk {
    fn list(&mut self) -> io::Result<Vec<(String, u64)>> {
        self.0.list()
    }

    fn read(&mut self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read(name, offset, buffer)
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if self.1.lock().is_full { Err(io::ErrorKind::StorageFull.into()) } else { self.0.write(name, offset, bytes) }
    }

    fn sync(&mut self, name: &str) -> io::Result<()> {
        if name.ends_with(".seg") {
            let mut watch = self.1.lock();
            let confirmed = watch.take_known().len();
            watch.confirmed_during_sync.push(confirmed);
        }
        self.0.sync(name)
    }

    fn truncate(&mut self, name: &str, length: u64) -> io::Result<()> {
        self.0.truncate(name, length)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }
}

struct Bench {
    driver: Driver,
    handle: Handle,
    watch: Arc<Mutex<Watch>>,
    _place: (TempDir, std::net::TcpListener),
}

impl Bench {
    /// Its link leads to a port that never answers.
    fn new() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let (watch, start) = (Arc::default(), Start { gateway: "site".parse().unwrap(), epoch: 1, boot: 1 });
        let disk = WatchedDisk(Folder::create(folder.path()).unwrap(), Arc::clone(&watch));
        let spool = Spool::open(Box::new(disk), Limits::default()).unwrap();
        let agent = Agent::start(spool, &start, Backfill::default(), Now::read());
        let link = Link::start(port.local_addr().unwrap().to_string().parse().unwrap(), start.gateway);
        let ((sender, commands), bookmarks) = (mpsc::unbounded_channel(), Bookmarks::default());
        let handle = Handle::new(sender, Arc::clone(&bookmarks), "");
        let driver = Driver { agent, link, commands, bookmarks, commit_bytes_max: 4 << 20, queue: Queue::default() };
        Self { driver, handle, watch, _place: (folder, port) }
    }

    async fn hand_in(&self, producer: u32, can_wait: bool) {
        let (now, values) = (Timestamp::now(), vec![Field::good("v", Value::Number(1.0))]);
        let reading = Reading::new(format!("d-{producer}").parse().unwrap(), now, values, None, now).unwrap();
        let batch = Batch { readings: vec![reading], ..Batch::default() };
        let outcome = if can_wait { self.handle.submit(batch).await } else { self.handle.offer(batch).await };
        self.watch.lock().outcomes.push(outcome);
    }

    /// Whether each submission that this turn settled was stored.
    fn turn(&mut self) -> Vec<bool> {
        self.driver.turn();
        self.watch.lock().take_known().iter().map(Result::is_ok).collect()
    }
}

#[tokio::test]
async fn all_that_gathers_during_a_slow_sync_shares_the_next_and_is_confirmed_only_after_it() {
    let mut bench = Bench::new();
    for producers in [1, 1000] {
        for producer in 0..producers {
            bench.hand_in(producer, true).await;
        }
        assert_eq!(bench.turn(), vec![true; producers as usize]);
    }
    assert_eq!(bench.watch.lock().confirmed_during_sync, [0, 0]);
}

#[tokio::test]
async fn full_disk_confirms_nothing_counts_what_cannot_wait_and_takes_the_rest_once_there_is_room() {
    let mut bench = Bench::new();
    bench.watch.lock().is_full = true;
    bench.hand_in(0, true).await;
    bench.hand_in(1, false).await;
    assert_eq!(bench.turn(), [false]);

    bench.watch.lock().is_full = false;
    tokio::time::sleep(2 * TRY_AGAIN_AFTER).await;
    assert_eq!(bench.turn(), [true]);
    let counts = bench.driver.agent.spool.counts();
    assert_eq!((counts.collected, counts.refused), (1, 1));
}
