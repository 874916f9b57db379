//! Finds the loops whose length depends on what buffers hold. Such a loop must not run on what a failure has left.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binary, Block, Count, Expression, Kernel, Operand, Register, Statement, statements};

/// A loop of at most this many rounds is harmless whatever it is given: one that is counted by a byte.
const FEW_ROUNDS: i128 = 256;
/// A step that is smaller cannot carry a 32-bit index past all invalid values and back into its buffer.
const SMALL_STEP: i128 = 1 << 16;

struct Search<'k> {
    kernel: &'k Kernel,
    definitions: FxHashMap<Register, &'k Expression>,
    /// The registers that depend on memory.
    loaded: FxHashSet<Register>,
    /// The conditions that hold here, unless a failure has been noted.
    checked: Vec<Operand>,
}

impl Kernel {
    /// Whether some contents of its buffers could keep it running for ever, or almost.
    pub fn has_open_loop(&self) -> bool {
        let (definitions, loaded) = (FxHashMap::default(), FxHashSet::default());
        let mut search = Search { kernel: self, definitions, loaded, checked: Vec::new() };
        for statement in statements(&self.body) {
            if let Statement::Let(register, expression) = statement {
                search.definitions.insert(*register, expression);
                if expression.access().is_some()
                    || statement.operands().iter().any(|&it| search.is_loaded(it))
                {
                    search.loaded.insert(*register);
                }
            }
        }
        search.has_open_loop(&self.body)
    }
}

impl<'k> Search<'k> {
    fn is_loaded(&self, operand: Operand) -> bool {
        matches!(operand, Operand::Register(_, register) if self.loaded.contains(&register))
    }

    fn definition(&self, operand: Operand) -> Option<&'k Expression> {
        let Operand::Register(_, register) = operand else { return None };
        self.definitions.get(&register).copied()
    }

    fn holds(&self, condition: Operand) -> bool {
        condition == Operand::TRUE
            || self.checked.contains(&condition)
            || matches!(self.definition(condition),
                Some(&Expression::Binary(Binary::And, a, b)) if self.holds(a) && self.holds(b))
    }

    fn has_open_loop(&mut self, block: &Block) -> bool {
        let outer = self.checked.len();
        let found = block.iter().any(|statement| {
            match statement {
                Statement::Check(holds, _) => self.checked.push(*holds),
                Statement::Loop { count, .. } if !count.is_some_and(|it| self.ends(statement, it)) => {
                    return true;
                }
                _ => {}
            }
            statement.blocks().into_iter().any(|inner| self.has_open_loop(inner))
        });
        self.checked.truncate(outer);
        found
    }

    fn ends(&mut self, the_loop: &Statement, count: Count) -> bool {
        if !self.is_loaded(count.end) || self.kernel.bounds(count.end).high <= FEW_ROUNDS {
            return true;
        }
        let (outer, own) = (self.checked.len(), the_loop.registers());
        let runs_out = self.runs_out_of_elements(the_loop.blocks()[0], count.counter, &own);
        self.checked.truncate(outer);
        runs_out
    }

    /// Whether each round uses another element of a memory, or else fails. `own` are the loop's registers.
    fn runs_out_of_elements(&mut self, round: &Block, counter: Register, own: &[Register]) -> bool {
        for statement in round {
            match statement {
                Statement::Check(holds, _) => self.checked.push(*holds),
                Statement::Labelled(_, body) if self.runs_out_of_elements(body, counter, own) => return true,
                _ => {}
            }
            let accesses = statement.accesses();
            if accesses.iter().any(|it| self.holds(it.valid) && self.moves_with(it.index, counter, own)) {
                return true;
            }
            let inner = statement.blocks().into_iter().flat_map(statements);
            if inner.chain([statement]).any(|it| matches!(it, Statement::Break(_))) {
                return false;
            }
        }
        false
    }

    fn moves_with(&self, index: Operand, counter: Register, own: &[Register]) -> bool {
        let moves = |operand| self.moves_with(operand, counter, own);
        let is_fixed = |operand| !matches!(operand, Operand::Register(_, it) if own.contains(&it));
        let is_small = |factor: Operand| factor.as_integer().is_some_and(|it| (1..SMALL_STEP).contains(&it));
        match self.definition(index) {
            None => matches!(index, Operand::Register(_, register) if register == counter),
            Some(&Expression::Cast(ty, a)) => ty.is_integer() && ty.size() >= 4 && moves(a),
            Some(&(Expression::Binary(op, a, b) | Expression::Exact(op, a, b))) => match op {
                Binary::Add | Binary::Sub => is_fixed(b) && moves(a) || is_fixed(a) && moves(b),
                Binary::Mul => is_small(b) && moves(a),
                _ => false,
            },
            Some(_) => false,
        }
    }
}
