//! Keeps a task's error from passing for its value, when an alias hides the `Result` from the macro.

use std::marker::PhantomData;

use crate::error::Result;

/// A task's return type. Its own constant, where it has one, wins over the trait's.
#[derive(Debug)]
pub struct Returned<T>(PhantomData<T>);

impl<T, E> Returned<Result<T, E>> {
    /// It is.
    pub const IS_RESULT: bool = true;
}

/// Any other return type.
pub trait NotResult {
    /// It is not.
    const IS_RESULT: bool = false;
}

impl<T> NotResult for Returned<T> {}

/// Stops the compilation.
#[track_caller]
pub const fn refuse_result_alias(is_result: bool) {
    assert!(!is_result, "write this task's return type as `Result<T, E>`, so that its error fails the task");
}
