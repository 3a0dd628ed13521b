//! The three calls that we make to a Confluent-compatible schema registry.

use std::{io, path::Path, str::FromStr, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use gapless_security::{Certificate, Secrets, tls};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;
use ureq::tls::{ClientCert, PrivateKey, RootCerts, TlsConfig};
use url::Url;

use crate::{Error, blocking};

const TIMEOUT: Duration = Duration::from_secs(10);
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// `http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH]`. Its credentials go in a header, and in no message.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct RegistryUrl {
    base: Url,
    secrets: Secrets,
    /// The URL's own user name and password.
    login: [Option<String>; 2],
}

impl FromStr for RegistryUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = text.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut base = url.ok_or("a registry is written as http://HOST:PORT/PATH")?;
        let username = Some(base.username()).filter(|name| !name.is_empty() || base.password().is_some());
        let login = [username, base.password()].map(|part| Some(percent_decode_str(part?).decode_utf8_lossy().into()));
        base.set_username("").and(base.set_password(None)).or(Err("the registry's address has no host"))?;
        Self { base, login, secrets: Secrets::default() }
            .secured(&Secrets::default())
            .map_err(|error| error.to_string())
    }
}

impl TryFrom<String> for RegistryUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    id: Option<u32>,
    schema: Option<String>,
    error_code: u32,
    message: String,
}

impl RegistryUrl {
    /// Adds `[security.registry]`, and finds a wrong file before any call is made. Each call reads the files afresh.
    pub fn secured(mut self, secrets: &Secrets) -> io::Result<Self> {
        let [username, password] = self.login.clone();
        self.secrets = secrets.clone();
        self.secrets.set_login(username, password);
        self.secrets.check_for_url(self.base.host_str().unwrap_or_default(), self.base.scheme() == "https", "https")?;
        tls::Connector::new(&self.secrets)?;
        Ok(self)
    }

    /// The schema's id under the topic's subject. One that is registered already needs no right to write.
    pub(crate) async fn register(&self, topic: &str, schema: &str) -> Result<u32, Error> {
        let (subject, body) = (format!("{topic}-value"), json!({ "schema": schema }).to_string());
        let (look_up, add) = (["subjects", &subject], ["subjects", &subject, "versions"]);
        let mut outcome = self.call(&look_up, Some(body.clone())).await?;
        if outcome.0 != 200 {
            outcome = self.call(&add, Some(body.clone())).await?;
        }
        // Of two processes that register at once, one may be told of a conflict.
        if outcome.0 == 409
            && let found @ (200, _) = self.call(&look_up, Some(body)).await?
        {
            outcome = found;
        }
        match outcome {
            (200, Answer { id: Some(id), .. }) => Ok(id),
            (status @ ..500, answer) if !matches!(status, 408 | 429) => Err(Error::Unusable(format!(
                "the registry at {} did not take our schema for {subject}: HTTP {status} {}",
                self.base, answer.message
            ))),
            (status, answer) => Err(self.unavailable(format_args!("HTTP {status} {}", answer.message))),
        }
    }

    /// Whether the topic's subject has the schema. It changes nothing.
    pub async fn has(&self, topic: &str, schema: &str) -> Result<bool, Error> {
        let (subject, body) = (format!("{topic}-value"), json!({ "schema": schema }).to_string());
        match self.call(&["subjects", &subject], Some(body)).await? {
            (200, Answer { id: Some(_), .. }) => Ok(true),
            (404, Answer { error_code: 40400..40500, .. }) => Ok(false),
            (status, answer) => Err(self.unavailable(format_args!("HTTP {status} {}", answer.message))),
        }
    }

    /// `None` only if the registry itself says that it has no such schema. A proxy's 404 is a reason to wait.
    pub(crate) async fn schema(&self, id: u32) -> Result<Option<String>, Error> {
        if i32::try_from(id).is_err() {
            return Ok(None);
        }
        match self.call(&["schemas", "ids", &id.to_string()], None).await? {
            (200, Answer { schema: Some(schema), .. }) => Ok(Some(schema)),
            (404, Answer { error_code: 40400..40500, .. }) => Ok(None),
            (status, answer) => Err(self.unavailable(format_args!("HTTP {status} {}", answer.message))),
        }
    }

    async fn call(&self, path: &[&str], body: Option<String>) -> Result<(u16, Answer), Error> {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP address has a path").pop_if_empty().extend(path);
        let method = if body.is_some() { "POST" } else { "GET" };
        let mut request =
            ureq::http::Request::builder().method(method).uri(url.as_str()).header("Content-Type", MEDIA_TYPE);
        if let Some(login) = self.secrets.login().map_err(|error| self.unavailable(error))? {
            let pair = format!("{}:{}", login.username, login.password.unwrap_or_default());
            request = request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(pair)));
        }
        let request = request.body(body.unwrap_or_default()).map_err(|error| self.unavailable(error))?;
        let registry = self.clone();
        blocking(move || {
            let trust = tls_config(&registry.secrets).map_err(|error| registry.unavailable(error))?;
            let config = ureq::Agent::config_builder().http_status_as_error(false).timeout_global(Some(TIMEOUT));
            let answer = config.tls_config(trust).build().new_agent().run(request);
            let mut response = answer.map_err(|error| registry.unavailable(tls::explain(error.into_io())))?;
            Ok::<_, Error>((response.status().as_u16(), response.body_mut().read_json().unwrap_or_default()))
        })
        .await
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> Error {
        Error::Unavailable(format!("cannot use the registry at {}: {cause}", self.base))
    }
}

fn tls_config(secrets: &Secrets) -> io::Result<TlsConfig> {
    let read = |path: &Path| {
        let converted = |certificate: Certificate| ureq::tls::Certificate::from_der(&certificate.der).to_owned();
        io::Result::Ok(Certificate::read(path)?.into_iter().map(converted).collect::<Vec<_>>())
    };
    let mut config = TlsConfig::builder();
    if let Some(ca) = &secrets.ca {
        config = config.root_certs(RootCerts::new_with_certs(&read(ca)?));
    }
    if let Some((certificate, key)) = secrets.certificate.as_ref().zip(secrets.key.as_ref()) {
        // ureq panics on a key that does not fit its certificate, as one may not while the two are being replaced.
        tls::Connector::new(secrets)?;
        let key = PrivateKey::from_pem(&std::fs::read(key)?).map_err(ureq::Error::into_io)?;
        config = config.client_cert(Some(ClientCert::new_with_certs(&read(certificate)?, key)));
    }
    Ok(config.build())
}
