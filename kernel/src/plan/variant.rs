//! What a program is specialised for. Calls that agree on all of it share the program.

use cerium_scheduler::{ParameterKind, Shapes};
use smallvec::SmallVec;

use super::{Argument, Habits, Over, Signature};
use crate::launch::Limits;

/// Sizes up to this are computed in 32 bits, with room to add a few of them.
pub(crate) const NARROW: usize = 1 << 29;
/// Bytes in the widest load of a GPU.
pub(super) const WIDEST_LOAD: usize = 16;
/// Indices for each work-item. On an H200, an axpy of 2²⁶ takes 235 µs with one and 187 µs with four.
const NEIGHBOURS: usize = 4;
/// The most statements that a work-item runs for all its indices, so that it keeps to its registers.
const MOST_STATEMENTS: usize = 2400;
/// The most bytes of one argument that a work-item holds in registers.
const MOST_STAGED: usize = 64;
/// The most scalars of a reduction that each work-item keeps for itself.
const MOST_IN_REGISTERS: usize = 16;
/// The longest side of a part that becomes a constant. Longer loops gain nothing by it.
const LONGEST_FIXED: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    /// Whether all sizes and indices are at most [`NARROW`].
    pub is_narrow: bool,
    pub has_empty: bool,
    pub neighbours: Neighbours,
    pub details: SmallVec<[Detail; 8]>,
    /// A length that each argument is known to reach.
    pub least_lens: SmallVec<[u32; 8]>,
}

/// What is known of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Detail {
    Nothing,
    /// A `usize` from 0 to [`NARROW`].
    Small,
    /// The width and the height of one index's part.
    Split([Extent; 2]),
    Reduced(Strategy),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    /// The last part is no smaller if the size `divides` the side.
    Fixed {
        size: u16,
        divides: bool,
    },
    Given,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Strategy {
    /// Each work-item has its own total of so many elements, and a fixed tree combines them.
    Registers(u8),
    /// Each work-group has its own copy in local memory.
    Local,
    /// All work-items update the target atomically.
    Global,
    /// There is one work-item.
    Alone,
}

/// Which indices one work-item takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Neighbours {
    One,
    /// Consecutive ones, whose elements it loads and stores as vectors.
    Vector(usize),
    /// Ones that are as far apart as there are work-items, so that neighbouring work-items load neighbours.
    Interleaved(usize),
    /// Ones below each other, which share the rows that a stencil reads.
    Rows(usize),
}

impl Neighbours {
    pub fn count(self) -> usize {
        match self {
            Self::One => 1,
            Self::Vector(count) | Self::Interleaved(count) | Self::Rows(count) => count,
        }
    }

    pub fn axis(self) -> usize {
        usize::from(matches!(self, Self::Rows(_)))
    }
}

/// One argument of one call. All count elements.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placed {
    pub sides: [usize; 3],
    pub origin: [usize; 3],
    pub offset: usize,
    pub stride: usize,
    pub plane_stride: usize,
    /// The sizes of its split.
    pub sizes: [usize; 2],
}

impl Placed {
    pub fn len(&self) -> usize {
        self.sides.iter().product()
    }
}

impl Variant {
    /// The variant that assumes least, for learning what the body needs and does.
    pub fn general(signature: &Signature) -> Self {
        let detail = |argument: &Argument| match argument.split {
            Some(split) if split.has_sizes() => Detail::Split([Extent::Given; 2]),
            Some(_) => Detail::Split([Extent::Fixed { size: 1, divides: true }; 2]),
            None if argument.operator.is_some() => Detail::Reduced(Strategy::Global),
            None => Detail::Nothing,
        };
        let details = signature.arguments.iter().map(detail).collect();
        let least_lens = signature.arguments.iter().map(|_| 0).collect();
        Self { is_narrow: false, has_empty: true, neighbours: Neighbours::One, details, least_lens }
    }

