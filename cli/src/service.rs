//! What the long-running commands do first.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::config::{Config, listen_address};

/// Room for a fleet that reconnects all at once.
const BACKLOG: u32 = 16_384;

#[derive(clap::Args)]
pub(crate) struct ServiceArgs {
    /// Where to serve /metrics, /healthz and /readyz [default: loopback, on the port that is logged at the start]
    #[arg(long, env = "GAPLESS_HTTP", value_name = "ADDR", value_parser = listen_address)]
    http: Option<SocketAddr>,
}

impl ServiceArgs {
    /// Serves metrics and health, and returns the token that a signal cancels.
    pub(crate) fn start(&self, config: &Config, usual_port: u16) -> anyhow::Result<CancellationToken> {
        let stop = gapless_service::shutdown::on_signal()?;
        gapless_service::health::starting("process");
        let listener = match self.http.or(config.http) {
            Some(address) => bind(address, "--http")?,
            // Several consumers on one machine must all start without being told their ports.
            None => bind(([127, 0, 0, 1], usual_port).into(), "--http")
                .or_else(|_| bind(([127, 0, 0, 1], 0).into(), "--http"))?,
        };
        info!("metrics and health are at http://{}", listener.local_addr()?);
        gapless_service::http::serve(listener)?;
        Ok(stop)
    }
}

pub(crate) fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    let listener = socket.bind(address).and_then(|()| socket.listen(BACKLOG));
    listener.with_context(|| format!("cannot listen on {address} ({flag} chooses another address)"))
}
