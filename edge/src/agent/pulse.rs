//! When a heartbeat goes, and how much it says. An idle gateway must cost next to nothing on a metered link.

use std::time::Duration;

use gapless_wire::{Counts, Figures, Heartbeat};

use crate::{Now, Spool};

const BUSY_EVERY: Duration = Duration::from_secs(10);
const IDLE_EVERY: Duration = Duration::from_secs(120);
/// Streams and losses are repeated this often after a change, since a heartbeat may be lost, and then hourly.
const REPEATS: usize = 3;
const DETAIL_EVERY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Pulse {
    /// Of the last heartbeat on this connection: when it went, and what it said.
    last: Option<(Duration, Counts)>,
    ask_again_at: Duration,
    detail_at: Duration,
    pages_owed: usize,
    page: usize,
}

impl Pulse {
    pub(super) fn restart(&mut self) {
        self.last = None;
    }

    /// `needs_time` means that records are held back until a heartbeat is answered.
    pub(super) fn is_due(&self, counts: Counts, needs_time: bool, now: Duration) -> bool {
        let Some((sent_at, told)) = self.last else { return true };
        let is_busy = told != counts || counts.waiting > 0 || self.pages_owed > 0;
        now >= sent_at + if is_busy { BUSY_EVERY } else { IDLE_EVERY } || (needs_time && now >= self.ask_again_at)
    }

    /// A heartbeat, but for what only the agent knows.
    pub(super) fn beat(&mut self, spool: &Spool, figures: Figures, ask_again_after: Duration, now: Now) -> Heartbeat {
        let counts = spool.counts();
        let pages = |items: usize| items.div_ceil(Heartbeat::PAGE).max(1);
        let (stream_pages, loss_pages) = (pages(spool.streams().count()), pages(spool.losses().count()));
        let detail = |counts: Counts| (counts.collected, counts.dropped, counts.lost, counts.refused);
        if self.last.is_none_or(|(_, told)| detail(told) != detail(counts)) {
            self.pages_owed = REPEATS * stream_pages.max(loss_pages);
        } else if self.pages_owed == 0 && now.uptime >= self.detail_at + DETAIL_EVERY {
            self.pages_owed = stream_pages.max(loss_pages);
        }
        let mut items = 0;
        if self.pages_owed > 0 {
            (items, self.pages_owed, self.page) = (Heartbeat::PAGE, self.pages_owed - 1, self.page + 1);
            self.detail_at = now.uptime;
        }
        self.last = Some((now.uptime, counts));
        self.ask_again_at = now.uptime + ask_again_after;
        Heartbeat {
            epoch: 0,
            uptime_ms: 0,
            wants_time: false,
            sent_at: now.wall,
            next_within_seconds: if counts.waiting > 0 || self.pages_owed > 0 { BUSY_EVERY } else { IDLE_EVERY }
                .as_secs() as u32
                + 2,
            version: env!("CARGO_PKG_VERSION").into(),
            counts,
            figures,
            streams: spool.streams().skip(self.page % stream_pages * items).take(items).collect(),
            losses: spool.losses().skip(self.page % loss_pages * items).take(items).cloned().collect(),
        }
    }
}
