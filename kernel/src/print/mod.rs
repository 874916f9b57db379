//! Prints the IR as the source of a device's compiler.

mod atomic;
mod control;
mod expression;
mod layout;
mod opencl;

pub(crate) use layout::{Formal, formals};
pub use opencl::EXACT_DIVISION;
pub(crate) use opencl::{RANK_BITS, failure_of, opencl};
