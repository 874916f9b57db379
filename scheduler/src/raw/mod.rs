//! The lowest layer, which knows neither tasks nor data: the dependency protocol, cache hints and forks.

pub(crate) mod fork;
pub(crate) mod links;
pub(crate) mod prefetch;
