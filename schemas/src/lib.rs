//! The Avro schemas and their codec.
