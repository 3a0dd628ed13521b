//! Reads a TOML configuration file, and the flags that every program has.

use std::{
    io::Read,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;

/// Why a configuration file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// It cannot be opened, or is not text.
    #[error("cannot read {path}: {cause}")]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// It is not what we expect. The line itself is not quoted, since it may hold a password.
    #[error("{path}, line {line}: {cause}")]
    Invalid {
        /// The file.
        path: PathBuf,
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
}

/// Reads a file in UTF-8, or in UTF-16 with a byte-order mark.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    let (file, mut text) = (std::fs::File::open(path)?, String::new());
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file).read_to_string(&mut text)?;
    Ok(text)
}

/// Reads the file, as [`read_text`] does.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T, ConfigError> {
    let text = read_text(path).map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
    toml::from_str(&text).map_err(|error| ConfigError::Invalid {
        path: path.into(),
        line: 1 + text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count(),
        cause: error.message().into(),
    })
}

/// Reads an address to listen on. A port alone means loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Some(([127, 0, 0, 1], port).into()),
        Err(_) => text.to_socket_addrs().ok().and_then(|addresses| addresses.min()),
    }
    .ok_or_else(|| "an address to listen on is written as HOST:PORT, such as 127.0.0.1:1883".into())
}

/// Parses a flag that may hold a password. Clap would repeat a value that it refuses.
pub fn secret<T: std::str::FromStr<Err = String>>(flag: &str, text: Option<String>) -> std::io::Result<Option<T>> {
    text.map(|text| text.parse().map_err(|cause| std::io::Error::other(format!("{flag}: {cause}")))).transpose()
}
