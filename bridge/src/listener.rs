//! Accepts devices' own connections.

use std::{sync::Arc, time::Duration};

use gapless_service::logs::Throttle;
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::warn;

use crate::{Onward, session, sessions::Sessions};

/// Past this, new connections wait in the kernel's queue.
const CONNECTIONS_MAX: u64 = 200_000;
/// Left for the sink: with none, it could not reconnect after an outage, and no connection would ever drain.
const DESCRIPTORS_RESERVED: u64 = 128;

/// Serves connections until `stop`, then sees what they have sent through to the sink.
pub async fn listen(listener: TcpListener, onward: Onward, stop: CancellationToken) {
    static FAULTS: Throttle = Throttle::new();
    let descriptors = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(1024);
    let room = descriptors.saturating_sub(DESCRIPTORS_RESERVED).clamp(1, CONNECTIONS_MAX) as usize;
    let (sessions, places, tasks) = (Arc::new(Sessions::new()), Arc::new(Semaphore::new(room)), TaskTracker::new());
    let connections = metrics::gauge!("gapless_mqtt_connections");
    let accept = async || (places.clone().acquire_owned().await, listener.accept().await);
    while let Some((place, accepted)) = stop.run_until_cancelled(accept()).await {
        if places.available_permits() == 0 && FAULTS.allows() {
            warn!(connections = room, "the listener is full, and new connections wait; `ulimit -n` may be the limit");
        }
        let (stream, peer) = match accepted.and_then(|(stream, peer)| stream.set_nodelay(true).map(|()| (stream, peer)))
        {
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
        let (sessions, onward, stop, connections) =
            (sessions.clone(), onward.clone(), stop.clone(), connections.clone());
        tasks.spawn(async move {
            connections.increment(1);
            if let Err(error) = session::serve(stream, &sessions, onward, &stop).await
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
