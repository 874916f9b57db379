//! A parsed formula: a list of operations, each after its operands. It holds none of the formula's text but
//! the columns' names.

use std::collections::HashMap;

use super::Column;
use super::cell::{Encoding, Real};
use super::functions::{self, Function};
use super::range::{Range, Row};
use super::total::Fold;

pub(super) type NodeId = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Constant(Constant),
    Cell { column: usize, row: Row },
    Apply { function: &'static Function, operands: Vec<NodeId> },
    Total { fold: Fold, parts: Vec<Part> },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Value(NodeId),
    Range(Range),
}

/// The bits of a number or an error, as each type computes it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Constant(u32, u64);

impl Constant {
    fn new(single: f32, double: f64) -> Self {
        Self(single.to_bits(), double.to_bits())
    }

    fn of(number: f64) -> Self {
        Self::new((number as f32).checked([]), number)
    }

    pub fn get<T: Real>(self) -> T {
        if T::IS_DOUBLE { bytemuck::cast(self.1) } else { bytemuck::cast(self.0) }
    }
}

impl Node {
    pub fn operands(&self) -> Vec<NodeId> {
        match self {
            Self::Constant(_) | Self::Cell { .. } => Vec::new(),
            Self::Apply { operands, .. } => operands.clone(),
            Self::Total { parts, .. } => parts
                .iter()
                .filter_map(|part| if let Part::Value(node) = part { Some(*node) } else { None })
                .collect(),
        }
    }
}

#[derive(Clone)]
pub(super) struct Program {
    /// The last is the result.
    pub steps: Vec<(NodeId, Node)>,
    pub columns: Vec<Column>,
    /// Whether each buffer starts with its column's header cell.
    pub header_cells: bool,
}

impl Program {
    pub fn result(&self) -> NodeId {
        self.steps.last().expect("every formula has a value").0
    }

    pub fn ranges(&self) -> impl Iterator<Item = &Range> {
        let parts = self.steps.iter().flat_map(|(_, node)| match node {
            Node::Total { parts, .. } => parts.as_slice(),
            _ => &[],
        });
        parts.filter_map(|part| if let Part::Range(range) = part { Some(range) } else { None })
    }

    /// For each column, whether the cells read from it depend on the row.
    pub fn moving_columns(&self) -> Vec<bool> {
        let mut moving = vec![false; self.columns.len()];
        for (_, node) in &self.steps {
            if let Node::Cell { column, row: Row::Relative(_) } = node {
                moving[*column] = true;
            }
        }
        let factors = self.ranges().filter(|range| !range.is_fixed()).flat_map(|range| &range.terms.factors);
        for factor in factors {
            moving[factor.column] |= !factor.pinned;
        }
        moving
    }

    /// The row of a buffer's first cell.
    pub fn first_row(&self) -> i64 {
        i64::from(!self.header_cells)
    }

    /// A rough count of the operations in a row.
    pub fn cost(&self) -> usize {
        let cost = |range: &Range| {
            let height = range.height().unwrap_or(i64::MAX) as usize;
            range.terms.factors.len() * if range.is_weighted() { height } else { height.min(16) }
        };
        self.steps.len() + self.ranges().map(cost).sum::<usize>()
    }
}

/// Collects operations: each only once, and none whose operands are all known.
#[derive(Default)]
pub(super) struct ProgramBuilder {
    nodes: Vec<Node>,
    known: HashMap<Node, NodeId>,
}

impl ProgramBuilder {
    pub fn add(&mut self, node: Node) -> NodeId {
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    pub fn number(&mut self, number: f64) -> NodeId {
        self.add(Node::Constant(Constant::of(number)))
    }

    pub fn apply(&mut self, function: &'static Function, operands: &[NodeId]) -> NodeId {
        let constant =
            |&node: &NodeId| if let Node::Constant(value) = self.nodes[node] { Some(value) } else { None };
        let constants: Vec<_> = operands.iter().map(constant).collect();
        if let Some(constants) = constants.iter().copied().collect::<Option<Vec<_>>>() {
            return self
                .add(Node::Constant(Constant::new(once(function, &constants), once(function, &constants))));
        }
        if *function == functions::POWER && constants[1] == Some(Constant::of(2.0)) {
            return self.apply(&functions::MULTIPLY, &[operands[0]; 2]);
        }
        self.add(Node::Apply { function, operands: operands.to_vec() })
    }

    /// Keeps what `result` needs.
    pub fn finish(self, result: NodeId, columns: Vec<Column>) -> Program {
        let mut needed = vec![false; self.nodes.len()];
        needed[result] = true;
        for node in (0..=result).rev() {
            if needed[node] {
                for operand in self.nodes[node].operands() {
                    needed[operand] = true;
                }
            }
        }
        let steps = self.nodes.into_iter().enumerate().filter(|&(node, _)| needed[node]).collect();
        Program { steps, columns, header_cells: false }
    }
}

fn once<T: Real>(function: &Function, constants: &[Constant]) -> T {
    let values: Vec<T> = constants.iter().map(|constant| constant.get()).collect();
    let mut result = [T::EMPTY];
    T::pick(function.cpu)(&values.chunks(1).collect::<Vec<_>>(), &mut result);
    result[0]
}
