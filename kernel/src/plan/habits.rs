//! What a body does for one index, which decides what is worth specialising it for.

use super::Signature;
use crate::ir::{Binary, Expression, Input, Kernel, Operand, Space, Statement, statements, weight};

/// The largest index that counts as small: a `u16`.
const SMALL_INDEX: i128 = u16::MAX as i128;

pub(crate) struct Habits {
    /// Its number of statements, if that is fixed and small.
    pub(super) weight: Option<usize>,
    /// Whether it reads a buffer that is not split, at an index that varies.
    pub(super) gathers: bool,
    /// For each argument, the length at which its small indices need no check, as 256 is for a byte.
    pub(super) wanted_lens: Vec<u32>,
}

impl Habits {
    pub fn of(kernel: &Kernel, signature: &Signature) -> Self {
        let wanted_lens = vec![0; signature.arguments.len()];
        let mut habits = Self { weight: weight(&kernel.body), gathers: false, wanted_lens };
        for statement in statements(&kernel.body) {
            let Statement::Let(_, expression) = statement else { continue };
            if let Some(access) = expression.access().filter(|access| access.index.as_integer().is_none())
                && let Some(memory) = access.memory.as_memory()
                && let Space::Argument { argument, is_writable: false, .. } = kernel.memories[memory].space
            {
                habits.gathers |= signature.arguments[argument].split.is_none();
            }
            if let Expression::Binary(Binary::Lt, index, Operand::Register(_, len)) = *expression
                && let Some(&(Input::Side { argument, .. }, _)) =
                    kernel.inputs.iter().find(|input| input.1 == len)
                && let highest @ 0..=SMALL_INDEX = kernel.bounds(index).high
                && !signature.arguments[argument].has_rows()
            {
                habits.wanted_lens[argument] = habits.wanted_lens[argument].max(highest as u32 + 1);
            }
        }
        habits
    }
}
