//! Who is calling, and what they may do.
//! - A token goes in a header and never in a cookie, so a browser sends none on another site's behalf.
//! - With no token, only this machine's own programs and the console's own page get in: the request must name a
//!   loopback host, which defeats DNS rebinding, and must not come from another origin.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header, request::Parts, uri::Authority},
};
use gapless_model::Digest;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Console, Token, api::Failure};

const SECRET_CHARACTERS_MIN: usize = 16;

/// What a token allows. Every role may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Nothing more.
    #[serde(alias = "read-only")]
    Reader,
    /// Replays, discards and reconciles.
    Operator,
    /// Sends commands to devices.
    Commander,
}

/// Whoever made a request.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) name: String,
    pub(crate) role: Role,
}

/// The tokens.
pub struct Access {
    /// By the secret's hash, so that the time of a look-up tells nothing of it.
    callers: HashMap<Digest, Caller>,
    is_loopback: bool,
}

impl Access {
    /// Reads the secrets. `is_loopback` says where the console listens.
    pub fn new(tokens: &[Token], is_loopback: bool) -> Result<Self, String> {
        let mut callers = HashMap::new();
        for Token { name, role, secret, secret_file } in tokens {
            let secret = match (secret, secret_file) {
                (Some(secret), None) => secret.clone(),
                (None, Some(path)) => std::fs::read_to_string(path)
                    .map_err(|error| format!("cannot read the token {name:?} from {}: {error}", path.display()))?,
                _ => return Err(format!("the token {name:?} needs either `secret` or `secret_file`")),
            };
            let secret = secret.trim();
            if secret.len() < SECRET_CHARACTERS_MIN || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
                let rule = format!("{SECRET_CHARACTERS_MIN} or more ASCII characters with no space");
                return Err(format!("the token {name:?} needs {rule}; `openssl rand -hex 16` makes one"));
            }
            if let Some(other) =
                callers.insert(Digest::of(secret.as_bytes()), Caller { name: name.clone(), role: *role })
            {
                return Err(format!("the tokens {:?} and {name:?} have the same secret", other.name));
            }
        }
        Ok(Self { callers, is_loopback })
    }

    /// Whether nobody at all can get in.
    pub fn is_closed(&self) -> bool {
        self.callers.is_empty() && !self.is_loopback
    }

    fn admit(&self, headers: &HeaderMap) -> Result<Caller, Failure> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let refuse = |status, words: &str| Err(Failure(status, words.into()));
        if self.is_closed() {
            let words = "off loopback the console needs a token, and has none: set GAPLESS_TOKEN or [[console.token]]";
            return refuse(StatusCode::UNAUTHORIZED, words);
        }
        if !self.callers.is_empty() {
            let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
            let secret =
                bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret.trim());
            return match secret.map(|secret| self.callers.get(&Digest::of(secret.as_bytes()))) {
                Some(Some(caller)) => Ok(caller.clone()),
                Some(None) => refuse(StatusCode::UNAUTHORIZED, "that token is not one of this console's"),
                None => {
                    refuse(StatusCode::UNAUTHORIZED, "this console needs a token: send Authorization: Bearer TOKEN")
                }
            };
        }
        let host = text(header::HOST).unwrap_or_default();
        let is_own_origin = text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host));
        let site = text(header::HeaderName::from_static("sec-fetch-site"));
        if !names_loopback(host) || headers.contains_key("x-forwarded-for") || headers.contains_key(header::FORWARDED) {
            refuse(
                StatusCode::FORBIDDEN,
                "with no token, the console answers only as localhost or 127.0.0.1, and to no proxy",
            )
        } else if !is_own_origin || site.is_some_and(|site| !["same-origin", "none"].contains(&site)) {
            refuse(StatusCode::FORBIDDEN, "another site's page may not use the console")
        } else {
            Ok(Caller { name: "local".into(), role: Role::Operator })
        }
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

impl Caller {
    /// Its name, if it has this role.
    pub(crate) fn as_a(&self, role: Role) -> Result<String, Failure> {
        let words =
            || format!("{:?} may not do that: it needs a token with the role {}", self.name, gapless_audit::word(role));
        if self.role == role { Ok(self.name.clone()) } else { Err(Failure(StatusCode::FORBIDDEN, words())) }
    }
}

impl FromRequestParts<Arc<Console>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Failure> {
        console.access.admit(&parts.headers)
    }
}
