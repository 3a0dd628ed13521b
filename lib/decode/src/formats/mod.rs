//! The formats that have a structure of their own. Mapped JSON takes its structure from the mapping.

pub(crate) mod influx;
pub(crate) mod native;
pub(crate) mod scalar;
pub(crate) mod senml;
pub(crate) mod sparkplug;
