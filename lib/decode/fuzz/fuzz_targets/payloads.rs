//! Feeds every decoder. The input is messages with `0xFE` between them, each a byte that picks a topic and a payload.
#![no_main]

#[path = "../../tests/support/invariants.rs"]
mod invariants;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let messages = input.split(|byte| *byte == 0xFE).filter_map(<[u8]>::split_first);
    invariants::check(messages.map(|(topic, payload)| (*topic, payload)));
});
