//! What Cerium's devices share about code.
//!
//! Programs use it through the `cerium` library, which re-exports it.

#![warn(missing_debug_implementations, clippy::print_stdout, clippy::print_stderr)]
