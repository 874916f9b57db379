//! Iterators, and the length and the items of those that can be indexed.

use super::brick::Brick;
use super::slices::Tile;
use super::types::{Form, Kind};
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{Add, Div, Le, Min, Mul, Rem, Sub};
use crate::ir::{Operand, Scalar, Span};

/// An iterator is a record of its source and its argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Adaptor {
    Elements,
    Windows,
    Chunks,
    ChunksExact,
    Rows,
    Chain,
    Copied,
    Enumerate,
    Filter,
    FilterMap,
    FlatMap,
    Map,
    Rev,
    Skip,
    SkipWhile,
    StepBy,
    Take,
    TakeWhile,
    Zip,
}

use Adaptor::*;

impl Adaptor {
    pub(super) fn of(self, fields: impl IntoIterator<Item = Value>) -> Value {
        Value::record(Kind::Iterator(self), fields)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "chain" => Chain,
            "copied" | "cloned" => Copied,
            "enumerate" => Enumerate,
            "filter" => Filter,
            "filter_map" => FilterMap,
            "flat_map" => FlatMap,
            "map" => Map,
            "rev" => Rev,
            "skip" => Skip,
            "skip_while" => SkipWhile,
            "step_by" => StepBy,
            "take" => Take,
            "take_while" => TakeWhile,
            "zip" => Zip,
            _ => return None,
        })
    }
}

/// An iterator's adaptor, source and argument. A range has no adaptor.
pub(super) fn opened(iterator: &Value) -> (Option<Adaptor>, Value, Value) {
    let mut parts = iterator.parts().into_iter();
    let adaptor = if let Some(&Kind::Iterator(adaptor)) = iterator.ty.kind() { Some(adaptor) } else { None };
    (adaptor, parts.next().unwrap_or_else(Value::unit), parts.next().unwrap_or_else(Value::unit))
}

/// Whether any item can be had by its number. An item that is passed over must not have had an effect.
pub(super) fn is_indexed(iterator: &Value, is_reversed: bool, passes_over: bool) -> bool {
    let (adaptor, source, argument) = opened(iterator);
    match adaptor {
        None | Some(Elements | Windows | Chunks | ChunksExact | Rows) => true,
        Some(Copied | Enumerate) => is_indexed(&source, is_reversed, passes_over),
        Some(Rev) => is_indexed(&source, !is_reversed, passes_over),
        Some(Map) => !passes_over && is_indexed(&source, is_reversed, false),
        Some(Take) => is_indexed(&source, is_reversed, passes_over || is_reversed),
        Some(Skip) => is_indexed(&source, is_reversed, passes_over || !is_reversed),
        Some(StepBy) => is_indexed(&source, is_reversed, true),
        Some(Zip) => [source, argument].iter().all(|side| is_indexed(side, is_reversed, passes_over)),
        Some(Chain | Filter | FilterMap | FlatMap | SkipWhile | TakeWhile) => false,
    }
}

