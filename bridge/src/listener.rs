//! Accepts devices' own connections.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use gapless_service::logs::Throttle;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::warn;

use crate::{
    Onward,
    access::Gate,
    handshake::{self, Secured, Stream},
    session::{self, Fault},
    sessions::Sessions,
};

/// Left for the sink: with none, it could not reconnect after an outage, and no connection would ever drain.
const DESCRIPTORS_RESERVED: u64 = 128;

static FAULTS: Throttle = Throttle::new();

/// What a listener's connections share.
pub struct Reception {
    gate: Gate,
    sessions: Sessions,
    onward: Onward,
    stop: CancellationToken,
    /// A new connection is waiting for a place.
    crowded: AtomicBool,
}

/// Serves connections until `stop`, then sees what they have sent through to the sink.
pub async fn listen(listener: TcpListener, gate: Gate, onward: Onward, stop: CancellationToken) {
    let descriptors = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(1024).saturating_sub(DESCRIPTORS_RESERVED);
    let room = descriptors.clamp(1, gate.settings.connections_max() as u64) as usize;
    let [places, handshakes] = [room, gate.settings.handshakes_max()].map(|count| Arc::new(Semaphore::new(count)));
    let shared = Arc::new(Reception::new(gate, onward, stop));
    let (tasks, connections) = (TaskTracker::new(), metrics::gauge!("gapless_mqtt_connections"));
    let accept = async || {
        let (stream, peer) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let place = shared.take(&places, "security.listener.connections_max, or `ulimit -n`").await;
        std::io::Result::Ok((stream, peer, place, shared.take(&handshakes, "security.listener.handshakes_max").await))
    };
    while let Some(accepted) = shared.stop.run_until_cancelled(accept()).await {
        let (stream, peer, place, handshake) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                if FAULTS.allows() {
                    warn!(%error, "cannot accept a connection");
                }
                // Most likely the process is out of file descriptors, and trying at once would only spin.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        let (shared, connections) = (shared.clone(), connections.clone());
        tasks.spawn(async move {
            connections.increment(1);
            if let Err(error) = shared.serve(|| shared.gate.secure(stream), Some(handshake)).await
                && FAULTS.allows()
            {
                warn!(%peer, %error, "ended a connection");
            }
            connections.decrement(1);
            drop(place);
        });
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

impl Reception {
    /// Its connections end at `stop`.
    pub fn new(gate: Gate, onward: Onward, stop: CancellationToken) -> Self {
        Self { gate, sessions: Sessions::new(), onward, stop, crowded: false.into() }
    }

    /// Serves a stream that did not come through [`listen`], and so has no TLS and counts against no limit.
    pub async fn serve_stream(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(), impl std::error::Error> {
        self.serve(async || Ok((stream, None)), None).await
    }

    /// While this waits, later connections wait in the kernel's queue, and slow handshakes are ended.
    async fn take(&self, places: &Arc<Semaphore>, limit: &str) -> OwnedSemaphorePermit {
        static FULL: Throttle = Throttle::new();
        if places.available_permits() == 0 {
            self.crowded.store(true, Relaxed);
            if FULL.allows() {
                warn!(limit, "the listener is full, and new connections wait");
            }
        }
        let place = places.clone().acquire_owned().await.expect("it is never closed");
        self.crowded.store(false, Relaxed);
        place
    }

    async fn serve<S: Stream, F: Future<Output = Secured<S>>>(
        &self,
        secure: impl FnOnce() -> F,
        handshake: Option<OwnedSemaphorePermit>,
    ) -> Result<(), Fault> {
        // Boxed, so that a session does not keep the memory of its handshake.
        let admitting = Box::pin(handshake::admit(secure(), &self.gate, &self.crowded));
        let Some(admitted) = self.stop.run_until_cancelled(admitting).await.transpose()?.flatten() else {
            return Ok(());
        };
        drop(handshake);
        session::serve(admitted, &self.sessions, self.onward.clone(), &self.stop).await
    }
}
