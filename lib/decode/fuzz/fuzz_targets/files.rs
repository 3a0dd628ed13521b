//! Any file is read or refused, and each row names a line that the file has.

#![no_main]

use gapless_decode::files::{FileOptions, FileReader};
use gapless_model::Timestamp;

const NOW: Timestamp = Timestamp(1_800_000_000_000_000_000);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("gapless-fuzz-{}.csv", std::process::id()));
    std::fs::write(&path, bytes).expect("scratch space");
    let options = FileOptions { timezone: Some("Europe/Paris".into()), ..FileOptions::default() };
    let lines = 1 + bytes.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count() as u64;
    for row in FileReader::open(&path, &options, NOW).into_iter().flatten().flatten() {
        assert!((1..=lines).contains(&row.line));
    }
});
