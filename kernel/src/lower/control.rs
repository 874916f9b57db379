//! Branches, loops and jumps, and the values that come out of them.

use super::tree::Node;
use super::value::Value;
use super::{Flow, Lowering, Stop};
use crate::ir::{Block, Label, Operand, Statement};

/// A loop of at most this many rounds runs to its end after a failure, so that nothing hinders unrolling it.
const SHORT_LOOP: i128 = 64;

/// The end of a block that can be left early.
pub(super) struct Exit {
    label: Label,
    arrivals: Vec<Arrival>,
}

/// A value that reaches a join, and the place for the statements that hand it over.
pub(super) struct Arrival {
    value: Value,
    place: usize,
}

/// `None` if control does not get past it.
pub(super) fn reached<T>(flow: Flow<T>) -> Flow<Option<T>> {
    match flow {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Diverged) => Ok(None),
        Err(refusal) => Err(refusal),
    }
}

impl Lowering<'_> {
    pub(super) fn mismatch(&self) -> Stop {
        self.refusal("a kernel cannot take these values as one type; give each the type that is wanted, as in `&x[..]`")
    }

    fn arrival(&mut self, value: Value) -> Arrival {
        Arrival { value, place: self.ir.reserve() }
    }

    /// The value after paths have met. Only the scalars that differ go through variables.
    fn join(&mut self, arrivals: &[Arrival]) -> Flow {
        let mut joined = arrivals.first().ok_or(Stop::Diverged)?.value.clone();
        for arrival in arrivals {
            joined.ty = joined.ty.common(&arrival.value.ty).ok_or_else(|| self.mismatch())?;
        }
        for (at, leaf) in joined.leaves.iter_mut().enumerate() {
            if arrivals.iter().all(|arrival| arrival.value.leaves[at] == *leaf) {
                continue;
            }
            let (variable, mut span) = (self.ir.variable("result", leaf.ty()), self.ir.span(*leaf));
            for arrival in arrivals {
                span = span.union(self.ir.span(arrival.value.leaves[at]));
                self.ir.fill(arrival.place, Statement::Store(variable, arrival.value.leaves[at]));
            }
            *leaf = self.ir.load_within(variable, span.wrapped(leaf.ty()));
        }
        Ok(joined)
    }

    /// Runs a body that may [`leave`](Self::leave) by the exit that it is given.
    pub(super) fn leavable(&mut self, body: impl FnOnce(&mut Self, usize) -> Flow) -> Flow {
        let (exit, label) = (self.exits.len(), self.ir.label());
        self.exits.push(Exit { label, arrivals: Vec::new() });
        self.ir.open();
        let last = reached(body(self, exit))?;
        let mut arrivals = self.exits.pop().map(|exit| exit.arrivals).unwrap_or_default();
        if arrivals.is_empty() {
            self.ir.merge();
            return last.ok_or(Stop::Diverged);
        }
        arrivals.extend(last.map(|value| self.arrival(value)));
        let block = self.ir.close();
        self.ir.push(Statement::Labelled(label, block));
        self.join(&arrivals)
    }

    pub(super) fn leave<T>(&mut self, exit: usize, value: Value) -> Flow<T> {
        let arrival = self.arrival(value);
        self.exits[exit].arrivals.push(arrival);
        self.ir.push(Statement::Break(self.exits[exit].label));
        Err(Stop::Diverged)
    }

    pub(super) fn leave_if(&mut self, condition: Operand, exit: usize) -> Flow<()> {
        self.when(condition, |this| this.leave(exit, Value::unit()))
    }

    /// Runs a body that `jump` with this label leaves.
    pub(super) fn target(
        &mut self,
        jump: &'static str,
        label: &'static str,
        body: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        self.leavable(|this, exit| {
            this.frame.labels.insert((jump, label), exit);
            body(this)
        })
    }

    pub(super) fn when(&mut self, condition: Operand, body: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<()> {
        self.branch(condition, |this| body(this).map(|()| Value::unit()), |_| Ok(Value::unit())).map(drop)
    }

    /// The block for one outcome of a condition, and the value that it ends with.
    pub(super) fn arm(
        &mut self,
        condition: Operand,
        holds: bool,
        body: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow<(Block, Option<Arrival>)> {
        self.ir.open();
        self.ir.assume(condition, holds);
        let arrival = reached(body(self))?.map(|value| self.arrival(value));
        Ok((self.ir.close(), arrival))
    }

    pub(super) fn branch(
        &mut self,
        condition: Operand,
        then: impl FnOnce(&mut Self) -> Flow,
        otherwise: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        match self.ir.decided(condition) {
            Operand::TRUE => return then(self),
            Operand::FALSE => return otherwise(self),
            _ => {}
        }
        let (first, a) = self.arm(condition, true, then)?;
        let Some(a) = a else {
            self.ir.push(Statement::If(condition, first, Block::new()));
            self.ir.assume(condition, false);
            return otherwise(self);
        };
        let (second, b) = self.arm(condition, false, otherwise)?;
        let Some(b) = b else {
            self.ir.push(Statement::If(condition, Block::new(), second));
            self.ir.extend(first);
            self.ir.assume(condition, true);
            return Ok(a.value);
        };
        if self.ir.is_cheap(&first) && self.ir.is_cheap(&second) {
            self.ir.extend(first);
            self.ir.extend(second);
            return self.choose(condition, a.value, b.value);
        }
        self.ir.push(Statement::If(condition, first, second));
        self.join(&[a, b])
    }

    /// One of two values that are both at hand.
    pub(super) fn choose(&mut self, condition: Operand, a: Value, b: Value) -> Flow {
        let ty = a.ty.common(&b.ty).ok_or_else(|| self.mismatch())?;
        let leaves = a.leaves.into_iter().zip(b.leaves).map(|(a, b)| self.ir.select(condition, a, b));
        Ok(Value { ty, leaves: leaves.collect() })
    }

    /// Runs a body for each `u64` below `count`.
    pub(super) fn repeat(
        &mut self,
        count: Operand,
        body: &mut dyn FnMut(&mut Self, Operand) -> Flow<()>,
    ) -> Flow<()> {
        match count.as_integer() {
            Some(0) => Ok(()),
            Some(1) => body(self, Operand::size(0)),
            known => {
                let is_short = known.is_some_and(|count| count <= SHORT_LOOP);
                self.counted([Operand::size(0), count, Operand::size(1)], !is_short, body)
            }
        }
    }

    /// A loop from a start to an end by a step. One of a few rounds is unrolled.
    pub(super) fn counted(
        &mut self,
        [start, end, step]: [Operand; 3],
        heeds_failure: bool,
        body: &mut dyn FnMut(&mut Self, Operand) -> Flow<()>,
    ) -> Flow<()> {
        // Unrolling lets a small array stay in registers, and turns a small table into constants.
        const UNROLLED: i128 = 16;
        let (mut count, counter) = self.ir.open_count(start, end, step);
        count.unroll = start
            .as_integer()
            .and(step.as_integer())
            .and(end.as_integer())
            .is_some_and(|end| end <= UNROLLED);
        reached(body(self, counter))?;
        let (label, body) = (self.ir.label(), self.ir.close());
        count.unroll &= crate::ir::weight(&body).is_some();
        self.ir.push(Statement::Loop { label, count: Some(count), heeds_failure, body });
        Ok(())
    }

    /// A loop that only a jump or a failure ends.
    pub(super) fn forever(&mut self, body: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.ir.open();
        reached(body(self))?;
        let (label, body) = (self.ir.label(), self.ir.close());
        self.ir.push(Statement::Loop { label, count: None, heeds_failure: true, body });
        self.leave(self.end, Value::unit())
    }

    pub(super) fn control(&mut self, node: &Node) -> Flow {
        match node.parts() {
            ("block", [statements @ .., last]) => {
                statements.iter().try_for_each(|statement| self.value(statement).map(drop))?;
                self.value(last)
            }
            ("if", [condition, then, otherwise]) => {
                let condition = self.condition(condition)?;
                self.branch(condition, |this| this.value(then), |this| this.value(otherwise))
            }
            ("and", [a, b]) => {
                let a = self.condition(a)?;
                self.branch(a, |this| this.value(b), |_| Ok(Operand::FALSE.into()))
            }
            ("or", [a, b]) => {
                let a = self.condition(a)?;
                self.branch(a, |_| Ok(Operand::TRUE.into()), |this| this.value(b))
            }
            ("match", [scrutinee, arms @ ..]) => {
                self.place(scrutinee).and_then(|place| self.arms(&place, arms))
            }
            ("labelled", [label, body]) => self.target("break", label.head, |this| this.value(body)),
            ("loop", [label, body]) => self.target("break", label.head, |this| {
                this.forever(|this| this.target("continue", label.head, |this| this.value(body)))
            }),
            ("for", [label, pattern, iterable, body]) => {
                let iterator = self.value(iterable).and_then(|iterable| self.iterator(iterable))?;
                self.target("break", label.head, |this| {
                    this.each(&iterator, false, &mut |this, item| {
                        this.bind(pattern, item)?;
                        this.target("continue", label.head, |this| this.value(body)).map(drop)
                    })?;
                    Ok(Value::unit())
                })
            }
            (jump @ ("break" | "continue" | "return"), [label, value]) => {
                let value = self.value(value)?;
                let exit =
                    self.frame.labels.get(&(jump, label.head)).filter(|&&exit| exit < self.exits.len());
                self.leave(*exit.ok_or_else(|| self.unexpected(jump))?, value)
            }
            (head, _) => Err(self.unexpected(head)),
        }
    }

    pub(super) fn condition(&mut self, node: &Node) -> Flow<Operand> {
        self.value(node).and_then(|value| self.scalar(&value))
    }
}
