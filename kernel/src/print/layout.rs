//! Decides how a kernel is laid out in any language like C: its parameters, names and declarations.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::ir::{
    Access, Block, Expression, Input, Kernel, Operand, Register, Scalar, Space, Statement, statements,
};

/// Larger tables are buffers. A GPU serves constant memory one address at a time, and has only 64 KiB of it.
const LARGEST_INLINE_TABLE: usize = 256;

/// Operations in an expression that is part of another, so that a line can still be read.
const LARGEST_EXPRESSION: usize = 9;

/// What a printed kernel's body takes from outside.
#[derive(Clone, Copy)]
pub(crate) enum Formal {
    Memory(usize),
    /// Where a buffer argument starts behind its pointer, in its memory's scalars.
    Offset(usize),
    Input(Input, Register),
}

pub(crate) fn formals(kernel: &Kernel) -> Vec<Formal> {
    let mut formals = Vec::new();
    for memory in kernel.used_memories() {
        match &kernel.memories[memory].space {
            Space::Private { .. } => {}
            Space::Table(bytes) if bytes.len() <= LARGEST_INLINE_TABLE => {}
            Space::Argument { .. } => formals.extend([Formal::Memory(memory), Formal::Offset(memory)]),
            _ => formals.push(Formal::Memory(memory)),
        }
    }
    formals.extend(kernel.inputs.iter().map(|&(input, register)| Formal::Input(input, register)));
    formals
}

/// Something that has a name in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Item {
    Register(usize),
    /// A scalar of a private memory that is only ever used at constant indices.
    Variable(usize, Scalar, u64),
    /// The scalars of one type in a private memory or an inline table.
    Array(usize, Scalar),
    Pointer(usize),
}

/// The way to a statement: its index in each enclosing block, with the number of that block in its statement.
pub(super) type Path = Vec<usize>;

#[derive(Default)]
struct Uses {
    count: usize,
    /// The statement that holds the first use, in the innermost block that holds them all.
    home: Path,
    /// The stretches of code, each free of stores and jumps, where it is defined and last used.
    stretches: (usize, usize),
}

pub(super) struct Layout<'k> {
    kernel: &'k Kernel,
    pointers: HashSet<usize>,
    indexed: HashSet<(usize, Scalar)>,
    uses: BTreeMap<Item, Uses>,
    stretch: usize,
    names: HashMap<Item, String>,
    /// The registers whose expressions are printed where they are used.
    pub inlined: HashMap<Register, &'k Expression>,
}