impl Lowering<'_> {
    /// `IntoIterator::into_iter`.
    pub(super) fn iterator(&mut self, value: Value) -> Flow {
        match value.ty.form() {
            Form::Record { kind: Kind::Iterator(_) | Kind::Range { .. }, .. } => Ok(value),
            Form::Record { kind: Kind::Option, .. } => {
                let (payload, len) =
                    (value.parts().swap_remove(1), self.ir.cast(Scalar::U64, value.leaves[0]));
                Ok(Copied.of([Elements.of([self.spill("t", payload)?.first_of(len).reference()])]))
            }
            Form::Array(..) => Ok(Copied.of([Elements.of([self.spill("t", value)?.reference()])])),
            _ => match self.plain(value)? {
                slice if slice.ty.target().is_some() => Ok(Elements.of([slice])),
                _ => {
                    Err(self.refusal("a kernel cannot iterate through a reference to this; take it by value"))
                }
            },
        }
    }

    /// The number of items of an iterator that is indexed. An endless one has the most that there can be.
    pub(super) fn count(&mut self, iterator: &Value) -> Flow<Operand> {
        let (adaptor, source, argument) = opened(iterator);
        let (one, len) = (Operand::size(1), source.pointee().map_or(Operand::size(0), |slice| slice.len));
        let size = argument.as_scalar().unwrap_or(one);
        Ok(match adaptor {
            None => {
                let (Some(start), Some(end)) = (iterator.side("start"), iterator.side("end")) else {
                    return Ok(one.like(-1));
                };
                let distance = self.distance(start, end);
                if iterator.ty.kind() == Some(&Kind::Range { is_inclusive: false }) {
                    return Ok(distance);
                }
                let (has_last, distance) =
                    (self.ir.binary(Le, start, end), self.ir.binary(Min, distance, one.like(-2)));
                let last = self.ir.cast(Scalar::U64, has_last);
                self.ir.binary(Add, distance, last)
            }
            Some(Elements) => len,
            Some(Windows) => {
                let overlap = self.ir.binary(Sub, size, one);
                self.distance(overlap, len)
            }
            Some(Chunks) => self.parts_in(len, size),
            Some(ChunksExact) => self.ir.binary(Div, len, size),
            Some(Rows) => match Brick::of(&source) {
                Some(brick) => self.count_rows(&brick),
                None => self.tile(&source)?.sides[1],
            },
            Some(Chain | Filter | FilterMap | FlatMap | SkipWhile | TakeWhile) => {
                return Err(self.unexpected("len"));
            }
            Some(adaptor) => {
                let (count, other) =
                    (self.count(&source)?, if adaptor == Zip { self.count(&argument)? } else { size });
                match adaptor {
                    Zip | Take => self.ir.binary(Min, count, other),
                    Skip => self.distance(size, count),
                    StepBy => self.parts_in(count, size),
                    _ => count,
                }
            }
        })
    }

    /// `len.div_ceil(size)`, for a size that is not 0.
    pub(super) fn parts_in(&mut self, len: Operand, size: Operand) -> Operand {
        let (whole, left) = (self.ir.binary(Div, len, size), self.ir.binary(Rem, len, size));
        let more = self.ir.binary(Min, left, Operand::size(1));
        self.ir.within(Add, whole, more, Span::new(0, self.ir.bounds(len).high))
    }

    fn tile(&self, value: &Value) -> Flow<Tile> {
        Tile::of(value).ok_or_else(|| self.unexpected("rows"))
    }

    /// The item at an index below the count.
    pub(super) fn item(&mut self, iterator: &Value, at: Operand) -> Flow {
        let (adaptor, source, argument) = opened(iterator);
        let (one, size) = (Operand::size(1), argument.as_scalar().unwrap_or(Operand::size(1)));
        match (adaptor, source.pointee()) {
            (None, _) => {
                let start = iterator.side("start").ok_or_else(|| self.unexpected("a range"))?;
                let at = self.ir.cast(start.ty(), at);
                let Some(end) = iterator.side("end") else {
                    return Ok(self.ir.binary(Add, start, at).into());
                };
                let is_open = iterator.ty.kind() == Some(&Kind::Range { is_inclusive: false });
                let span =
                    Span::new(self.ir.bounds(start).low, self.ir.bounds(end).high - i128::from(is_open));
                Ok(self.ir.within(Add, start, at, span).into())
            }
            (Some(Elements), Some(slice)) => Ok(self.element(&slice, at, Operand::TRUE)?.reference()),
            (Some(adaptor @ (Windows | Chunks | ChunksExact)), Some(slice)) => {
                let inside = Span::new(0, self.ir.bounds(slice.len).high);
                let start = if adaptor == Windows { at } else { self.ir.within(Mul, at, size, inside) };
                let most =
                    if adaptor == Chunks { self.distance(start, slice.len) } else { size.like(inside.high) };
                let len = self.ir.binary(Min, size, most);
                Ok(self.element(&slice, start, Operand::TRUE)?.first_of(len).reference())
            }
            (Some(Rows), _) => match Brick::of(&source) {
                Some(brick) => Ok(self.nth_row(&brick, at)?.reference()),
                None => Ok(self.row(&self.tile(&source)?, at, Operand::TRUE)?.reference()),
            },
            (Some(Copied), _) => self.item(&source, at).and_then(|item| self.copy(&item)),
            (Some(Enumerate), _) => Ok(Value::tuple([at.into(), self.item(&source, at)?])),
            (Some(Map), _) => self.item(&source, at).and_then(|item| self.apply(&argument, vec![item])),
            (Some(Zip), _) => Ok(Value::tuple([self.item(&source, at)?, self.item(&argument, at)?])),
            (Some(adaptor), _) => {
                let count = self.count(&source)?;
                let inside = Span::new(0, self.ir.bounds(count).high - 1);
                let at = match adaptor {
                    Rev => {
                        let last = self.ir.binary(Sub, count, one);
                        self.ir.within(Sub, last, at, inside)
                    }
                    Skip => self.ir.within(Add, at, size, inside),
                    StepBy => self.ir.within(Mul, at, size, inside),
                    _ => at,
                };
                self.item(&source, at)
            }
        }
    }
}
