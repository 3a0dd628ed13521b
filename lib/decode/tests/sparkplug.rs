//! Sparkplug B sessions. Payloads are encoded here from the field numbers, apart from the decoder's schema.

mod support;

use std::time::Duration;

use gapless_decode::{Decoded, Decoder};
use gapless_model::{Action, Arrival, Message, Reason};
use support::*;

const MILLIS: u64 = 1_750_150_800_000;
const INT32: u64 = 3;

fn varint(number: u64) -> Vec<u8> {
    if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(value.as_ref().len() as u64), value.as_ref()].concat()
}

fn named(name: &str, datatype: u64, rest: Vec<u8>) -> Vec<u8> {
    bytes(2, [bytes(1, name), number(4, datatype), rest].concat())
}

fn declare(name: &str, alias: u64) -> Vec<u8> {
    named(name, INT32, [number(2, alias), number(10, 0)].concat())
}

fn aliased(alias: u64, value: i32) -> Vec<u8> {
    bytes(2, [number(2, alias), number(10, u64::from(value as u32))].concat())
}

fn session(bd_seq: u64) -> Vec<u8> {
    named("bdSeq", 8, number(11, bd_seq))
}

/// Publishes as the node `g/n`, a second apart and with `seq` counted.
struct Node {
    decoder: Decoder,
    seconds: u64,
    seq: u64,
}

impl Node {
    fn new() -> Self {
        Self { decoder: decoder("preset = 'sparkplug-b'"), seconds: 0, seq: 0 }
    }

    fn send(&mut self, kind: &str, metrics: &[Vec<u8>]) -> Decoded {
        self.seconds += 1;
        self.seq = if kind == "NBIRTH" { 0 } else { (self.seq + 1) % 256 };
        let topic = format!("spBv1.0/g/{kind}/n{}", if kind.starts_with('D') { "/d" } else { "" });
        let payload = [number(1, MILLIS), metrics.concat(), number(3, self.seq)].concat();
        let arrival = Arrival { at: at(NOW).plus(Duration::from_secs(self.seconds)), nonce: self.seconds as i64 };
        decode_message(&self.decoder, &Message { arrival, ..message(&topic, &payload) })
    }
}

#[test]
fn data_before_its_birth_is_quarantined_and_then_replayed_once() {
    let mut node = Node::new();
    let (first, second) = (node.send("NDATA", &[aliased(1, -4)]), node.send("DDATA", &[aliased(2, 9)]));
    assert_refused(&first, Reason::UNKNOWN_ALIAS, "alias 1");
    assert_eq!(first.requests[0].topic, "spBv1.0/g/NCMD/n");
    let now = number(3, at(NOW).millis() as u64 + 1000);
    let rebirth = [bytes(1, "Node Control/Rebirth"), now, number(4, 11), number(14, 1)].concat();
    assert!(first.requests[0].payload.ends_with(&bytes(2, rebirth)));
    assert_eq!(second.requests, []);

    let birth = node.send("NBIRTH", &[session(3), declare("a", 1)]);
    assert_eq!(lines(&birth), ["g/n 2025-06-17T09:00:00Z a=0", "g/n 2025-06-17T09:00:00Z a=-4"]);
    assert_eq!(birth.replayed, first.batch.refused);
    assert_eq!(node.send("DBIRTH", &[declare("b", 2)]).replayed, second.batch.refused);
    assert_eq!(node.send("NBIRTH", &[session(3), declare("a", 1)]).replayed, []);
}

#[test]
fn held_data_is_never_decoded_against_a_birth_that_may_differ() {
    type Step = fn(&mut Node);
    let nothing: Step = |_| {};
    let born: Step = |node| drop(node.send("NBIRTH", &[session(3), declare("a", 1)]));
    let died: Step = |node| drop(node.send("NDEATH", &[session(3)]));
    let cases: [(&str, Step, Step, u64, &str, usize); 6] = [
        ("the same session", born, nothing, 3, "a", 1),
        ("a death after the data", nothing, died, 3, "a", 0),
        ("a death before the data", died, nothing, 3, "a", 0),
        ("another bdSeq", born, nothing, 4, "a", 0),
        ("an alias with a new meaning", born, nothing, 3, "z", 0),
        ("a long wait", nothing, |node| node.seconds += 600, 3, "a", 0),
    ];
    for (case, before, between, bd_seq, name, replayed) in cases {
        let mut node = Node::new();
        before(&mut node);
        assert_refused(&node.send("NDATA", &[aliased(1, 5), aliased(2, 6)]), Reason::UNKNOWN_ALIAS, "g/n");
        between(&mut node);
        let birth = node.send("NBIRTH", &[session(bd_seq), declare(name, 1), declare("b", 2)]);
        assert_eq!((birth.replayed.len(), birth.batch.readings.len()), (replayed, 1 + replayed), "{case}");
    }
}

#[test]
fn a_death_ends_the_aliases_unless_it_is_an_earlier_sessions() {
    let mut node = Node::new();
    node.send("NBIRTH", &[session(3), declare("a", 1)]);
    node.send("NDEATH", &[session(2)]);
    assert_eq!(lines(&node.send("NDATA", &[aliased(1, 5)])), ["g/n 2025-06-17T09:00:00Z a=5"]);
    node.send("DBIRTH", &[declare("b", 2)]);
    node.send("DDEATH", &[]);
    assert_refused(&node.send("DDATA", &[aliased(2, 5)]), Reason::UNKNOWN_ALIAS, "alias 2");
    node.send("NDEATH", &[session(3)]);
    assert_refused(&node.send("NDATA", &[aliased(1, 5)]), Reason::UNKNOWN_ALIAS, "alias 1");
}

