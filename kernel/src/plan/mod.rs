//! What a task's Rust kernel takes, and how a call of it is spread over work-items.

mod habits;
mod variant;

use cerium_scheduler::device::Member;
use cerium_scheduler::{Mode, Parameter, ParameterKind, Shapes};

use crate::ir::{Binary, Scalar};
use crate::lower::tree::Describe;
use crate::lower::types::Type;
pub(crate) use habits::Habits;
pub(crate) use variant::{Detail, Extent, Indices, NARROW, Neighbours, Placed, Strategy, Variant};

#[derive(Clone)]
pub(crate) struct Signature {
    pub name: String,
    /// What runs for each index, in turn: the task's body, or those of a fused task's members.
    pub bodies: Vec<Body>,
    pub arguments: Vec<Argument>,
    /// The axes of its range; 0 if it has none.
    pub dimensions: usize,
    pub fast_math: bool,
}

#[derive(Clone)]
pub(crate) struct Body {
    pub describe: Describe,
    /// The index of each argument that it takes, with the form that it takes it in.
    pub arguments: Vec<(usize, ParameterKind)>,
    /// The positions of its `Chunk` parameters, among all its parameters.
    pub chunks: Vec<usize>,
    /// As [`Member::sources`].
    pub sources: u32,
}

#[derive(Clone)]
pub(crate) struct Argument {
    pub name: &'static str,
    pub kind: ParameterKind,
    /// Its type, or that of its elements.
    pub element: fn() -> Type,
    pub size: usize,
    /// The widest scalar of that type, and whether it has no other.
    pub scalar: Scalar,
    pub is_uniform: bool,
    pub operator: Option<Binary>,
    pub split: Option<Split>,
}

/// The forms of `over`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, non_camel_case_types, reason = "each is spelt as in the option")]
pub enum Over {
    elements,
    chunks,
    rows,
    columns,
    tiles,
    planes,
}

#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub form: Over,
    /// The form's sizes, filled up with ones.
    pub sizes: fn(&Shapes<'_>) -> [usize; 2],
    /// Whether they are the same in every call.
    pub is_fixed: bool,
}

impl Split {
    /// The axis of the range along which an argument's columns are divided, and that for its rows.
    pub fn axes(self) -> [Option<usize>; 2] {
        match self.form {
            Over::elements | Over::tiles | Over::planes => [Some(0), Some(1)],
            Over::chunks | Over::columns => [Some(0), None],
            Over::rows => [None, Some(0)],
        }
    }

    /// Whether the size of its parts is the user's.
    pub fn has_sizes(self) -> bool {
        matches!(self.form, Over::chunks | Over::tiles)
    }

    /// The range that it gives an argument with these sides.
    pub fn range(self, sizes: [usize; 2], [width, height, depth]: [usize; 3]) -> Option<[usize; 3]> {
        if sizes.contains(&0) {
            return None;
        }
        Some(match self.form {
            Over::elements | Over::tiles => [width.div_ceil(sizes[0]), height.div_ceil(sizes[1]), depth],
            Over::chunks | Over::columns => [width.div_ceil(sizes[0]), 1, 1],
            Over::rows => [height, 1, 1],
            Over::planes => [width, sizes[0], height / sizes[0]],
        })
    }
}

impl Argument {
    pub fn mode(&self) -> Option<Mode> {
        match self.kind {
            ParameterKind::Slice(mode) | ParameterKind::Tile(mode) | ParameterKind::Brick(mode) => Some(mode),
            ParameterKind::Scalar => None,
            _ => Some(Mode::Write),
        }
    }

    pub fn is_writable(&self) -> bool {
        self.mode().is_some_and(|mode| mode != Mode::Read)
    }

    pub fn has_rows(&self) -> bool {
        matches!(self.kind, ParameterKind::Tile(_) | ParameterKind::Brick(_))
    }

    /// The scalars in one element, if all are of one type.
    pub fn scalars(&self) -> usize {
        self.size / self.scalar.size()
    }

    /// The scalars in the widest vector that divides so many elements.
    pub fn vector(&self, elements: usize) -> usize {
        (1 << (elements * self.size).trailing_zeros()).min(variant::WIDEST_LOAD) / self.scalar.size()
    }
}

impl Signature {
    /// That of a fused task, from its members' `signatures`, if they are alike enough.
    pub fn fused(parameters: &[Parameter], members: &[Member], signatures: &[Self]) -> Option<Self> {
        let Self { dimensions, fast_math, .. } = *signatures.first()?;
        let (mut arguments, mut bodies) = (vec![None; parameters.len()], Vec::new());
        for (member, own) in members.iter().zip(signatures) {
            let has_fixed_splits = own.arguments.iter().filter_map(|it| it.split).all(|split| split.is_fixed);
            if (own.dimensions, own.fast_math) != (dimensions, fast_math) || !has_fixed_splits {
                return None;
            }
            for (argument, &index) in own.arguments.iter().zip(member.arguments()) {
                arguments[index]
                    .get_or_insert_with(|| Argument { kind: parameters[index].kind(), ..argument.clone() });
            }
            bodies.extend(own.bodies.iter().map(|body| Body {
                arguments:
                    body.arguments.iter().map(|&(own, kind)| (member.arguments()[own], kind)).collect(),
                sources: member.sources(),
                ..body.clone()
            }));
        }
        let name = Vec::from_iter(signatures.iter().map(|own| own.name.as_str())).join("_");
        Some(Self {
            name,
            bodies,
            arguments: arguments.into_iter().collect::<Option<_>>()?,
            dimensions,
            fast_math,
        })
    }

    pub fn reductions(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|argument| argument.operator.is_some())
    }

    /// Whether one work-item does everything: there is no range, or a mutable argument is not split.
    pub fn is_serial(&self) -> bool {
        let is_shared = |it: &Argument| it.is_writable() && it.split.is_none() && it.operator.is_none();
        self.dimensions == 0 || self.arguments.iter().any(is_shared)
    }
}
