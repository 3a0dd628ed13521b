//! This machine's clock, and a standalone store's directory.

use std::path::Path;

use gapless_model::Timestamp;
use gapless_store::{StoreSettings, sqlite::SqliteStore};
use rustix::fs::{Access, access, statvfs};

use super::findings::{
    Findings,
    Level::{Fail, Ok, Warn},
};

const FREE_BYTES_MIN: u64 = 1_000_000_000;

pub(super) fn check_clock(findings: &mut Findings) {
    match Timestamp::now() {
        now if now.is_from_a_set_clock() => findings.add(Ok, "clock", "it is set"),
        now => findings.add(Fail, "clock", format!("it reads {now}, and nothing is taken in until it is set")),
    }
}

pub(super) fn check_directory(findings: &mut Findings, directory: &Path, settings: &StoreSettings) {
    let nearest = directory.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    if !nearest.is_dir() || access(nearest, Access::WRITE_OK).is_err() {
        return findings.add(Fail, "store", format!("{} is not a directory that can be written", nearest.display()));
    }
    if !SqliteStore::is_in(directory) {
        findings.add(Ok, "store", "there is none yet, and standalone can make it");
    } else if findings.or_fail("store", SqliteStore::open(directory, settings)).is_some() {
        findings.add(Ok, "store", "it opens with these settings");
    }
    if is_in_memory(nearest) {
        findings.add(Fail, "disk", "it is in memory, and a restart of the machine empties it; put it on a disk");
    } else if let Some(disk) = findings.or_fail("disk", statvfs(nearest)) {
        let free = disk.f_bavail * disk.f_frsize;
        findings.add(
            if free < FREE_BYTES_MIN { Warn } else { Ok },
            "disk",
            format!("{} MB are free", free / 1_000_000),
        );
    }
}

#[cfg(target_os = "linux")]
fn is_in_memory(path: &Path) -> bool {
    const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
    rustix::fs::statfs(path).is_ok_and(|found| found.f_type == TMPFS_MAGIC)
}

#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> bool {
    false
}
