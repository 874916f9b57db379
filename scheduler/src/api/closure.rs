//! Closures as tasks.

use std::marker::PhantomData;

use parking_lot::Mutex;

use super::buffer::Buffer;
use super::call::{BufferArgument, Call};
use super::tile_view::TileView;
use super::view::View;
use crate::data::access::{Data, Mode};
use crate::error::{BoxError, Result};
use crate::task::Task;
use crate::task::args::{Args, Out};
use crate::task::builder::TaskBuilder;
use crate::task::parameter::Parameter;
use crate::task::tile::{Tile, TileMut};

/// A buffer, a view or a tile, with how a [`closure`] uses it.
#[derive(Debug)]
pub struct Uses<A, M>(A, PhantomData<M>);

mod sealed {
    use super::*;

    #[derive(Debug)]
    pub struct Reads;
    #[derive(Debug)]
    pub struct Writes;
    #[derive(Debug)]
    pub struct Overwrites;

    #[doc(hidden)]
    pub trait One<'a> {
        type Lent<'x>;

        fn parameter(name: String) -> Parameter;
        fn give(self, call: Call<'a>) -> Call<'a>;
        fn lend<'x>(args: &'x Args<'_>, index: usize) -> Self::Lent<'x>;
    }

    #[doc(hidden)]
    pub trait All<'a> {
        type Lent<'x>;

        fn declare(task: TaskBuilder) -> TaskBuilder;
        fn give(self, call: Call<'a>) -> Call<'a>;
        fn lend<'x>(args: &'x Args<'_>) -> Self::Lent<'x>;
    }
}

use sealed::{All, One, Overwrites, Reads, Writes};

/// A tuple of up to eight [`Uses`]. The closure gets a tuple of what a task's parameters would be.
#[diagnostic::on_unimplemented(
    message = "a closure's arguments are a tuple of up to eight of `reads(..)`, `writes(..)` and `overwrites(..)`",
    note = "a tuple of one needs a comma: `(reads(&x),)`"
)]
pub trait Arguments<'a>: All<'a> {}

#[diagnostic::do_not_recommend]
impl<'a, A: All<'a>> Arguments<'a> for A {}

/// Data that a [`closure`] gets as `&[T]` or [`Tile`].
pub fn reads<'a, A: BufferArgument<'a>>(data: A) -> Uses<A, Reads> {
    Uses(data, PhantomData)
}

/// Data that a [`closure`] gets as `&mut [T]` or [`TileMut`].
pub fn writes<'a, A: BufferArgument<'a>>(data: A) -> Uses<A, Writes> {
    Uses(data, PhantomData)
}

/// Data that a [`closure`] gets as [`Out`] or [`TileOut`](crate::TileOut).
pub fn overwrites<'a, A: BufferArgument<'a>>(data: A) -> Uses<A, Overwrites> {
    Uses(data, PhantomData)
}

macro_rules! uses {
    ($data:ty, $form:ident: $($marker:ident, $mode:ident, $give:ident, $lend:ident => $lent:ty;)*) => {$(
        impl<'a, T: Data> One<'a> for Uses<$data, $marker> {
            type Lent<'x> = $lent;

            fn parameter(name: String) -> Parameter {
                Parameter::$form::<T>(name, Mode::$mode)
            }

            fn give(self, call: Call<'a>) -> Call<'a> {
                call.$give(self.0)
            }

            fn lend<'x>(args: &'x Args<'_>, index: usize) -> $lent {
                args.$lend::<T>(index).into()
            }
        }
    )*};
    (slices $($data:ty),*) => {$(
        uses! { $data, slice:
            Reads, Read, reads, slice => &'x [T];
            Writes, Write, writes, slice_mut => &'x mut [T];
            Overwrites, Overwrite, overwrites, slice_mut => Out<'x, T>;
        }
    )*};
}

uses!(slices &'a Buffer<T>, View<'a, T>);
uses! { TileView<'a, T>, tile:
    Reads, Read, reads, tile => Tile<'x, T>;
    Writes, Write, writes, tile_mut => TileMut<'x, T>;
    Overwrites, Overwrite, overwrites, tile_mut => TileMut<'x, T>;
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit, reason = "the empty tuple")]
        impl<'a, $($name: One<'a>),*> All<'a> for ($($name,)*) {
            type Lent<'x> = ($($name::Lent<'x>,)*);

            fn declare(task: TaskBuilder) -> TaskBuilder {
                task$(.parameter($name::parameter(format!("argument {}", $index + 1))))*
            }

            fn give(self, call: Call<'a>) -> Call<'a> {
                $(let call = self.$index.give(call);)*
                call
            }

            fn lend<'x>(args: &'x Args<'_>) -> Self::Lent<'x> {
                ($($name::lend(args, $index),)*)
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// A call of a closure, on a CPU or I/O worker. `arguments` is a tuple of [`reads`], [`writes`] and [`overwrites`].
///
/// It costs a few allocations, which a task declared with the macro does not.
///
/// ```
/// # let scheduler = cerium::start()?;
/// use cerium::{closure, overwrites, reads};
///
/// let (x, squares) = (scheduler.buffer(vec![1, 2, 3]), scheduler.zeros::<i32>(3)?);
/// scheduler.spawn(closure("square", (reads(&x), overwrites(&squares)), |(x, mut squares)| {
///     squares.iter_mut().zip(x).for_each(|(square, x)| *square = x * x);
///     Ok(())
/// }))?;
/// assert_eq!(*squares.read()?, [1, 4, 9]);
/// # Ok::<(), cerium::Error>(())
/// ```
pub fn closure<'a, A: Arguments<'a>, R: Send + 'static>(
    name: &str,
    arguments: A,
    body: impl for<'x> FnOnce(A::Lent<'x>) -> Result<R, BoxError> + Send + 'static,
) -> Call<'a, R> {
    // A plain function, so that the body's type does not mention the arguments' lifetime.
    let run: fn(_, &Args<'_>) -> _ = call_with::<A, R, _>;
    once(A::declare(Task::builder(name)), |call| arguments.give(call), move |args| run(body, args))
}

pub(crate) fn call_with<'a, A: Arguments<'a>, R, F>(body: F, args: &Args<'_>) -> Result<R, BoxError>
where
    F: for<'x> FnOnce(A::Lent<'x>) -> Result<R, BoxError>,
{
    body(A::lend(args))
}

pub(crate) fn declare<'a, A: Arguments<'a>>(name: &str) -> TaskBuilder {
    A::declare(Task::builder(name))
}

pub(crate) fn give<'a>(arguments: impl Arguments<'a>, call: Call<'a>) -> Call<'a> {
    arguments.give(call)
}

/// A call of a task whose body is used up by running.
pub(crate) fn once<'a, R: Send + 'static>(
    task: TaskBuilder,
    give: impl FnOnce(Call<'a>) -> Call<'a>,
    body: impl FnOnce(&Args<'_>) -> Result<R, BoxError> + Send + 'static,
) -> Call<'a, R> {
    let body = Mutex::new(Some(body));
    let task = task.once().cpu(move |args| {
        let body = body.lock().take();
        body.ok_or("a closure can run only once")?(args)
    });
    give(task.assemble(false).call()).returning()
}
