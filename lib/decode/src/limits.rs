//! What one message may hold. A message past any of these is refused whole, as too large.

/// The most objects and arrays inside one another.
pub const NESTING_MAX: usize = 32;
/// The most readings from one message.
pub const READINGS_MAX: usize = 50_000;
/// The most values from one message.
pub const VALUES_MAX: usize = 200_000;
/// The most bytes of names and text from one message. A long key that prefixes many values counts each time.
pub const DECODED_BYTES_MAX: usize = 16_000_000;
/// The most keys and bytes that a mapping may look at in one message, since each record can search its parents.
pub const STEPS_MAX: usize = 32_000_000;