    pub fn of(
        signature: &Signature,
        habits: &Habits,
        shapes: &Shapes<'_>,
        placed: &[Placed],
        range: [usize; 3],
        limits: &Limits,
    ) -> Self {
        let mut variant = Self {
            is_narrow: range.iter().all(|&side| side <= NARROW),
            has_empty: false,
            neighbours: neighbours(signature, habits, placed),
            details: SmallVec::new(),
            least_lens: SmallVec::new(),
        };
        let reductions = signature.arguments.iter().filter(|it| it.operator.is_some()).count();
        for (index, (argument, placed)) in signature.arguments.iter().zip(placed).enumerate() {
            if argument.mode().is_some() {
                let last_plane = placed.sides[2].saturating_sub(1) * placed.plane_stride;
                let reach = last_plane + placed.sides[1].saturating_sub(1) * placed.stride + placed.sides[0];
                let sizes = [reach, placed.sides[1], placed.sides[2]].into_iter().chain(placed.origin);
                variant.is_narrow &= sizes.max() <= Some(NARROW);
                // An index counts scalars, which in a struct can be as small as bytes.
                variant.is_narrow &= reach
                    * if argument.is_uniform { argument.scalars() } else { argument.size }
                    <= u32::MAX as usize;
                variant.has_empty |= placed.len() == 0;
            }
            let wanted = habits.wanted_lens[index];
            variant.least_lens.push(if placed.len() >= wanted as usize { wanted } else { 0 });
            variant.details.push(match (argument.split, argument.operator) {
                (Some(split), _) => Detail::Split([0, 1].map(|side| {
                    let size = if split.has_sizes() { placed.sizes[side] } else { 1 };
                    match split.has_sizes() && !split.is_fixed || size > LONGEST_FIXED {
                        true => Extent::Given,
                        false => Extent::Fixed {
                            size: size as u16,
                            divides: placed.sides[side].is_multiple_of(size),
                        },
                    }
                })),
                (_, Some(_)) if signature.is_serial() => Detail::Reduced(Strategy::Alone),
                (_, Some(_)) => Detail::Reduced(strategy(
                    argument,
                    placed.len(),
                    limits.local_memory / reductions,
                    limits,
                )),
                _ if is_small(shapes, index) => Detail::Small,
                _ => Detail::Nothing,
            });
        }
        variant
    }

    pub fn strategies(&self) -> impl Iterator<Item = Strategy> {
        self.details
            .iter()
            .filter_map(|detail| if let Detail::Reduced(it) = detail { Some(*it) } else { None })
    }

    /// Whether a limited number of work-items go over the range, each taking many steps.
    pub fn is_persistent(&self) -> bool {
        self.strategies().any(|strategy| strategy != Strategy::Global)
    }
}

fn is_small(shapes: &Shapes<'_>, index: usize) -> bool {
    let parameter = &shapes.parameters()[index];
    parameter.kind() == ParameterKind::Scalar
        && parameter.element().id == std::any::TypeId::of::<usize>()
        && shapes.scalar::<usize>(index) <= NARROW
}

fn strategy(argument: &Argument, len: usize, local_memory: usize, limits: &Limits) -> Strategy {
    let (bytes, scalar) = (len * argument.size, argument.scalar.size());
    if len * argument.scalars() <= MOST_IN_REGISTERS && bytes <= local_memory {
        Strategy::Registers(len as u8)
    } else if scalar < 4 || scalar == 8 && !limits.atomics64 {
        Strategy::Alone
    } else if bytes <= local_memory {
        Strategy::Local
    } else {
        Strategy::Global
    }
}

fn neighbours(signature: &Signature, habits: &Habits, placed: &[Placed]) -> Neighbours {
    let split = || signature.arguments.iter().zip(placed).filter(|(argument, _)| argument.split.is_some());
    let is_fine = |argument: &Argument| {
        argument.split.is_some_and(|it| matches!(it.form, Over::elements | Over::planes))
    };
    let (Some(weight), Some(smallest)) = (habits.weight, split().map(|(argument, _)| argument.size).min())
    else {
        return Neighbours::One;
    };
    if signature.is_serial()
        || weight * NEIGHBOURS > MOST_STATEMENTS
        || !split().all(|(argument, _)| is_fine(argument))
    {
        return Neighbours::One;
    }
    if signature.dimensions > 1 {
        return Neighbours::Rows(NEIGHBOURS);
    }
    let filling = (WIDEST_LOAD / smallest).max(1);
    let count =
        if smallest.is_power_of_two() && filling * weight <= MOST_STATEMENTS { filling } else { NEIGHBOURS };
    let is_loadable = |(argument, placed): (&Argument, &Placed)| {
        let vector = argument.vector(count);
        argument.is_uniform
            && vector > 1
            && count * argument.size <= MOST_STAGED
            && (placed.offset * argument.scalars()).is_multiple_of(vector)
    };
    // Consecutive indices would spread a gather's neighbouring loads, unless its elements are small anyway.
    match split().all(is_loadable) && !habits.is_sparse && (!habits.gathers || smallest < 4) {
        true => Neighbours::Vector(count),
        false => Neighbours::Interleaved(NEIGHBOURS),
    }
}
