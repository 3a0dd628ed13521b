//! What the end-to-end tests and the benchmarks share: real processes, real servers, and a pipeline made of them.

pub mod commands;
mod console;
mod gateway;
mod load;
mod pipeline;
mod process;
mod radio;
mod servers;

use std::{
    net::TcpListener,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU16, Ordering},
    time::{Duration, Instant},
};

pub use console::Api;
pub use gateway::{FlakyLink, Gateway};
pub use load::{Load, VALUE_NAMES, publish, publisher};
pub use pipeline::{Backend, Pipeline};
pub use process::{Finished, Process, binary, gapless, run};
pub use radio::Radio;
pub use servers::{Servers, mosquitto_program, tool};

/// Long enough for a busy machine; a test that passes never waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The project's top directory.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in a folder")
}

/// A file of the public data beside the project, or `None` with a note that the test is skipped.
pub fn shared(name: &str) -> Option<PathBuf> {
    let path = root().join("../shared").join(name);
    if !path.exists() {
        skipped(&format!("../shared/{name} is not there"));
    }
    path.exists().then_some(path)
}

/// Says so past the test runner's capture of output.
pub fn skipped(why: &str) {
    use std::io::Write;
    writeln!(std::io::stderr(), "skipped: {why}").ok();
}

/// A free port on loopback. It lies below the kernel's own range, so it stays free while its process restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next =
        || 22_000 + ((std::process::id() * 211 + u32::from(TAKEN.fetch_add(1, Ordering::Relaxed))) % 6000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("it never ends")
}

/// Waits until `probe` gives something, and panics with `what` if it never does.
pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
