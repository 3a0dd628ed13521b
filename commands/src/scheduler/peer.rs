//! One gateway or device: its session, and what waits for it.

use std::{collections::BTreeSet, time::Duration};

use gapless_model::{DeviceId, Timestamp};

use super::pace::{Bucket, Pace};
use crate::{JobId, Priority};

/// A peer that comes back more than twice, each time within this, is held off for longer each time.
const FLAPPING_WITHIN: Duration = Duration::from_secs(60);
const HOLD_OFF_FIRST: Duration = Duration::from_millis(500);
const HOLD_OFF_MAX: Duration = Duration::from_secs(15);

/// Whether a peer can be sent to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Session {
    /// Its heartbeats come.
    Online,
    /// They do not.
    Offline,
    /// It has come back too often, and must stay a while before it is sent to.
    Reconnecting,
    /// It has said that it will not listen until its next heartbeat.
    Asleep,
    /// It has asked for a pause. Only L0 and L1 go.
    Busy,
    /// A command for it has gone dead, and it has not been heard since.
    Unreachable,
}

impl Session {
    /// Each, with the word that is printed.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Online, "online"),
        (Self::Offline, "offline"),
        (Self::Reconnecting, "reconnecting"),
        (Self::Asleep, "asleep"),
        (Self::Busy, "busy"),
        (Self::Unreachable, "unreachable"),
    ];
}

/// What a peer's heartbeat says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Presence {
    /// Names its memory of commands. A command is sent again only to the memory that it first went to, so a peer
    /// with none gets one attempt.
    pub memory: Option<u64>,
    /// It takes many devices in a message, and may be asked about a command that has expired or is cancelled.
    pub is_gateway: bool,
    /// Its clock is too far off for commands that are set for a time.
    pub is_skewed: bool,
    /// It counts as offline when it has been silent for this long.
    pub lasts: Duration,
}

/// A job's place in line.
pub(super) type Turn = (Timestamp, JobId);

pub(super) struct Peer {
    pub(super) presence: Presence,
    pub(super) pace: Pace,
    pub(super) resends: Bucket,
    /// Every unfinished job. Only the first of a device and priority is ever sent.
    pub(super) lanes: BTreeSet<(DeviceId, Priority, Turn)>,
    /// What may go now: for each priority, the retransmissions and then the new.
    pub(super) ready: [BTreeSet<Turn>; 8],
    pub(super) wake_at: Timestamp,
    pub(super) is_starved: bool,
    pub(super) heard_at: Timestamp,
    session: Session,
    /// When being busy or reconnecting ends.
    pub(super) paused_until: Timestamp,
    returns: u32,
    returned_at: Timestamp,
}

impl Peer {
    pub(super) fn new() -> Self {
        let (presence, lanes, ready, is_starved, returns) = Default::default();
        let [heard_at, paused_until, returned_at] = [Timestamp::MIN; 3];
        Self {
            presence,
            pace: Pace::new(),
            resends: Bucket::FULL,
            lanes,
            ready,
            wake_at: Timestamp::MAX,
            is_starved,
            heard_at,
            session: Session::Offline,
            paused_until,
            returns,
            returned_at,
        }
    }

    pub(super) fn session(&self, now: Timestamp) -> Session {
        match self.session {
            Session::Offline | Session::Asleep | Session::Unreachable => self.session,
            _ if now.since(self.heard_at) > self.presence.lasts => Session::Offline,
            _ if now < self.paused_until => self.session,
            _ => Session::Online,
        }
    }

    pub(super) fn enter(&mut self, session: Session, until: Timestamp) {
        (self.session, self.paused_until) = (session, until);
    }

    /// Says whether it has come back.
    pub(super) fn hear(&mut self, presence: Presence, reconnected: bool, now: Timestamp) -> bool {
        let was = self.session(now);
        (self.presence, self.heard_at) = (presence, now);
        if was == Session::Asleep {
            self.enter(Session::Online, now);
        } else if reconnected || matches!(was, Session::Offline | Session::Unreachable) {
            self.returns = if now.since(self.returned_at) < FLAPPING_WITHIN { self.returns + 1 } else { 0 };
            self.returned_at = now;
            let hold_off = self.returns.checked_sub(2).map_or(Duration::ZERO, |n| HOLD_OFF_FIRST * (1 << n.min(8)));
            self.enter(Session::Reconnecting, now.plus(hold_off.min(HOLD_OFF_MAX)));
        } else {
            return false;
        }
        true
    }

    /// The jobs of this device and priority, in order.
    pub(super) fn lane(&self, device: &DeviceId, priority: Priority) -> impl Iterator<Item = JobId> {
        let first = (device.clone(), priority, (Timestamp::MIN, (crate::CommandId(Timestamp::MIN), 0)));
        self.lanes.range(first..).take_while(move |job| (&job.0, job.1) == (device, priority)).map(|job| job.2.1)
    }

    pub(super) fn jobs(&self) -> Vec<JobId> {
        self.lanes.iter().map(|(_, _, (_, job))| *job).collect()
    }
}
