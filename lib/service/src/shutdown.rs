//! SIGTERM or Ctrl-C asks a service to drain, and a deadline ends it.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

/// How long a service may drain. What is unfinished by then was never acknowledged, so it comes again.
pub const DEADLINE: Duration = Duration::from_secs(8);

/// A token that is cancelled on the first signal. The process ends on a second one, or at the [`DEADLINE`].
pub fn on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        let mut signalled = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        signalled().await;
        info!("draining");
        stopper.cancel();
        tokio::time::timeout(DEADLINE, signalled()).await.ok();
        warn!("stopping before the drain has finished; nothing that was acknowledged is lost");
        std::process::exit(0);
    });
    Ok(stop)
}
