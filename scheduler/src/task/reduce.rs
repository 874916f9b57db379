//! The operations that combine private copies.

use std::any::TypeId;
use std::marker::PhantomData;
use std::ops::{Add, Deref, DerefMut};

use super::Task;
use super::parameter::Parameter;
use crate::data::access::{Data, Mode};

/// An associative operation with an identity. It need not be commutative: copies keep their order.
pub trait Reduction<T>: 'static {
    /// What a private copy starts from.
    fn identity() -> T;

    /// Joins two partial results.
    fn combine(earlier: T, later: T) -> T;
}

/// Adds numbers, complex numbers, or arrays element by element. Integers wrap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum;

/// Keeps the least.
#[derive(Clone, Copy, Debug, Default)]
pub struct Min;

/// Keeps the greatest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Max;

macro_rules! reductions {
    ($add:ident, $least:ident, $greatest:ident: $($number:ty),*) => {$(
        reductions!(@one Sum, $number, <$number>::default(), <$number>::$add);
        reductions!(@one Min, $number, <$number>::$greatest, <$number>::min);
        reductions!(@one Max, $number, <$number>::$least, <$number>::max);
    )*};
    (@one $operation:ty, $number:ty, $identity:expr, $combine:expr) => {
        impl Reduction<$number> for $operation {
            fn identity() -> $number {
                $identity
            }

            fn combine(earlier: $number, later: $number) -> $number {
                $combine(earlier, later)
            }
        }
    };
}

reductions!(wrapping_add, MIN, MAX: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
reductions!(add, NEG_INFINITY, INFINITY: f32, f64);

impl<T: Copy, const N: usize> Reduction<[T; N]> for Sum
where
    Self: Reduction<T>,
{
    fn identity() -> [T; N] {
        [<Self as Reduction<T>>::identity(); N]
    }

    fn combine(earlier: [T; N], later: [T; N]) -> [T; N] {
        std::array::from_fn(|at| Self::combine(earlier[at], later[at]))
    }
}

#[cfg(feature = "complex")]
impl<T> Reduction<num_complex::Complex<T>> for Sum
where
    Self: Reduction<T>,
{
    fn identity() -> num_complex::Complex<T> {
        num_complex::Complex { re: Self::identity(), im: Self::identity() }
    }

    fn combine(earlier: num_complex::Complex<T>, later: num_complex::Complex<T>) -> num_complex::Complex<T> {
        num_complex::Complex {
            re: Self::combine(earlier.re, later.re),
            im: Self::combine(earlier.im, later.im),
        }
    }
}

/// A task's private copy of a buffer, filled with the identity of `Op`, which combines it in afterwards.
///
/// ```
/// # let scheduler = cerium::start()?;
/// use cerium::{Max, Reduce};
///
/// #[cerium::task]
/// fn largest(x: &[i32], mut most: Reduce<i32, Max>) {
///     most[0] = x.iter().copied().fold(most[0], i32::max);
/// }
///
/// let (x, most) = (scheduler.buffer(vec![3, 9, 4, 1]), scheduler.zeros(1)?);
/// scheduler.spawn_all(x.chunks(2)?.map(|part| largest(part, &most)))?; // these run side by side
/// assert_eq!(*most.read()?, [9]);
/// # Ok::<(), cerium::Error>(())
/// ```
#[derive(Debug)]
pub struct Reduce<'a, T, Op>(&'a mut [T], PhantomData<fn(Op)>);

impl<'a, T, Op> From<&'a mut [T]> for Reduce<'a, T, Op> {
    fn from(values: &'a mut [T]) -> Self {
        Self(values, PhantomData)
    }
}

impl<T, Op> Deref for Reduce<'_, T, Op> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0
    }
}

impl<T, Op> DerefMut for Reduce<'_, T, Op> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0
    }
}

/// The tasks that fill and combine a reduction's private copies, with kernels.
#[derive(Clone, Debug)]
pub(crate) struct ReductionTasks {
    pub fill: Task,
    pub combine: Task,
}

/// A [`Reduction`] without its types. The bytes that it is given are aligned for them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Combiner {
    pub id: TypeId,
    pub is_identity_zero: fn() -> bool,
    pub fill: fn(&mut [u8]),
    pub combine: fn(&mut [u8], &[u8]),
    /// Makes the task `(copy: TileOut<T>)`.
    pub fill_task: fn() -> Task,
    /// Makes the task `(earlier: TileMut<T>, later: Tile<T>)`.
    pub combine_task: fn() -> Task,
}

fn combine<T: Data, Op: Reduction<T>>(earlier: &mut [T], later: &[T]) {
    earlier.iter_mut().zip(later).for_each(|(earlier, later)| *earlier = Op::combine(*earlier, *later));
}

impl Combiner {
    pub fn of<T: Data, Op: Reduction<T>>() -> Self {
        Self {
            id: TypeId::of::<(T, Op)>(),
            is_identity_zero: || bytemuck::bytes_of(&Op::identity()).iter().all(|&byte| byte == 0),
            fill: |bytes| bytemuck::cast_slice_mut(bytes).fill(Op::identity()),
            combine: |earlier, later| {
                combine::<T, Op>(bytemuck::cast_slice_mut(earlier), bytemuck::cast_slice(later))
            },
            fill_task: || {
                let task = Task::builder("identity").parameter(Parameter::tile::<T>("copy", Mode::Overwrite));
                let task = task.cpu(|args| {
                    args.tile_mut(0).rows_mut().for_each(|row| row.fill(Op::identity()));
                    Ok(())
                });
                task.assemble(false)
            },
            combine_task: || {
                let task = Task::builder("combine").parameter(Parameter::tile::<T>("earlier", Mode::Write));
                let task = task.parameter(Parameter::tile::<T>("later", Mode::Read)).cpu(|args| {
                    for (earlier, later) in args.tile_mut(0).rows_mut().zip(args.tile(1).rows()) {
                        combine::<T, Op>(earlier, later);
                    }
                    Ok(())
                });
                task.assemble(false)
            },
        }
    }
}
