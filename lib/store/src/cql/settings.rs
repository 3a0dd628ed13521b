//! The `[scylla]` table of the configuration.

use gapless_security::Secrets;
use scylla::statement::Consistency;

use crate::{Result, StoreError};

/// Where the keyspace is, and how to use it.
#[derive(Clone, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CqlSettings {
    /// `HOST[:PORT]`, separated by commas.
    pub hosts: String,
    /// The keyspace's name.
    pub keyspace: String,
    /// The data centre to send requests to.
    pub datacenter: Option<String>,
    /// `[security.scylla]`.
    #[serde(skip)]
    pub secrets: Secrets,
    consistency: Option<Quorum>,
}

/// The levels at which a write survives the loss of a node and the next read sees it.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Quorum {
    #[serde(rename = "local_quorum", alias = "LOCAL_QUORUM")]
    Local,
    #[serde(rename = "quorum", alias = "QUORUM")]
    Global,
    #[serde(alias = "ALL")]
    All,
}

impl Default for CqlSettings {
    fn default() -> Self {
        let (hosts, datacenter, secrets, consistency) = Default::default();
        Self { hosts, keyspace: "gapless".into(), datacenter, secrets, consistency }
    }
}

impl CqlSettings {
    pub(super) fn consistency(&self) -> Consistency {
        match (self.consistency, &self.datacenter) {
            (Some(Quorum::Local), _) | (None, Some(_)) => Consistency::LocalQuorum,
            (Some(Quorum::Global), _) | (None, None) => Consistency::Quorum,
            (Some(Quorum::All), _) => Consistency::All,
        }
    }

    /// The keyspace's name, checked, since it is written into statements.
    pub(super) fn keyspace(&self) -> Result<&str> {
        let name = &self.keyspace;
        let plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
        if plain && name.len() <= 48 && name.starts_with(|first: char| first.is_ascii_lowercase()) {
            return Ok(name);
        }
        let rule = "up to 48 lower-case letters, digits and underscores, starting with a letter";
        Err(StoreError::Unusable(format!("the keyspace {name:?} must be {rule}")))
    }
}
