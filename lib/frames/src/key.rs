//! Signatures, by SipHash-2-4.
//! - A session's keys follow from a fresh number of each side, so a frame of one session is worth nothing in another.
//! - Each direction has its own, so a frame cannot be sent back to its writer.

use siphasher::sip::SipHasher24;

/// 128 secret bits.
#[derive(Clone, Copy)]
pub struct Key(pub [u8; 16]);

/// What signs the frames of one session.
#[derive(Clone, Copy)]
pub struct SessionKeys {
    /// From the node to the edge.
    pub up: Key,
    /// From the edge to the node.
    pub down: Key,
}

impl Key {
    /// Every node's key at an edge that has none set. It proves nothing.
    pub const NONE: Self = Self([0; 16]);

    /// The signature of these bytes.
    pub fn sign(&self, bytes: &[u8]) -> u64 {
        SipHasher24::new_with_key(&self.0).hash(bytes)
    }

    /// From a node's key, its hello's id and the nonce of the edge's welcome.
    pub fn session(&self, hello: u64, nonce: u64) -> SessionKeys {
        let key = |label| {
            let (high, low) = (self.derive(label, hello, nonce), self.derive(label + 1, hello, nonce));
            Self((u128::from(high) << 64 | u128::from(low)).to_be_bytes())
        };
        SessionKeys { up: key(1), down: key(3) }
    }

    /// Where a node's message ids start. The top bit is clear, so they never wrap.
    pub fn first_id(&self, name: &str, boot: u64) -> u64 {
        self.derive(5, Self::NONE.sign(name.as_bytes()), boot) >> 1
    }

    /// No frame starts with a label, so no frame's signature gives one of these away.
    fn derive(&self, label: u8, first: u64, second: u64) -> u64 {
        let mut bytes = [label; 17];
        bytes[1..9].copy_from_slice(&first.to_be_bytes());
        bytes[9..].copy_from_slice(&second.to_be_bytes());
        self.sign(&bytes)
    }
}
