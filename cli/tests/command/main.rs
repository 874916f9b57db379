//! The command as a user runs it, on files that the tests make.

mod arrays;
#[path = "../common/mod.rs"]
mod common;
mod contents;
mod exactness;
mod fixtures;
mod folders;
mod interface;
#[cfg(target_os = "linux")]
mod outputs;
mod pictures;
#[cfg(target_os = "linux")]
mod refusals;
mod results;
