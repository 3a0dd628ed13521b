//! The Avro schemas and their codec.
//! - A record is framed for a Confluent registry, or in Avro's single-object encoding.
//! - Our records end with their id. One that reads in our layout and hashes to that id is proven to be ours, so it
//!   needs no registry, and neither does one from a later version, which only adds fields after the id.
//! - Any other record is resolved from its writer's schema.

mod frame;
mod heartbeat;
mod quarantined;
mod reading;

use std::sync::LazyLock;

use apache_avro::{Schema, reader::datum::GenericDatumReader, writer::datum::GenericDatumWriter};
use compact_str::CompactString;
use gapless_model::{Batch, Origin, Quarantined, Reading, Reason, Refusal, Report, Timestamp};

pub use frame::Frame;

/// A length in a damaged record must not be taken at its word.
const ALLOCATION_BYTES_MAX: usize = 16 << 20;

/// What a topic holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `reading.avsc`.
    Reading,
    /// `quarantined.avsc`.
    Quarantined,
    /// `heartbeat.avsc`.
    Heartbeat,
}

struct Codec {
    schema: &'static Schema,
    writer: GenericDatumWriter<'static>,
    reader: GenericDatumReader<'static>,
}

static CODECS: LazyLock<[Codec; 3]> = LazyLock::new(|| {
    apache_avro::util::max_allocation_bytes(ALLOCATION_BYTES_MAX);
    [Kind::Reading, Kind::Quarantined, Kind::Heartbeat].map(|kind| {
        let schema = Box::leak(Box::new(Schema::parse_str(kind.schema_text()).expect("our schema is valid")));
        let writer = GenericDatumWriter::builder(schema).build().expect("our schema resolves");
        Codec { schema, writer, reader: GenericDatumReader::builder(schema).build().expect("our schema resolves") }
    })
});

/// A record read in our layout, before we know that the layout was the right one.
struct Parsed {
    record: Result<Record, Refusal>,
    claimed_id: Vec<u8>,
}

/// A decoded record.
#[derive(Debug, PartialEq)]
pub enum Record {
    /// A reading.
    Reading(Reading),
    /// A message for quarantine.
    Refused(Quarantined),
    /// A quarantined message whose readings have been sent on since.
    Replayed(Quarantined),
    /// A gateway's heartbeat.
    Report(Report),
}

impl Record {
    /// Puts it in its place in a batch.
    pub fn add_to(self, batch: &mut Batch) {
        match self {
            Self::Reading(reading) => batch.readings.push(reading),
            Self::Refused(item) => batch.refused.push(item),
            Self::Replayed(item) => batch.replayed.push(item),
            Self::Report(report) => batch.reports.push(report),
        }
    }

    fn id(&self) -> [u8; 16] {
        match self {
            Self::Reading(reading) => reading.id().0,
            Self::Refused(item) | Self::Replayed(item) => item.id().0,
            Self::Report(report) => report.id().0,
        }
    }
}

/// Another writer's schema, as a registry gave it.
pub struct WriterSchema(Schema);

impl std::str::FromStr for WriterSchema {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        Schema::parse_str(text).map(Self).map_err(|error| foreign("its schema is not Avro", error))
    }
}

impl Kind {
    /// The schema, as it is registered.
    pub fn schema_text(self) -> &'static str {
        match self {
            Self::Reading => include_str!("../reading.avsc"),
            Self::Quarantined => include_str!("../quarantined.avsc"),
            Self::Heartbeat => include_str!("../heartbeat.avsc"),
        }
    }

    /// Reads a datum that proves by its id to be ours. `logged_at` is the Kafka record's timestamp.
    pub fn read_proven(self, mut datum: &[u8], logged_at: Timestamp) -> Option<Record> {
        let parsed = self.parse(&mut datum, logged_at).ok()?;
        parsed.record.ok().filter(|record| parsed.claimed_id == record.id())
    }

    /// Reads a datum whose writer's schema cannot be had: it must fill our layout exactly.
    pub fn read_exact(self, mut datum: &[u8], logged_at: Timestamp) -> Result<Record, Refusal> {
        const UNKNOWN: &str = "it is not in our Avro schema, and no registry gave its own";
        let parsed = self.parse(&mut datum, logged_at).map_err(|error| foreign(UNKNOWN, error))?;
        if datum.is_empty() { parsed.record } else { Err(foreign(UNKNOWN, "bytes are left over")) }
    }

    /// Reads a datum by Avro's rules of schema resolution.
    pub fn read_resolved(
        self,
        mut datum: &[u8],
        writer: &WriterSchema,
        logged_at: Timestamp,
    ) -> Result<Record, Refusal> {
        let codec = self.codec();
        let ours = GenericDatumReader::builder(&writer.0)
            .reader_schema(codec.schema)
            .build()
            .and_then(|reader| reader.read_value(&mut datum))
            .and_then(|value| codec.writer.write_value_to_vec(value))
            .map_err(|error| foreign("its schema does not resolve to ours", error))?;
        self.read_exact(&ours, logged_at)
    }

    fn parse(self, datum: &mut &[u8], logged_at: Timestamp) -> Result<Parsed, apache_avro::Error> {
        match self {
            Self::Reading => reading::parse(datum, logged_at),
            Self::Quarantined => quarantined::parse(datum),
            Self::Heartbeat => heartbeat::parse(datum),
        }
    }

    fn codec(self) -> &'static Codec {
        &CODECS[self as usize]
    }
}

pub use heartbeat::write_report;
pub use quarantined::write_quarantined;
pub use reading::write_reading;

fn foreign(what: &str, cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(Reason::FOREIGN_RECORD, format!("{what}: {cause}"))
}

fn origin_parts(origin: &Origin) -> (&str, i64, i64) {
    (origin.gateway.as_str(), origin.epoch, origin.sequence_no)
}

fn origin_from((gateway, epoch, sequence_no): (CompactString, i64, i64)) -> Result<Origin, Refusal> {
    Ok(Origin { gateway: gateway.parse()?, epoch, sequence_no })
}
