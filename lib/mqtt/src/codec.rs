//! Bytes to packets and back, in bounded memory.
//! A message that is too large is cut short and the rest is skipped. Hanging up on it would only make its
//! sender reconnect and send it again, ahead of everything else, for ever.

use bytes::{Buf, BufMut, BytesMut};
use gapless_model::PAYLOAD_BYTES_MAX;
use rmqtt_codec::{
    v3,
    v5::{self, Packet},
    version::{ProtocolVersion, VersionCodec},
};
use tokio_util::codec::{Decoder, Encoder};

use crate::Error;

/// The largest payload, with room for a topic and properties.
const PACKET_BYTES_MAX: usize = PAYLOAD_BYTES_MAX + (128 << 10);
/// Anyone may send this much, before showing any credentials.
const CONNECT_BYTES_MAX: usize = 16 << 10;
const PUBLISH: u8 = 3;
/// How a TLS handshake starts, and an alert: a kind, and then a major version.
const TLS_RECORDS: [[u8; 2]; 2] = [[0x16, 3], [0x15, 3]];

/// A version of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Version {
    /// MQTT 3.1.1.
    #[serde(rename = "3.1.1")]
    V3,
    /// MQTT 5.
    #[serde(rename = "5")]
    V5,
}

#[derive(Default)]
pub(crate) struct Codec {
    /// A listener learns it from the first packet.
    pub(crate) version: Option<Version>,
    v3: v3::Codec,
    v5: v5::Codec,
    /// A message that was cut short, and how much of it has yet to be skipped.
    skipping: Option<(Packet, usize)>,
}

impl Codec {
    pub(crate) fn new(version: Option<Version>) -> Self {
        Self { version, ..Self::default() }
    }

    pub(crate) fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Packet>, Error> {
        if let Some((_, left)) = &mut self.skipping {
            let skipped = input.len().min(*left);
            input.advance(skipped);
            *left -= skipped;
            return Ok(self.skipping.take_if(|(_, left)| *left == 0).map(|(packet, _)| packet));
        }
        if input.first_chunk().is_some_and(|start| TLS_RECORDS.contains(start)) {
            return Err(invalid("the other side speaks TLS and this side does not; mqtts:// is the scheme for TLS"));
        }
        if self.version.is_none() {
            if let Some((_, body)) = frame_lengths(input)?.filter(|(_, body)| *body > CONNECT_BYTES_MAX) {
                return Err(invalid(format_args!("a CONNECT of {body} bytes, and the limit is {CONNECT_BYTES_MAX}")));
            }
            match VersionCodec.decode(input).map_err(invalid)? {
                Some(ProtocolVersion::MQTT3) => self.version = Some(Version::V3),
                Some(ProtocolVersion::MQTT5) => self.version = Some(Version::V5),
                None => return Ok(None),
            }
        }
        let Some((header, body)) = frame_lengths(input)? else { return Ok(None) };
        if body > PACKET_BYTES_MAX && input[0] >> 4 != PUBLISH {
            return Err(invalid(format_args!("a packet of {body} bytes, and the limit is {PACKET_BYTES_MAX}")));
        }
        if input.len() < header + body.min(PACKET_BYTES_MAX) {
            return Ok(None);
        }
        if body <= PACKET_BYTES_MAX {
            return self.decode_whole(input);
        }
        let length =
            [PACKET_BYTES_MAX as u8 | 0x80, (PACKET_BYTES_MAX >> 7) as u8 | 0x80, (PACKET_BYTES_MAX >> 14) as u8];
        let mut cut = BytesMut::new();
        cut.put_u8(input[0]);
        cut.put_slice(&length);
        cut.put_slice(&input.split_to(header + PACKET_BYTES_MAX)[header..]);
        match self.decode_whole(&mut cut)? {
            // What is left must still be over the limit, or it would be taken for the whole payload.
            Some(Packet::Publish(publish)) if publish.payload.len() > PAYLOAD_BYTES_MAX => {
                self.skipping = Some((Packet::Publish(publish), body - PACKET_BYTES_MAX));
                self.decode(input)
            }
            _ => Err(invalid("a message whose topic and properties are over 128 KiB")),
        }
    }

    fn decode_whole(&mut self, input: &mut BytesMut) -> Result<Option<Packet>, Error> {
        Ok(match self.version {
            Some(Version::V3) => self.v3.decode(input).map_err(invalid)?.map(|(packet, _)| crate::v3::upgrade(packet)),
            _ if input[0] >> 4 == PUBLISH => Some(self.decode_publish(input)?),
            _ => self.v5.decode(input).map_err(invalid)?.map(|(packet, _)| packet),
        })
    }

