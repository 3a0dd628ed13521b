//! A gateway's program: the real agent and executor, in place of whose threads and sockets this is one task.
//! Its source is a file that resumes from its bookmark.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use gapless_commands::{Executor, JobId, Outcome};
use gapless_decode::Decoded;
use gapless_edge::{Agent, AppendError, Backfill, Now, Spool, Start, Submission};
use gapless_model::{Arrival, GatewayId, Message, Timestamp};
use gapless_mqtt::{Packet, Publish, packets::PublishProperties};
use gapless_wire::{
    Receipt,
    topic::{self, Channel},
};
use tokio::time::sleep;

use super::{
    centre::{Centre, key},
    site::Site,
};
use crate::{
    faults::{any, up_to},
    journal::{self, Event, check},
    model::Model,
    plant::{GATEWAYS, Kind, name},
    world::{
        network::{Heard, Line},
        process::Process,
    },
};

const COLLECT_AGAIN_AFTER: Duration = Duration::from_millis(250);

struct Gateway {
    name: GatewayId,
    site: Arc<Site>,
    centre: Arc<Centre>,
    model: Arc<Model>,
    line: Line,
    agent: Agent,
    executor: Executor,
    /// The commands that are running, by the uptime at which each ends.
    handlers: BTreeSet<(Duration, JobId)>,
    collect_at: Duration,
}

pub(crate) async fn run(site: Arc<Site>, centre: Arc<Centre>, model: Arc<Model>, process: Process) {
    match Gateway::start(site, centre, model) {
        Ok(gateway) => gateway.run().await,
        Err(_) => process.kill(up_to(1000)),
    }
}

impl Gateway {
    fn start(site: Arc<Site>, centre: Arc<Centre>, model: Arc<Model>) -> std::io::Result<Self> {
        let (name, now, boot) = (name(GATEWAYS[site.source]), site.now(), site.state.lock().booted_at.0 as u64);
        site.state.lock().counts = None;
        let spool = Spool::open(Box::new(site.spool_disk.clone()), site.limits)?;
        let start = Start { gateway: name.clone(), epoch: fastrand::i64(1..), boot };
        let agent = Agent::start(spool, &start, Backfill::default(), now);
        let disk = Box::new(site.command_disk.clone());
        let executor = Executor::open(disk, key().of(&name), fastrand::u64(..), now.uptime)?;
        let line = Line::new(centre.network.clone(), name.clone(), site.cut.clone(), true);
        let (handlers, collect_at) = Default::default();
        let gateway = Self { name, site, centre, model, line, agent, executor, handlers, collect_at };
        let (name, position, confirmed) = (&gateway.name, gateway.position(), gateway.site.state.lock().confirmed);
        check!(NoLoss, position >= confirmed, "{name} accepted {confirmed} samples, and restarts with {position}");
        if position > confirmed {
            journal::note(Event::UnconfirmedCommitSurvived, name);
        }
        Ok(gateway)
    }

