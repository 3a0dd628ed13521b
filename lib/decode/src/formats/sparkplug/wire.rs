//! The parts of Sparkplug B's protobuf schema that readings need.
//! Nested messages stay as bytes until they are reached, which bounds the memory that a payload can ask for.

use gapless_model::Refusal;
use prost::{Message, Oneof, bytes::Bytes};

pub(super) const BIRTH_DEATH_SEQUENCE: &str = "bdSeq";
pub(super) const BOOLEAN: u32 = 11;

#[derive(Message)]
pub(super) struct Payload {
    #[prost(uint64, optional, tag = "1")]
    pub(super) timestamp: Option<u64>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(super) metrics: Vec<Bytes>,
    #[prost(uint64, optional, tag = "3")]
    pub(super) seq: Option<u64>,
}

#[derive(Message)]
pub(super) struct Metric {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(uint64, optional, tag = "2")]
    pub(super) alias: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub(super) timestamp: Option<u64>,
    /// Zero where it is not stated.
    #[prost(uint32, tag = "4")]
    pub(super) datatype: u32,
    #[prost(bool, tag = "7")]
    pub(super) is_null: bool,
    #[prost(bytes = "bytes", tag = "9")]
    pub(super) properties: Bytes,
    #[prost(oneof = "Datum", tags = "10, 11, 12, 13, 14, 15, 16, 17, 18")]
    pub(super) datum: Option<Datum>,
}

#[derive(Oneof)]
pub(super) enum Datum {
    #[prost(uint32, tag = "10")]
    Int(u32),
    #[prost(uint64, tag = "11")]
    Long(u64),
    #[prost(float, tag = "12")]
    Float(f32),
    #[prost(double, tag = "13")]
    Double(f64),
    #[prost(bool, tag = "14")]
    Boolean(bool),
    #[prost(string, tag = "15")]
    Text(String),
    #[prost(bytes = "bytes", tag = "16")]
    Bytes(Bytes),
    #[prost(bytes = "bytes", tag = "17")]
    DataSet(Bytes),
    #[prost(bytes = "bytes", tag = "18")]
    Template(Bytes),
}

#[derive(Message)]
pub(super) struct Template {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(super) metrics: Vec<Bytes>,
    #[prost(bool, tag = "5")]
    pub(super) is_definition: bool,
}

#[derive(Message)]
pub(super) struct Properties {
    #[prost(string, repeated, tag = "1")]
    pub(super) keys: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    pub(super) values: Vec<Property>,
}

#[derive(Message)]
pub(super) struct Property {
    #[prost(uint32, optional, tag = "3")]
    pub(super) int: Option<u32>,
    #[prost(uint64, optional, tag = "4")]
    pub(super) long: Option<u64>,
}

pub(super) fn read<T: Message + Default>(bytes: Bytes) -> Result<T, Refusal> {
    T::decode(bytes).map_err(|error| Refusal::malformed(format!("not Sparkplug B: {error}")))
}

/// The command that asks a node to send its births again.
pub(super) fn rebirth_command(millis: u64) -> Vec<u8> {
    let metric = Metric {
        name: "Node Control/Rebirth".into(),
        timestamp: Some(millis),
        datatype: BOOLEAN,
        datum: Some(Datum::Boolean(true)),
        ..Metric::default()
    };
    Payload { timestamp: Some(millis), metrics: vec![metric.encode_to_vec().into()], seq: None }.encode_to_vec()
}