    /// The library refuses some lawful properties, such as an expiry of zero. No property bears on a reading, so such a
    /// message is read without them.
    fn decode_publish(&mut self, input: &mut BytesMut) -> Result<Packet, Error> {
        let (header, body) = frame_lengths(input)?.unwrap_or_default();
        let mut frame = input.split_to(header + body);
        if let Ok(Some((packet, _))) = v5::Codec::default().decode(&mut frame.clone()) {
            return Ok(packet);
        }
        if let Some((v3::Packet::Publish(mut publish), _)) = self.v3.decode(&mut frame).map_err(invalid)?
            && let Some((length, properties)) = variable_length(&publish.payload)?
            && length + properties <= publish.payload.len()
        {
            publish.payload.advance(length + properties);
            return Ok(Packet::Publish(publish));
        }
        Err(invalid("a message whose properties are longer than it is"))
    }

    pub(crate) fn encode(&mut self, packet: Packet, output: &mut BytesMut) -> Result<(), Error> {
        match self.version {
            Some(Version::V3) => crate::v3::downgrade(packet).map_or(Ok(()), |packet| self.v3.encode(packet, output)),
            _ => self.v5.encode(packet, output),
        }
        .map_err(invalid)
    }
}

const _: () = assert!(PACKET_BYTES_MAX >> 14 > 0 && PACKET_BYTES_MAX >> 21 == 0, "its length takes three bytes");

/// The lengths of the next packet's fixed header and of its body, once the header is there.
fn frame_lengths(input: &[u8]) -> Result<Option<(usize, usize)>, Error> {
    Ok(variable_length(input.get(1..).unwrap_or_default())?.map(|(bytes, body)| (1 + bytes, body)))
}

/// How many bytes a length takes, and the length.
fn variable_length(input: &[u8]) -> Result<Option<(usize, usize)>, Error> {
    let mut length = 0;
    for (index, byte) in input.iter().take(4).enumerate() {
        length |= usize::from(byte & 0x7F) << (7 * index);
        if byte & 0x80 == 0 {
            return Ok(Some((index + 1, length)));
        }
    }
    if input.len() >= 4 { Err(invalid("a length of over four bytes")) } else { Ok(None) }
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::Protocol(cause.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn codec(version: Version) -> Codec {
        Codec::new(Some(version))
    }

    #[test]
    fn oversized_message_is_cut_in_bounded_memory_and_the_next_one_is_whole() {
        for version in [Version::V3, Version::V5] {
            let mut wire = BytesMut::new();
            for payload in [vec![7; 5 * PAYLOAD_BYTES_MAX], b"next".to_vec()] {
                let publish = crate::publish("t".into(), payload.into(), 9.try_into().ok());
                codec(version).encode(Packet::Publish(publish.into()), &mut wire).unwrap();
            }
            let (mut reader, mut input, mut payloads) = (codec(version), BytesMut::new(), vec![]);
            for piece in wire.chunks(4099) {
                input.put_slice(piece);
                while let Some(Packet::Publish(publish)) = reader.decode(&mut input).unwrap() {
                    payloads.push(publish.payload);
                }
                assert!(input.len() < PACKET_BYTES_MAX + 5);
            }
            assert!((PAYLOAD_BYTES_MAX + 1..PACKET_BYTES_MAX).contains(&payloads[0].len()));
            assert_eq!(payloads[1..], [&b"next"[..]]);
        }
    }

    #[test]
    fn message_that_expires_at_once_is_read() {
        let mut input = BytesMut::from(&b"\x32\x0d\0\x01t\0\x09\x05\x02\0\0\0\x0042"[..]);
        let Ok(Some(Packet::Publish(publish))) = codec(Version::V5).decode(&mut input) else { panic!("refused") };
        assert_eq!((&publish.topic[..], &publish.payload[..]), ("t", &b"42"[..]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_packet_is_consumed_or_refused(first: u8, body in prop::collection::vec(0..8u8, 0..40), v5: bool) {
            let mut input = BytesMut::from(&[&[first, body.len() as u8], &body[..]].concat()[..]);
            if let Ok(packet) = codec(if v5 { Version::V5 } else { Version::V3 }).decode(&mut input) {
                prop_assert!(packet.is_some() && input.is_empty());
            }
        }
    }
}
