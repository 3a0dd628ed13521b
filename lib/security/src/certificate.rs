//! The little that we need to know about a certificate. Whether to trust it is rustls's question.

use std::{io, path::Path, time::Duration};

use gapless_model::Timestamp;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use x509_cert::der::{Decode, oid::db::rfc4519::COMMON_NAME};

use crate::{read_text, unreadable};

/// An X.509 certificate.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// Its subject's common name, if it has just one.
    pub name: Option<String>,
    /// The end of its validity.
    pub expires: Timestamp,
    /// Its bytes.
    pub der: CertificateDer<'static>,
}

impl Certificate {
    /// Every certificate in a PEM file. There is at least one.
    pub fn read(path: &Path) -> io::Result<Vec<Self>> {
        let parse = |der| Self::parse(der).map_err(|cause| unreadable(path, cause));
        read_der(path)?.into_iter().map(parse).collect()
    }

    pub(crate) fn parse(der: CertificateDer<'static>) -> Result<Self, x509_cert::der::Error> {
        let fields = x509_cert::Certificate::from_der(&der)?.tbs_certificate;
        let mut names = fields.subject.0.iter().flat_map(|part| part.0.iter()).filter(|part| part.oid == COMMON_NAME);
        let name = names.next().filter(|_| names.next().is_none());
        let name = name.and_then(|name| String::from_utf8(name.value.value().into()).ok());
        Ok(Self { name, expires: timestamp(fields.validity.not_after.to_unix_duration().as_secs()), der })
    }

    /// Says so if it has expired. `path` is where it came from.
    pub fn check_expiry(&self, path: &Path, now: Timestamp) -> io::Result<()> {
        // It is valid through the whole of its last second.
        if now.floor(Duration::from_secs(1)) <= self.expires {
            return Ok(());
        }
        let (path, expires) = (path.display(), self.expires);
        Err(io::Error::other(format!("the certificate {path} expired on {expires}; replace the file")))
    }

    /// Exports when it expires.
    pub(crate) fn report(&self, part: &'static str) {
        let seconds = self.expires.millis() as f64 / 1e3;
        metrics::gauge!("gapless_certificate_expiry_timestamp_seconds", "part" => part).set(seconds);
    }
}

pub(crate) fn read_der(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => Err(unreadable(path, "it holds no certificate in PEM form")),
        all => all.map_err(|_| unreadable(path, "it is cut short, or is not in PEM form")),
    }
}

/// A certificate that never expires names the year 9999, which is past the last time that we can hold.
pub(crate) fn timestamp(seconds: u64) -> Timestamp {
    Timestamp(i64::try_from(seconds.saturating_mul(1_000_000_000)).unwrap_or(i64::MAX))
}
