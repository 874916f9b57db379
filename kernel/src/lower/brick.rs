//! Bricks, which are stacks of tiles.

use super::iterate::Adaptor;
use super::place::Place;
use super::slices::Tile;
use super::types::Kind;
use super::value::Value;
use super::{Flow, Lowering};
use crate::ir::Binary::{Add, And, Div, Lt, Max, Mul, Rem};
use crate::ir::{Input, Operand};

/// A box of a buffer.
#[derive(Clone)]
pub(super) struct Brick {
    /// The first plane.
    pub tile: Tile,
    pub depth: Operand,
    /// From one plane to the next.
    pub stride: Operand,
    /// The number of the first plane in its grid.
    pub front: Operand,
}

impl Brick {
    pub fn value(&self) -> Value {
        Value::record(
            Kind::Brick,
            [self.tile.value(), self.depth.into(), self.stride.into(), self.front.into()],
        )
    }

    pub fn of(value: &Value) -> Option<Self> {
        let (Some(Kind::Brick), &[.., depth, stride, front]) = (value.ty.kind(), &value.leaves[..]) else {
            return None;
        };
        Some(Self { tile: Tile::of(&value.parts()[0])?, depth, stride, front })
    }
}

impl Lowering<'_> {
    /// A brick argument, whole.
    pub(super) fn brick(&mut self, argument: usize) -> Brick {
        let (tile, name) = (self.buffer(argument), self.signature.arguments[argument].name);
        let mut input = |input, what: &str| self.size_input(input, &format!("{name}_{what}"));
        Brick {
            tile,
            depth: input(Input::Side { argument, axis: 2 }, "depth"),
            stride: input(Input::PlaneStride { argument }, "plane_stride"),
            front: input(Input::Origin { argument, axis: 2 }, "z"),
        }
    }

    /// Plane `z`. The caller knows that it is inside where `is_inside` holds.
    fn plane(&mut self, brick: &Brick, z: Operand, is_inside: Operand) -> Flow<Tile> {
        let start = self.advance(Operand::size(0), z, brick.stride);
        let first = self.element(&brick.tile.first.clone().first_of(start), start, is_inside)?;
        Ok(Tile { first, ..brick.tile.clone() })
    }

    /// The part of a brick at a column, row and plane, which is inside where `is_inside` holds.
    pub(super) fn subbrick(
        &mut self,
        brick: &Brick,
        [x, y, z]: [Operand; 3],
        [width, height, depth]: [Operand; 3],
        is_inside: Operand,
    ) -> Flow<Brick> {
        let plane = self.plane(brick, z, is_inside)?;
        let tile = self.subtile(&plane, [x, y], [width, height], Operand::TRUE)?;
        Ok(Brick { tile, depth, stride: brick.stride, front: self.ir.binary(Add, brick.front, z) })
    }

    fn checked_plane(&mut self, brick: &Brick, z: Operand) -> Flow<Tile> {
        let is_inside = self.ir.binary(Lt, z, brick.depth);
        self.check(is_inside, "a plane is outside its brick");
        self.plane(brick, z, is_inside)
    }

    fn checked_row(&mut self, brick: &Brick, y: Operand, z: Operand) -> Flow<Place> {
        let plane = self.checked_plane(brick, z)?;
        let is_inside = self.ir.binary(Lt, y, plane.sides[1]);
        self.check(is_inside, "a row is outside its brick");
        self.row(&plane, y, is_inside)
    }

    /// `brick[[x, y, z]]`.
    pub(super) fn checked_cell(&mut self, brick: &Place, index: &Value) -> Flow<Place> {
        let (Some(brick), &[x, y, z]) = (Brick::of(&self.load(brick)?), &index.leaves[..]) else {
            return Err(self.unexpected("an index"));
        };
        let row = self.checked_row(&brick, y, z)?;
        self.checked_element(&row, x)
    }

    pub(super) fn count_rows(&mut self, brick: &Brick) -> Operand {
        self.ir.binary(Mul, brick.tile.sides[1], brick.depth)
    }

    /// The row with this number among all of a brick's, which is below their count.
    pub(super) fn nth_row(&mut self, brick: &Brick, number: Operand) -> Flow<Place> {
        let height = self.ir.binary(Max, brick.tile.sides[1], Operand::size(1));
        let (y, z) = (self.ir.binary(Rem, number, height), self.ir.binary(Div, number, height));
        let plane = self.plane(brick, z, Operand::TRUE)?;
        self.row(&plane, y, Operand::TRUE)
    }

    pub(super) fn brick_method(&mut self, name: &str, receiver: &Value, arguments: &[Value]) -> Flow {
        let brick = Brick::of(receiver).ok_or_else(|| self.unexpected(name))?;
        let Tile { sides: [width, height], origin: [left, top], .. } = brick.tile;
        match (name.trim_end_matches("_mut"), arguments) {
            ("width", []) => Ok(width.into()),
            ("height", []) => Ok(height.into()),
            ("depth", []) => Ok(brick.depth.into()),
            ("origin", []) => self.array([left, top, brick.front].map(Value::from).into(), None),
            ("as_brick", []) => Ok(receiver.clone()),
            ("rows", []) => Ok(Adaptor::Rows.of([receiver.clone()])),
            ("row", [y, z]) => Ok(self.checked_row(&brick, self.scalar(y)?, self.scalar(z)?)?.reference()),
            ("plane", [z]) => Ok(self.checked_plane(&brick, self.scalar(z)?)?.value()),
            ("brick", [columns, rows, planes]) => {
                let [x, width, has_columns] = self.bounded(columns, width)?;
                let [y, height, has_rows] = self.bounded(rows, height)?;
                let [z, depth, has_planes] = self.bounded(planes, brick.depth)?;
                let has_tiles = self.ir.binary(And, has_columns, has_rows);
                let is_inside = self.ir.binary(And, has_tiles, has_planes);
                self.check(is_inside, "a box is outside its brick");
                Ok(self.subbrick(&brick, [x, y, z], [width, height, depth], is_inside)?.value())
            }
            _ => Err(self.unexpected(name)),
        }
    }
}
