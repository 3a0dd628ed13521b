//! Gives the hub its bytes, its clock and the spool's answers. It never waits for a link or for the spool, so
//! commands keep moving while the spool is full.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use foldhash::HashMap;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesOrdered};
use gapless_commands::JobId;
use gapless_hub::{Hub, Intake, Notice, Receipt};
use gapless_model::{Batch, Sink};
use gapless_service::logs::Throttle;
use tokio::{
    net::UdpSocket,
    sync::{mpsc, oneshot},
};
use tracing::warn;

use super::{
    handler::Errand,
    links::{Event, Route, Stream},
};
use crate::{
    Now,
    commands::Outcome,
    sources::{Context, refused},
};

/// Intakes that are with the spool. Further ones wait in the hub.
const STORING_MAX: usize = 64;
/// Reads that are taken before the hub is polled.
const READS_A_ROUND: usize = 64;
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Driver {
    hub: Hub<Route>,
    context: Context,
    udp: Option<UdpSocket>,
    /// Each with when it was opened, or last seen to have a session.
    streams: HashMap<Route, (Stream, Duration)>,
    sweep_at: Duration,
    storing: FuturesOrdered<BoxFuture<'static, (Receipt<Route>, bool)>>,
    replies: BTreeMap<JobId, oneshot::Sender<Outcome>>,
}

impl Driver {
    pub(super) fn new(hub: Hub<Route>, udp: Option<UdpSocket>, context: Context) -> Self {
        let (streams, sweep_at, storing, replies) = Default::default();
        Self { hub, context, udp, streams, sweep_at, storing, replies }
    }

    pub(super) async fn run(mut self, mut heard: mpsc::Receiver<Event>, mut calls: mpsc::Receiver<Errand>) {
        let (stop, mut datagram) = (self.context.stop.clone(), vec![0; u16::MAX.into()]);
        let (mut events, mut errands) = (vec![], vec![]);
        loop {
            let pause = self.hub.poll_timeout().saturating_sub(Now::read().uptime);
            tokio::select! {
                () = stop.cancelled() => break,
                () = tokio::time::sleep(pause) => {}
                1.. = heard.recv_many(&mut events, READS_A_ROUND) => events.drain(..).for_each(|event| self.handle(event)),
                1.. = calls.recv_many(&mut errands, usize::MAX) => for (call, reply) in errands.drain(..) {
                    self.replies.insert(call.job, reply);
                    self.hub.handle_call(call, now());
                },
                Some((receipt, is_durable)) = self.storing.next() => self.hub.handle_stored(receipt, is_durable, now()),
                Some(first) = receive(self.udp.as_ref(), &mut datagram) => self.handle_datagrams(first, &mut datagram),
            }
            self.poll();
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Opened(route, stream) => drop(self.streams.insert(route, (stream, now().uptime))),
            Event::Bytes(route, bytes) => self.hub.handle_bytes(route, &bytes, now()),
            Event::Closed(route) => {
                self.streams.remove(&route);
                self.hub.handle_closed(route, now());
            }
        }
    }

    /// The first is in the buffer, and more may wait.
    fn handle_datagrams(&mut self, (length, from): (usize, SocketAddr), datagram: &mut [u8]) {
        self.hub.handle_datagram(Route::Datagram(from), &datagram[..length], now());
        for _ in 1..READS_A_ROUND {
            let Some((length, from)) = self.udp.as_ref().and_then(|udp| udp.try_recv_from(datagram).ok()) else {
                break;
            };
            self.hub.handle_datagram(Route::Datagram(from), &datagram[..length], now());
        }
    }

    fn poll(&mut self) {
        let (now, mut writes) = (now(), HashMap::<Route, Vec<u8>>::default());
        self.hub.poll(now, |route, frame| match (route, &self.udp) {
            (Route::Datagram(address), Some(udp)) => drop(udp.try_send_to(frame, address)),
            _ => writes.entry(route).or_default().extend(frame),
        });
        for (route, bytes) in writes {
            self.streams.get(&route).map(|(stream, _)| stream.writes.try_send(bytes));
        }
        while self.storing.len() < STORING_MAX
            && let Some(Intake { readings, unreadable, receipt, .. }) = self.hub.take_intake()
        {
            let items = unreadable
                .into_iter()
                .map(|it| refused(&format!("frames/{}", it.node), &it.text, it.refusal, now.wall));
            let (batch, spool) =
                (Batch { readings, refused: items.collect(), ..Batch::default() }, self.context.handle.clone());
            self.storing.push_back(async move { (receipt, spool.submit(batch).await.await.is_ok()) }.boxed());
        }
        for (job, outcome) in self.hub.take_outcomes() {
            self.replies.remove(&job).map(|reply| reply.send(outcome));
        }
        self.hub.take_notices().into_iter().for_each(log);
        if now.uptime >= self.sweep_at {
            self.sweep_at = now.uptime + SWEEP_EVERY;
            self.streams.retain(|route, (stream, known_at)| {
                *known_at = if self.hub.has_session(*route) { now.uptime } else { *known_at };
                now.uptime.saturating_sub(*known_at) < stream.patience
            });
        }
    }
}

fn now() -> gapless_hub::Now {
    let Now { uptime, wall } = Now::read();
    gapless_hub::Now { uptime, wall }
}

async fn receive(udp: Option<&UdpSocket>, datagram: &mut [u8]) -> Option<(usize, SocketAddr)> {
    udp?.recv_from(datagram).await.ok()
}

fn log(notice: Notice) {
    static REFUSED: Throttle = Throttle::new();
    static SKEWED: Throttle = Throttle::new();
    match notice {
        Notice::Refused(node, why) if REFUSED.allows() => {
            use gapless_frames::Refusal;
            let cause = match why {
                Refusal::ByteOrder => "its order mark is wrong; every number is big-endian",
                Refusal::Key => "its key is not the one that `gapless-edge frame-key NAME` prints",
                Refusal::Malformed => "an item of it is missing or wrong",
                Refusal::Full => "the gateway has all the nodes that it takes",
            };
            warn!(node, cause, "refusing a node's hello");
        }
        Notice::Skewed(node, ahead_ms) if SKEWED.allows() => {
            warn!(node, ahead_ms, "a node's clock is not the gateway's")
        }
        Notice::Refused(..) | Notice::Skewed(..) => {}
    }
}
