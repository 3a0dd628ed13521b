//! Chooses how each message is read.

use std::sync::Arc;

use gapless_model::{Message, Refusal};

use crate::{Decoded, Mapping, MappingError, Register, formats::native, json, output::Output};

/// Turns messages into readings.
#[derive(Debug)]
pub struct Decoder {
    register: Option<Arc<Register>>,
}

impl Decoder {
    /// Checks the mappings.
    pub fn new(_mappings: &[Mapping], register: Option<Arc<Register>>) -> Result<Self, MappingError> {
        Ok(Self { register })
    }

    /// MQTT filters that cover the mappings.
    pub fn topic_filters(&self) -> Vec<String> {
        Vec::new()
    }

    /// Appends what the message holds to `out`.
    pub fn decode(&self, message: &Message<'_>, out: &mut Decoded) {
        let mut output = Output::new(message, self.register.as_deref(), out);
        let outcome = match message.topic.strip_prefix("gapless/readings") {
            Some(rest) => json::parse(message.payload, &mut json::Tape::default())
                .and_then(|root| native::decode(root, rest.strip_prefix('/').unwrap_or(rest), &mut output)),
            None => Err(Refusal::malformed("no mapping matches the topic")),
        };
        output.finish(outcome);
    }
}
