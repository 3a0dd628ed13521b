//! The bytes ahead of a datum that name its schema.

use apache_avro::{
    Schema,
    headers::{HeaderBuilder, RabinFingerprintHeader},
};

use crate::Kind;

/// A record's value, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// Its schema's id in a registry, if it is framed for one.
    pub schema_id: Option<u32>,
    /// The Avro datum.
    pub datum: &'a [u8],
}

impl<'a> Frame<'a> {
    /// A value with neither marker is a bare datum, as from a serialiser that names its schema in a header.
    pub fn parse(value: &'a [u8]) -> Self {
        match *value {
            [0, a, b, c, d, ..] => Self { schema_id: Some(u32::from_be_bytes([a, b, c, d])), datum: &value[5..] },
            [0xC3, 0x01, ..] if value.len() >= 10 => Self { schema_id: None, datum: &value[10..] },
            _ => Self { schema_id: None, datum: value },
        }
    }

    /// What goes ahead of each datum: Confluent's framing if the schema has an id, else the single-object header.
    pub fn prefix(kind: Kind, schema_id: Option<u32>) -> Vec<u8> {
        match schema_id {
            Some(id) => [&[0], &id.to_be_bytes()[..]].concat(),
            None => {
                // The library's canonical form leaves a logical type wrapped in an object, against the specification, and
                // other readers would not know the fingerprint.
                let plain =
                    kind.schema_text().replace(r#"{"type": "long", "logicalType": "timestamp-nanos"}"#, r#""long""#);
                RabinFingerprintHeader::from_schema(&Schema::parse_str(&plain).expect("our schema is valid"))
                    .build_header()
            }
        }
    }
}
