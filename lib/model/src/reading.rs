//! A reading and its identity.
//! - What goes into the id cannot change once the reading is made.
//! - Fields are sorted by name, and no name comes twice.

use compact_str::CompactString;

use crate::{DeviceId, EventId, GatewayId, Quality, Refusal, Timestamp, Value, id::Canonical, words};

/// The longest name of a device or a value, and the longest message id.
pub const NAME_BYTES_MAX: usize = 512;
/// The most values in one reading.
pub const FIELDS_MAX: usize = 10_000;
/// The most canonical bytes in one reading, so that its record fits Kafka's default limit.
pub const READING_BYTES_MAX: usize = 400_000;

/// One named value. With no value, it is a failed read and says only its quality.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// The value's name.
    pub name: CompactString,
    /// The value, if one was read.
    pub value: Option<Value>,
    /// How far the source trusts it.
    pub quality: Quality,
}

impl Field {
    /// A value of good quality.
    pub fn good(name: impl Into<CompactString>, value: Value) -> Self {
        Self { name: name.into(), value: Some(value), quality: Quality::Good }
    }
}

/// How a reading got its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeSource {
    /// The source stated it.
    #[default]
    Source,
    /// It was stamped on arrival.
    Arrival,
    /// A gateway stamped it, and corrected it once its clock was set.
    Corrected,
    /// A gateway stamped it with a wrong clock, and could only estimate the error.
    Estimated,
}

words!(TimeSource { Source = "source", Arrival = "arrival", Corrected = "corrected", Estimated = "estimated" });

/// Which gateway collected a reading, and its place in that gateway's count for the device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Origin {
    /// The gateway.
    pub gateway: GatewayId,
    /// Drawn at random at each start of the gateway.
    pub epoch: i64,
    /// Rises by one with each of the device's readings.
    pub sequence_no: i64,
}

/// What one device measured at one instant.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    id: EventId,
    device: DeviceId,
    collected_at: Timestamp,
    fields: Vec<Field>,
    message_id: Option<CompactString>,
    canonical_bytes: u32,
    /// When it reached the centre.
    pub received_at: Timestamp,
    /// How it got its time.
    pub time_source: TimeSource,
    /// It has no time of its own and MQTT marked it as a redelivery, so it may repeat an earlier reading.
    pub possible_repeat: bool,
    /// The gateway that collected it, if any.
    pub origin: Option<Origin>,
    /// Its gateway wants it written even if its key is known, since a row can be lost while its key survives.
    /// This travels with its origin, and is not stored.
    pub always_write: bool,
}

impl Reading {
    /// Checks the limits and gives the reading its id. Fields with no value and good quality are left out.
    pub fn new(
        device: DeviceId,
        collected_at: Timestamp,
        fields: Vec<Field>,
        message_id: Option<CompactString>,
        received_at: Timestamp,
    ) -> Result<Self, Refusal> {
        Self::with_id(None, device, collected_at, fields, message_id, received_at)
    }

    /// The same, but a store that has kept its id can spare the hashing.
    pub fn with_id(
        id: Option<EventId>,
        device: DeviceId,
        collected_at: Timestamp,
        mut fields: Vec<Field>,
        message_id: Option<CompactString>,
        received_at: Timestamp,
    ) -> Result<Self, Refusal> {
        normalise(&mut fields)?;
        let message_id = message_id.filter(|id| !id.is_empty());
        if let Some(id) = message_id.as_ref().filter(|id| id.len() > NAME_BYTES_MAX) {
            return Err(Refusal::too_large("bytes in the message id", id.len(), NAME_BYTES_MAX));
        }
        let canonical = canonical(&device, collected_at, &fields, message_id.as_deref());
        if canonical.len() > READING_BYTES_MAX {
            return Err(Refusal::too_large("bytes in one reading", canonical.len(), READING_BYTES_MAX));
        }
        Ok(Self {
            canonical_bytes: canonical.len() as u32,
            id: id.unwrap_or_else(|| EventId::of(&canonical)),
            device,
            collected_at,
            fields,
            message_id,
            received_at,
            time_source: TimeSource::Source,
            possible_repeat: false,
            origin: None,
            always_write: false,
        })
    }

