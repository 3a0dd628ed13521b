//! The thread that owns the agent, its disk and its clock.
//! - Whatever arrives during one sync shares the next.
//! - It never waits on the link, so sending cannot hold up collection.
//! - While the spool takes nothing, submissions stay queued in order, and are tried again.

use std::time::Duration;

use gapless_model::SinkError;
use gapless_service::health;
use gapless_wire::topic::Channel;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    Agent, AppendError, Link, LinkEvent, Now, Submission,
    handle::{Bookmarks, Command, Waiter},
};

const TRY_AGAIN_AFTER: Duration = Duration::from_millis(250);
/// At a stop, receipts that are on their way are waited for this long, so that the next start does not resend.
const FAREWELL: Duration = Duration::from_secs(1);
const HEARTBEAT_LEAVES_IN: Duration = Duration::from_millis(50);
/// No more is taken in between two turns at sending.
const STEPS_A_TURN: usize = 4096;

pub(crate) struct Driver {
    pub(crate) agent: Agent,
    pub(crate) link: Link,
    pub(crate) commands: mpsc::UnboundedReceiver<Command>,
    pub(crate) bookmarks: Bookmarks,
    /// The most memory that the submissions of one commit take.
    pub(crate) commit_bytes_max: usize,
    pub(crate) queue: Queue,
}

/// Submissions that are not stored yet, and who waits for each.
#[derive(Default)]
pub(crate) struct Queue {
    submissions: Vec<Submission>,
    waiters: Vec<Waiter>,
    try_at: Duration,
}

impl Driver {
    /// Runs until `stop`. The runtime is this thread's own, for its timers, since the program's may end first.
    pub(crate) fn run(mut self, runtime: &tokio::runtime::Runtime, stop: &CancellationToken) {
        health::starting("link");
        while !stop.is_cancelled() {
            let pause = self.turn();
            runtime.block_on(stop.run_until_cancelled(self.wait(pause)));
        }
        self.commands.close();
        let deadline = Now::read().uptime + FAREWELL;
        loop {
            let pause = self.turn();
            let is_storing = !self.queue.waiters.is_empty() && pause.is_zero();
            let is_sending = self.agent.is_connected() && self.agent.spool.counts().waiting > 0;
            let left = deadline.saturating_sub(Now::read().uptime);
            if !is_storing && (!is_sending || left.is_zero()) {
                break;
            }
            runtime.block_on(self.wait(pause.min(left)));
        }
        self.agent.hasten_heartbeat();
        self.turn();
        if let Err(error) = self.agent.spool.save() {
            warn!(%error, "cannot save the latest receipts, so those readings will be sent again");
        }
        std::thread::sleep(HEARTBEAT_LEAVES_IN);
    }

    async fn wait(&mut self, pause: Duration) {
        if pause.is_zero() {
            return;
        }
        tokio::select! {
            Some(command) = self.commands.recv() => self.handle_command(command),
            event = self.link.next() => self.handle_event(event),
            () = tokio::time::sleep(pause) => {}
        }
    }

    /// Does all that can be done now, and says how long there is until the next thing.
    fn turn(&mut self) -> Duration {
        for _ in 0..STEPS_A_TURN {
            match self.link.try_next() {
                Some(event) => self.handle_event(event),
                None => match self.commands.try_recv() {
                    Ok(command) => self.handle_command(command),
                    Err(_) => break,
                },
            }
        }
        self.commit();
        self.agent.handle_traffic(self.link.traffic());
        while let Some((channel, payload)) = self.agent.poll_transmit(Now::read()) {
            self.link.send(channel, payload);
        }
        let now = Now::read();
        let commit_at = if self.queue.waiters.is_empty() { Duration::MAX } else { self.queue.try_at };
        self.agent.poll_timeout(now).min(commit_at).saturating_sub(now.uptime)
    }

    fn handle_event(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Up => {
                info!("connected");
                health::works("link");
                self.agent.handle_size_limit(self.link.batch_bytes_max());
                self.agent.handle_link(true, Now::read());
            }
            LinkEvent::Down(cause) => {
                health::fails("link", cause);
                self.agent.handle_link(false, Now::read());
            }
            LinkEvent::Receipt(receipt) => self.agent.handle_receipt(&receipt, Now::read()),
            LinkEvent::Message(Channel::Question, payload) => self.agent.handle_question(&payload),
            LinkEvent::Message(..) => {}
        }
    }

    fn handle_command(&mut self, command: Command) {
        match command {
            Command::Answer(request, reply) => drop(reply.send(self.agent.answer(request, Now::read()))),
            Command::Store(submission, waiter) => {
                self.queue.submissions.push(submission);
                self.queue.waiters.push(waiter);
            }
        }
    }

    fn commit(&mut self) {
        let (now, queue) = (Now::read(), &mut self.queue);
        if queue.waiters.is_empty() || now.uptime < queue.try_at {
            return;
        }
        let mut bytes = 0;
        let fits = |waiter: &&Waiter| {
            bytes += waiter.share.num_permits();
            bytes <= self.commit_bytes_max
        };
        let count = queue.waiters.iter().take_while(fits).count().max(1);
        let outcome = match self.agent.spool.append(&mut queue.submissions[..count], now) {
            Ok(()) => {
                health::works("spool");
                self.bookmarks.lock().extend(queue.submissions[..count].iter_mut().filter_map(|s| s.bookmark.take()));
                Ok(())
            }
            Err(error @ AppendError::TooLarge(_)) => {
                queue.submissions[..count].iter().for_each(|refused| self.agent.spool.note_refused(&refused.batch));
                Err(SinkError(error.to_string()))
            }
            Err(error @ (AppendError::Full | AppendError::Disk(_))) => return self.push_back(&error, now),
        };
        queue.waiters.drain(..count).for_each(|waiter| drop(waiter.outcome.send(outcome.clone())));
        queue.submissions.drain(..count);
    }

    /// Keeps the submissions that can wait, and turns the others away.
    fn push_back(&mut self, error: &AppendError, now: Now) {
        health::fails("spool", error);
        let Queue { submissions, waiters, .. } = std::mem::take(&mut self.queue);
        self.queue.try_at = now.uptime + TRY_AGAIN_AFTER;
        for (submission, waiter) in submissions.into_iter().zip(waiters) {
            if waiter.can_wait {
                self.handle_command(Command::Store(submission, waiter));
            } else {
                self.agent.spool.note_refused(&submission.batch);
                waiter.outcome.send(Err(SinkError(error.to_string()))).ok();
            }
        }
    }
}

#[cfg(test)]
mod tests;
