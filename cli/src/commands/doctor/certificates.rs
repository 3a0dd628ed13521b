//! Whether each certificate that the configuration names can be read, and how long it has left.

use std::time::Duration;

use gapless_model::Timestamp;
use gapless_security::Certificate;
use itertools::Itertools;

use super::findings::{
    Findings,
    Level::{Fail, Ok, Warn},
};
use crate::security::Security;

const NOTICE: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) fn check(findings: &mut Findings, security: &Security, now: Timestamp) {
    let Security { listener, broker, kafka, registry, scylla, .. } = security;
    let outgoing = [broker, kafka, registry, scylla].map(|secrets| (&secrets.certificate, &secrets.ca));
    let files = outgoing.into_iter().chain([(&listener.certificate, &listener.ca)]);
    for (path, is_chain) in files.flat_map(|(own, trusted)| [(own, true), (trusted, false)]).unique() {
        let Some(path) = path else { continue };
        let Some(all) = findings.about(path.display()).or_fail("certificate", Certificate::read(path)) else {
            continue;
        };
        // A chain needs every link, but a bundle may keep authorities that are no longer used.
        let ends = all.iter().map(|certificate| certificate.expires);
        match if is_chain { ends.min() } else { ends.max() }.unwrap_or(Timestamp::MIN) {
            end if end < now => findings.add(Fail, "certificate", format!("it expired on {end}; replace the file")),
            end if end < now.plus(NOTICE) => {
                findings.add(Warn, "certificate", format!("it expires on {end}; renew it"))
            }
            end => findings.add(Ok, "certificate", format!("it lasts until {end}")),
        }
    }
}
