//! Chooses how each message is read.
//! - Decoding never fails: what cannot be read becomes one quarantine item.
//! - The same message with the same stamp gives the same ids.
//! - Only Sparkplug remembers anything between messages, and only it takes a lock.

use std::{cell::RefCell, sync::Arc};

use gapless_model::{Message, PAYLOAD_BYTES_MAX, Reading, Refusal};

use crate::{
    Decoded, Mapping, MappingError, Register,
    formats::{influx, native, scalar, senml, sparkplug::Sparkplug},
    groups::Groups,
    json::{self, Tape},
    mapping::{self, Format, Route, Scope, TopicPattern},
    output::Output,
};

thread_local! {
    static TAPE: RefCell<Tape> = RefCell::default();
}

/// Turns messages into readings. One serves every connection.
#[derive(Debug)]
pub struct Decoder {
    routes: Vec<Route>,
    unmapped: Route,
    register: Option<Arc<Register>>,
    sparkplug: Sparkplug,
}

enum Choice<'a> {
    Native { device: &'a str },
    Mapped(&'a Route, &'a TopicPattern),
    Ignored,
}

impl Decoder {
    /// The register that it checks readings against.
    pub fn register(&self) -> Option<Arc<Register>> {
        self.register.clone()
    }

    /// Checks the mappings. Where several take a topic, the first counts.
    pub fn new(mappings: &[Mapping], register: Option<Arc<Register>>) -> Result<Self, MappingError> {
        let route = |(index, mapping): (usize, &Mapping)| {
            Route::new(mapping).map_err(|cause| MappingError(format!("cannot use mapping {}: {cause}", index + 1)))
        };
        Ok(Self {
            routes: mappings.iter().enumerate().map(route).collect::<Result<_, _>>()?,
            unmapped: Route::new(&Mapping::preset("plain")?).map_err(MappingError)?,
            register,
            sparkplug: Sparkplug::default(),
        })
    }

    /// MQTT filters that cover the mappings, none of which covers another. With no mappings there are none.
    pub fn topic_filters(&self) -> Vec<String> {
        mapping::filters(self.routes.iter().flat_map(|route| &route.topics))
    }

    /// Checks a reading that was decoded elsewhere, as one that is decoded here would be.
    pub fn check(&self, reading: &Reading) -> Result<(), Refusal> {
        reading.collected_at().plausible_at(reading.received_at)?;
        self.register.as_ref().map_or(Ok(()), |register| register.check(reading))
    }

    /// Appends what the message holds to `out`.
    pub fn decode(&self, message: &Message<'_>, out: &mut Decoded) {
        let mut output = Output::new(message, self.register.as_deref(), out);
        let outcome = match (self.choose(message), message.payload.len()) {
            (Choice::Ignored, _) => Ok(()),
            (_, 0) => Err(Refusal::malformed("the payload is empty")),
            (_, bytes) if bytes > PAYLOAD_BYTES_MAX => {
                Err(Refusal::too_large("bytes in the payload", bytes, PAYLOAD_BYTES_MAX))
            }
            (Choice::Native { device }, _) => {
                TAPE.with_borrow_mut(|tape| native::decode(json::parse(message.payload, tape)?, device, &mut output))
            }
            (Choice::Mapped(route, pattern), _) => {
                TAPE.with_borrow_mut(|tape| self.decode_mapped(route, pattern, tape, &mut output))
            }
        };
        output.finish(outcome);
    }

    fn choose<'a>(&'a self, message: &Message<'a>) -> Choice<'a> {
        let topic = message.topic;
        if let Some(rest) = topic.strip_prefix("gapless/readings")
            && let Some(device) = rest.strip_prefix('/').or(rest.is_empty().then_some(""))
        {
            return Choice::Native { device };
        }
        if topic.starts_with('$') || topic.starts_with("gapless/downlink/") || topic.starts_with("gapless/uplink/") {
            return Choice::Ignored;
        }
        // Sources such as Telegraf use the same topics for JSON and for line protocol, so the payload breaks a tie.
        let mut first = None;
        for (route, pattern) in self.routes.iter().filter_map(|route| Some((route, route.takes(topic)?))) {
            // A mapping that takes anything must not hide the faults of an earlier one.
            if suits(route.format, message.payload) && (first.is_none() || route.format != Format::JsonOrScalar) {
                return Choice::Mapped(route, pattern);
            }
            first.get_or_insert((route, pattern));
        }
        let unmapped = || self.unmapped.takes(topic).map(|pattern| (&self.unmapped, pattern));
        match first.or_else(|| unmapped().filter(|_| !self.routes.iter().any(|route| route.owns(topic)))) {
            Some((route, pattern)) => Choice::Mapped(route, pattern),
            None => Choice::Ignored,
        }
    }

    fn decode_mapped(
        &self,
        route: &Route,
        pattern: &TopicPattern,
        tape: &mut Tape,
        output: &mut Output<'_>,
    ) -> Result<(), Refusal> {
        let Message { topic, payload, .. } = *output.message;
        let rule = &route.rules[0];
        let mut scope = Scope::new(topic);
        scope.capture_topic(pattern, topic);
        match route.format {
            Format::Sparkplug => self.sparkplug.decode(rule, &scope, output),
            Format::Influx => Groups::gather(output, |groups| influx::decode(rule, &scope, groups)),
            Format::Senml => {
                let root = json::parse(payload, tape)?;
                Groups::gather(output, |groups| senml::decode(root, rule, &mut scope, groups))
            }
            Format::Json | Format::JsonOrScalar if starts_as_json(payload) => {
                let root = json::parse(payload, tape)?;
                Groups::gather(output, |groups| mapping::records(root, &route.rules, &mut scope, groups))
            }
            Format::Json => {
                Err(Refusal::malformed("not a JSON object or array: a bare value needs `format = \"scalar\"`"))
            }
            Format::Scalar | Format::JsonOrScalar => {
                Groups::gather(output, |groups| scalar::decode(rule, tape, &mut scope, groups))
            }
        }
    }
}

fn suits(format: Format, payload: &[u8]) -> bool {
    match format {
        Format::Json | Format::Senml => starts_as_json(payload),
        Format::Influx | Format::Scalar => !starts_as_json(payload),
        Format::JsonOrScalar | Format::Sparkplug => true,
    }
}

fn starts_as_json(payload: &[u8]) -> bool {
    let payload = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
    matches!(payload.trim_ascii_start().first(), Some(b'{' | b'['))
}
