//! Collects a program's operations: each only once, and none whose operands are all known.

use std::collections::{BTreeSet, HashMap};

use super::Column;
use super::cell::Real;
use super::functions::{self, Function};
use super::program::{Cells, Constant, Helper, Node, NodeId, Order, Part, Program, Stage};
use super::range::Row;
use super::total::Fold;

/// A node, with what it depends on.
struct Entry {
    node: Node,
    /// Its value changes from row to row, apart from the ranges that it has each cell of.
    moves: bool,
    has_each: bool,
}

pub(super) struct ProgramBuilder {
    entries: Vec<Entry>,
    known: HashMap<Node, NodeId>,
    helpers: Vec<Helper>,
    is_moving: Vec<bool>,
}

impl ProgramBuilder {
    /// For a formula that reads so many columns.
    pub fn new(columns: usize) -> Self {
        Self {
            entries: Vec::new(),
            known: HashMap::new(),
            helpers: Vec::new(),
            is_moving: vec![false; columns],
        }
    }

    /// How many operations and helper columns there are.
    pub fn size(&self) -> [usize; 2] {
        [self.entries.len(), self.helpers.len()]
    }

    pub fn node(&self, node: NodeId) -> &Node {
        &self.entries[node].node
    }

    pub fn moves(&self, node: NodeId) -> bool {
        self.entries[node].moves
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        *self.known.entry(node).or_insert_with_key(|node| {
            let part_moves = |part: &Part| match part {
                Part::Value(_) => false,
                Part::Range(range) => !range.is_fixed(),
                Part::Matches(matches) => matches.rows.is_some(),
            };
            let moves = match node {
                Node::Cell { row, .. } => !row.is_fixed(),
                Node::Beyond(ends) => !ends.iter().all(|end| end.is_fixed()),
                Node::Total { parts, .. } => parts.iter().any(part_moves),
                _ => false,
            };
            let operands = || node.operands().into_iter().map(|operand| &self.entries[operand]);
            let moves = moves || operands().any(|operand| operand.moves);
            let has_each = matches!(node, Node::Each(_)) || operands().any(|operand| operand.has_each);
            self.entries.push(Entry { node: node.clone(), moves, has_each });
            self.entries.len() - 1
        })
    }

    /// Notes cells that the formula mentions.
    pub fn mention(&mut self, Cells { column, width, ends }: Cells) {
        if !ends[0].is_fixed() {
            self.is_moving[column..][..width].fill(true);
        }
    }

    pub fn number(&mut self, number: f64) -> NodeId {
        self.add(Node::Constant(Constant::of(number)))
    }

    pub fn empty(&mut self) -> NodeId {
        self.add(Node::Constant(Constant::EMPTY))
    }

    pub fn cell_in_range(&mut self, column: usize, row: Row) -> NodeId {
        self.add(Node::Cell { column, row, is_in_range: true })
    }

    pub fn total(&mut self, fold: Fold, parts: Vec<Part>) -> NodeId {
        self.add(Node::Total { fold, parts, is_residual: false })
    }

    /// A cell as a sum takes it: 0 if it is empty or text.
    pub fn term(&mut self, cell: NodeId) -> NodeId {
        let operands = [self.apply(&functions::IS_SKIPPED, &[cell]), self.number(0.0), cell];
        self.apply(&functions::IF, &operands)
    }

    pub fn apply(&mut self, function: &'static Function, operands: &[NodeId]) -> NodeId {
        let constant =
            |&node: &NodeId| if let Node::Constant(value) = *self.node(node) { Some(value) } else { None };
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

    /// `root` and the nodes that it needs, as far as they are `wanted`, each after its operands.
    fn needed(&self, root: NodeId, wanted: impl Fn(&Entry) -> bool) -> BTreeSet<NodeId> {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(node) = pending.pop() {
            if wanted(&self.entries[node]) && needed.insert(node) {
                pending.extend(self.node(node).operands());
            }
        }
        needed
    }

    /// The ranges of which `root` has each cell.
    pub fn ranges_in(&self, root: NodeId) -> Vec<Cells> {
        let each = |node| if let Node::Each(cells) = *self.node(node) { Some(cells) } else { None };
        self.needed(root, |entry| entry.has_each).into_iter().filter_map(each).collect()
    }

    /// `root` with the node that `cell` gives in place of each range.
    pub fn substitute(&mut self, root: NodeId, mut cell: impl FnMut(&mut Self, Cells) -> NodeId) -> NodeId {
        let mut copies = HashMap::new();
        for node in self.needed(root, |entry| entry.has_each) {
            let copy = match self.node(node).clone() {
                Node::Each(cells) => cell(self, cells),
                Node::Apply { function, operands } => {
                    let copy_of = |operand| copies.get(&operand).copied().unwrap_or(operand);
                    self.apply(function, &Vec::from_iter(operands.into_iter().map(copy_of)))
                }
                _ => unreachable!("a total uses up its ranges"),
            };
            copies.insert(node, copy);
        }
        copies.get(&root).copied().unwrap_or(root)
    }

    fn stage(&self, root: NodeId) -> Stage {
        Stage {
            steps: self.needed(root, |_| true).into_iter().map(|id| (id, self.node(id).clone())).collect(),
        }
    }

    /// The column of the helper that `is_it`, which is made unless there is one.
    fn helper(&mut self, is_it: impl Fn(&Helper) -> bool, make: impl FnOnce(&Self) -> Helper) -> usize {
        let index = self.helpers.iter().position(is_it).unwrap_or_else(|| {
            self.helpers.push(make(self));
            self.helpers.len() - 1
        });
        self.is_moving.len() + index
    }

    /// The column that has the value of `root` in each row.
    pub fn computed_column(&mut self, root: NodeId) -> usize {
        let is_it = |helper: &Helper| matches!(helper, Helper::Computed(stage) if stage.result() == root);
        self.helper(is_it, |builder| Helper::Computed(builder.stage(root)))
    }

    /// The column that has some `rows` of the column `terms`, in the order of the `keys`.
    pub fn sorted_column(
        &mut self,
        terms: usize,
        keys: Vec<usize>,
        rows: std::ops::Range<i64>,
    ) -> (usize, Order) {
        let index = self.helpers.iter().filter(|helper| matches!(helper, Helper::Sorted { .. })).count();
        let is_it = |helper: &Helper| matches!(helper, Helper::Sorted { terms: a, keys: b, order } if (a, b, &order.rows) == (&terms, &keys, &rows));
        let order = Order { index, rows: rows.clone() };
        let column = self.helper(is_it, |_| Helper::Sorted { terms, keys: keys.clone(), order });
        let Helper::Sorted { order, .. } = &self.helpers[column - self.is_moving.len()] else {
            unreachable!("it was just found")
        };
        (column, order.clone())
    }

    /// Keeps what `result` needs.
    pub fn finish(self, result: NodeId, columns: Vec<Column>) -> Program {
        let result = self.stage(result);
        Program { helpers: self.helpers, result, columns, is_moving: self.is_moving, header_cells: false }
    }
}

fn once<T: Real>(function: &Function, constants: &[Constant]) -> T {
    let values: Vec<T> = constants.iter().map(|constant| constant.get()).collect();
    let mut result = [T::EMPTY];
    T::pick(function.cpu)(&values.chunks(1).collect::<Vec<_>>(), &mut result);
    result[0]
}
