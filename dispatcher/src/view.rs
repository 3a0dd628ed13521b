//! Commands as people and programs see them.

use gapless_commands::{Order, Priority, State, Step, Tally, group, latest};
use gapless_model::{DeviceId, Timestamp};
use itertools::Itertools;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

/// Starts the reason for which a command that halted itself was cancelled.
pub(crate) const HALTED: &str = "halted";

/// A command and all that has become of it.
pub struct Record {
    /// The command.
    pub order: Order,
    steps: Vec<Step>,
    latest: Vec<Step>,
}

/// A command at a glance.
#[derive(Debug, Serialize, ToSchema)]
pub struct Summary {
    id: String,
    name: String,
    #[schema(value_type = Object)]
    arguments: Box<RawValue>,
    #[schema(value_type = String)]
    priority: Priority,
    by: String,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    expires_at: Timestamp,
    /// Its only device, if it has only one.
    #[schema(value_type = Option<String>)]
    device: Option<DeviceId>,
    devices: usize,
    /// `running`, `succeeded` (at 95 %), `failed`, `cancelled` or `halted`.
    outcome: &'static str,
    /// Nothing more will be sent.
    finished: bool,
    /// How many devices are in each state.
    #[schema(value_type = BTreeMap<String, usize>)]
    states: Tally,
    #[schema(value_type = Vec<BTreeMap<String, usize>>)]
    stages: Vec<Tally>,
}

/// What became of a command at one device.
#[derive(Debug, Serialize, ToSchema)]
pub struct DeviceLife {
    #[schema(value_type = String)]
    device: DeviceId,
    /// Its gateway, or itself.
    #[schema(value_type = String)]
    via: DeviceId,
    stage: u8,
    #[schema(value_type = String)]
    state: State,
    detail: String,
    life: Vec<Moment>,
}

/// When a state was first reached.
#[derive(Debug, Serialize, ToSchema)]
pub struct Moment {
    #[schema(value_type = String)]
    state: State,
    #[schema(value_type = String, format = DateTime)]
    at: Timestamp,
}

impl Record {
    pub(crate) fn new(order: Order, mut steps: Vec<Step>, now: Timestamp) -> Self {
        steps.sort_by_key(|step| (step.target, step.at, step.state));
        Self { latest: latest(&order, &steps, now), order, steps }
    }

    pub(crate) fn stage(&self, stage: u8) -> Tally {
        let targets = self.latest.iter().zip(&self.order.targets);
        targets.filter(|(_, target)| target.stage == stage).map(|(step, _)| step).collect()
    }

    /// It at a glance.
    pub fn summary(&self) -> Summary {
        let (order, states): (_, Tally) = (&self.order, self.latest.iter().collect());
        let cancelled = self.latest.iter().find(|step| step.state == State::Cancelled);
        Summary {
            id: order.id.to_string(),
            name: order.name.clone(),
            arguments: RawValue::from_string(order.arguments.clone()).unwrap_or_default(),
            priority: order.priority,
            by: order.by.clone(),
            created_at: order.id.0,
            at: order.at,
            expires_at: order.expires_at,
            device: order.targets.iter().exactly_one().ok().map(|target| target.device.clone()),
            devices: order.targets.len(),
            outcome: match (group::has_succeeded(&states), cancelled) {
                (Some(true), _) => "succeeded",
                (_, Some(step)) if step.detail.starts_with(HALTED) => HALTED,
                (_, Some(_)) => "cancelled",
                (Some(false), None) => "failed",
                (None, None) => "running",
            },
            finished: states.count(|state| !state.is_final()) == 0,
            stages: (0..order.stages()).map(|stage| self.stage(stage)).collect(),
            states,
        }
    }

    /// A page of its devices, in this state or in any.
    pub fn devices(&self, state: Option<State>, offset: usize, limit: usize) -> Vec<DeviceLife> {
        let chosen = self.latest.iter().filter(|step| state.is_none_or(|state| step.state == state));
        chosen.skip(offset).take(limit).map(|step| self.life(step)).collect()
    }

    fn life(&self, last: &Step) -> DeviceLife {
        let target = self.order.targets[last.target as usize].clone();
        let from = self.steps.partition_point(|step| step.target < last.target);
        let steps = self.steps[from..].iter().take_while(|step| step.target == last.target).chain([last]);
        let moments = [(State::Queued, self.order.id.0)].into_iter().chain(steps.map(|step| (step.state, step.at)));
        DeviceLife {
            device: target.device,
            via: target.peer,
            stage: target.stage + 1,
            state: last.state,
            detail: last.detail.clone(),
            life: moments.unique_by(|(state, _)| *state as u8).map(|(state, at)| Moment { state, at }).collect(),
        }
    }
}
