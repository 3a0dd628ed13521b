//! The credentials file.
//! - It holds no secret. Passwords are drawn at random, far too long to guess, so one SHA-256 hides them.
//! - Entries are revoked and never removed, so it is also the record of who changed what.

use std::{collections::HashSet, io, num::NonZeroU32, path::Path};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const NAME_BYTES_MAX: usize = 64;

/// Every credential that was ever issued, oldest first.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct CredentialsFile {
    /// At most one of each name is in force.
    #[serde(rename = "credential")]
    pub all: Vec<Credential>,
}

/// What one client shows, and what it may then do.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    /// Its user name, or its certificate's common name.
    pub name: String,
    /// Whether it has the uplink and the downlink of that name.
    pub gateway: bool,
    /// Patterns of the devices that it may publish as, beside the one of its own name.
    pub devices: Vec<String>,
    /// How many client ids it may have connected to one listener.
    pub connections_max: NonZeroU32,
    /// How it proves its name.
    pub proof: Proof,
    /// Who issued it.
    pub issued: Change,
    /// Who ended it.
    pub revoked: Option<Change>,
}

/// How a client proves its name.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// The password with this [`digest`].
    PasswordSha256(String),
    /// The certificate with this [`digest`], so that an earlier one of the same name stays revoked.
    CertificateSha256(String),
    /// Any certificate of its name that the listener's authorities have signed.
    AnyCertificate,
}

/// Who made a change, and when.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// In RFC 3339.
    pub at: String,
    /// As they named themselves.
    pub by: String,
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Credential {
    /// A name must fit a topic's level, HTTP's `NAME:PASSWORD` and a certificate's common name.
    pub fn check_name(name: &str) -> Result<(), String> {
        let is_unfit = |letter: char| letter.is_control() || "/+#:*".contains(letter);
        if (1..=NAME_BYTES_MAX).contains(&name.len()) && !name.contains(is_unfit) && name.trim() == name {
            return Ok(());
        }
        Err(format!(
            "{name:?} cannot name a credential: use up to {NAME_BYTES_MAX} bytes with none of / + # : *, and give \
             such a device with --devices"
        ))
    }
}

impl CredentialsFile {
    /// Reads and checks it.
    pub fn read(path: &Path) -> io::Result<Self> {
        let file: Self = gapless_service::config::load(path).map_err(io::Error::other)?;
        let mut in_force = HashSet::new();
        let checked = file.all.iter().try_for_each(|Credential { name, revoked, .. }| {
            Credential::check_name(name)?;
            let is_second = revoked.is_none() && !in_force.insert(name);
            if is_second { Err(format!("{name:?} has two credentials in force; revoke them")) } else { Ok(()) }
        });
        checked.map_err(|cause| io::Error::other(format!("{}: {cause}", path.display())))?;
        Ok(file)
    }

    /// Ends the credential of this name, if one is in force, and gives its proof.
    pub fn revoke(&mut self, name: &str, change: &Change) -> Option<Proof> {
        let found = self.all.iter_mut().find(|credential| credential.name == name && credential.revoked.is_none())?;
        found.revoked = Some(change.clone());
        Some(found.proof.clone())
    }
}
