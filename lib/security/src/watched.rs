//! Something that is read from files, and read again when they change.
//! Files that cannot be used leave the last good value in place, and are tried again each second.

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::RwLock;
use tracing::{info, warn};

const INTERVAL: Duration = Duration::from_secs(1);

/// The newest good value. The files are watched until this is dropped.
pub struct Watched<T>(Arc<RwLock<Arc<T>>>);

impl<T: Send + Sync + 'static> Watched<T> {
    /// `load` is given the value that it replaces. `inspect` sees the present one each second.
    pub fn start(
        what: &'static str,
        paths: Vec<PathBuf>,
        load: impl Fn(Option<&T>) -> io::Result<T> + Send + 'static,
        inspect: impl Fn(&T) + Send + 'static,
    ) -> io::Result<Self> {
        let mut loaded = stamps(&paths);
        let first = load(None)?;
        inspect(&first);
        let shared = Arc::new(RwLock::new(Arc::new(first)));
        let (weak, mut last_fault) = (Arc::downgrade(&shared), None);
        std::thread::Builder::new().name(what.into()).spawn(move || {
            loop {
                std::thread::sleep(INTERVAL);
                let Some(shared) = weak.upgrade() else { return };
                let (found, present) = (stamps(&paths), shared.read().clone());
                match (found != loaded).then(|| load(Some(&present))) {
                    None => inspect(&present),
                    Some(Ok(fresh)) => {
                        inspect(&fresh);
                        (*shared.write(), loaded, last_fault) = (Arc::new(fresh), found, None);
                        info!(what, "read the changed files");
                    }
                    Some(Err(error)) => {
                        inspect(&present);
                        metrics::counter!("gapless_reload_failures_total", "what" => what).increment(1);
                        let cause = error.to_string();
                        if last_fault.replace(cause.clone()).as_ref() != Some(&cause) {
                            warn!(what, cause, "the changed files cannot be used; going on as before");
                        }
                    }
                }
            }
        })?;
        Ok(Self(shared))
    }

    /// The value now.
    pub fn get(&self) -> Arc<T> {
        self.0.read().clone()
    }
}

/// Links are followed, since Kubernetes updates a mounted Secret by moving one.
fn stamps(paths: &[PathBuf]) -> Vec<Option<(SystemTime, u64)>> {
    let stamp = |path: &PathBuf| path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok();
    paths.iter().map(stamp).collect()
}