    /// The same values under another device or at another time, and so with another id.
    pub fn moved(&self, device: DeviceId, collected_at: Timestamp) -> Result<Self, Refusal> {
        let moved = Self::new(device, collected_at, self.fields.clone(), self.message_id.clone(), self.received_at)?;
        Ok(Self {
            time_source: self.time_source,
            possible_repeat: self.possible_repeat,
            origin: self.origin.clone(),
            ..moved
        })
    }

    /// The hash of device, time, values, quality and message id.
    pub fn id(&self) -> EventId {
        self.id
    }

    /// Its id by what it holds now, which is another if its stored row has been altered.
    pub fn content_id(&self) -> EventId {
        EventId::of(&canonical(&self.device, self.collected_at, &self.fields, self.message_id()))
    }

    /// The device that took it.
    pub fn device(&self) -> &DeviceId {
        &self.device
    }

    /// When it was taken.
    pub fn collected_at(&self) -> Timestamp {
        self.collected_at
    }

    /// Its values, by name.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The source's own id for it, or the random one that came with an arrival stamp.
    pub fn message_id(&self) -> Option<&str> {
        self.message_id.as_deref()
    }

    /// The size of its canonical bytes, which is close to its size in a record or a row.
    pub fn bytes(&self) -> usize {
        self.canonical_bytes as usize
    }

    /// About how much memory it takes.
    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(self.fields()) + self.bytes()
    }

    /// Whether one gateway gave the other reading the next number of this device.
    pub fn is_followed_by(&self, later: &Self) -> bool {
        let (Some(a), Some(b)) = (&self.origin, &later.origin) else { return false };
        a.sequence_no.checked_add(1) == Some(b.sequence_no)
            && (a.epoch, &a.gateway, &self.device) == (b.epoch, &b.gateway, &later.device)
    }

    /// The order of a device's readings: time, then sequence number, then arrival.
    pub fn order(&self) -> impl Ord + use<> {
        (self.collected_at, self.origin.as_ref().map(|origin| origin.sequence_no), self.received_at, self.id)
    }
}

fn normalise(fields: &mut Vec<Field>) -> Result<(), Refusal> {
    fields.retain(|field| field.value.is_some() || field.quality != Quality::Good);
    if fields.is_empty() {
        return Err(Refusal::malformed("the reading has no values"));
    }
    if fields.len() > FIELDS_MAX {
        return Err(Refusal::too_large("values in one reading", fields.len(), FIELDS_MAX));
    }
    for field in fields.iter_mut() {
        if field.name.is_empty() {
            return Err(Refusal::malformed("a value has no name"));
        }
        if field.name.len() > NAME_BYTES_MAX {
            return Err(Refusal::too_large("bytes in a value's name", field.name.len(), NAME_BYTES_MAX));
        }
        field.value.as_mut().map_or(Ok(()), Value::canonicalise)?;
    }
    if fields.is_sorted_by(|a, b| a.name < b.name) {
        return Ok(());
    }
    fields.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    fields.dedup();
    match fields.windows(2).find(|pair| pair[0].name == pair[1].name) {
        Some(pair) => Err(Refusal::malformed(format!("the reading has two values named {:?}", pair[0].name))),
        None => Ok(()),
    }
}

fn canonical(device: &DeviceId, collected_at: Timestamp, fields: &[Field], message_id: Option<&str>) -> Vec<u8> {
    let mut canonical = Canonical::with_capacity(96 + 40 * fields.len());
    canonical.sized(device.as_str().as_bytes());
    canonical.fixed(collected_at.0.to_be_bytes());
    canonical.sized(message_id.unwrap_or_default().as_bytes());
    for field in fields {
        canonical.sized(field.name.as_bytes());
        let quality = field.quality as u8;
        match &field.value {
            None => canonical.fixed([quality, 0]),
            Some(Value::Number(number)) => {
                canonical.fixed([quality, 1]);
                canonical.fixed(number.to_be_bytes());
            }
            Some(Value::Integer(integer)) => {
                canonical.fixed([quality, 2]);
                canonical.fixed(integer.to_be_bytes());
            }
            Some(Value::Boolean(boolean)) => canonical.fixed([quality, 3, u8::from(*boolean)]),
            Some(Value::Text(text)) => {
                canonical.fixed([quality, 4]);
                canonical.sized(text.as_bytes());
            }
        }
    }
    canonical.0
}
