//! The methods of slices, arrays, tiles, ranges and chunks.

use super::iterate::Adaptor;
use super::place::Place;
use super::types::Kind;
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{Add, And, Eq, Le, Lt, Max, Min, Mul, Ne, Sub};
use crate::ir::{Operand, Scalar, Span};

/// A rectangle of a buffer.
#[derive(Clone)]
pub(super) struct Tile {
    pub first: Place,
    /// The width and the height.
    pub sides: [Operand; 2],
    pub stride: Operand,
    pub origin: [Operand; 2],
}

impl Tile {
    pub fn value(&self) -> Value {
        let numbers = [self.sides[0], self.sides[1], self.stride, self.origin[0], self.origin[1]];
        Value {
            ty: self.first.ty.clone().tile(),
            leaves: [&self.first.reference().leaves[..], &numbers].concat(),
        }
    }

    pub fn of(value: &Value) -> Option<Self> {
        let &[.., width, height, stride, x, y] = &value.leaves[..] else { return None };
        Some(Self { first: value.parts()[0].pointee()?, sides: [width, height], stride, origin: [x, y] })
    }
}

impl Lowering<'_> {
    /// `end - start`, or 0 if that is negative, as a `u64`.
    pub(super) fn distance(&mut self, start: Operand, end: Operand) -> Operand {
        let is_ordered = self.ir.binary(Le, start, end);
        let end = if is_ordered == Operand::TRUE { end } else { self.ir.binary(Max, start, end) };
        let span = Span::new(0, self.ir.bounds(end).high - self.ir.bounds(start).low);
        let [start, end] = [start, end].map(|side| self.ir.cast(Scalar::U64, side));
        self.ir.within(Sub, end, start, span)
    }

    /// The start and the length of a range within `len`, and whether it is within that.
    pub(super) fn bounded(&mut self, range: &Value, len: Operand) -> Flow<[Operand; 3]> {
        let Some(&Kind::Range { is_inclusive }) = range.ty.kind() else {
            return Err(self.unexpected("an index"));
        };
        let (start, mut end) =
            (range.side("start").unwrap_or(Operand::size(0)), range.side("end").unwrap_or(len));
        let ends_inside = self.ir.binary(if is_inclusive { Lt } else { Le }, end, len);
        if is_inclusive {
            end = self.ir.binary(Add, end, Operand::size(1));
        }
        let is_ordered = self.ir.binary(Le, start, end);
        let mut count = self.distance(start, end);
        if count.as_integer().is_none() {
            // This changes no length that is valid, and keeps the others as small as an index.
            let most = self.ir.bounds(len).high;
            count = self.ir.binary(Min, count, count.like(most));
        }
        Ok([start, count, self.ir.binary(And, is_ordered, ends_inside)])
    }

    pub(super) fn checked_range(&mut self, sequence: &Place, range: &Value) -> Flow<Place> {
        let [start, len, is_inside] = self.bounded(range, sequence.len)?;
        self.check(is_inside, "range out of bounds");
        Ok(self.element(sequence, start, is_inside)?.first_of(len))
    }

    pub(super) fn slice_method(&mut self, name: &str, receiver: &Value, arguments: &[Value]) -> Flow {
        let slice = receiver.pointee().ok_or_else(|| self.unexpected(name))?;
        let (zero, one) = (Operand::size(0), Operand::size(1));
        match (name.trim_end_matches("_mut"), arguments) {
            ("len", []) => Ok(slice.len.into()),
            ("is_empty", []) => Ok(self.ir.binary(Eq, slice.len, zero).into()),
            ("iter", []) => self.iterator(receiver.clone()),
            ("as_slice" | "as_mut_slice", []) => {
                Ok(self.element(&slice, zero, Operand::TRUE)?.first_of(slice.len).reference())
            }
            ("first", []) => self.get(&slice, &zero.into()),
            ("last", []) => {
                let last = self.ir.binary(Sub, slice.len, one);
                self.get(&slice, &last.into())
            }
            ("get", [index]) => self.get(&slice, index),
            (name @ ("windows" | "chunks" | "chunks_exact"), [size]) => {
                let size = self.nonzero(size, "the size of a chunk or a window must not be zero")?;
                let adaptor = match name {
                    "windows" => Adaptor::Windows,
                    "chunks" => Adaptor::Chunks,
                    _ => Adaptor::ChunksExact,
                };
                Ok(adaptor.of([receiver.clone(), size.into()]))
            }
            ("split_at", [middle]) => {
                let low = self.checked_range(&slice, &Value::range(None, Some(middle.clone()), false))?;
                let high = self.checked_range(&slice, &Value::range(Some(middle.clone()), None, false))?;
                Ok(Value::tuple([low.reference(), high.reference()]))
            }
            ("swap", [a, b]) => {
                let (a, b) = (
                    self.checked_element(&slice, self.scalar(a)?)?,
                    self.checked_element(&slice, self.scalar(b)?)?,
                );
                let (old_a, old_b) = (self.load(&a)?, self.load(&b)?);
                self.store(&a, old_b).and_then(|()| self.store(&b, old_a)).map(|()| Value::unit())
            }
            ("fill", [value]) => self.set_each(&slice, &mut |_, _| Ok(value.clone())),
            ("copy_from_slice", [source]) => {
                let source = self.plain(source.clone())?.pointee().ok_or_else(|| self.unexpected(name))?;
                let is_alike = self.ir.binary(Eq, source.len, slice.len);
                self.check(is_alike, "copy_from_slice: the slices have different lengths");
                self.set_each(&slice, &mut |this, at| {
                    this.element(&source, at, is_alike).and_then(|it| this.load(&it))
                })
            }
            ("contains", [wanted]) => {
                let elements = self.iterator(receiver.clone())?;
                self.exists(&elements, &mut |this, element| this.compare("eq", element, wanted.clone()))
                    .map(Value::from)
            }
            _ => Err(self.unexpected(name)),
        }
    }

    /// A size that is checked not to be 0, and is 1 if it was.
    pub(super) fn nonzero(&mut self, size: &Value, message: &str) -> Flow<Operand> {
        let size = self.scalar(size)?;
        let is_not_zero = self.ir.binary(Ne, size, size.like(0));
        self.check(is_not_zero, message);
        Ok(self.ir.binary(Max, size, size.like(1)))
    }

    fn get(&mut self, slice: &Place, index: &Value) -> Flow {
        if let Some(at) = index.as_scalar() {
            let is_inside = self.ir.binary(Lt, at, slice.len);
            return Ok(self.element(slice, at, is_inside)?.reference().when(is_inside));
        }
        let [start, len, is_inside] = self.bounded(index, slice.len)?;
        Ok(self.element(slice, start, is_inside)?.first_of(len).reference().when(is_inside))
    }

    fn set_each(&mut self, slice: &Place, value: &mut dyn FnMut(&mut Self, Operand) -> Flow) -> Flow {
        self.repeat(slice.len, &mut |this, at| {
            let (value, element) = (value(this, at)?, this.element(slice, at, Operand::TRUE)?);
            this.store(&element, value)
        })?;
        Ok(Value::unit())
    }

    /// Row `y`. The caller knows that it is inside where `is_inside` holds.
    pub(super) fn row(&mut self, tile: &Tile, y: Operand, is_inside: Operand) -> Flow<Place> {
        let start = self.advance(Operand::size(0), y, tile.stride);
        Ok(self.element(&tile.first.clone().first_of(start), start, is_inside)?.first_of(tile.sides[0]))
    }

    /// The part of a tile at a column and row, which is inside where `is_inside` holds.
    pub(super) fn subtile(
        &mut self,
        tile: &Tile,
        at: [Operand; 2],
        sides: [Operand; 2],
        is_inside: Operand,
    ) -> Flow<Tile> {
        let row = self.row(tile, at[1], is_inside)?;
        let origin = [0, 1].map(|axis| self.ir.binary(Add, tile.origin[axis], at[axis]));
        Ok(Tile { first: self.element(&row, at[0], Operand::TRUE)?, sides, stride: tile.stride, origin })
    }

    pub(super) fn flattened(&mut self, tile: Tile) -> Place {
        let len = self.ir.binary(Mul, tile.sides[0], tile.sides[1]);
        tile.first.first_of(len)
    }

    pub(super) fn tile_method(&mut self, name: &str, receiver: &Value, arguments: &[Value]) -> Flow {
        let tile = Tile::of(receiver).ok_or_else(|| self.unexpected(name))?;
        match (name.trim_end_matches("_mut"), arguments) {
            ("width", []) => Ok(tile.sides[0].into()),
            ("height", []) => Ok(tile.sides[1].into()),
            ("origin", []) => self.array(tile.origin.map(Value::from).into(), None),
            ("as_tile", []) => Ok(receiver.clone()),
            ("rows", []) => Ok(Adaptor::Rows.of([receiver.clone()])),
            ("row", [y]) => {
                let y = self.scalar(y)?;
                let is_inside = self.ir.binary(Lt, y, tile.sides[1]);
                self.check(is_inside, "a row is outside its tile");
                Ok(self.row(&tile, y, is_inside)?.reference())
            }
            ("tile", [columns, rows]) => {
                let [x, width, has_columns] = self.bounded(columns, tile.sides[0])?;
                let [y, height, has_rows] = self.bounded(rows, tile.sides[1])?;
                let is_inside = self.ir.binary(And, has_columns, has_rows);
                self.check(is_inside, "a rectangle is outside its tile");
                Ok(self.subtile(&tile, [x, y], [width, height], is_inside)?.value())
            }
            _ => Err(self.unexpected(name)),
        }
    }

    pub(super) fn chunk_method(&mut self, name: &str, chunk: &[Operand]) -> Flow {
        match ["x", "y", "z"].iter().position(|axis| *axis == name) {
            Some(axis) => Ok(Value::range(Some(chunk[axis].into()), Some(chunk[3 + axis].into()), false)),
            None => self.array(chunk[6..].iter().map(|&side| side.into()).collect(), None),
        }
    }

    /// `contains` with a value, or `is_empty` without.
    pub(super) fn range_method(&mut self, range: &Value, mut arguments: Vec<Value>) -> Flow<Operand> {
        let before_end = if range.ty.kind() == Some(&Kind::Range { is_inclusive: true }) { Le } else { Lt };
        let (start, end) = (range.side("start"), range.side("end"));
        let value = arguments
            .pop()
            .map(|value| self.plain(value).and_then(|value| self.scalar(&value)))
            .transpose()?;
        let probe = value.or(start).ok_or_else(|| self.unexpected("is_empty"))?;
        let is_below = end.map_or(Operand::TRUE, |end| self.ir.binary(before_end, probe, end));
        let is_above = start.map_or(Operand::TRUE, |start| self.ir.binary(Le, start, probe));
        Ok(if value.is_some() { self.ir.binary(And, is_above, is_below) } else { self.ir.not(is_below) })
    }
}
