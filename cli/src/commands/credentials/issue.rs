//! `gapless credentials issue`. A secret is handed over once, and only its digest is kept.

use std::{io::Write, num::NonZeroU32, path::PathBuf};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use gapless_bridge::access::{Credential, Proof, digest};
use gapless_security::files;
use ring::rand::{SystemRandom, generate};
use serde_json::json;

use super::{
    authority::{Authority, Validity},
    ledger::{ChangeArgs, PRIVATE, PUBLIC, replace},
};
use crate::{config::Config, print};

/// So that no password starts with the dash of a flag, and a scanner can know one.
const PASSWORD_PREFIX: &str = "gl_";
const PASSWORD_BYTES: usize = 24;
const CONNECTIONS_USUAL: NonZeroU32 = NonZeroU32::new(100).expect("not zero");

#[derive(clap::Args)]
#[command(after_help = "With no --out, the password is printed, this once.")]
pub(crate) struct Args {
    /// The gateway's or the device's name, which is also its user name
    #[arg(value_parser = |name: &str| Credential::check_name(name).map(|()| name.to_owned()))]
    name: String,
    /// It is a gateway, with an uplink and a downlink of its own
    #[arg(long, requires = "devices")]
    gateway: bool,
    /// Devices that it may publish as, beside the one of its name; * is any run of characters; may be repeated
    #[arg(long, value_name = "PATTERN")]
    devices: Vec<String>,
    /// How many client ids it may have connected to one listener [default: 100]
    #[arg(long, value_name = "N")]
    connections_max: Option<NonZeroU32>,
    /// Write its secrets to this directory, for `secrets` in its configuration
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Give it a certificate in place of a password
    #[arg(long, requires_all = ["authority", "out"])]
    certificate: bool,
    /// Give it no secret, and admit any certificate with its name from the listener's `ca`
    #[arg(long, conflicts_with_all = ["certificate", "out"])]
    any_certificate: bool,
    /// The authority that signs its certificate, and whose ca.crt goes to --out
    #[arg(long, env = "GAPLESS_AUTHORITY", value_name = "DIR")]
    authority: Option<PathBuf>,
    #[command(flatten)]
    validity: Validity,
    /// Revoke the credential that it has now
    #[arg(long)]
    replace: bool,
    /// Change what it may do, and let it keep the password or certificate that it has
    #[arg(long, requires = "replace", conflicts_with_all = ["certificate", "any_certificate", "out"])]
    keep_secret: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

pub(super) fn run(args: Args, config: &Config, json: bool) -> anyhow::Result<()> {
    let Args { name, gateway, devices, connections_max, out, .. } = args;
    let authority = args.authority.as_deref().map(Authority::open).transpose()?;
    let mut ledger = args.change.open(config)?;
    let kept = ledger.file.all.iter().find(|known| args.keep_secret && known.name == name && known.revoked.is_none());
    let gateway = gateway || kept.is_some_and(|kept| kept.gateway);
    let connections_max = connections_max.or(kept.map(|kept| kept.connections_max)).unwrap_or(CONNECTIONS_USUAL);
    let earlier = ledger.revoke(&name);
    anyhow::ensure!(earlier.is_none() || args.replace, "{name:?} has a credential; --replace revokes it for a new one");
    let mut to_print = None;
    let proof = match (&out, &authority) {
        _ if args.keep_secret => earlier.with_context(|| format!("{name:?} has no secret in force to keep"))?,
        _ if args.any_certificate => Proof::AnyCertificate,
        (Some(out), Some(authority)) if args.certificate => {
            refuse_mixture(out, files::PASSWORD)?;
            let signed = authority.sign_client(&name, args.validity)?;
            signed.write(out)?;
            Proof::CertificateSha256(digest(signed.certificate.der()))
        }
        (Some(out), _) => {
            refuse_mixture(out, files::KEY)?;
            let password = password()?;
            replace(&out.join(files::USERNAME), &name, PUBLIC)?;
            replace(&out.join(files::PASSWORD), &password, PRIVATE)?;
            authority.iter().try_for_each(|signer| replace(&out.join(files::CA), &signer.certificate_pem, PUBLIC))?;
            Proof::PasswordSha256(digest(password.as_bytes()))
        }
        (None, _) => Proof::PasswordSha256(digest(to_print.insert(password()?).as_bytes())),
    };
    let issued = ledger.change.clone();
    let credential = Credential { name: name.clone(), gateway, devices, connections_max, proof, issued, revoked: None };
    ledger.file.all.push(credential);
    ledger.save()?;
    match &to_print {
        Some(password) if !json => Ok(writeln!(std::io::stdout(), "{password}")?),
        _ => {
            let place = out.as_ref().map(|out| format!(", in {}", out.display())).unwrap_or_default();
            let summary = json!({ "name": name, "password": to_print, "out": out });
            Ok(print::summary(json, &summary, &format!("issued a credential to {name}{place}"))?)
        }
    }
}

fn password() -> anyhow::Result<String> {
    let random =
        generate::<[u8; PASSWORD_BYTES]>(&SystemRandom::new()).ok().context("the system gave no randomness")?;
    Ok(format!("{PASSWORD_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(random.expose())))
}

/// A client would show the stale secret beside the new one, and be refused for it.
fn refuse_mixture(out: &std::path::Path, other_kind: &str) -> anyhow::Result<()> {
    let path = out.join(other_kind);
    anyhow::ensure!(!path.exists(), "{} is another kind of secret; name an empty directory", path.display());
    Ok(())
}
