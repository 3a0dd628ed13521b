//! What the product runs on, modelled: it holds none of the product's logic.

pub(crate) mod clock;
pub(crate) mod database;
pub(crate) mod group;
pub(crate) mod kafka;
pub(crate) mod network;
pub(crate) mod process;
pub(crate) mod signals;
mod store;