#[test]
fn a_replay_from_quarantine_does_not_use_a_later_birth() {
    let mut node = Node::new();
    let old = node.send("NDATA", &[aliased(1, 5)]).batch.refused;
    node.send("NDEATH", &[session(3)]);
    node.send("NBIRTH", &[session(4), declare("other", 1)]);
    let replay = decode_message(&node.decoder, &old[0].message());
    assert_eq!((replay.batch.refused, replay.batch.readings, replay.requests), (old, vec![], vec![]));
}

#[test]
fn rebirths_are_rate_limited_and_held_data_is_bounded() {
    let mut node = Node::new();
    let large = [aliased(1, 5), bytes(5, vec![0; 300_000])];
    let requests: usize = (0..25).map(|_| node.send("NDATA", &large).requests.len()).sum();
    assert_eq!(requests, 3);
    assert_eq!(node.send("NBIRTH", &[declare("a", 1)]).replayed.len(), 13);
}

#[test]
fn a_jump_in_seq_is_a_gap_but_a_wrap_or_a_repeat_is_not() {
    let mut node = Node::new();
    node.send("NBIRTH", &[declare("a", 1)]);
    assert!((0..300).all(|_| node.send("NDATA", &[aliased(1, 5)]).sequence_gaps.is_empty()));
    node.seq -= 1;
    assert_eq!(node.send("NDATA", &[aliased(1, 5)]).sequence_gaps, []);
    node.seq += 3;
    let after = node.send("NDATA", &[aliased(1, 5)]);
    assert_eq!((after.sequence_gaps[0].node.as_str(), after.sequence_gaps[0].missing), ("g/n", 3));
    assert_eq!((after.requests.len(), after.batch.readings.len()), (1, 1));
}

#[test]
fn every_type_keeps_its_value() {
    let metrics = [
        named("i8", 1, number(10, 0xfc)),
        named("i16", 2, number(10, 0xffff_fffc)),
        named("i64", 4, number(11, i64::MIN as u64)),
        named("u32", 7, number(10, u32::MAX.into())),
        named("u64", 8, number(11, u64::MAX)),
        named("motor", 19, bytes(18, named("rpm", INT32, number(10, 7)))),
        named("_types_/Motor", 19, bytes(18, [named("rpm", INT32, number(10, 0)), number(5, 1)].concat())),
        named("v", 23, bytes(16, [0xfe, 0xff, 2, 0])),
        named("w", 32, bytes(16, [2, 0, 0, 0, 0x40])),
        named("x", 33, bytes(16, "a\0b\0")),
        named("y", 30, bytes(16, 0.5f32.to_le_bytes())),
    ];
    let expected = "g/n 2025-06-17T09:00:00Z i16=-4 i64=-9223372036854775808 i8=-4 motor/rpm=7 u32=4294967295 \
                    u64=18446744073709551615 v.0=-2 v.1=2 w.0=false w.1=true x.0='a' x.1='b' y.0=0.5";
    assert_eq!(lines(&Node::new().send("NBIRTH", &metrics)), [expected]);
}

#[test]
fn an_integer_whose_sign_is_not_known_waits_for_the_birth() {
    let untyped = bytes(2, [bytes(1, "a"), number(10, 0xffff_fffc)].concat());
    assert_refused(&Node::new().send("NDATA", &[untyped]), Reason::UNKNOWN_ALIAS, "the type of \"a\"");
}

#[test]
fn a_data_set_is_named_as_refused_and_costs_no_other_metric() {
    let metrics = [named("table", 16, bytes(17, [])), declare("a", 1)];
    let decoded = Node::new().send("NBIRTH", &metrics);
    assert_eq!(lines(&decoded), ["g/n 2025-06-17T09:00:00Z a=0"]);
    assert_eq!(decoded.batch.refused[0].action, Action::PartlyStored);
    let mut node = Node { decoder: decoder("preset = 'sparkplug-b'\nexclude = 'table'"), ..Node::new() };
    assert_eq!(node.send("NBIRTH", &metrics).batch.len(), 1);
}

#[test]
fn commands_are_ignored_and_garbage_is_refused() {
    let decoder = Node::new().decoder;
    assert_eq!(read(&decoder, "spBv1.0/g/NCMD/n", declare("a", 1)), [""; 0]);
    assert_eq!(read(&decoder, "spBv1.0/STATE/scada", r#"{"online":true}"#), [""; 0]);
    assert_refused(&decode(&decoder, "spBv1.0/g/NDATA/n", [0x12, 9]), Reason::MALFORMED, "not Sparkplug");
    assert_refused(&decode(&decoder, "spBv1.0/g/DDATA/n", aliased(1, 1)), Reason::MALFORMED, "topic");
    let nested = (0..40).fold(Vec::new(), |inner, _| named("t", 19, bytes(18, inner)));
    assert_refused(&decode(&decoder, "spBv1.0/g/NDATA/n", nested), Reason::TOO_LARGE, "templates");
}
