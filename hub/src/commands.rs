//! The scheduler's voice towards nodes.
//! Each order is for one node, and its id is the serial number that the node sees. Serial numbers rise for as long as
//! the edge runs. What was under way when it stopped is never sent again, since the executor holds it as unknown.

use std::{collections::BTreeMap, time::Duration};

use gapless_commands::{
    Call, CommandId, JobId, Order, Outcome, Scheduler, State, Target,
    group::BATCH,
    message::Ack,
    scheduler::{Limits, Session as Standing, Transmit},
};
use gapless_frames::{
    Head, Kind, node,
    tlv::{Items, tag},
};
use gapless_model::{DeviceId, Timestamp};

use crate::{
    Now, Route, encode,
    hub::Ids,
    session::{Outgoing, Session, Sessions},
};

/// Calls come one by one. They wait this long for the others of their command, to share a message.
const GATHER_FOR: Duration = Duration::from_millis(3);
/// Calls that wait for a node hold places among the executor's 1,000. Past this, one for an absent node fails at once.
const WAITING_FOR_ABSENT_MAX: usize = 500;

pub(crate) struct Commands {
    pub(crate) scheduler: Scheduler,
    pub(crate) outcomes: Vec<(JobId, Outcome)>,
    gathered: BTreeMap<(CommandId, DeviceId), Vec<Call>>,
    gathered_until: Duration,
    last_serial: i64,
    /// By the scheduler's own ids.
    jobs: BTreeMap<JobId, Job>,
}

struct Job {
    call: JobId,
    device: DeviceId,
    sendings: u8,
}

impl Commands {
    pub(crate) fn new(limits: Limits, plain: bool) -> Self {
        let (mut scheduler, (outcomes, gathered, last_serial, jobs)) = (Scheduler::new(limits), Default::default());
        scheduler.plain = plain;
        Self { scheduler, outcomes, gathered, gathered_until: Duration::MAX, last_serial, jobs }
    }

    pub(crate) fn gather(&mut self, call: Call, now: Now) {
        match parts(&call.device).0.parse() {
            Ok(node) if !call.device.as_str().ends_with('/') => {
                self.gathered.entry((call.job.0, node)).or_default().push(call);
                self.gathered_until = self.gathered_until.min(now.uptime + GATHER_FOR);
            }
            _ => self.outcomes.push((call.job, Outcome::Failed("a frame device is named NODE or NODE/UNIT".into()))),
        }
    }

    pub(crate) fn handle_result(&mut self, session: &mut Session, payload: &[u8], now: Now) {
        let items = Items::read(payload).unwrap_or_default();
        let state = node::State::ALL.into_iter().find(|state| items.integer(tag::STATE) == Some(*state as i64));
        let (Some(serial), Some(state)) = (items.integer(tag::SERIAL), state) else { return };
        let (id, named) =
            (CommandId(Timestamp(serial)), (session.name.as_str(), items.texts(tag::UNIT).next().unwrap_or("")));
        let Some((&job, sent)) = self.jobs.range((id, 0)..=(id, u32::MAX)).find(|(_, job)| parts(&job.device) == named)
        else {
            return;
        };
        if sent.sendings == 1 {
            session.size.handle_clean();
        }
        let (state, detail) = match state {
            node::State::Busy => (State::Queued, String::new()),
            node::State::Started => (State::Delivered, String::new()),
            node::State::Executed => (State::Executed, String::new()),
            node::State::Failed => {
                (State::Failed, format!("the device's code is {}", items.integer(tag::CODE).unwrap_or(0)))
            }
            node::State::Expired => (State::Expired, String::new()),
            node::State::NoSuchUnit => (State::Failed, format!("{} has no unit {:?}", named.0, named.1)),
        };
        let repeat = items.get(tag::REPEAT).is_some();
        self.scheduler.handle_ack(&session.name, Ack { job, state, detail, repeat }, now.steady());
    }

