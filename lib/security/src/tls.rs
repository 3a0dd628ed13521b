//! TLS 1.2 and 1.3, from either end.
//! - A client reads its files for every connection, and a listener whenever they change, so neither needs a restart.
//! - No session is resumed, so every connection shows a certificate that is valid now.

use std::{io, path::Path, sync::Arc};

use gapless_model::Timestamp;
use gapless_service::health;
use rustls::{
    AlertDescription as Alert, CertificateError, ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use tokio_util::either::Either;

use crate::{
    Certificate, ListenerSettings, Secrets, Watched,
    certificate::{read_der, timestamp},
    read_text, unreadable,
};

/// A connection, plain or not.
pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Chooses the cryptography for the whole process. The HTTP client has none until this is called.
pub fn install_provider() {
    Arc::unwrap_or_clone(provider()).install_default().ok();
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds for any small gateway")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The client's end.
pub struct Connector(TlsConnector);

impl Connector {
    /// Reads the files.
    pub fn new(secrets: &Secrets) -> io::Result<Self> {
        let public = || Ok(RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() });
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder
            .map_err(io::Error::other)?
            .with_root_certificates(secrets.ca.as_deref().map_or_else(public, roots)?);
        let config = match secrets.certificate.as_deref().zip(secrets.key.as_deref()) {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let (own, chain, private) = identity(certificate, key)?;
                own.report(secrets.part);
                builder.with_client_auth_cert(chain, private).map_err(|cause| unfit(certificate, key, cause))?
            }
        };
        Ok(Self(Arc::new(config).into()))
    }

    /// Shakes hands with a server, which must show a certificate for `host`.
    pub async fn connect(&self, host: &str, stream: TcpStream) -> io::Result<Stream> {
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
        Ok(Either::Right(Box::new(self.0.connect(name, stream).await?.into())))
    }
}

/// The listener's end.
pub struct Acceptor(Watched<(Arc<ServerConfig>, Certificate)>);

impl Acceptor {
    /// `None` if the settings name no certificate. While it has expired, the process is not ready.
    pub fn start(settings: &ListenerSettings) -> io::Result<Option<Self>> {
        let Some((certificate, key)) = settings.certificate.clone().zip(settings.key.clone()) else { return Ok(None) };
        let (ca, path) = (settings.ca.clone(), certificate.clone());
        let paths = [certificate.clone(), key.clone()].into_iter().chain(ca.clone()).collect();
        let load = move |_: Option<&_>| server(&certificate, &key, ca.as_deref());
        let inspect = move |(_, own): &(_, Certificate)| {
            own.report("listener");
            match own.check_expiry(&path, Timestamp::now()) {
                Ok(()) => health::works("certificate"),
                Err(expired) => health::fails("certificate", expired),
            }
        };
        Ok(Some(Self(Watched::start("certificate", paths, load, inspect)?)))
    }

    /// Shakes hands, and gives the client's certificate if it showed one. One of the authorities has signed it.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<(Stream, Option<Certificate>)> {
        let stream = TlsAcceptor::from(self.0.get().0.clone()).accept(stream).await.map_err(explain)?;
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let certificate = shown.map(|der| Certificate::parse(der.clone())).transpose().map_err(io::Error::other)?;
        Ok((Either::Right(Box::new(stream.into())), certificate))
    }
}

fn server(certificate: &Path, key: &Path, ca: Option<&Path>) -> io::Result<(Arc<ServerConfig>, Certificate)> {
    let clients = match ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(ca) => {
            // One that shows no certificate still has a password to give.
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots(ca)?.into(), provider()).allow_unauthenticated();
            verifier.build().map_err(|cause| unreadable(ca, cause))?
        }
    };
    let (own, chain, private) = identity(certificate, key)?;
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = builder.map_err(io::Error::other)?.with_client_cert_verifier(clients).with_single_cert(chain, private);
    let mut config = config.map_err(|cause| unfit(certificate, key, cause))?;
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok((Arc::new(config), own))
}

fn roots(path: &Path) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(read_der(path)?) {
        (0, _) => Err(unreadable(path, "none of its certificates can be parsed")),
        _ => Ok(roots),
    }
}

fn identity(
    certificate: &Path,
    key: &Path,
) -> io::Result<(Certificate, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let chain = Certificate::read(certificate)?;
    // The parser's own message may quote a line of the key.
    let private = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes())
        .map_err(|_| unreadable(key, "it holds no key in PEM form, or one that needs a passphrase"))?;
    Ok((chain[0].clone(), chain.into_iter().map(|link| link.der).collect(), private))
}

fn unfit(certificate: &Path, key: &Path, cause: rustls::Error) -> io::Error {
    io::Error::other(format!("cannot use {} with the key {}: {cause}", certificate.display(), key.display()))
}

/// Puts a failure of TLS in words that say what to do. Any other error is left as it is.
pub fn explain(error: io::Error) -> io::Error {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    let Some(cause) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) else { return error };
    io::Error::other(match cause {
        InvalidCertificate(CertificateError::ExpiredContext { not_after, .. }) => {
            format!("the other side's certificate expired on {}; replace it there", timestamp(not_after.as_secs()))
        }
        InvalidCertificate(CertificateError::NotValidYetContext { not_before, time }) => {
            let [from, now] = [not_before, time].map(|time| timestamp(time.as_secs()));
            format!("the other side's certificate is valid from {from}, and this machine's clock says {now}")
        }
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "the other side's certificate is from an authority that is not trusted here; name it with `ca`".into()
        }
        AlertReceived(Alert::CertificateExpired) => {
            "the other side says that our certificate has expired, or is not valid yet by its clock".into()
        }
        AlertReceived(Alert::UnknownCA | Alert::DecryptError | Alert::BadCertificate | Alert::CertificateUnknown) => {
            "the other side does not trust our certificate".into()
        }
        AlertReceived(Alert::CertificateRequired) => "the other side asks for a certificate, and we have none".into(),
        InvalidMessage(_) => "the other side does not speak TLS; check its port and the URL's scheme".into(),
        other => format!("TLS: {other}"),
    })
}
