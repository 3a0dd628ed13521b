//! What must hold for any bytes. The property tests and the fuzzer share it.

use gapless_frames::{
    Deframer, FRAME_BYTES_MAX, Found, Head, Key, Kind, ORDER_MARK,
    node::{Command, Host, Lanes, Node, Outcome, Settings, Status},
    scan_datagram,
    tlv::{Items, Value, Writer, integer, tag},
};

pub(crate) fn check(input: &[u8]) {
    let marker = Head::new(Kind::Sync, 7, 7);
    let stream = [input, &frame(marker, &[], &Key::NONE)].concat();
    let whole = found_in(&stream, stream.len());
    assert_eq!(whole, found_in(&stream, 1 + input.len() % 61), "how a stream is split changes nothing");
    if let Ok(items) = Items::read(input) {
        assert_eq!(Writer::<8192>::of(items).map(|again| again.bytes() == input), Ok(true), "an item has one spelling");
    }
    feed_a_node(input);
}

pub(crate) fn frame(head: Head, payload: &[u8], key: &Key) -> Vec<u8> {
    head.write(payload, key, &mut [0; FRAME_BYTES_MAX]).into()
}

/// The frames of a stream that comes in pieces of this size, and then falls silent.
pub(crate) fn found_in(stream: &[u8], piece: usize) -> Vec<(Head, Vec<u8>)> {
    let (mut deframer, mut frames) = (Deframer::default(), vec![]);
    for (bytes, now_ms) in stream.chunks(piece).map(|bytes| (bytes, 0)).chain([(&[][..], 1000)]) {
        deframer.feed(bytes, now_ms, |found| {
            if let Found::Frame(frame) = found {
                frames.push((frame.head, frame.payload.into()));
            }
        });
    }
    frames
}

#[derive(Default)]
struct Board {
    now_ms: u64,
    last_id: u64,
    lanes: Lanes,
}

impl Host for Board {
    fn uptime_ms(&self) -> u64 {
        self.now_ms
    }

    fn send(&mut self, frame: &[u8]) {
        scan_datagram(frame, |found| match found {
            Found::Frame(frame) => self.last_id = frame.head.id,
            _ => panic!("a node sends only sound frames"),
        });
    }

    fn lanes(&mut self, unit: &str) -> Option<&mut Lanes> {
        (unit.len() < 2).then_some(&mut self.lanes)
    }

    fn execute(&mut self, command: &Command<'_>) -> Outcome {
        assert!(self.now_ms < command.deadline_ms && command.word < 2 && command.arguments().all(|item| item.0 < 2));
        [Outcome::Executed, Outcome::Started][usize::from(command.word)]
    }
}

/// The input is cut into frames, which get the session's signature so that they reach all of the node.
fn feed_a_node(mut input: &[u8]) {
    let (mut board, settings) = (Board::default(), Settings::new("n", Key::NONE, &["a", "b"]));
    let mut node = Node::<4, 600>::new(settings, 1).expect("the settings are sound");
    node.poll(&mut board);
    let (hello, said) =
        (board.last_id, [integer(tag::ORDER, ORDER_MARK), integer(tag::NONCE, 1), integer(tag::EDGE, 1)]);
    let (said, key) = (Writer::<32>::of(said).expect("it fits"), Key::NONE.session(hello, 1).down);
    node.receive(&frame(Head::new(Kind::Welcome, hello, 1), said.bytes(), &Key::NONE), &mut board);
    while let Some((&[kind, back, time, place, length], rest)) = input.split_first_chunk() {
        let payload;
        (payload, input) = rest.split_at(rest.len().min(length.into()));
        board.now_ms += u64::from(time);
        node.record(&Status::new(&[(0, Value::Number(i64::from(time) << 4, 1))]), board.now_ms).ok();
        node.poll(&mut board);
        let (id, time_ms) = (board.last_id - u64::from(back), u64::MAX >> (time % 64));
        let head = Head::new(Kind::ALL[usize::from(kind) % Kind::ALL.len()], id, time_ms);
        let head = Head { priority: kind >> 5, index: (place >> 6).into(), total: (place & 63).into(), ..head };
        node.receive(&frame(head, payload, &key), &mut board);
    }
}
