//! The `[console]` table of the configuration.

use std::path::PathBuf;

use gapless_audit::Webhook;
use serde::Deserialize;

use crate::Role;

/// Who may use the console, and where its alerts go.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleSettings {
    /// With none, it is open on loopback and closed anywhere else.
    #[serde(rename = "token")]
    pub tokens: Vec<Token>,
    /// Alerts are posted here.
    pub webhook: Option<Webhook>,
}

/// One person's or program's way in.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// What it does is recorded under this name.
    pub name: String,
    /// What it may do.
    pub role: Role,
    /// The secret itself.
    pub secret: Option<String>,
    /// Or a file that holds it.
    pub secret_file: Option<PathBuf>,
}