    async fn run(mut self) {
        loop {
            let pause = self.turn();
            tokio::select! {
                biased;
                heard = self.line.next() => self.hear(heard),
                () = self.site.bell.notified() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// Does all that can be done now, and says how long there is until the next thing.
    fn turn(&mut self) -> Duration {
        let (now, errands) = (self.site.now(), std::mem::take(&mut self.site.state.lock().errands));
        errands.into_iter().for_each(|errand| errand(&mut self.agent));
        while now.uptime >= self.collect_at && self.collect(now) {}
        self.execute(now);
        while let Some((channel, payload)) = self.agent.poll_transmit(now) {
            let rider = self.executor.rider(now.uptime, now.wall).filter(|_| channel != Channel::Answer);
            rider.iter().for_each(|_| self.executor.handle_ridden());
            self.publish(channel, payload, rider);
        }
        let counts = self.agent.spool.counts();
        if self.site.state.lock().counts.replace(counts) != Some(counts) {
            self.model.handle_counts(self.site.source, self.position(), counts);
            let proof = self.agent.spool.check();
            check!(NoSilence, proof.is_ok(), "{} fails its own check: {proof:?}", self.name);
        }
        let own = self.handlers.first().map(|(ends_at, _)| *ends_at).into_iter().chain([self.collect_at]);
        let timeouts = [self.agent.poll_timeout(now), self.executor.poll_timeout()];
        let next = own.filter(|at| *at > now.uptime).chain(timeouts).min();
        next.unwrap_or_default().saturating_sub(now.uptime)
    }

    fn position(&self) -> usize {
        let saved = self.agent.spool.bookmarks().next().and_then(|(_, bytes)| bytes.first_chunk().copied());
        saved.map_or(0, usize::from_le_bytes)
    }

    /// Whether it has committed some samples.
    fn collect(&mut self, now: Now) -> bool {
        let (position, mut decoded) = (self.position(), Decoded::default());
        let samples = self.model.feed(self.site.source, position, any(&[3, 20]));
        if samples.is_empty() {
            return false;
        }
        for (index, sample) in &samples {
            let (payload, arrival) = (&sample.payload(*index), Arrival { at: now.wall, nonce: fastrand::i64(..) });
            let message = Message { topic: "gapless/readings", payload, arrival, redelivered: false, retained: false };
            self.centre.decoder.decode(&message, &mut decoded);
            if let Some(reading) = decoded.batch.readings.last_mut().filter(|_| sample.kind == Kind::Poison) {
                *reading = reading.moved(sample.device.clone(), Timestamp(*index as i64)).unwrap();
            }
        }
        let end = position + samples.len();
        let bookmark = Some(("file".into(), end.to_le_bytes().into()));
        let outcome = self.agent.spool.append(&mut [Submission { batch: decoded.batch, bookmark, at: now }], now);
        match &outcome {
            Ok(()) => {
                journal::note(Event::Collected, (&self.name, end));
                self.site.state.lock().confirmed = end;
            }
            Err(AppendError::Full) => journal::note(Event::SpoolRefused, &self.name),
            Err(AppendError::Disk(_) | AppendError::TooLarge(_)) => {}
        }
        outcome.inspect_err(|_| self.collect_at = now.uptime + COLLECT_AGAIN_AFTER).is_ok()
    }

    fn execute(&mut self, Now { uptime, wall }: Now) {
        for (_, job) in self.handlers.extract_if(.., |(ends_at, _)| *ends_at <= uptime) {
            self.executor.handle_outcome(job, Outcome::Executed(String::new()), uptime);
        }
        while let Some(call) = self.executor.poll_call(uptime) {
            journal::note(Event::CommandRan, (call.job.0.0, &call.device));
            self.model.handle_run(call.job);
            self.handlers.insert((uptime + Duration::from_millis(1) + up_to(any(&[10, 1500])), call.job));
        }
        while let Some(reply) = self.executor.poll_transmit(uptime, wall) {
            self.publish(Channel::Reply, reply, None);
        }
    }

    fn publish(&mut self, channel: Channel, payload: Vec<u8>, rider: Option<Vec<u8>>) {
        let publish = gapless_mqtt::publish(channel.of(&self.name).into(), payload.into(), None);
        let properties =
            rider.map(|rider| PublishProperties { correlation_data: Some(rider.into()), ..Default::default() });
        self.line.send(Packet::Publish(Publish { properties, ..publish }.into()));
    }

    fn hear(&mut self, heard: Heard) {
        let now = self.site.now();
        match heard {
            Heard::Up => {
                self.agent.handle_link(true, now);
                self.executor.handle_connected(now.uptime);
            }
            Heard::Down => self.agent.handle_link(false, now),
            Heard::Packet(Packet::Publish(publish)) => match topic::parse(&publish.topic).unwrap().1 {
                Channel::Receipt => self.agent.handle_receipt(&Receipt::decode(&publish.payload).unwrap(), now),
                Channel::Question => self.agent.handle_question(&publish.payload),
                _ => self.executor.handle_message(&publish.payload, now.uptime).unwrap(),
            },
            Heard::Packet(_) => {}
        }
    }
}
