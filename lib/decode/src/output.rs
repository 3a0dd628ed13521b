//! Where one message's readings go.
//! - A message gives one quarantine item at most, which names its first fault.
//! - A fault costs only the reading that it is in, but a message past a limit gives no readings at all.

use compact_str::CompactString;
use gapless_model::{Action, Arrival, Batch, DeviceId, Field, Message, Quarantined, Reading, Refusal, Timestamp};

use crate::{
    Register, Sender,
    clock::When,
    limits::{DECODED_BYTES_MAX, READINGS_MAX, VALUES_MAX},
};

/// What messages turned into.
#[derive(Debug, Default)]
pub struct Decoded {
    /// The readings, and the messages to quarantine.
    pub batch: Batch,
    /// Messages to publish, at QoS 0.
    pub requests: Vec<Request>,
    /// Items quarantined earlier whose readings are now in `batch`.
    pub replayed: Vec<Quarantined>,
    /// How many messages held no reading.
    pub ignored: u64,
    /// Sparkplug messages that never arrived.
    pub sequence_gaps: Vec<SequenceGap>,
}

/// A message to publish: a Sparkplug node is asked to send its births again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Its topic.
    pub topic: String,
    /// Its bytes.
    pub payload: Vec<u8>,
}

/// A jump in a Sparkplug node's `seq`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SequenceGap {
    /// The node, as `group/node`.
    pub node: DeviceId,
    /// When the message before the gap arrived.
    pub from: Timestamp,
    /// When the message after it arrived.
    pub to: Timestamp,
    /// The fewest messages that can be missing: `seq` wraps at 256.
    pub missing: u8,
}

/// What tells a reading from the others in its message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) device: DeviceId,
    pub(crate) time: When,
    pub(crate) message_id: Option<CompactString>,
}

/// Counts what a message has turned into, against the limits.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) readings: usize,
    pub(crate) values: usize,
    pub(crate) bytes: usize,
}

impl Tally {
    #[inline]
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let (what, found, limit) = if self.readings > READINGS_MAX {
            ("or more readings in one message", self.readings, READINGS_MAX)
        } else if self.values > VALUES_MAX {
            ("or more values in one message", self.values, VALUES_MAX)
        } else if self.bytes > DECODED_BYTES_MAX {
            ("or more bytes of names and text from one message", self.bytes, DECODED_BYTES_MAX)
        } else {
            return Ok(());
        };
        Err(Refusal::too_large(what, found, limit))
    }
}

pub(crate) struct Output<'a> {
    pub(crate) message: &'a Message<'a>,
    pub(crate) decoded: &'a mut Decoded,
    pub(crate) register: Option<&'a Register>,
    pub(crate) sender: Option<&'a Sender>,
    readings_before: usize,
    tally: Tally,
    first_fault: Option<Refusal>,
    faults: usize,
}

impl<'a> Output<'a> {
    pub(crate) fn new(message: &'a Message<'a>, register: Option<&'a Register>, decoded: &'a mut Decoded) -> Self {
        let readings_before = decoded.batch.readings.len();
        let (sender, tally, first_fault, faults) = Default::default();
        Self { message, decoded, register, sender, readings_before, tally, first_fault, faults }
    }

    /// Refuses a device that the message's sender was not given.
    #[inline]
    pub(crate) fn permit(&self, device: &DeviceId) -> Result<(), Refusal> {
        self.sender.map_or(Ok(()), |sender| sender.check(device))
    }

    /// Adds a reading, or notes why it is refused. `position` is its record's place in the message, whatever became
    /// of the records before it, so that a replay gives the same id. An error ends the message.
    pub(crate) fn reading(&mut self, identity: Identity, fields: Vec<Field>, position: usize) -> Result<(), Refusal> {
        let Identity { device, time, message_id } = identity;
        self.tally.values += fields.len();
        if let Err(refusal) = self.permit(&device) {
            return self.fault(refusal);
        }
        let made = match time {
            When::Source(time) => Reading::new(device, time, fields, message_id, self.message.arrival.at),
            When::Arrival(_) if self.message.retained => return Ok(()),
            When::Arrival(at) => {
                let moved = Message { arrival: Arrival { at, ..self.message.arrival }, ..*self.message };
                moved.stamp(device, fields, position)
            }
        };
        let mut reading = match made {
            Ok(reading) => reading,
            Err(refusal) => return self.fault(refusal),
        };
        reading.received_at = self.message.arrival.at;
        if let Some(Err(refusal)) = self.register.map(|register| register.check(&reading)) {
            return self.fault(refusal);
        }
        self.tally.readings += 1;
        self.tally.bytes += reading.bytes();
        self.decoded.batch.readings.push(reading);
        self.tally.check()
    }

    /// Notes a reading that is refused. It counts as one, so that the limit also bounds the work on a bad message.
    pub(crate) fn fault(&mut self, refusal: Refusal) -> Result<(), Refusal> {
        self.first_fault.get_or_insert(refusal);
        self.faults += 1;
        self.tally.readings += 1;
        self.tally.check()
    }

    /// Settles the message. An error refuses all of it.
    pub(crate) fn finish(self, outcome: Result<(), Refusal>) {
        let batch = &mut self.decoded.batch;
        let refusal = match outcome {
            Err(refusal) => {
                batch.readings.truncate(self.readings_before);
                Some(refusal)
            }
            Ok(()) => self.first_fault.map(|mut refusal| {
                if self.faults > 1 {
                    refusal.cause += &format!(" (the first of {} faults in the message)", self.faults);
                }
                refusal
            }),
        };
        let stored = batch.readings.len() > self.readings_before;
        match refusal {
            Some(refusal) => {
                let action = if stored { Action::PartlyStored } else { Action::Held };
                batch.refused.push(Quarantined::new(self.message, refusal, action));
            }
            None => self.decoded.ignored += u64::from(!stored),
        }
    }
}
