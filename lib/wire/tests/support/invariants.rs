//! What holds for any bytes at all: nothing panics, and whatever is read can be written and read again unchanged.

use gapless_model::{PAYLOAD_BYTES_MAX, Timestamp};
use gapless_wire::{Answer, Heartbeat, Outline, Question, Receipt, Uplink, pack};

pub(crate) fn wrap(version: u8, kind: u8, body: &[u8]) -> Vec<u8> {
    let sum = crc32fast::hash(&[&[version, kind], body].concat());
    [&[version, kind][..], &sum.to_le_bytes(), body].concat()
}

pub(crate) fn check(kind: u8, body: &[u8]) {
    let (payload, gateway) = (wrap(1, kind, body), "g".parse().expect("a name"));
    if let Ok(uplink) = Uplink::decode(&payload, &gateway, Timestamp(1)) {
        let packed = pack(uplink.epoch, uplink.always_write, &uplink.entries());
        assert!(packed.payload.len() <= PAYLOAD_BYTES_MAX);
        assert_eq!(Outline::decode(&payload).map(|outline| outline.times), Ok(packed.outline.times));
        assert_eq!(Uplink::decode(&packed.payload, &gateway, Timestamp(1)), Ok(uplink));
    }
    if let Ok(receipt) = Receipt::decode(&payload) {
        let mut again = Receipt::new(receipt.epoch);
        receipt.encode().iter().for_each(|part| again.merge(Receipt::decode(part).expect("our own bytes")));
        assert_eq!(again, receipt);
    }
    if let Ok(question) = Question::decode(&payload) {
        assert_eq!(Question::decode(&question.encode()), Ok(question));
    }
    if let Ok(answer) = Answer::decode(&payload) {
        assert_eq!(Answer::decode(&answer.encode()), Ok(answer));
    }
    if let Ok(heartbeat) = Heartbeat::decode(&payload) {
        heartbeat.counts.balance();
    }
}
