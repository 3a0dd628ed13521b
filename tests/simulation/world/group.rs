//! A Kafka group's coordinator.
//! - A partition moves once its holder has let go of it, or has been silent for a session.
//! - A member learns of either only when it polls, so one that stood still works on as a zombie.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::clock::Outage;
use crate::{
    faults::up_to,
    journal::{self, Event},
};

const POLL: Duration = Duration::from_millis(500);
const SESSION: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    heard_at: BTreeMap<u32, Instant>,
    holders: BTreeMap<u16, u32>,
    joined: u32,
    rotation: usize,
}

pub(crate) struct Group {
    partitions: u16,
    outage: Outage,
    state: Mutex<State>,
}

#[derive(Clone)]
pub(crate) struct Member {
    group: Arc<Group>,
    id: u32,
}

impl Group {
    pub(crate) fn new(partitions: u16, outage: Outage) -> Arc<Self> {
        Arc::new(Self { partitions, outage, state: Mutex::default() })
    }

    pub(crate) fn join(self: &Arc<Self>) -> Member {
        let mut state = self.state.lock();
        state.joined += 1;
        Member { group: self.clone(), id: state.joined }
    }

    /// Deals every partition to the next member.
    pub(crate) fn rebalance(&self) {
        self.state.lock().rotation += 1;
    }
}

impl Member {
    pub(crate) fn holds(&self, partition: u16) -> bool {
        self.group.state.lock().holders.get(&partition) == Some(&self.id)
    }

    /// Waits until it is time to poll. After standing still, that may be a while after its other threads have woken.
    pub(crate) async fn rest(&self) {
        let from = Instant::now();
        sleep(POLL).await;
        if from.elapsed() > SESSION {
            sleep(up_to(3000)).await;
        }
        self.group.outage.wait_out().await;
    }

    /// Says which partitions it still works on, and learns which it should.
    pub(crate) fn poll(&self, working_on: &BTreeSet<u16>) -> BTreeSet<u16> {
        let State { heard_at, holders, rotation, .. } = &mut *self.group.state.lock();
        heard_at.insert(self.id, Instant::now());
        for (member, _) in heard_at.extract_if(.., |_, at| at.elapsed() > SESSION) {
            journal::note(Event::MemberEvicted, (self.group.partitions, member));
        }
        holders.retain(|partition, holder| {
            heard_at.contains_key(holder) && (*holder != self.id || working_on.contains(partition))
        });
        let is_due = |partition: &u16| {
            heard_at.keys().nth((usize::from(*partition) + *rotation) % heard_at.len()) == Some(&self.id)
        };
        let is_granted = |partition: &u16| {
            if !working_on.contains(partition) {
                holders.entry(*partition).or_insert(self.id);
            }
            holders.get(partition) == Some(&self.id)
        };
        (0..self.group.partitions).filter(is_due).filter(is_granted).collect()
    }
}
