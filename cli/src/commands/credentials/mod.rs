//! `gapless credentials`

mod authority;
mod issue;
mod ledger;

use std::{io::Write, path::PathBuf};

use gapless_bridge::access::{Change, Credential, CredentialsFile, Proof};
use serde_json::json;

use self::{
    authority::Authority,
    ledger::{ChangeArgs, FileArgs},
};
use crate::{config::Config, print};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Give a gateway or a device a password or a certificate
    Issue(issue::Args),
    /// End a credential, and the sessions that it opened
    Revoke {
        /// Whose
        name: String,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// List every credential, with who issued and who revoked it
    List(FileArgs),
    /// Make a certificate authority of your own
    Authority {
        /// Where to put ca.crt and ca.key
        #[arg(long, env = "GAPLESS_AUTHORITY", value_name = "DIR")]
        authority: PathBuf,
    },
    /// Make or renew a certificate for a listener or another server
    Server {
        /// The host names and addresses that clients connect to
        #[arg(required = true, value_name = "HOST")]
        hosts: Vec<String>,
        /// The authority that signs it
        #[arg(long, env = "GAPLESS_AUTHORITY", value_name = "DIR")]
        authority: PathBuf,
        /// Where to put tls.crt, tls.key and ca.crt
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        validity: authority::Validity,
    },
}

pub(super) fn run(command: Command, config: &Config, json: bool) -> anyhow::Result<()> {
    let (summary, words) = match command {
        Command::Issue(args) => return issue::run(args, config, json),
        Command::List(file) => return list(&CredentialsFile::read(&file.path(config)?)?, json),
        Command::Revoke { name, change } => {
            let mut ledger = change.open(config)?;
            anyhow::ensure!(
                ledger.revoke(&name).is_some(),
                "{name:?} has no credential in force; `credentials list` shows them"
            );
            ledger.save()?;
            (json!({ "revoked": name }), format!("revoked {name}; listeners end its sessions once they see the file"))
        }
        Command::Authority { authority } => {
            Authority::create(&authority)?;
            (
                json!({ "authority": authority }),
                format!("made an authority in {}; keep ca.key safe", authority.display()),
            )
        }
        Command::Server { hosts, authority, out, validity } => {
            let signed = Authority::open(&authority)?.sign_server(&hosts, validity)?;
            signed.write(&out)?;
            let words = format!("wrote a certificate to {}, valid until {}", out.display(), signed.expires);
            (json!({ "out": out, "expires": signed.expires.to_string() }), words)
        }
    };
    Ok(print::summary(json, &summary, &words)?)
}

fn list(file: &CredentialsFile, json: bool) -> anyhow::Result<()> {
    let mut out = print::stdout();
    for Credential { name, gateway, devices, connections_max, proof, issued, revoked } in &file.all {
        let kind = if *gateway { "gateway" } else { "device" };
        let proof = match proof {
            Proof::PasswordSha256(_) => "password",
            Proof::CertificateSha256(_) => "certificate",
            Proof::AnyCertificate => "any certificate",
        };
        let line = if json {
            json!({
                "name": name, "kind": kind, "devices": devices, "connections_max": connections_max, "proof": proof,
                "issued": issued, "revoked": revoked,
            })
            .to_string()
        } else {
            let told = |what, Change { at, by }: &Change| format!("; {what} {at} by {by}");
            let ended = revoked.as_ref().map(|change| told("REVOKED", change)).unwrap_or_default();
            let devices = [std::slice::from_ref(name), devices].concat().join(", ");
            let line = format!("{name}: {kind} with {proof}, as {devices}{}{ended}", told("issued", issued));
            print::printable(&line).to_string()
        };
        writeln!(out, "{line}")?;
    }
    Ok(out.flush()?)
}
