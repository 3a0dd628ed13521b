//! Chooses how each message is read.
//! - Decoding never fails: what cannot be read becomes one quarantine item.
//! - The same message with the same stamp gives the same ids.
//! - Only Sparkplug remembers anything between messages, and only it takes a lock.

use std::{cell::RefCell, sync::Arc};

use gapless_model::{Message, PAYLOAD_BYTES_MAX, Quarantined, Reading, Refusal};

use crate::{
    Decoded, Mapping, MappingError, Register, Sender, Senders,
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
    senders: Option<Arc<dyn Senders>>,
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
            senders: None,
            sparkplug: Sparkplug::default(),
        })
    }

    /// Says who may speak for what, for messages that carry only their sender's name.
    pub fn with_senders(self, senders: Arc<dyn Senders>) -> Self {
        Self { senders: Some(senders), ..self }
    }

    /// Whether it has been told that.
    pub fn knows_senders(&self) -> bool {
        self.senders.is_some()
    }

    /// One that is not listed may speak only for the device of its own name.
    pub fn sender(&self, name: &str) -> Arc<Sender> {
        let listed = self.senders.as_ref().and_then(|senders| senders.find(name));
        listed.unwrap_or_else(|| Arc::new(Sender { name: name.into(), devices: Some(vec![]) }))
    }

    /// Everyone through whom a quarantined item came, with their rights as of now.
    pub fn senders_of(&self, item: &Quarantined) -> Result<Vec<Arc<Sender>>, Refusal> {
        Ok(Sender::names_on(item)?.iter().map(|name| self.sender(name)).collect())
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
        self.decode_from(None, message, out);
    }

    /// The same, but a reading of a device that the sender was not given is refused.
    pub fn decode_from(&self, sender: Option<&Sender>, message: &Message<'_>, out: &mut Decoded) {
        let refused_before = out.batch.refused.len();
        let mut output = Output::new(message, self.register.as_deref(), out);
        output.sender = sender;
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
        sender.inspect(|sender| sender.mark(&mut out.batch.refused[refused_before..]));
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
