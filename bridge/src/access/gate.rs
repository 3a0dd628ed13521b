//! The way into a listener: TLS, and then a certificate or a password.

use std::{io, net::SocketAddr, sync::Arc};

use gapless_security::{
    Certificate, ListenerSettings,
    tls::{Acceptor, Stream},
};
use tokio::net::TcpStream;

use super::{Credentials, Principal, Proof, digest};

/// Why a client was not let in. This is for the log: the client learns only that it was refused.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    /// It gave no name.
    #[error("it showed no credentials")]
    Nameless,
    /// The name is not quoted, since users type passwords there.
    #[error("its user name is not in the credentials file")]
    UnknownUser,
    /// Its certificate is sound, but nobody of that name is listed.
    #[error("its certificate's name, {0:?}, is not in the credentials file")]
    UnknownCertificate(String),
    /// It was listed once.
    #[error("the credential of {0:?} has been revoked")]
    Revoked(String),
    /// It is listed, with another proof.
    #[error("it did not show the password or certificate that was issued to {0:?}")]
    Wrong(String),
}

/// What a listener asks of its clients.
pub struct Gate {
    /// Its limits.
    pub settings: ListenerSettings,
    credentials: Option<Arc<Credentials>>,
    tls: Option<Acceptor>,
}

impl Gate {
    /// Fails unless it is safe to listen on this address. `credentials` are those that the settings name.
    pub fn new(
        settings: &ListenerSettings,
        credentials: Option<Arc<Credentials>>,
        address: SocketAddr,
    ) -> io::Result<Self> {
        assert_eq!(credentials.is_some(), settings.credentials.is_some(), "the caller reads the file");
        settings.check(address)?;
        Ok(Self { settings: settings.clone(), credentials, tls: Acceptor::start(settings)? })
    }

    /// Shakes hands, if the listener speaks TLS, and gives the client's certificate if it showed one.
    pub async fn secure(&self, stream: TcpStream) -> io::Result<(Stream, Option<Certificate>)> {
        match &self.tls {
            Some(tls) => tls.accept(stream).await.inspect_err(|error| {
                // A load balancer's check connects and hangs up.
                if error.kind() == io::ErrorKind::Other {
                    Self::count_refusal("tls");
                }
            }),
            None => Ok((Stream::Left(stream), None)),
        }
    }

    /// Who the client is, or `None` where the listener is open. A password decides if there is one.
    pub fn admit(
        &self,
        certificate: Option<&Certificate>,
        login: Option<(&str, &[u8])>,
    ) -> Result<Option<Arc<Principal>>, Denied> {
        let admit = |credentials| identify(credentials, certificate, login.filter(|login| !login.1.is_empty()));
        self.credentials.as_deref().map(admit).transpose().inspect_err(|_| Self::count_refusal("credentials"))
    }

    pub(crate) fn count_refusal(reason: &'static str) {
        metrics::counter!("gapless_connections_refused_total", "reason" => reason).increment(1);
    }
}

fn identify(
    credentials: &Credentials,
    certificate: Option<&Certificate>,
    login: Option<(&str, &[u8])>,
) -> Result<Arc<Principal>, Denied> {
    // Digests are compared, so how long that takes says nothing about a password.
    let (principal, shown) = match (login, certificate) {
        (Some((name, password)), _) => {
            let shown = Proof::PasswordSha256(digest(password));
            (credentials.principal(name).ok_or(Denied::UnknownUser)?, shown)
        }
        (None, Some(Certificate { name: Some(name), der, .. })) => {
            let principal = credentials.principal(name).ok_or_else(|| Denied::UnknownCertificate(name.clone()))?;
            (principal, Proof::CertificateSha256(digest(der)))
        }
        (None, _) => return Err(Denied::Nameless),
    };
    let credential = &principal.credential;
    if credential.revoked.is_some() {
        Err(Denied::Revoked(credential.name.clone()))
    } else if credential.proof == shown || (credential.proof == Proof::AnyCertificate && login.is_none()) {
        Ok(principal)
    } else {
        Err(Denied::Wrong(credential.name.clone()))
    }
}
