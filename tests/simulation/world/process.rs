//! A process is a set of tasks that die together, or stand still together.

use std::{cell::Cell, future::poll_fn, panic::AssertUnwindSafe, pin::pin, sync::Arc, task::ready, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::clock::Outage;
use crate::journal::{self, check};

/// Time passes only while every task waits, so one that spins would hang the run.
const POLLS_AN_INSTANT_MAX: u32 = 20_000;

#[derive(Clone, Default)]
pub(crate) struct Process {
    frozen: Outage,
    killed: CancellationToken,
    tasks: Arc<Mutex<Vec<AbortHandle>>>,
    down_for: Arc<Mutex<Duration>>,
}

impl Process {
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let frozen = self.frozen.clone();
        let task = tokio::spawn(async move {
            let (mut work, mut thaw) = (pin!(AssertUnwindSafe(work).catch_unwind()), None);
            let outcome = poll_fn(|context| {
                while let Some(end) = frozen.end() {
                    ready!(thaw.insert(Box::pin(sleep_until(end))).poll_unpin(context));
                }
                if is_spinning() { Ok(()).into() } else { work.poll_unpin(context) }
            });
            check!(NoPanic, outcome.await.is_ok(), "a task panicked");
        });
        self.tasks.lock().push(task.abort_handle());
        task.abort_handle()
    }

    /// `kill -9`. Its host starts another after a while.
    pub(crate) fn kill(&self, down_for: Duration) {
        *self.down_for.lock() = down_for;
        self.tasks.lock().drain(..).for_each(|task| task.abort());
        self.killed.cancel();
    }

    pub(crate) fn freeze(&self, length: Duration) {
        self.frozen.begin(length);
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.killed.is_cancelled()
    }
}

fn is_spinning() -> bool {
    thread_local! {
        static POLLS: Cell<Option<(Instant, u32)>> = const { Cell::new(None) };
    }
    let now = Instant::now();
    let polls = POLLS.get().filter(|(at, _)| *at == now).map_or(0, |(_, polls)| polls + 1);
    POLLS.set(Some((now, polls)));
    check!(Converges, polls < POLLS_AN_INSTANT_MAX, "a task spins");
    polls >= POLLS_AN_INSTANT_MAX && journal::has_failed()
}

/// Keeps one program running, as systemd would.
#[derive(Clone)]
pub(crate) struct Host(Arc<Mutex<Process>>);

impl Host {
    pub(crate) fn start<F: Future<Output = ()> + Send + 'static>(
        program: impl Fn(Process) -> F + Send + 'static,
    ) -> Self {
        let host = Self(Arc::default());
        let current = host.0.clone();
        tokio::spawn(async move {
            loop {
                let process = Process::default();
                *current.lock() = process.clone();
                process.spawn(program(process.clone()));
                process.killed.cancelled().await;
                let down_for = *process.down_for.lock();
                sleep(down_for + Duration::from_millis(1)).await;
            }
        });
        host
    }

    pub(crate) fn process(&self) -> Process {
        self.0.lock().clone()
    }
}
