//! Turns a task's Rust body into the IR, by running it on symbols.
//!
//! Helpers, closures and iterators are inlined as they are met. Every variable is a private memory, and is taken
//! never to change, so that constants flow through it. A pass that finds a store to one is done again without that
//! belief. An index is only ever made together with the condition under which it is in bounds.

mod brick;
mod call;
mod complex;
mod consume;
mod control;
mod cut;
mod expression;
mod floats;
mod function;
mod integers;
mod item;
mod iterate;
mod operators;
mod pattern;
mod place;
mod reduce;
mod slices;
mod stream;
pub(crate) mod tree;
pub(crate) mod types;
mod value;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::ir::{Builder, Operand, Program, Scalar};
use crate::plan::{Signature, Variant};
use crate::print::RANK_BITS;
use control::Exit;
pub(crate) use function::{Callable, lower_function};
use place::Place;
use tree::{Describe, Fact, Function, Node, Site};
use types::Type;
use value::Value;

/// Why an expression gave no value.
enum Stop {
    /// Control never gets past it.
    Diverged,
    Refused(String),
}

type Flow<T = Value> = Result<T, Stop>;

#[derive(Debug)]
struct Parsed {
    function: Function,
    facts: Vec<Fact>,
    root: Node,
}

/// What names mean in one call of a function or a closure.
#[derive(Clone, Debug)]
struct Frame {
    code: Rc<Parsed>,
    /// The macro has given each variable a name of its own. `None` until it is first assigned.
    variables: HashMap<&'static str, Option<Place>>,
    /// Indices of exits, by the labels of `break`, `continue` and `return`.
    labels: HashMap<(&'static str, &'static str), usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Closure {
    node: Node,
    frame: Rc<Frame>,
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.frame, &other.frame)
    }
}

/// What one pass leaves for the next.
#[derive(Default)]
struct Learnt {
    functions: HashMap<usize, Rc<Parsed>>,
    /// The variables that change.
    changing: HashSet<Site>,
}

/// A private memory that is believed to keep its first contents.
struct Frozen {
    site: Site,
    contents: HashMap<(Scalar, i128), Operand>,
}

struct Lowering<'a> {
    ir: Builder,
    signature: &'a Signature,
    variant: &'a Variant,
    learnt: &'a mut Learnt,
    frame: Frame,
    depth: usize,
    /// The node that is being lowered, and the line that it is on.
    site: Site,
    line: u32,
    frozen: HashMap<usize, Frozen>,
    exits: Vec<Exit>,
    /// The exit at the end of the task's body.
    end: usize,
    accumulators: Vec<reduce::Accumulator>,
    /// The memory and the index of each argument that is split by elements.
    cuts: Vec<(Operand, usize)>,
    failures: Vec<String>,
}

/// The kernel of a task, or why it can have none.
pub(crate) fn lower(signature: &Signature, variant: &Variant) -> Result<Program, String> {
    lower_with(signature, variant, |lowering| lowering.work_item())
}

fn lower_with(
    signature: &Signature,
    variant: &Variant,
    entry: impl Fn(&mut Lowering<'_>) -> Flow<()>,
) -> Result<Program, String> {
    let mut learnt = Learnt::default();
    loop {
        let before = learnt.changing.len();
        let program = Lowering::new(signature, variant, &mut learnt).program(&entry);
        if learnt.changing.len() == before {
            return program;
        }
    }
}

impl Learnt {
    fn parsed(&mut self, describe: Describe) -> Rc<Parsed> {
        let parse = || {
            let mut facts = Vec::new();
            let function = describe(&mut facts);
            Rc::new(Parsed { root: Node::parse(function.tree), function, facts })
        };
        Rc::clone(self.functions.entry(describe as usize).or_insert_with(parse))
    }
}

impl Frame {
    fn new(code: Rc<Parsed>) -> Self {
        Self { code, variables: HashMap::new(), labels: HashMap::new() }
    }
}

impl<'a> Lowering<'a> {
    fn new(signature: &'a Signature, variant: &'a Variant, learnt: &'a mut Learnt) -> Self {
        Self {
            ir: Builder::new(signature.name.clone()),
            frame: Frame::new(learnt.parsed(signature.bodies[0].describe)),
            signature,
            variant,
            learnt,
            depth: 0,
            site: 0,
            line: 0,
            frozen: HashMap::new(),
            exits: Vec::new(),
            end: 0,
            accumulators: Vec::new(),
            cuts: Vec::new(),
            failures: Vec::new(),
        }
    }

    fn program(mut self, entry: impl Fn(&mut Self) -> Flow<()>) -> Result<Program, String> {
        let changing = self.learnt.changing.len();
        if let Err(Stop::Refused(why)) = entry(&mut self) {
            return Err(why);
        }
        if self.learnt.changing.len() > changing {
            return Err("a variable changes, so this pass is done again".into());
        }
        let (kernel, written) = std::mem::replace(&mut self.ir, Builder::new(String::new())).finish()?;
        written.into_iter().for_each(|memory| self.thaw(memory));
        if self.failures.len() > 1 << (u32::BITS - RANK_BITS) {
            return Err("its kernel can fail on too many lines; divide it into several tasks".into());
        }
        let (bodies, fast_math) = (self.signature.bodies.len(), self.signature.fast_math);
        Ok(Program { kernel, bodies, failures: self.failures, fast_math })
    }

    fn location(&self) -> String {
        format!("{}:{}", self.frame.code.function.file, self.line)
    }

    fn refusal(&self, why: &str) -> Stop {
        Stop::Refused(format!("{why}, at {}", self.location()))
    }

    /// For what the macro and rustc let through only by mistake.
    fn unexpected(&self, what: &str) -> Stop {
        self.refusal(&format!("a kernel cannot use `{what}` in this way"))
    }

    /// Fails the task unless the condition holds. What follows must be safe even if it does not.
    fn check(&mut self, holds: Operand, message: &str) {
        if !self.ir.needs_check(holds) {
            return;
        }
        let failure = format!("{message} at {}", self.location());
        let number = self.failures.iter().position(|known| *known == failure).unwrap_or_else(|| {
            self.failures.push(failure);
            self.failures.len() - 1
        });
        self.ir.check(holds, number);
    }

    fn fact(&self, index: &Node) -> Option<&Fact> {
        self.frame.code.facts.get(index.head.parse::<usize>().ok()?)
    }

    fn type_fact(&self, index: &Node) -> Flow<Type> {
        match self.fact(index) {
            Some(Fact::Type(ty) | Fact::Builtin(Some(ty))) => Ok(ty.clone()),
            _ => Err(self.unexpected("a type")),
        }
    }

    fn scalar(&self, value: &Value) -> Flow<Operand> {
        value.as_scalar().ok_or_else(|| self.unexpected("a value"))
    }
}
