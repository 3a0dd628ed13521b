//! Calls the console of a running system.

use std::time::Duration;

use anyhow::{Context, bail};
use serde::{Serialize, de::DeserializeOwned};
use ureq::{Agent, Body, http::Response};

use crate::config::Config;

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
const ANSWER_BYTES_MAX: u64 = 256 << 20;

#[derive(clap::Args)]
pub(crate) struct UrlArgs {
    /// The console's address. GAPLESS_TOKEN gives a token [default: the file's `http`, or http://127.0.0.1:8080]
    #[arg(long, env = "GAPLESS_URL", value_name = "URL")]
    url: Option<String>,
}

/// For a command that can also act on the store itself.
#[derive(clap::Args)]
pub(crate) struct ThroughArgs {
    /// Have the console at this address do it, in place of naming the store. GAPLESS_TOKEN gives a token
    #[arg(long, conflicts_with = "data")]
    url: Option<String>,
}

impl ThroughArgs {
    pub(crate) fn client(&self, config: &Config) -> Option<Client> {
        self.url.is_some().then(|| UrlArgs { url: self.url.clone() }.client(config))
    }
}

pub(crate) struct Client {
    agent: Agent,
    url: String,
    token: Option<String>,
}

impl UrlArgs {
    pub(crate) fn client(&self, config: &Config) -> Client {
        let usual = || config.http.map_or("127.0.0.1:8080".into(), |address| address.to_string());
        let url = self.url.clone().unwrap_or_else(usual);
        let url = format!("{}{}", if url.contains("://") { "" } else { "http://" }, url.trim_end_matches(['/', '#']));
        // A proxy from the environment would be handed the token.
        let settings =
            Agent::config_builder().http_status_as_error(false).proxy(None).timeout_connect(Some(CONNECT_WITHIN));
        Client { agent: settings.build().new_agent(), url, token: std::env::var("GAPLESS_TOKEN").ok() }
    }
}

impl Client {
    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> anyhow::Result<T> {
        let request = self.agent.get(format!("{}/api/v1{path}", self.url)).query_pairs(query.iter().copied());
        self.read(self.sign(request).call())
    }

    pub(crate) fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> anyhow::Result<T> {
        self.read(self.sign(self.agent.post(format!("{}/api/v1{path}", self.url))).send_json(body))
    }

    fn sign<B>(&self, request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
        self.token
            .iter()
            .fold(request, |request, token| request.header("Authorization", format!("Bearer {}", token.trim())))
    }

    fn read<T: DeserializeOwned>(&self, outcome: Result<Response<Body>, ureq::Error>) -> anyhow::Result<T> {
        let (url, hint) = (&self.url, "start `gapless standalone` or `gapless console`, or name it with --url");
        let mut response =
            outcome.map_err(|error| anyhow::anyhow!("cannot reach the console at {url}: {error}; {hint}"))?;
        let (status, body) = (response.status(), response.body_mut().with_config().limit(ANSWER_BYTES_MAX));
        if status.is_success() {
            return body.read_json().with_context(|| format!("{url} does not answer as a console does"));
        }
        let problem: serde_json::Value = body.read_json().unwrap_or_default();
        match problem["error"].as_str() {
            Some(cause) if status == 401 => bail!("{cause}; this command sends the one in GAPLESS_TOKEN"),
            Some(cause) => bail!("{cause}"),
            None => bail!("{url} answers {status}, and is no console, or is still starting; {hint}"),
        }
    }
}

/// Who is recorded for what a command does to the store directly.
pub(crate) fn account() -> String {
    let name = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|variable| std::env::var(variable).ok());
    format!("{} (command line)", name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw())))
}
