//! A small certificate authority, for those who have none.
//! - A client's certificate cannot serve as a server's, so no device can pose as the centre.
//! - Certificates are valid from 1970, since a gateway whose clock has reset must connect to learn the time.

use std::{fs, path::Path, time::Duration};

use anyhow::Context;
use gapless_model::Timestamp;
use gapless_security::{Certificate, files};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose as Purpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PublicKeyData,
};

use super::ledger::{PRIVATE, PUBLIC, replace};

const KEY_FILE: &str = "ca.key";
const LIFETIME: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Validity {
    /// How long the certificate lasts
    #[arg(long, default_value = "2years", value_name = "DURATION", value_parser = humantime::parse_duration)]
    valid_for: Duration,
}

pub(super) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub(super) certificate_pem: String,
    expires: Timestamp,
}

/// A new certificate.
pub(super) struct Signed {
    pub(super) certificate: rcgen::Certificate,
    pub(super) expires: Timestamp,
    key: KeyPair,
    authority_pem: String,
}

impl Authority {
    pub(super) fn create(directory: &Path) -> anyhow::Result<()> {
        let is_taken = [KEY_FILE, files::CA].iter().any(|file| directory.join(file).exists());
        anyhow::ensure!(!is_taken, "{} has an authority already; name another directory", directory.display());
        let key = KeyPair::generate()?;
        let certificate = own_params(&key, Timestamp::now().plus(LIFETIME)).self_signed(&key)?;
        replace(&directory.join(KEY_FILE), &key.serialize_pem(), PRIVATE)?;
        replace(&directory.join(files::CA), &certificate.pem(), PUBLIC)
    }

    pub(super) fn open(directory: &Path) -> anyhow::Result<Self> {
        let open = || {
            let key = KeyPair::from_pem(&fs::read_to_string(directory.join(KEY_FILE))?)?;
            let Certificate { name, expires, .. } = Certificate::read(&directory.join(files::CA))?.remove(0);
            anyhow::ensure!(name == Some(own_name(&key)), "it was made elsewhere, or its files do not belong together");
            let certificate_pem = fs::read_to_string(directory.join(files::CA))?;
            Ok(Self { issuer: Issuer::new(own_params(&key, expires), key), certificate_pem, expires })
        };
        open().with_context(|| {
            format!("cannot use the authority in {} (`gapless credentials authority` makes one)", directory.display())
        })
    }

    pub(super) fn sign_server(&self, hosts: &[String], validity: Validity) -> anyhow::Result<Signed> {
        let has_more =
            |host: &&String| host.contains([':', '/', ' ', ',']) && host.parse::<std::net::IpAddr>().is_err();
        if let Some(host) = hosts.iter().find(has_more) {
            anyhow::bail!("{host:?} is not a host: give names or addresses alone, with no scheme or port");
        }
        self.sign(&hosts[0], hosts, Purpose::ServerAuth, validity)
    }

    pub(super) fn sign_client(&self, name: &str, validity: Validity) -> anyhow::Result<Signed> {
        self.sign(name, &[], Purpose::ClientAuth, validity)
    }

    fn sign(&self, name: &str, hosts: &[String], purpose: Purpose, validity: Validity) -> anyhow::Result<Signed> {
        let expires = Timestamp::now().plus(validity.valid_for.min(LIFETIME)).min(self.expires);
        let (mut params, key) = (params(name, expires), KeyPair::generate()?);
        params.subject_alt_names = CertificateParams::new(hosts)?.subject_alt_names;
        (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        (params.key_usages, params.extended_key_usages) = (vec![KeyUsagePurpose::DigitalSignature], vec![purpose]);
        let (certificate, expires) = (params.signed_by(&key, &self.issuer)?, expires.floor(Duration::from_secs(1)));
        Ok(Signed { certificate, expires, key, authority_pem: self.certificate_pem.clone() })
    }
}

impl Signed {
    /// Makes a `secrets` directory of it.
    pub(super) fn write(&self, directory: &Path) -> anyhow::Result<()> {
        replace(&directory.join(files::KEY), &self.key.serialize_pem(), PRIVATE)?;
        replace(&directory.join(files::CERTIFICATE), &self.certificate.pem(), PUBLIC)?;
        replace(&directory.join(files::CA), &self.authority_pem, PUBLIC)
    }
}

/// It follows from the key, so two authorities never share a name and the key alone is enough to sign with.
fn own_name(key: &KeyPair) -> String {
    format!("gapless authority {}", &gapless_bridge::access::digest(key.der_bytes())[..16])
}

fn own_params(key: &KeyPair, expires: Timestamp) -> CertificateParams {
    let mut params = params(&own_name(key), expires);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn params(name: &str, expires: Timestamp) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = rcgen::date_time_ymd(1970, 1, 1);
    params.not_after = params.not_before + expires.since(Timestamp(0));
    params
}
