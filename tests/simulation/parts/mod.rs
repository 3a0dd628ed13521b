//! The programs. Each wires the product's own code to the world, as the binaries wire it to sockets and disks.

pub(crate) mod centre;
pub(crate) mod gateway;
pub(crate) mod meter;
pub(crate) mod site;
