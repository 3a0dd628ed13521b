//! Starts an agent in this process.

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use gapless_model::{DeviceId, Refusal};
use gapless_mqtt::BrokerUrl;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::info;

use crate::{
    Agent, Backfill, Folder, Handle, Limits, Link, Now, Spool, Start, clock,
    commands::{Commands, Runner},
    control,
    driver::Driver,
};

/// `status` holds a stopped agent's spool for a moment, and so does an agent that is on its way out.
const LOCK_WITHIN: Duration = Duration::from_secs(3);

/// What an agent needs to know.
#[derive(Clone)]
pub struct Settings {
    /// The gateway's name: one topic level, and no other gateway's.
    pub id: String,
    /// The spool's folder, which is made if need be.
    pub spool: PathBuf,
    /// The centre, or a broker that it subscribes to.
    pub broker: BrokerUrl,
    /// Put before every device's name, such as `site-a/`.
    pub device_prefix: String,
    /// The spool's limits.
    pub limits: Limits,
    /// The backlog's limits on the link.
    pub backfill: Backfill,
    /// With none, the gateway takes no commands.
    pub commands: Option<Commands>,
}

impl Settings {
    /// Settings with the default limits and no prefix.
    pub fn new(id: impl Into<String>, spool: impl Into<PathBuf>, broker: BrokerUrl) -> Self {
        let (device_prefix, limits, backfill, commands) = Default::default();
        Self { id: id.into(), spool: spool.into(), broker, device_prefix, limits, backfill, commands }
    }
}

/// Why an agent cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The gateway's name.
    #[error("{0}")]
    Id(Refusal),
    /// The device prefix.
    #[error("the device prefix cannot start a device's name: {0}")]
    Prefix(Refusal),
    /// The spool's limit.
    #[error("a spool of {0} is too small: give it at least {min}", min = Limits::SIZE_MIN)]
    TooSmall(ByteSize),
    /// The spool's folder.
    #[error("cannot use the spool in {0}: {1}")]
    Spool(PathBuf, io::Error),
}

/// A running agent. Dropping it stops it; whatever was confirmed as durable stays so.
pub struct Edge {
    handle: Handle,
    stop: DropGuard,
    stopped: oneshot::Receiver<()>,
    runner: Option<Runner>,
}

impl Edge {
    /// Opens the spool and starts sending. The link need not be up.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        let Settings { id, spool: path, broker, device_prefix, limits, backfill, commands } = settings;
        let gateway = gapless_wire::topic::gateway(&id).map_err(StartError::Id)?;
        format!("{device_prefix}x").parse::<DeviceId>().map_err(StartError::Prefix)?;
        if limits.size_max < Limits::SIZE_MIN {
            return Err(StartError::TooSmall(limits.size_max));
        }
        let start = Start {
            gateway: gateway.clone(),
            epoch: fastrand::Rng::with_seed(seed()).i64(1..),
            boot: clock::boot_id(),
        };
        let folder = path.clone();
        let open = move || {
            io::Result::Ok(Agent::start(Spool::open(Box::new(lock(&folder)?), limits)?, &start, backfill, Now::read()))
        };
        let opened = tokio::task::spawn_blocking(open).await.unwrap_or_else(|error| Err(error.into()));
        let agent = opened.map_err(|error| StartError::Spool(path.clone(), error))?;
        info!(%gateway, spool = %path.display(), waiting = agent.spool.counts().waiting, "opened the spool");
        let (folder, prefix) = (path.join("commands"), device_prefix.clone());
        let open = move || commands.map(|commands| Runner::start(commands, lock(&folder)?, prefix, seed())).transpose();
        let opened = tokio::task::spawn_blocking(open).await.unwrap_or_else(|error| Err(error.into()));
        let (runner, port) = opened.map_err(|error| StartError::Spool(path.join("commands"), error))?.unzip();

        let bookmarks = agent.spool.bookmarks().map(|(source, position)| (source.clone(), position.clone()));
        let bookmarks = Arc::new(Mutex::new(bookmarks.collect()));
        let (sender, commands) = mpsc::unbounded_channel();
        let handle = Handle::new(sender, Arc::clone(&bookmarks), &device_prefix);
        let (stop, (done, stopped)) = (CancellationToken::new(), oneshot::channel());
        control::serve(&path, handle.clone(), stop.clone());
        let (link, commit_bytes_max) =
            (Link::start_with(broker, gateway, port), (limits.size_max.0 / 4).min(4 << 20) as usize);
        let driver = Driver { agent, link, commands, bookmarks, commit_bytes_max, queue: Default::default() };
        let stopping = stop.clone();
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            driver.run(&runtime.expect("timers need nothing of the system"), &stopping);
            done.send(()).ok();
        };
        std::thread::Builder::new().name("spool".into()).spawn(run).map_err(|error| StartError::Spool(path, error))?;
        Ok(Self { handle, stop: stop.drop_guard(), stopped, runner })
    }

    /// The way in for sources.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Stores what is queued, waits up to a second for receipts, and releases the spool.
    pub async fn stop(self) {
        if let Some(runner) = self.runner {
            runner.stop().await;
        }
        drop(self.stop);
        self.stopped.await.ok();
    }
}

fn lock(path: &std::path::Path) -> io::Result<Folder> {
    let deadline = Instant::now() + LOCK_WITHIN;
    loop {
        match Folder::create(path) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
}

/// From the system's randomness. A seed from the clock could repeat on a gateway that always boots at 1970.
pub(crate) fn seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}
