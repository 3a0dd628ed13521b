//! Keys that several sources' tables have.

use std::{net::SocketAddr, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};

const PERIODS: std::ops::RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);

pub(super) fn second() -> Duration {
    Duration::from_secs(1)
}

pub(super) fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let period = humantime::parse_duration(&String::deserialize(deserializer)?).ok();
    period
        .filter(|period| PERIODS.contains(period))
        .ok_or_else(|| Error::custom("write a time from \"1ms\" to \"24h\""))
}

/// A port alone means loopback.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Listen(SocketAddr);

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
    pub(super) fn bind(self, table: &str) -> std::io::Result<tokio::net::TcpListener> {
        let listener = gapless_service::http::bind(self.0, &format!("{table}.listen"))?;
        tracing::info!(source = table, "listening on {}", listener.local_addr()?);
        if !self.0.ip().is_loopback() {
            tracing::warn!(source = table, "it takes readings from anyone who can reach it; it has no authentication");
        }
        Ok(listener)
    }
}
