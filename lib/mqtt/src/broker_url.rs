//! Where a broker is, and how to get in.

use std::{fmt, io, str::FromStr, sync::Arc};

use gapless_model::Timestamp;
use gapless_security::{
    Certificate, Login, Secrets,
    tls::{Connector, Stream},
};
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use url::Url;

/// `mqtt[s]://[USER:PASSWORD@]HOST[:PORT]`, and the secrets that go with it. It prints without them.
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct BrokerUrl {
    url: Url,
    secrets: Arc<Secrets>,
}

impl FromStr for BrokerUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "a broker is written as mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS";
        let url = if text.contains("://") { text.parse::<Url>() } else { format!("mqtt://{text}").parse() };
        match url.map_err(|error| format!("{FORM}: {error}"))? {
            url if matches!(url.scheme(), "mqtt" | "tcp" | "mqtts" | "ssl") && url.has_host() => {
                Ok(Self::new(url, Secrets::default()))
            }
            url => Err(format!("{FORM}; {}:// is not supported", url.scheme())),
        }
    }
}

impl TryFrom<String> for BrokerUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl BrokerUrl {
    fn new(url: Url, mut secrets: Secrets) -> Self {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let username = Some(url.username()).filter(|name| !name.is_empty() || url.password().is_some());
        secrets.set_login(username.map(decoded), url.password().map(decoded));
        Self { url, secrets: Arc::new(secrets) }
    }

    /// Adds a `[security]` table, and finds a wrong file before any connection is tried.
    pub fn secured(self, secrets: &Secrets) -> io::Result<Self> {
        let secured = Self::new(self.url, secrets.clone());
        secured.secrets.check_for_url(secured.url.host_str().unwrap_or_default(), secured.is_tls(), "mqtts")?;
        secured.connector()?;
        Ok(secured)
    }

    /// `HOST:PORT`.
    pub fn address(&self) -> String {
        format!("{}:{}", self.host(), self.url.port().unwrap_or(if self.is_tls() { 8883 } else { 1883 }))
    }

    /// The name by which the broker will know us: the user's, or else the certificate's.
    pub fn identity(&self) -> io::Result<Option<String>> {
        match (self.login()?, &self.secrets.certificate) {
            (None, Some(path)) => Ok(Certificate::read(path)?.remove(0).name),
            (login, _) => Ok(login.map(|login| login.username)),
        }
    }

    pub(crate) fn login(&self) -> io::Result<Option<Login>> {
        self.secrets.login()
    }

    pub(crate) async fn open(&self) -> io::Result<Stream> {
        let connector = self.connector()?;
        let stream = TcpStream::connect(self.address()).await?;
        stream.set_nodelay(true)?;
        match connector {
            Some(connector) => connector.connect(self.host(), stream).await,
            None => Ok(Stream::Left(stream)),
        }
    }

    /// Says so if our own certificate has expired, since a broker may only hang up on it.
    pub(crate) fn check_expiry(&self) -> io::Result<()> {
        let Some(path) = &self.secrets.certificate else { return Ok(()) };
        Certificate::read(path)?[0].check_expiry(path, Timestamp::now())
    }

    /// Whether the scheme asks for TLS.
    pub fn is_tls(&self) -> bool {
        matches!(self.url.scheme(), "mqtts" | "ssl")
    }

    fn connector(&self) -> io::Result<Option<Connector>> {
        self.is_tls().then(|| Connector::new(&self.secrets)).transpose()
    }

    fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_tls() { "mqtts" } else { "mqtt" }, self.address())
    }
}
