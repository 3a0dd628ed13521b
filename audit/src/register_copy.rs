//! The running audit leaves a copy of its register in the store, so that a command that is given none still agrees
//! with the console.

use std::{sync::Arc, time::Duration};

use gapless_decode::Register;
use gapless_model::Timestamp;
use gapless_store::{Result, Store, StoreError};

const JOURNAL: &str = "register";
/// A journal's entries expire, so it is written again this often.
pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(30 * 24 * 3600);

pub(crate) async fn leave(store: &dyn Store, register: Option<&Register>) -> Result<()> {
    store.write_journal(JOURNAL, Timestamp(0), serde_json::json!(register.map(Register::text)).to_string()).await
}

/// The register that the console last ran with, if it had one.
pub async fn stored_register(store: &dyn Store) -> Result<Option<Arc<Register>>> {
    let entry = store.journal(JOURNAL, Timestamp::MAX, 1).await?.pop();
    let text = entry.and_then(|entry| serde_json::from_str::<Option<String>>(&entry).ok()?);
    let register = text.map(|text| Register::from_text(&text)).transpose();
    Ok(register.map_err(|error| StoreError::Unusable(error.to_string()))?.map(Arc::new))
}
