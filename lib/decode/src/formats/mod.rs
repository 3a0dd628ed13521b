pub(crate) mod native;
