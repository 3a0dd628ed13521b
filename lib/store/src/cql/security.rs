//! `[security.scylla]`, for the driver. It checks each node's certificate against that node's IP address.

use std::io;

use gapless_security::tls::Connector;
use openssl::{
    ssl::{SslConnector, SslFiletype, SslMethod},
    x509::store::X509StoreBuilder,
};
use scylla::client::{session::OpenSsl010Config, session_builder::SessionBuilder};

use super::CqlSettings;

pub(super) fn apply(settings: &CqlSettings, mut builder: SessionBuilder) -> io::Result<SessionBuilder> {
    let secrets = &settings.secrets;
    if let Some(login) = secrets.login()? {
        builder = builder.user(login.username, login.password.unwrap_or_default());
    }
    if !secrets.use_tls_with(&settings.hosts)? {
        return Ok(builder);
    }
    // It names a wrong file more clearly than OpenSSL does.
    Connector::new(secrets)?;
    let mut tls = SslConnector::builder(SslMethod::tls_client())?;
    if let Some(ca) = &secrets.ca {
        // The system's authorities would otherwise be trusted as well.
        tls.set_cert_store(X509StoreBuilder::new()?.build());
        tls.set_ca_file(ca)?;
    }
    if let Some((certificate, key)) = secrets.certificate.as_ref().zip(secrets.key.as_ref()) {
        tls.set_certificate_chain_file(certificate)?;
        tls.set_private_key_file(key, SslFiletype::PEM)?;
    }
    Ok(builder.tls_context(Some(OpenSsl010Config::new(tls))))
}
