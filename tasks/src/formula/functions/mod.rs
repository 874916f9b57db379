//! Every operator and function. Each is written once, as a kernel function of a type `T`, and is compiled for both
//! precisions and for every worker. `table` lists them.

#![allow(clippy::duplicate_mod, reason = "the same files make the functions of each precision")]

mod table;

use std::hash::{Hash, Hasher};

pub(super) use table::*;

use super::cell::{OnBlocks, Real};
use crate::api::opencl::RustFunction;

#[path = "."]
pub(super) mod single {
    pub mod arithmetic;
    pub mod cells;
    pub mod decimal;
    pub mod finance;
    pub mod statistics;

    pub type T = f32;
}

#[path = "."]
pub(super) mod double {
    pub mod arithmetic;
    pub mod cells;
    pub mod decimal;
    pub mod finance;
    pub mod statistics;

    pub type T = f64;
}

pub(super) const MOST_OPERANDS: usize = 7;

/// An operation on numbers, for every worker.
pub(super) struct Function {
    pub name: &'static str,
    pub name_in_kernel: &'static str,
    pub arity: usize,
    pub errors: Errors,
    /// What its last arguments are if they are left out.
    pub defaults: &'static [f64],
    /// These two are for `f32` and for `f64`.
    pub cpu: (OnBlocks<f32>, OnBlocks<f64>),
    pub device: [RustFunction; 2],
}

/// How a function comes to give an error.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errors {
    /// The function gives the first error among its operands, or else `#NUM!` if its result is not finite.
    Checked,
    /// Likewise, but `#DIV/0!` if its second operand is 0.
    Dividing,
    /// The function looks at its operands' errors itself.
    Handled,
}

impl Function {
    /// How many of its first operands are sure to make the result not finite, if one of them is not.
    pub fn telling_operands(&self) -> usize {
        if [&ADD, &SUBTRACT, &MULTIPLY, &NEGATE].contains(&self) {
            self.arity
        } else {
            usize::from(*self == DIVIDE)
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

#[inline(always)]
fn on_blocks<T: Real, const N: usize>(
    errors: Errors,
    blocks: &[&[T]],
    results: &mut [T],
    f: impl Fn([T; N]) -> T,
) {
    let blocks: [&[T]; N] = std::array::from_fn(|index| &blocks[index][..results.len()]);
    for (row, result) in results.iter_mut().enumerate() {
        let mut operands = [T::EMPTY; N];
        for index in 0..N {
            operands[index] = blocks[index][row];
        }
        *result = match errors {
            Errors::Handled => f(operands),
            Errors::Checked => f(operands).checked(operands),
            Errors::Dividing => {
                let value = f(operands).checked(operands);
                if (operands[N - 1] == T::from(0)) & !operands[0].nan() { T::DIV_ERROR } else { value }
            }
        };
    }
}