    pub(crate) fn poll<R: Route>(
        &mut self,
        sessions: &mut Sessions<R>,
        ids: &mut Ids,
        out: &mut Outgoing<R>,
        now: Now,
    ) {
        if now.uptime >= self.gathered_until {
            self.gathered_until = Duration::MAX;
            for ((_, node), calls) in std::mem::take(&mut self.gathered) {
                calls.chunks(BATCH).for_each(|calls| self.order(&node, calls, now));
            }
        }
        let mut failure = None;
        while let Some((transmit, _)) = self.scheduler.poll_transmit(now.steady(), |transmit| {
            let start = out.bytes.len();
            failure = send(transmit, &mut self.jobs, sessions, ids, out).err();
            out.bytes[start..].to_vec()
        }) {
            for (detail, target) in
                failure.iter().flat_map(|why| transmit.targets.iter().map(move |it| (why.clone(), *it)))
            {
                // A node's words last as long as its memory, so this is a first sending, unless the node breaks that rule.
                let job = (transmit.order.id, target);
                let state =
                    if self.jobs.get(&job).is_some_and(|it| it.sendings > 1) { State::Unknown } else { State::Failed };
                self.scheduler.handle_ack(&transmit.peer, Ack { job, state, detail, repeat: true }, now.steady());
            }
        }
        for (id, step) in self.scheduler.take_steps() {
            let outcome = match step.state {
                State::Queued | State::Sent | State::Delivered => continue,
                State::Executed => Outcome::Executed(step.detail),
                State::Failed | State::Cancelled => Outcome::Failed(step.detail),
                State::Expired => Outcome::Expired,
                State::Dead | State::Unknown => Outcome::Unknown(format!("on the frame link, {}", step.detail)),
            };
            self.outcomes.extend(self.jobs.remove(&(id, step.target)).map(|job| (job.call, outcome)));
        }
    }

    pub(crate) fn poll_timeout(&self) -> Duration {
        self.scheduler.poll_timeout().since(Timestamp(0)).min(self.gathered_until)
    }

    fn order(&mut self, node: &DeviceId, calls: &[Call], now: Now) {
        let is_there = matches!(self.scheduler.peer(node, now.steady()), Some((Standing::Online | Standing::Busy, _)));
        if !is_there && self.jobs.len() + calls.len() > WAITING_FOR_ABSENT_MAX {
            let why = format!("it was not sent: {node} is away, and too many commands wait at the gateway");
            return self.outcomes.extend(calls.iter().map(|call| (call.job, Outcome::Failed(why.clone()))));
        }
        self.last_serial += 1;
        let (id, first) = (CommandId(Timestamp(self.last_serial)), &calls[0]);
        let job = |call: &Call| Job { call: call.job, device: call.device.clone(), sendings: 0 };
        self.jobs.extend((0..).zip(calls).map(|(place, call)| ((id, place), job(call))));
        let order = Order {
            id,
            name: first.name.clone(),
            arguments: first.arguments.clone(),
            priority: first.priority,
            at: Some(now.steady()),
            expires_at: Timestamp(0).plus(calls.iter().fold(first.deadline, |least, call| least.min(call.deadline))),
            by: String::new(),
            key: None,
            targets: calls
                .iter()
                .map(|call| Target { peer: node.clone(), device: call.device.clone(), stage: 0 })
                .collect(),
        };
        self.scheduler.handle_order(order, &[], |_| true);
    }
}

fn send<R: Route>(
    Transmit { peer, order, targets, .. }: &Transmit,
    jobs: &mut BTreeMap<JobId, Job>,
    sessions: &mut Sessions<R>,
    ids: &mut Ids,
    out: &mut Outgoing<R>,
) -> Result<(), String> {
    let mut retries = 0;
    for target in targets {
        if let Some(job) = jobs.get_mut(&(order.id, *target)) {
            (retries, job.sendings) = (job.sendings, job.sendings.saturating_add(1));
        }
    }
    let Some((route, session)) = sessions.named(peer) else { return Ok(()) };
    if retries > 0 {
        session.size.handle_loss();
    }
    let units: Vec<_> = targets.iter().map(|target| parts(&order.targets[*target as usize].device).1).collect();
    let deadline_ms = session.clock.least_at(order.expires_at.since(Timestamp(0)));
    for message in encode::messages(order, &units, session)? {
        let head =
            Head { priority: order.priority as u8, retries, ..Head::new(Kind::Command, ids.next(), deadline_ms) };
        session.size.send(head, &message, &session.keys.down, |frame| out.push(route, frame));
    }
    Ok(())
}

/// The node and the unit.
fn parts(device: &DeviceId) -> (&str, &str) {
    device.as_str().split_once('/').unwrap_or((device.as_str(), ""))
}
