//! Kafka and the schema registry, set up so that no promise breaks.
