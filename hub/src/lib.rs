//! The edge's side of frame links, as `docs/frames.md` specifies them. Nothing here does I/O or reads a clock.
//! - A status is acknowledged only after [`Hub::handle_stored`] has said that the spool has it.
//! - A reading is made of its frame alone, so a resend is the same reading, whatever the edge has forgotten.
//! - Commands go through the scheduler that the centre uses. They come from the executor, which gives each out once.

mod commands;
mod encode;
mod handshake;
mod hub;
mod meter;
mod readings;
mod session;
#[cfg(feature = "simulation")]
pub mod simulation;
mod window;

use std::{hash::Hash, time::Duration};

use gapless_commands::scheduler::Limits;
use gapless_model::Timestamp;

pub use self::{
    handshake::node_key,
    hub::Hub,
    readings::{Intake, Receipt, Unreadable},
};

/// Names the way to one node: a serial port, a connection, or the address that datagrams come from.
pub trait Route: Copy + Ord + Hash {}

impl<T: Copy + Ord + Hash> Route for T {}

/// What a hub needs to know.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Every node's key follows from it. With none, anyone on a link can be any node, or the edge.
    pub key: Option<gapless_commands::Key>,
    /// The most commands that one node is sent.
    pub limits: Limits,
    /// No priorities, shaping or multicast.
    pub plain: bool,
}

/// One moment on the edge's two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// It never jumps. Deadlines are on it.
    pub uptime: Duration,
    /// The time of day, which may be wrong.
    pub wall: Timestamp,
}

impl Now {
    fn uptime_ms(self) -> u64 {
        self.uptime.as_millis() as u64
    }

    /// The uptime, as the scheduler takes it.
    fn steady(self) -> Timestamp {
        Timestamp(0).plus(self.uptime)
    }

    /// What nodes are told. Zero says that the edge does not know the time.
    fn told_ms(self) -> u64 {
        if self.wall.is_from_a_set_clock() { self.wall.millis() as u64 } else { 0 }
    }
}

/// Something that a person should hear of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// A hello under this name was refused.
    Refused(String, gapless_frames::Refusal),
    /// This node's time of day is this many milliseconds ahead of the edge's.
    Skewed(String, i64),
}