impl<'k> Layout<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        let (all, formals) = (statements(&kernel.body), formals(kernel));
        let pointers = formals
            .iter()
            .filter_map(|it| if let Formal::Memory(memory) = it { Some(*memory) } else { None });
        let mut indexed = HashSet::new();
        for statement in &all {
            for access in statement.accesses() {
                let memory = access.memory.as_memory().unwrap_or_default();
                let is_private = matches!(kernel.memories[memory].space, Space::Private { .. });
                if !is_private
                    || access.index.as_integer().is_none()
                    || matches!(statement, Statement::Move { .. })
                {
                    indexed.insert((memory, access.ty));
                }
            }
        }
        let (uses, names, inlined) = (BTreeMap::new(), HashMap::new(), HashMap::new());
        let mut layout =
            Self { kernel, pointers: pointers.collect(), indexed, uses, stretch: 0, names, inlined };
        layout.visit(&kernel.body, &mut Path::new());
        let mut sizes = HashMap::new();
        for statement in all {
            let Statement::Let(register, expression) = statement else { continue };
            let size =
                1 + statement.operands().iter().filter_map(|operand| sizes.get(operand)).sum::<usize>();
            if size <= LARGEST_EXPRESSION && layout.is_inlined(*register, expression) {
                layout.inlined.insert(*register, expression);
                sizes.insert(Operand::Register(kernel.registers[register.0].ty, *register), size);
            }
        }
        layout.choose_names();
        layout
    }

    pub fn item(&self, access: Access) -> Item {
        let memory = access.memory.as_memory().unwrap_or_default();
        match access.index {
            _ if self.pointers.contains(&memory) => Item::Pointer(memory),
            Operand::Constant(_, index) if !self.indexed.contains(&(memory, access.ty)) => {
                Item::Variable(memory, access.ty, index)
            }
            _ => Item::Array(memory, access.ty),
        }
    }

    pub fn name(&self, item: Item) -> &str {
        &self.names[&item]
    }

    pub fn items(&self) -> impl Iterator<Item = Item> {
        self.uses.keys().copied()
    }

    /// The variables and arrays that are declared at each statement.
    pub fn declarations(&self) -> HashMap<Path, Vec<Item>> {
        let mut declarations = HashMap::<_, Vec<_>>::new();
        for (&item, uses) in &self.uses {
            let is_declared = match item {
                Item::Register(register) => {
                    let is_given = self.kernel.inputs.iter().any(|input| input.1.0 == register);
                    !is_given && !self.inlined.contains_key(&Register(register))
                }
                Item::Variable(..) => true,
                Item::Array(memory, _) => matches!(self.kernel.memories[memory].space, Space::Private { .. }),
                Item::Pointer(_) => false,
            };
            if is_declared {
                declarations.entry(uses.home.clone()).or_default().push(item);
            }
        }
        declarations
    }

    fn visit(&mut self, block: &Block, path: &mut Path) {
        for (index, statement) in block.iter().enumerate() {
            path.push(index);
            // A loop reads its bounds again after each round.
            self.stretch += usize::from(matches!(statement, Statement::Loop { .. }));
            for operand in statement.operands() {
                if let Operand::Register(_, register) = operand {
                    self.note(Item::Register(register.0), path);
                }
            }
            for access in statement.accesses() {
                self.note(self.item(access), path);
            }
            match statement {
                Statement::Let(register, _) => self.note(Item::Register(register.0), path),
                Statement::Loop { count: Some(count), .. } => {
                    self.note(Item::Register(count.counter.0), path)
                }
                _ => {}
            }
            for (number, inner) in statement.blocks().into_iter().enumerate() {
                self.stretch += 1;
                path.push(number);
                self.visit(inner, path);
                path.pop();
            }
            self.stretch += usize::from(!matches!(statement, Statement::Let(..) | Statement::Check(..)));
            path.pop();
        }
    }

    fn note(&mut self, item: Item, path: &Path) {
        let first = || Uses { count: 0, home: path.clone(), stretches: (self.stretch, self.stretch) };
        let uses = self.uses.entry(item).or_insert_with(first);
        let shared = uses.home.iter().zip(path).take_while(|(a, b)| a == b).count();
        // A path has a statement's index at its even places.
        uses.home.truncate(shared | 1);
        uses.count += 1;
        uses.stretches.1 = self.stretch;
    }

    fn is_inlined(&self, register: Register, expression: &Expression) -> bool {
        let uses = &self.uses[&Item::Register(register.0)];
        let is_undisturbed = uses.stretches.0 == uses.stretches.1;
        let is_named = self.kernel.registers[register.0].name.is_some();
        match expression {
            Expression::Load(access @ Access { valid: Operand::TRUE, .. })
                if matches!(self.item(*access), Item::Variable(..)) =>
            {
                is_undisturbed
            }
            _ => is_undisturbed && !is_named && uses.count == 2,
        }
    }

    /// Every name ends in a number, so that none is a word of the language.
    fn choose_names(&mut self) {
        let mut counts = HashMap::<String, usize>::new();
        // Parameters come last among the items, and get the first numbers.
        let (parameters, others): (Vec<_>, Vec<_>) =
            self.items().partition(|item| matches!(item, Item::Pointer(_)));
        for item in parameters.into_iter().chain(others) {
            let wanted = match item {
                Item::Register(register) if self.inlined.contains_key(&Register(register)) => continue,
                Item::Register(register) => self.kernel.registers[register].name.as_deref().unwrap_or("t"),
                Item::Variable(memory, ..) | Item::Array(memory, _) | Item::Pointer(memory) => {
                    &self.kernel.memories[memory].name
                }
            };
            let stem = identifier(wanted).to_lowercase();
            let count = counts.entry(stem.clone()).or_default();
            self.names.insert(item, format!("{stem}_{count}"));
            *count += 1;
        }
    }
}

/// The letters, digits and underscores of a name.
pub(super) fn identifier(name: &str) -> String {
    let kept: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
    let kept = kept.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    if kept.is_empty() { "v".into() } else { kept.into() }
}
