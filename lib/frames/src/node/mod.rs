//! A device's side of the link.
//! - A reading is kept, with its id and time, until the edge says that its spool has it.
//! - A command is executed once at most, and never after its deadline.
//!
//! ```
//! use gapless_frames::{Key, node::*, tlv::Value};
//!
//! const WORDS: &[&str] = &["rpm", "stop"];
//!
//! struct Board(Lanes);
//!
//! impl Host for Board {
//!     fn uptime_ms(&self) -> u64 { 0 /* the tick counter */ }
//!     fn send(&mut self, _frame: &[u8]) { /* to the UART */ }
//!     fn lanes(&mut self, unit: &str) -> Option<&mut Lanes> { unit.is_empty().then_some(&mut self.0) }
//!     fn execute(&mut self, command: &Command<'_>) -> Outcome {
//!         if WORDS[command.word as usize] == "stop" { Outcome::Executed } else { Outcome::Failed(1) }
//!     }
//! }
//!
//! let (mut board, boots_so_far) = (Board(Lanes::default()), 7);
//! let mut node: Node<16, 128> = Node::new(Settings::new("pump-7", Key::NONE, WORDS), boots_so_far)?;
//! node.record(&Status::new(&[(0, Value::Number(142, 1))]), board.uptime_ms())?;
//! node.receive(&[/* from the UART */], &mut board);
//! let wake_at_ms = node.poll(&mut board);
//! # Ok::<(), Error>(())
//! ```

mod commands;
mod link;
mod outbox;

use self::link::Link;
pub use self::{
    commands::{Command, Lanes, Outcome, State},
    outbox::Status,
};
use crate::{Deframer, Key, MESSAGE_BYTES_MAX, Refusal, scan_datagram};

/// The longest name of a node or a unit.
pub const NAME_BYTES_MAX: usize = 64;

/// What a node needs of the program that it is in.
pub trait Host {
    /// A clock that never jumps, counts sleep too, and is at most 1 % slow.
    fn uptime_ms(&self) -> u64;

    /// Sends one frame. It may be lost.
    fn send(&mut self, frame: &[u8]);

    /// The memory of commands of a unit, if there is such a unit. The node itself is the unit `""`.
    fn lanes(&mut self, unit: &str) -> Option<&mut Lanes>;

    /// Carries out a command, or starts to.
    fn execute(&mut self, command: &Command<'_>) -> Outcome;
}

/// What a node is and how it behaves.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// Its name, with no `/`.
    pub name: &'a str,
    /// What `gapless-edge frame-key NAME` prints.
    pub key: Key,
    /// The names of its values, commands and arguments.
    pub words: &'a [&'a str],
    /// The pause between heartbeats.
    pub heartbeat_seconds: u16,
    /// How long the edge may hold an acknowledgement back for others to join it, up to a second.
    pub ack_wait_ms: u16,
    /// How many readings may be unacknowledged on the link.
    pub window: usize,
    /// Whether numbers go as deltas where that is shorter.
    pub deltas: bool,
    /// Folds a reading into its unit's last, if that is under 100 ms old and no number's digits differ by more than this.
    pub fold_within: Option<u32>,
}

impl<'a> Settings<'a> {
    /// With the defaults, under which no reading is ever dropped.
    pub fn new(name: &'a str, key: Key, words: &'a [&'a str]) -> Self {
        Self { name, key, words, heartbeat_seconds: 30, ack_wait_ms: 5, window: 64, deltas: true, fold_within: None }
    }
}

/// Why a node or a reading is not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// Every slot holds a reading that the edge has not acknowledged. Try again later.
    Full,
    /// The reading outgrows a slot, a number has over nine places, or the words outgrow a frame.
    TooLarge,
    /// A name is empty, too long or has a `/`; or a value is a delta, or has no word.
    Invalid,
}

/// What has happened since the node started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Readings that the edge has.
    pub acknowledged: u64,
    /// Readings that were given up as stale. The edge may have had some of them.
    pub stale: u64,
    /// Readings that were folded into the one before.
    pub folded: u64,
    /// Sendings after the first.
    pub resent: u64,
    /// Frames with a wrong CRC.
    pub damaged: u64,
    /// Times that the stream was found again.
    pub realignments: u64,
    /// Commands that could not be put together.
    pub reassembly_failures: u64,
}

/// Holds `SLOTS` readings of `BYTES` each, and takes commands of `BYTES`.
pub struct Node<'a, const SLOTS: usize, const BYTES: usize> {
    deframer: Deframer,
    link: Link<'a, SLOTS, BYTES>,
}

impl<'a, const SLOTS: usize, const BYTES: usize> Node<'a, SLOTS, BYTES> {
    /// `boot` must differ at each start: a count that is kept in flash, or a random number.
    pub fn new(settings: Settings<'a>, boot: u64) -> Result<Self, Error> {
        const { assert!(BYTES <= MESSAGE_BYTES_MAX) };
        Ok(Self { deframer: Deframer::default(), link: Link::new(settings, boot)? })
    }

    /// Takes a reading, to be sent by [`poll`](Self::poll).
    pub fn record(&mut self, status: &Status<'_>, now_ms: u64) -> Result<(), Error> {
        self.link.record(status, now_ms)
    }

    /// Takes the next bytes of a serial or TCP link.
    pub fn receive(&mut self, bytes: &[u8], host: &mut impl Host) {
        self.deframer.feed(bytes, host.uptime_ms(), |found| self.link.handle(found, host));
    }

    /// Takes a datagram.
    pub fn receive_datagram(&mut self, bytes: &[u8], host: &mut impl Host) {
        scan_datagram(bytes, |found| self.link.handle(found, host));
    }

    /// Sends what is due. Call it after each of the above, and at the uptime that it gives.
    pub fn poll(&mut self, host: &mut impl Host) -> u64 {
        self.receive(&[], host);
        self.link.poll(host).min(self.deframer.stalls_at_ms())
    }

    /// Tells the edge to hold commands back until the next [`poll`](Self::poll).
    pub fn sleep(&mut self, host: &mut impl Host) {
        self.link.sleep(host);
    }

    /// Whether the edge has answered in this session.
    pub fn is_connected(&self) -> bool {
        self.link.is_open
    }

    /// Why the edge refused the last hello. Anyone on the link can say this, so it is for a person to read.
    pub fn refusal(&self) -> Option<Refusal> {
        self.link.refusal
    }

    /// The time of day, once the edge has told it.
    pub fn utc_ms(&self, now_ms: u64) -> Option<u64> {
        self.link.utc_ms(now_ms)
    }

    /// How many readings it holds.
    pub fn waiting(&self) -> usize {
        self.link.outbox.waiting()
    }

    /// What has happened so far.
    pub fn counts(&self) -> Counts {
        self.link.counts
    }
}
