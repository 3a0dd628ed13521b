//! Feeds every decoder. The input is a kind byte and a body, and gets a right checksum so that it reaches them.
#![no_main]

#[path = "../../tests/support/invariants.rs"]
mod invariants;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((kind, body)) = input.split_first() {
        invariants::check(*kind, body);
    }
});
