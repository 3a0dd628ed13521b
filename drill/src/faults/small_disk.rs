//! A small file system that only one process has, so that it can really fill and harm nothing else. Linux only.

use std::{
    fs::File,
    io::{self, ErrorKind},
    path::Path,
    process::Command,
};

const BALLAST: &str = "ballast";

/// A command that runs the program, which its caller names next, with such a disk on this folder.
pub(crate) fn mounting(folder: &Path) -> io::Result<Command> {
    std::fs::create_dir_all(folder)?;
    let mut command = Command::new("unshare");
    let script = r#"mount -t tmpfs -o size=64m drill "$0" && exec "$@""#;
    command.args(["--user", "--map-root-user", "--mount", "sh", "-c", script]).arg(folder);
    Ok(command)
}

/// Whether this machine lets us have one.
pub(crate) fn is_possible(folder: &Path) -> bool {
    mounting(folder).and_then(|mut command| command.arg("true").output()).is_ok_and(|output| output.status.success())
}

/// Takes all the space that is left on the folder's disk, which must be a small one.
pub(crate) fn fill(folder: &Path) -> io::Result<()> {
    let mut ballast = File::options().create(true).append(true).open(folder.join(BALLAST))?;
    match io::copy(&mut io::Read::take(io::repeat(0), 64 << 20), &mut ballast) {
        Err(error) if error.kind() == ErrorKind::StorageFull => Ok(()),
        outcome => outcome.and(Err(io::Error::other("the small disk did not fill"))),
    }
}

pub(crate) fn free(folder: &Path) -> io::Result<()> {
    std::fs::remove_file(folder.join(BALLAST))
}
