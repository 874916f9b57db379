//! The algorithms that combine many elements into few.

use crate::api::{Call, Max, Min, Number, Reduce, Reduction, Sum, View, task};

/// [`Sum`], [`Min`] or [`Max`], for a type of number.
pub trait Operator<T>: Reduction<T> + sealed::Tasks<T> {}

pub(super) mod sealed {
    use super::*;

    pub trait Tasks<T> {
        /// The macro of `device/scan.cl` that combines two numbers.
        const IN_KERNEL: &'static str;

        fn reduce<'a>(input: View<'a, T>, total: View<'a, T>) -> Call<'a>;
    }
}

/// A kernel updates a reduction by a method, which `Number` lacks.
macro_rules! operator {
    ($operator:ident, $task:ident, $method:ident, $in_kernel:literal) => {
        const _: () = {
            trait Combine {
                fn $method(self, later: Self) -> Self;
            }

            impl<T> Combine for T
            where
                $operator: Reduction<T>,
            {
                #[inline(always)]
                fn $method(self, later: Self) -> Self {
                    $operator::combine(self, later)
                }
            }

            #[task(
                                                        crate = crate::api,
                                                        module = "cerium::algorithms",
                                                        check(total.len() == 1, "the total is one number"),
                                                        over(input),
                                                        kernel
                                                    )]
            fn $task<T: Number>(input: &[T], mut total: Reduce<T, $operator>)
            where
                $operator: Reduction<T>,
            {
                for &value in input {
                    total[0] = total[0].$method(value);
                }
            }

            impl<T: Number> Operator<T> for $operator where Self: Reduction<T> {}

            impl<T: Number> sealed::Tasks<T> for $operator
            where
                Self: Reduction<T>,
            {
                const IN_KERNEL: &'static str = $in_kernel;

                fn reduce<'a>(input: View<'a, T>, total: View<'a, T>) -> Call<'a> {
                    $task(input, total)
                }
            }
        };
    };
}

operator!(Sum, reduce_sum, wrapping_add, "SUM");
operator!(Min, reduce_min, min, "LEAST");
operator!(Max, reduce_max, max, "GREATEST");

/// Combines all of `input` into the one number in `total`, which keeps what it held: start a sum from 0.
pub fn reduce<'a, T: Number, Op: Operator<T>>(
    _: Op,
    input: impl Into<View<'a, T>>,
    total: impl Into<View<'a, T>>,
) -> Call<'a> {
    Op::reduce(input.into(), total.into())
}

/// Adds 1 to `counts[i]` for each value from `first + i × width` up to, but without, `first + (i + 1) × width`.
/// A value that falls in no bin is not counted.
#[task(
    crate = crate::api,
    module = "cerium::algorithms",
    check(width > T::ZERO, "a bin's width must be above 0"),
    over(input),
    kernel
)]
pub fn histogram<T: Number>(input: &[T], first: T, width: T, mut counts: Reduce<u32, Sum>) {
    for &value in input {
        // The distance between two signed integers may fit only an unsigned one.
        let distance = value.cast::<u64>().wrapping_sub(first.cast::<u64>());
        let bin = if 0.5f32.cast::<T>() > T::ZERO {
            ((value - first) / width).cast::<u64>()
        } else if width == T::ONE {
            distance
        } else {
            distance / width.cast::<u64>()
        };
        if value >= first && bin < counts.len() as u64 {
            counts[bin as usize] += 1;
        }
    }
}
