//! Runs an iterator: each adaptor that is not indexed goes into the body of its source's loop.

use super::iterate::Adaptor::{self, *};
use super::iterate::{is_indexed, opened};
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{Add, Eq, Le, Lt, Rem};
use crate::ir::{Operand, Scalar};

type Consumer<'c, L> = &'c mut dyn FnMut(&mut L, Value) -> Flow<()>;

impl Lowering<'_> {
    /// Gives each item to `consume`, from the last if it `is_reversed`.
    pub(super) fn each(
        &mut self,
        iterator: &Value,
        is_reversed: bool,
        consume: Consumer<'_, Self>,
    ) -> Flow<()> {
        let iterator = &self.settled(iterator)?;
        if is_indexed(iterator, is_reversed, false) {
            let iterator = if is_reversed { Rev.of([iterator.clone()]) } else { iterator.clone() };
            let count = self.count(&iterator)?;
            return self.repeat(count, &mut |this, at| {
                this.item(&iterator, at).and_then(|item| consume(this, item))
            });
        }
        let (adaptor, source, argument) = opened(iterator);
        match adaptor {
            Some(Rev) => self.each(&source, !is_reversed, consume),
            Some(Chain) => {
                let [first, second] = if is_reversed { [argument, source] } else { [source, argument] };
                self.each(&first, is_reversed, consume)
                    .and_then(|()| self.each(&second, is_reversed, consume))
            }
            Some(adaptor @ (Copied | Map | Filter | FilterMap | FlatMap)) => {
                self.each(&source, is_reversed, &mut |this, item| match adaptor {
                    Copied => this.copy(&item).and_then(|item| consume(this, item)),
                    Filter => this
                        .passes(&argument, &item)
                        .and_then(|passes| this.when(passes, |this| consume(this, item))),
                    _ => {
                        let mapped = this.apply(&argument, vec![item])?;
                        match (adaptor, &mapped.parts()[..]) {
                            (Map, _) => consume(this, mapped),
                            (FilterMap, [_, payload]) => {
                                this.when(mapped.leaves[0], |this| consume(this, payload.clone()))
                            }
                            _ => this
                                .iterator(mapped)
                                .and_then(|inner| this.each(&inner, is_reversed, consume)),
                        }
                    }
                })
            }
            Some(adaptor) if !is_reversed => self.each_counted(adaptor, source, argument, consume),
            _ => self.each_backwards(iterator, consume),
        }
    }

    /// Reverses an adaptor that counts the items of a source which is not indexed, but has a length.
    fn each_backwards(&mut self, iterator: &Value, consume: Consumer<'_, Self>) -> Flow<()> {
        let (adaptor, source, argument) = opened(iterator);
        let (count, length) = (self.count(iterator)?, self.count(&source)?);
        let backwards = match adaptor {
            Some(Skip) => Take.of([Rev.of([source]), count.into()]),
            Some(Take) => {
                let excess = self.distance(count, length);
                Take.of([Skip.of([Rev.of([source]), excess.into()]), count.into()])
            }
            Some(StepBy) => {
                let last = self.distance(Operand::size(1), length);
                let excess = self.ir.binary(Rem, last, argument.leaves[0]);
                StepBy.of([Skip.of([Rev.of([source]), excess.into()]), argument])
            }
            Some(Enumerate) => {
                let numbers = Value::range(Some(Operand::size(0).into()), Some(count.into()), false);
                Zip.of([Rev.of([numbers]), Rev.of([source])])
            }
            _ => Zip.of([source, argument].map(|side| Rev.of([Take.of([side, count.into()])]))),
        };
        self.each(&backwards, false, consume)
    }

    /// Whether a predicate that takes a reference accepts an item.
    pub(super) fn passes(&mut self, predicate: &Value, item: &Value) -> Flow<Operand> {
        let reference = self.spill("t", item.clone())?.reference();
        self.apply(predicate, vec![reference]).and_then(|passes| self.scalar(&passes))
    }

    /// The adaptors that count the items of a source which is not indexed, or that end it early.
    fn each_counted(
        &mut self,
        adaptor: Adaptor,
        source: Value,
        argument: Value,
        consume: Consumer<'_, Self>,
    ) -> Flow<()> {
        let is_swapped = adaptor == Zip && !is_indexed(&argument, false, false);
        let (source, argument) = if is_swapped { (argument, source) } else { (source, argument) };
        if adaptor == Zip && !is_indexed(&argument, false, false) {
            return Err(self
                .refusal("a kernel can zip only where one side is indexed; filter and map after the `zip`"));
        }
        let (zero, one) = (Operand::size(0), Operand::size(1));
        let size = if adaptor == Zip { self.count(&argument)? } else { argument.as_scalar().unwrap_or(one) };
        let seen = self.ir.variable("seen", Scalar::U64);
        self.ir.store(seen, zero);
        let leavable = self.leavable(|this, done| {
            // These stop before they ask for an item that they would not use.
            let stops_early = adaptor == Take || is_swapped;
            let has_none = if stops_early { this.ir.binary(Eq, size, zero) } else { Operand::FALSE };
            this.leave_if(has_none, done)?;
            this.each(&source, false, &mut |this, item| {
                let at = this.ir.load(seen);
                let next = this.ir.binary(Add, at, one);
                if adaptor != SkipWhile {
                    this.ir.store(seen, next);
                }
                let is_wanted = match adaptor {
                    Skip => this.ir.binary(Le, size, at),
                    StepBy => {
                        let left = this.ir.binary(Rem, at, size);
                        this.ir.binary(Eq, left, zero)
                    }
                    SkipWhile => {
                        let is_skipping = this.ir.binary(Eq, at, zero);
                        let test = |this: &mut Self| this.passes(&argument, &item).map(Value::from);
                        let skips = this.branch(is_skipping, test, |_| Ok(Operand::FALSE.into()))?.leaves[0];
                        let state = this.ir.select(skips, zero, one);
                        this.ir.store(seen, state);
                        this.ir.not(skips)
                    }
                    TakeWhile | Zip => {
                        let goes_on = if adaptor == Zip {
                            this.ir.binary(Lt, at, size)
                        } else {
                            this.passes(&argument, &item)?
                        };
                        let ends = this.ir.not(goes_on);
                        this.leave_if(ends, done).map(|()| Operand::TRUE)?
                    }
                    _ => Operand::TRUE,
                };
                let item = match adaptor {
                    Enumerate => Value::tuple([at.into(), item]),
                    Zip if is_swapped => Value::tuple([this.item(&argument, at)?, item]),
                    Zip => Value::tuple([item, this.item(&argument, at)?]),
                    _ => item,
                };
                this.when(is_wanted, |this| consume(this, item))?;
                let is_last = if stops_early { this.ir.binary(Eq, next, size) } else { Operand::FALSE };
                this.leave_if(is_last, done)
            })?;
            Ok(Value::unit())
        });
        leavable.map(drop)
    }
}
