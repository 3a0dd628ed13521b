//! What makes a command or a result impossible to forge, whatever broker carries it.
//! - Each peer's key follows from the centre's and its name, so one peer's key is of no use against another.
//! - A signature covers the direction too, so a message cannot be reflected.

use std::{fmt, str::FromStr};

use gapless_model::DeviceId;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const CHARACTERS_MIN: usize = 32;
pub(crate) const SIGNATURE_BYTES: usize = 16;

/// A secret text.
#[derive(Clone)]
pub struct Key(String);

impl Key {
    /// From the centre's key, this gateway's or device's.
    pub fn of(&self, peer: &DeviceId) -> Self {
        Self(hex(&self.mac("peer", peer.as_str().as_bytes()).finalize().into_bytes()))
    }

    /// The text, to hand to its owner.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// The body, and then its signature.
    pub fn sign(&self, purpose: &str, mut body: Vec<u8>) -> Vec<u8> {
        body.extend(self.signature(purpose, &body));
        body
    }

    /// The body, if this key signed it for this purpose.
    pub fn verify<'a>(&self, purpose: &str, signed: &'a [u8]) -> Option<&'a [u8]> {
        let (body, signature) = signed.split_last_chunk::<SIGNATURE_BYTES>()?;
        self.mac(purpose, body).verify_truncated_left(signature).ok().map(|()| body)
    }

    pub(crate) fn signature(&self, purpose: &str, body: &[u8]) -> [u8; SIGNATURE_BYTES] {
        let whole = self.mac(purpose, body).finalize().into_bytes();
        std::array::from_fn(|index| whole[index])
    }

    fn mac(&self, purpose: &str, body: &[u8]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(self.0.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update(purpose).chain_update(":").chain_update(body)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            key if key.len() >= CHARACTERS_MIN => Ok(Self(key.into())),
            _ => Err(format!("a key has at least {CHARACTERS_MIN} characters")),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
