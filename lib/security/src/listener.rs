//! The `[security.listener]` table.

use std::{
    io,
    net::SocketAddr,
    num::{NonZeroU16, NonZeroU32},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::variables::{Variables, check_tls};

/// Whom a listener admits, and how many.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListenerSettings {
    /// The file of who may connect.
    pub credentials: Option<PathBuf>,
    secrets: Option<PathBuf>,
    /// The authorities of clients' certificates.
    pub ca: Option<PathBuf>,
    /// The listener's certificate, and its chain.
    pub certificate: Option<PathBuf>,
    /// That certificate's key.
    pub key: Option<PathBuf>,
    plaintext: Option<bool>,
    connections_max: Option<NonZeroU32>,
    handshakes_max: Option<NonZeroU32>,
    handshake_seconds: Option<NonZeroU16>,
}

impl ListenerSettings {
    /// Applies the variables, and takes paths from the configuration file's directory.
    pub fn resolve(&mut self, directory: &Path) -> io::Result<()> {
        let variables = Variables { part: "listener", directory, lookup: &|name| std::env::var(name).ok() };
        variables.replace_tls(&mut self.secrets, [&mut self.ca, &mut self.certificate, &mut self.key])?;
        variables.replace_path("credentials", &mut self.credentials)?;
        variables.replace("plaintext", &mut self.plaintext)?;
        variables.replace("connections_max", &mut self.connections_max)?;
        variables.replace("handshakes_max", &mut self.handshakes_max)?;
        variables.replace("handshake_seconds", &mut self.handshake_seconds)
    }

    /// Whether it is safe to listen on this address.
    pub fn check(&self, address: SocketAddr) -> io::Result<()> {
        check_tls("listener", self.secrets.as_deref(), self.certificate.as_deref(), self.key.as_deref())?;
        let is_exposed = !address.ip().to_canonical().is_loopback();
        let lacks = if is_exposed && self.credentials.is_none() {
            "off loopback, clients need credentials: make a file with `gapless credentials issue`, and name it in \
             security.listener.credentials"
        } else if is_exposed && self.certificate.is_none() && self.plaintext != Some(true) {
            "passwords would cross the network in the clear: give security.listener a `certificate` and a `key`, or \
             set `plaintext = true` if the network is safe"
        } else if (self.ca.is_some() || self.secrets.is_some()) && self.certificate.is_none() {
            "TLS needs the listener's own certificate: give security.listener a `certificate` and a `key`"
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!("cannot listen on {address}: {lacks}")))
    }

    /// Past this, new connections wait in the kernel's queue.
    pub fn connections_max(&self) -> usize {
        self.connections_max.map_or(200_000, |count| count.get() as usize)
    }

    /// How many of them may have yet to say who they are.
    pub fn handshakes_max(&self) -> usize {
        self.handshakes_max.map_or(4096, |count| count.get() as usize)
    }

    /// How long each may take over that.
    pub fn handshake(&self) -> Duration {
        Duration::from_secs(self.handshake_seconds.map_or(10, |seconds| seconds.get().into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_open_and_only_loopback_is_plain_by_default() {
        let check = |settings: &ListenerSettings, address: &str| settings.check(address.parse().unwrap());
        let mut settings = ListenerSettings { plaintext: Some(true), ..Default::default() };
        assert!(check(&settings, "127.0.0.1:1").is_ok() && check(&settings, "[::1]:1").is_ok());
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(check(&settings, address).unwrap_err().to_string().contains("need credentials"));
        }
        settings.credentials = Some("credentials.toml".into());
        assert!(check(&settings, "0.0.0.0:1").is_ok());
        settings.plaintext = None;
        assert!(check(&settings, "0.0.0.0:1").unwrap_err().to_string().contains("in the clear"));
        (settings.certificate, settings.key) = (Some("tls.crt".into()), Some("tls.key".into()));
        assert!(check(&settings, "0.0.0.0:1").is_ok());
    }
}
