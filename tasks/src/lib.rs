//! The built-in tasks of Cerium. Programs use them through the `cerium` library.

pub mod formula;

/// What users have, which is all that the built-in tasks use.
#[allow(unused_imports)]
mod api {
    pub use cerium_scheduler::*;
    pub use cerium_workers::*;
}

pub mod polynomial;
pub mod stream;
