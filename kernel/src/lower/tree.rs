//! A function as the macro describes it: an untyped tree, and what rustc has found out about it.

use std::rc::Rc;

use super::types::Type;
use crate::ir::Binary;

/// A function that kernels can call.
#[derive(Debug)]
pub struct Function {
    /// Where it was written.
    pub file: &'static str,
    /// Whether its CPU version panics on overflow.
    pub checks_overflow: bool,
    /// Nested lists such as `(binary@12 add _ (var x) (int 1 0))`. A line follows `@`, and facts go by index.
    pub tree: &'static str,
}

/// Describes a function, and adds the types, constants and functions that its tree refers to.
pub type Describe = fn(&mut Vec<Fact>) -> Function;

/// Something that only rustc knows about a node of the tree.
#[derive(Clone, Debug)]
pub enum Fact {
    /// A type.
    Type(Type),
    /// A constant's type and scalars.
    Constant(Type, Vec<Leaf>),
    /// The user's function that is called.
    Function(Describe),
    /// The operation is the compiler's own, and belongs to this type if that matters.
    Builtin(Option<Type>),
    /// The operator of a reduction.
    Reduction(Operator),
    /// The message of a failure.
    Text(&'static str),
}

/// How a reduction combines.
#[derive(Clone, Copy, Debug)]
pub struct Operator(pub(crate) Binary);

/// Part of a constant.
#[derive(Clone, Debug)]
pub enum Leaf {
    /// A scalar.
    Bits(u64),
    /// A reference to so many elements, or to one value.
    Reference(usize, Vec<Leaf>),
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub head: &'static str,
    /// 0 if it has none of its own.
    pub line: u32,
    pub children: Rc<[Node]>,
}

/// Tells a node from all others of a task's functions.
pub(super) type Site = usize;

impl Node {
    pub fn parse(text: &'static str) -> Self {
        let mut open = vec![Vec::new()];
        for piece in text.split_inclusive(['(', ')', ' ']) {
            let word = piece.trim_end_matches(['(', ')', ' ']);
            let (head, line) = word.split_once('@').unwrap_or((word, ""));
            let atom = (!word.is_empty()).then(|| Self {
                head,
                line: line.parse().unwrap_or(0),
                children: Rc::new([]),
            });
            open.last_mut().expect("brackets match").extend(atom);
            if piece.ends_with('(') {
                open.push(Vec::new());
            } else if piece.ends_with(')') {
                let mut list = open.pop().expect("brackets match");
                let children = list.split_off(1).into();
                open.last_mut().expect("brackets match").push(Self { children, ..list.remove(0) });
            }
        }
        open.remove(0).remove(0)
    }

    pub fn parts(&self) -> (&'static str, &[Self]) {
        (self.head, &self.children)
    }

    /// `None` for `_`, which stands for a part that was left out.
    pub fn given(&self) -> Option<&Self> {
        (self.head != "_").then_some(self)
    }

    pub fn site(&self) -> Site {
        Rc::as_ptr(&self.children).addr()
    }

    pub fn is_place(&self) -> bool {
        matches!(self.head, "var" | "const" | "deref" | "field" | "index")
    }
}
