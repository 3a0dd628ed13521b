//! Keys that several sources' tables have.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use gapless_bridge::access::{Credentials, Gate};
use gapless_security::ListenerSettings;
use serde::{Deserialize, Deserializer, de::Error};
use tokio::net::TcpListener;

const PERIODS: std::ops::RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);

pub(super) fn second() -> Duration {
    Duration::from_secs(1)
}

pub(crate) fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let period = humantime::parse_duration(&String::deserialize(deserializer)?).ok();
    period
        .filter(|period| PERIODS.contains(period))
        .ok_or_else(|| Error::custom("write a time from \"1ms\" to \"24h\""))
}

/// A port alone means loopback.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Listen(pub(super) SocketAddr);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a port, or \"HOST:PORT\"")]
enum Written {
    Port(u16),
    Address(String),
}

impl TryFrom<Written> for Listen {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Port(port) => Ok(Self(([127, 0, 0, 1], port).into())),
            Written::Address(address) => gapless_service::config::listen_address(&address).map(Self),
        }
    }
}

impl Listen {
    pub(super) fn bind(self, table: &str, security: &ListenerSettings) -> io::Result<(TcpListener, Gate)> {
        let credentials = security.credentials.as_deref().map(Credentials::watch).transpose()?;
        let gate = Gate::new(security, credentials.map(Arc::new), self.0)?;
        let listener = gapless_service::http::bind(self.0, &format!("{table}.listen"))?;
        tracing::info!(source = table, "listening on {}", listener.local_addr()?);
        Ok((listener, gate))
    }
}
