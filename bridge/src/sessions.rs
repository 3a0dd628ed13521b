//! Which connection holds each client id, and what a client finds when it comes back. It is kept in memory only.
//! Each principal has client ids of its own, so none can take over or resume another's session.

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

use crate::access::Principal;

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

/// A principal's name, which is empty where the listener is open, and a client id.
type Key = (String, String);

pub(crate) struct Sessions {
    /// By principal, and then by client id.
    claims: Mutex<HashMap<String, HashMap<String, Claim>>>,
    parked: Cache<Key, (State, Instant)>,
}

/// The principal has as many client ids connected as it may.
pub(crate) struct TooMany;

/// A connection's hold on its client id.
pub(crate) struct Hold<'a> {
    sessions: &'a Sessions,
    key: Key,
    /// Cancelled when a newer connection claims the id, or the listener stops.
    pub(crate) ended: CancellationToken,
    turn: Option<OwnedMutexGuard<()>>,
}

impl Sessions {
    pub(crate) fn new() -> Self {
        let weigh = |(name, id): &Key, (state, _): &(State, Instant)| {
            let filters: usize = state.subscriptions.iter().map(String::len).sum();
            (400 + name.len() + id.len() + filters + 4 * state.unreleased.len()) as u32
        };
        let parked = Cache::builder().eviction_policy(EvictionPolicy::lru()).time_to_live(EXPIRY_MAX);
        Self { claims: Mutex::default(), parked: parked.max_capacity(PARKED_BYTES_MAX).weigher(weigh).build() }
    }

    /// Ends the id's older connection, and waits until all that it sent is durable, so that order holds across the two.
    /// `None` if this claim is itself ended first.
    pub(crate) async fn claim(
        &self,
        principal: Option<&Principal>,
        client_id: &str,
        stop: &CancellationToken,
    ) -> Result<Option<Hold<'_>>, TooMany> {
        let name = principal.map(|principal| principal.sender.name.clone()).unwrap_or_default();
        let limit = principal.map_or(usize::MAX, |principal| principal.credential.connections_max.get() as usize);
        let ended = stop.child_token();
        let turn = {
            let mut claims = self.claims.lock();
            let claims = claims.entry(name.clone()).or_default();
            if claims.len() >= limit && !claims.contains_key(client_id) {
                return Err(TooMany);
            }
            let fresh = || Claim { taken_over: CancellationToken::new(), turn: Arc::default(), claimants: 0 };
            let claim = claims.entry(client_id.into()).or_insert_with(fresh);
            std::mem::replace(&mut claim.taken_over, ended.clone()).cancel();
            claim.claimants += 1;
            claim.turn.clone()
        };
        let mut hold = Hold { sessions: self, key: (name, client_id.into()), ended, turn: None };
        hold.turn = hold.ended.run_until_cancelled(turn.lock_owned()).await;
        Ok(hold.turn.is_some().then_some(hold))
    }
}

impl Hold<'_> {
    /// Takes what the client's last connection left.
    pub(crate) fn resume(&self) -> Option<State> {
        let (state, expires) = self.sessions.parked.remove(&self.key)?;
        (Instant::now() < expires).then_some(state)
    }

    pub(crate) fn park(&self, state: State, expiry: Duration) {
        if !expiry.is_zero() {
            self.sessions.parked.insert(self.key.clone(), (state, Instant::now() + expiry));
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let ((name, client_id), mut by_name) = (&self.key, self.sessions.claims.lock());
        let claims = by_name.get_mut(name).expect("a principal stays while it has claims");
        let claim = claims.get_mut(client_id).expect("a claim stays while it has claimants");
        claim.claimants -= 1;
        if claim.claimants == 0 {
            claims.remove(client_id);
        }
        if claims.is_empty() {
            by_name.remove(name);
        }
    }
}
