//! Who may connect to a listener, and what each may do there.
//! - With a credentials file, nobody comes in without a credential, even on loopback. With none, only loopback listens.
//! - A credential that is revoked or changed ends the sessions that it opened.

mod credentials;
mod file;
mod gate;
pub(crate) mod topics;

pub use credentials::{Credentials, Principal};
pub use file::{Change, Credential, CredentialsFile, Proof, digest};
pub use gate::{Denied, Gate};
