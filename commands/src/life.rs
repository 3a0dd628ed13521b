//! What became of a command at each device. Steps are only ever added, and the greatest state holds, so they may be
//! written twice, in any order, or by a dispatcher that has lost its partition.

use std::collections::BTreeMap;

use gapless_model::{Refusal, Timestamp};
use gapless_wire::envelope::{self, Kind};
use serde::{Deserialize, Serialize};

use crate::{GRACE, Order, command::RECORD_BYTES_MAX};

const DETAIL_BYTES_MAX: usize = 256;

/// Where a command stands at one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It has not left the centre.
    Queued,
    /// It may have left.
    Sent,
    /// It has arrived, and was started.
    Delivered,
    /// It did not run, since its time ran out.
    Expired,
    /// It did not run, since it was cancelled.
    Cancelled,
    /// It was sent and never answered, so it may have run.
    Dead,
    /// It was started, and its result is lost. It is never run again.
    Unknown,
    /// It was refused, or ran and failed.
    Failed,
    /// It ran.
    Executed,
}

impl State {
    /// The states in which nothing more is sent.
    pub const FINAL: [Self; 6] =
        [Self::Expired, Self::Cancelled, Self::Dead, Self::Unknown, Self::Failed, Self::Executed];

    /// Whether nothing more is sent.
    pub fn is_final(self) -> bool {
        self > Self::Delivered
    }

    /// The word that is printed.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Sent => "sent",
            Self::Delivered => "delivered",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
            Self::Dead => "dead",
            Self::Unknown => "unknown",
            Self::Failed => "failed",
            Self::Executed => "executed",
        }
    }
}

/// One step of a command's life at one device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The device's place among the targets.
    pub target: u32,
    /// What it became.
    pub state: State,
    /// When, by the centre's clock.
    pub at: Timestamp,
    /// Why, or what the handler said.
    pub detail: String,
    /// For [`State::Sent`], the [memory](crate::scheduler::Presence::memory) of the peer that it went to.
    /// On a final step, any value means that its dispatcher ended the command as one that had never left.
    pub memory: Option<u64>,
}

impl Step {
    /// Their stored bytes.
    pub fn encode(steps: &[Self]) -> Vec<u8> {
        envelope::seal(Kind::CommandSteps, &steps)
    }

    /// Reads them.
    pub fn decode(bytes: &[u8]) -> Result<Vec<Self>, Refusal> {
        envelope::parse(&envelope::open(Kind::CommandSteps, bytes, RECORD_BYTES_MAX)?)
    }

    /// Whether this says more than the other.
    pub(crate) fn overrules(&self, other: &Self) -> bool {
        self.rank() > other.rank()
    }

    fn rank(&self) -> (u8, State) {
        let weight = match self.state {
            State::Queued => 0,
            // Another dispatcher may have sent it all the same, while their shard was changing hands.
            State::Expired | State::Cancelled if self.memory.is_some() => 1,
            // `Dead` is only the lack of an answer, so any answer overrules it.
            State::Sent | State::Delivered | State::Dead => 2,
            State::Expired | State::Cancelled | State::Unknown | State::Failed | State::Executed => 3,
        };
        (weight, self.state)
    }
}

/// The step that holds for each target. What no dispatcher was there to record follows from the time.
pub fn latest(order: &Order, steps: &[Step], now: Timestamp) -> Vec<Step> {
    let step = |target, state, at, detail: &str| Step { target, state, at, detail: detail.into(), memory: None };
    let mut latest: Vec<_> = (0..order.targets.len() as u32).map(|n| step(n, State::Queued, order.id.0, "")).collect();
    for step in steps {
        if let Some(held) = latest.get_mut(step.target as usize).filter(|held| step.overrules(held)) {
            held.clone_from(step);
        }
    }
    let given_up_at = order.expires_at.plus(GRACE);
    for held in latest.iter_mut().filter(|held| now >= given_up_at && !held.state.is_final()) {
        *held = match held.state {
            State::Queued => step(held.target, State::Expired, order.expires_at, "no dispatcher sent it"),
            _ => step(held.target, State::Dead, given_up_at, "no dispatcher heard its result"),
        };
    }
    latest
}

/// How many devices are in each state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally(pub BTreeMap<State, usize>);

impl Tally {
    /// Those whose state passes the test.
    pub fn count(&self, test: impl Fn(State) -> bool) -> usize {
        self.0.iter().filter(|(state, _)| test(**state)).map(|(_, count)| count).sum()
    }
}

impl<'a> FromIterator<&'a Step> for Tally {
    fn from_iter<I: IntoIterator<Item = &'a Step>>(steps: I) -> Self {
        let mut tally = Self::default();
        steps.into_iter().for_each(|step| *tally.0.entry(step.state).or_default() += 1);
        tally
    }
}

/// As much of a detail as is kept.
pub(crate) fn brief(detail: &str) -> String {
    detail[..detail.floor_char_boundary(DETAIL_BYTES_MAX)].into()
}
