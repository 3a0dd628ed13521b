//! What the long-running commands do first.

use std::net::SocketAddr;

pub(crate) use gapless_service::http::bind;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, listen_address};

#[derive(clap::Args)]
pub(crate) struct ServiceArgs {
    /// Where to serve /metrics, /healthz and /readyz, and the console if there is one [default: loopback, on the port that is logged at the start]
    #[arg(long, env = "GAPLESS_HTTP", value_name = "ADDR", value_parser = listen_address)]
    http: Option<SocketAddr>,
}

impl ServiceArgs {
    /// Serves metrics and health, and returns the token that a signal cancels.
    pub(crate) fn start(&self, config: &Config, usual_port: u16) -> anyhow::Result<CancellationToken> {
        let stop = gapless_service::shutdown::on_signal()?;
        gapless_service::health::starting("process");
        gapless_service::http::start(self.http.or(config.http), usual_port)?;
        Ok(stop)
    }
}
