//! Secrets, certificates and TLS.
//! - A peer's certificate is always verified. No setting turns that off.
//! - No message, and no `Debug`, shows a password or a key.

mod certificate;
mod listener;
mod secrets;
pub mod tls;
mod variables;
mod watched;

pub use certificate::Certificate;
pub use listener::ListenerSettings;
pub use secrets::{Login, Mechanism, Secrets};
pub use watched::Watched;

use std::{io, path::Path};

/// What the files of a `secrets` directory are called. These are the keys of Kubernetes' own kinds of Secret.
pub mod files {
    /// The authorities to trust.
    pub const CA: &str = "ca.crt";
    /// One's own certificate, and its chain.
    pub const CERTIFICATE: &str = "tls.crt";
    /// That certificate's key.
    pub const KEY: &str = "tls.key";
    /// The user's name.
    pub const USERNAME: &str = "username";
    /// The user's password.
    pub const PASSWORD: &str = "password";
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot read {}: {cause}", path.display()))
}

/// A file's text, without the byte-order mark that some editors put first.
fn read_text(path: &Path) -> io::Result<String> {
    let text = std::fs::read_to_string(path).map_err(|cause| unreadable(path, cause))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
