//! The gateway's two clocks. Only drivers read them; logic takes a [`Now`].

use std::time::Duration;

use gapless_model::{Digest, Timestamp};
use rustix::time::{ClockId, clock_gettime};

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Since the machine booted, sleep included. It never jumps.
    pub uptime: Duration,
    /// The wall clock, which may be wrong and may jump.
    pub wall: Timestamp,
}

impl Now {
    /// Reads the machine's clocks.
    pub fn read() -> Self {
        #[cfg(target_os = "linux")]
        const CLOCK: ClockId = ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        const CLOCK: ClockId = ClockId::Monotonic;
        Self { uptime: clock_gettime(CLOCK).try_into().unwrap_or_default(), wall: Timestamp::now() }
    }

    /// When the machine booted, by the wall clock. It changes only when that clock is moved.
    pub(crate) fn booted_at(self) -> Timestamp {
        self.wall.minus(self.uptime)
    }
}

/// Tells this boot from others. Where the system does not say, each start counts as a boot.
pub(crate) fn boot_id() -> u64 {
    let hashed = |id: Vec<u8>| u128::from_le_bytes(Digest::of(&id).0) as u64;
    std::fs::read("/proc/sys/kernel/random/boot_id").map_or_else(|_| fastrand::u64(..), hashed)
}

/// How far apart two instants are.
pub(crate) fn apart(a: Timestamp, b: Timestamp) -> Duration {
    Duration::from_nanos(a.0.abs_diff(b.0))
}
