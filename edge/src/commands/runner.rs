//! The thread that owns the executor and its disk.

use std::{
    io,
    sync::{Arc, mpsc},
    time::Duration,
};

use bytes::Bytes;
use gapless_commands::{Executor, JobId};
use gapless_service::{Budget, Share, logs::Throttle};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::warn;

use super::{Call, Commands, Handler, Outcome, is_late};
use crate::{Folder, Now};

/// At a stop, running commands are waited for this long.
const FAREWELL: Duration = Duration::from_secs(2);
/// Past these, messages are dropped, and the centre asks again.
const INCOMING_BYTES_MAX: u32 = 4 << 20;
const REPLIES_MAX: usize = 256;
const OUTCOMES_A_TURN: usize = 500;

enum Event {
    Connected,
    Message(Bytes, #[expect(dead_code, reason = "it is held for its drop")] Share),
    Ridden,
    Outcome(JobId, Outcome),
    Stop,
}

/// The link's end of the thread.
pub(crate) struct Port {
    events: mpsc::Sender<Event>,
    incoming: Budget,
    rider: Arc<Mutex<Option<Vec<u8>>>>,
    pub(crate) replies: tokio::sync::mpsc::Receiver<Vec<u8>>,
}

impl Port {
    pub(crate) fn connected(&self) {
        self.events.send(Event::Connected).ok();
    }

    pub(crate) fn offer(&self, payload: &[u8]) {
        if let Some(share) = self.incoming.try_take(size_of::<Event>() + payload.len()) {
            self.events.send(Event::Message(Bytes::copy_from_slice(payload), share)).ok();
        }
    }

    /// Recent results, to go once more with a batch or a heartbeat.
    pub(crate) fn take_rider(&self) -> Option<Bytes> {
        let rider = self.rider.lock().take()?;
        self.events.send(Event::Ridden).ok();
        Some(rider.into())
    }
}

/// The agent's end. Dropping it stops the thread.
pub(crate) struct Runner {
    events: mpsc::Sender<Event>,
    stopped: oneshot::Receiver<()>,
}

struct Thread {
    executor: Executor,
    handlers: Arc<[Arc<dyn Handler>]>,
    prefix: String,
    runtime: tokio::runtime::Handle,
    events: mpsc::Sender<Event>,
    replies: tokio::sync::mpsc::Sender<Vec<u8>>,
    rider: Arc<Mutex<Option<Vec<u8>>>>,
    running: usize,
    stop_at: Duration,
}

impl Runner {
    /// It blocks on the disk, and must be called within a runtime, on which handlers then run.
    pub(crate) fn start(commands: Commands, folder: Folder, prefix: String, boot: u64) -> io::Result<(Self, Port)> {
        let ((events, queued), (replies, to_link)) = (mpsc::channel(), tokio::sync::mpsc::channel(REPLIES_MAX));
        let (rider, (done, stopped)) = (Arc::default(), oneshot::channel());
        let thread = Thread {
            executor: Executor::open(Box::new(folder), commands.key, boot, Now::read().uptime)?,
            handlers: commands.handlers.into(),
            prefix,
            runtime: tokio::runtime::Handle::current(),
            events: events.clone(),
            replies,
            rider: Arc::clone(&rider),
            running: 0,
            stop_at: Duration::MAX,
        };
        std::thread::Builder::new().name("commands".into()).spawn(move || {
            thread.run(&queued);
            done.send(()).ok();
        })?;
        let port = Port { events: events.clone(), incoming: Budget::new(INCOMING_BYTES_MAX), rider, replies: to_link };
        Ok((Self { events, stopped }, port))
    }

    pub(crate) async fn stop(mut self) {
        self.events.send(Event::Stop).ok();
        (&mut self.stopped).await.ok();
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.events.send(Event::Stop).ok();
    }
}

impl Thread {
    fn run(mut self, queued: &mpsc::Receiver<Event>) {
        while self.stop_at == Duration::MAX || (self.running > 0 && Now::read().uptime < self.stop_at) {
            let pause = self.executor.poll_timeout().min(self.stop_at).saturating_sub(Now::read().uptime);
            let first = queued.recv_timeout(pause).ok();
            first.into_iter().chain(queued.try_iter().take(OUTCOMES_A_TURN)).for_each(|event| self.handle(event));
            loop {
                let Now { uptime, wall } = Now::read();
                let Some(reply) = self.executor.poll_transmit(uptime, wall) else { break };
                self.replies.try_send(reply).ok();
                *self.rider.lock() = self.executor.rider(uptime, wall);
            }
        }
    }

    fn handle(&mut self, event: Event) {
        static REFUSALS: Throttle = Throttle::new();
        let now = Now::read().uptime;
        match event {
            Event::Connected => self.executor.handle_connected(now),
            Event::Message(payload, _) => match self.executor.handle_message(&payload, now) {
                Err(refusal) if REFUSALS.allows() => warn!(cause = refusal.cause, "ignoring a command"),
                _ => {}
            },
            Event::Ridden => self.executor.handle_ridden(),
            Event::Outcome(job, outcome) => {
                self.running -= 1;
                self.executor.handle_outcome(job, outcome, now);
            }
            Event::Stop => {
                self.executor.handle_leaving(now);
                self.stop_at = self.stop_at.min(now + FAREWELL);
            }
        }
        while let Some(mut call) = self.executor.poll_call(Now::read().uptime) {
            let bare = call.device.as_str().strip_prefix(&self.prefix).and_then(|name| name.parse().ok());
            let Some(bare) = bare else {
                let cause = format!("the names of this gateway's devices start with {:?}", self.prefix);
                self.executor.handle_outcome(call.job, Outcome::Failed(cause), now);
                continue;
            };
            call.device = bare;
            let (job, events) = (call.job, self.events.clone());
            // A task of its own, so that a handler's panic is an outcome too.
            let execution = self.runtime.spawn(execute(self.handlers.clone(), call));
            self.runtime.spawn(async move {
                let outcome = execution.await.unwrap_or_else(|error| Outcome::Unknown(error.to_string()));
                events.send(Event::Outcome(job, outcome)).ok();
            });
            self.running += 1;
        }
    }
}

async fn execute(handlers: Arc<[Arc<dyn Handler>]>, call: Call) -> Outcome {
    let Some(handler) = handlers.iter().find(|handler| handler.takes(&call)) else {
        return Outcome::Failed(format!("the gateway's configuration allows no {:?} for {}", call.name, call.device));
    };
    if is_late(&call) {
        return Outcome::Expired;
    }
    let outcome = tokio::time::timeout(handler.patience(&call), handler.execute(&call)).await;
    outcome.unwrap_or_else(|_| Outcome::Unknown("its handler did not end in its time".into()))
}
