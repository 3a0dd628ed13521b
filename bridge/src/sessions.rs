//! Which connection holds each client id, and what a client finds when it comes back. It is kept in memory only.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    num::NonZeroU16,
    sync::Arc,
    time::{Duration, Instant},
};

use moka::{policy::EvictionPolicy, sync::Cache};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

/// The longest that an absent client's session is kept.
pub(crate) const EXPIRY_MAX: Duration = Duration::from_secs(7 * 24 * 3600);
const PARKED_BYTES_MAX: u64 = 128 << 20;

/// What MQTT keeps between a client's connections.
#[derive(Clone, Default)]
pub(crate) struct State {
    /// QoS 2 messages that were taken in and that the client has not released.
    pub(crate) unreleased: HashSet<NonZeroU16>,
    pub(crate) subscriptions: BTreeSet<String>,
}

/// The newest claim on a client id, and the lock that its connections take in turn.
struct Claim {
    taken_over: CancellationToken,
    turn: Arc<tokio::sync::Mutex<()>>,
    claimants: usize,
}

pub(crate) struct Sessions {
    claims: Mutex<HashMap<String, Claim>>,
    parked: Cache<String, (State, Instant)>,
}

/// A connection's hold on its client id.
pub(crate) struct Hold<'a> {
    sessions: &'a Sessions,
    pub(crate) client_id: String,
    /// Cancelled when a newer connection claims the id, or the listener stops.
    pub(crate) ended: CancellationToken,
    turn: Option<OwnedMutexGuard<()>>,
}

impl Sessions {
    pub(crate) fn new() -> Self {
        let weigh = |id: &String, (state, _): &(State, Instant)| {
            let filters: usize = state.subscriptions.iter().map(String::len).sum();
            (400 + id.len() + filters + 4 * state.unreleased.len()) as u32
        };
        let parked = Cache::builder().eviction_policy(EvictionPolicy::lru()).time_to_live(EXPIRY_MAX);
        Self { claims: Mutex::default(), parked: parked.max_capacity(PARKED_BYTES_MAX).weigher(weigh).build() }
    }

    /// Ends the id's older connection, and waits until all that it sent is durable, so that order holds across the two.
    /// `None` if this claim is itself ended first.
    pub(crate) async fn claim(&self, client_id: String, stop: &CancellationToken) -> Option<Hold<'_>> {
        let mut hold = Hold { sessions: self, client_id, ended: stop.child_token(), turn: None };
        let turn = {
            let mut claims = self.claims.lock();
            let fresh = || Claim { taken_over: CancellationToken::new(), turn: Arc::default(), claimants: 0 };
            let claim = claims.entry(hold.client_id.clone()).or_insert_with(fresh);
            std::mem::replace(&mut claim.taken_over, hold.ended.clone()).cancel();
            claim.claimants += 1;
            claim.turn.clone()
        };
        hold.turn = Some(hold.ended.run_until_cancelled(turn.lock_owned()).await?);
        Some(hold)
    }
}

impl Hold<'_> {
    /// Takes what the client's last connection left.
    pub(crate) fn resume(&self) -> Option<State> {
        let (state, expires) = self.sessions.parked.remove(&self.client_id)?;
        (Instant::now() < expires).then_some(state)
    }

    pub(crate) fn park(&self, state: State, expiry: Duration) {
        if !expiry.is_zero() {
            self.sessions.parked.insert(self.client_id.clone(), (state, Instant::now() + expiry));
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut claims = self.sessions.claims.lock();
        let claim = claims.get_mut(&self.client_id).expect("a claim stays while it has claimants");
        claim.claimants -= 1;
        if claim.claimants == 0 {
            claims.remove(&self.client_id);
        }
    }
}
