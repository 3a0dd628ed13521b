//! Dedup and ordered writes.
