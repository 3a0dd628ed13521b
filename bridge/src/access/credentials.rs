//! The credentials that are in force, kept in step with their file.

use std::{collections::HashMap, fmt, io, path::Path, sync::Arc};

use gapless_decode::{Sender, Senders};
use gapless_security::Watched;
use tokio_util::sync::CancellationToken;

use super::{Credential, CredentialsFile};

/// Someone who is listed in the file.
pub struct Principal {
    /// What it may publish as.
    pub sender: Arc<Sender>,
    pub(crate) credential: Credential,
    /// Cancelled when the credential is revoked, changed or removed.
    pub(crate) withdrawn: CancellationToken,
}

type ByName = HashMap<String, Arc<Principal>>;

/// The file, read again whenever it changes.
pub struct Credentials(Watched<ByName>);

impl Credentials {
    /// Reads the file, and starts watching it.
    pub fn watch(path: &Path) -> io::Result<Self> {
        let file = path.to_owned();
        let load = move |before: Option<&ByName>| match CredentialsFile::read(&file)? {
            // Entries are never removed, so it was caught while being written.
            read if read.all.is_empty() && before.is_some_and(|before| !before.is_empty()) => {
                Err(io::Error::other("it has become empty"))
            }
            read => Ok(succeed(before, read)),
        };
        Watched::start("credentials", vec![path.into()], load, |_| ()).map(Self)
    }

    /// The credential of this name that is in force or, failing that, one that was.
    pub(crate) fn principal(&self, name: &str) -> Option<Arc<Principal>> {
        self.0.get().get(name).cloned()
    }
}

/// Those who have not changed are carried over, so that their sessions go on.
fn succeed(before: Option<&ByName>, file: CredentialsFile) -> ByName {
    let (in_force, revoked): (Vec<_>, Vec<_>) = file.all.into_iter().partition(|entry| entry.revoked.is_none());
    let principal = |credential: Credential| {
        let name = credential.name.clone();
        let same = before.and_then(|before| before.get(&name)).filter(|known| known.credential == credential);
        let principal = same.cloned().unwrap_or_else(|| {
            let devices = credential.revoked.is_none().then(|| credential.devices.clone());
            let sender = Arc::new(Sender { name: name.clone(), devices });
            Arc::new(Principal { sender, credential, withdrawn: CancellationToken::new() })
        });
        (name, principal)
    };
    let after: ByName = revoked.into_iter().chain(in_force).map(principal).collect();
    for (name, earlier) in before.into_iter().flatten() {
        if !after.get(name).is_some_and(|later| Arc::ptr_eq(earlier, later)) {
            earlier.withdrawn.cancel();
        }
    }
    after
}

impl Senders for Credentials {
    fn find(&self, name: &str) -> Option<Arc<Sender>> {
        Some(self.principal(name)?.sender.clone())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
