//! Closures as tasks.

use std::any::Any;
use std::marker::PhantomData;

use parking_lot::Mutex;

use super::brick_view::BrickView;
use super::buffer::Buffer;
use super::call::Call;
use super::handle::Handle;
use super::tile_view::TileView;
use super::value::Value;
use super::view::View;
use crate::data::access::{Data, Mode};
use crate::error::{BoxError, Result};
use crate::task::Task;
use crate::task::args::{Args, Many, Out};
use crate::task::brick::{Brick, BrickMut};
use crate::task::builder::TaskBuilder;
use crate::task::parameter::Parameter;
use crate::task::tile::{Tile, TileMut};

/// A buffer, a view, a tile, a brick, a value or a `Vec` of them, with how a [`closure`] uses it.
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
    #[derive(Debug)]
    pub struct Commutes;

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

use sealed::{All, Commutes, One, Overwrites, Reads, Writes};

/// A tuple of up to eight [`Uses`]. The closure gets a tuple of what a task's parameters would be.
#[diagnostic::on_unimplemented(
    message = "a closure's arguments are a tuple of up to eight of `reads(..)`, `writes(..)` and `overwrites(..)`",
    note = "a tuple of one needs a comma: `(reads(&x),)`"
)]
pub trait Arguments<'a>: All<'a> {}

#[diagnostic::do_not_recommend]
impl<'a, A: All<'a>> Arguments<'a> for A {}

/// Data that a [`closure`] gets as `&[T]`, [`Tile`] or [`Brick`], or as `&V` if it is a [`Value`] or a [`Handle`].
/// A `Vec` of views, tiles, bricks, values or handles gives a `Vec` of those.
pub fn reads<A>(data: A) -> Uses<A, Reads> {
    Uses(data, PhantomData)
}

/// Data that a [`closure`] gets as `&mut [T]`, [`TileMut`], [`BrickMut`] or `&mut V`.
pub fn writes<A>(data: A) -> Uses<A, Writes> {
    Uses(data, PhantomData)
}

/// Data that a [`closure`] gets as [`Out`], [`TileOut`](crate::TileOut) or [`BrickOut`](crate::BrickOut).
pub fn overwrites<A>(data: A) -> Uses<A, Overwrites> {
    Uses(data, PhantomData)
}

/// Data that a [`closure`] gets as [`writes`] gives it, in whichever order the tasks become ready.
/// See [`Commute`](crate::Commute).
pub fn commutes<A>(data: A) -> Uses<A, Commutes> {
    Uses(data, PhantomData)
}

/// Each line has a marker, how the parameter is made from its name, how a call takes the data, and how the body gets it.
macro_rules! uses {
    (@data $bound:tt $data:ty => { $($marker:ident: $parameter:expr, $give:expr, $lend:expr => $lent:ty;)* }) => {$(
        uses!(@one $bound $data, $marker, $parameter, $give, $lend, $lent);
    )*};
    (@one [$($bound:tt)*] $data:ty, $marker:ident, $parameter:expr, $give:expr, $lend:expr, $lent:ty) => {
        impl<'a, T: $($bound)*> One<'a> for Uses<$data, $marker> {
            type Lent<'x> = $lent;

            fn parameter(name: String) -> Parameter {
                let parameter: fn(String) -> Parameter = $parameter;
                parameter(name)
            }

            fn give(self, call: Call<'a>) -> Call<'a> {
                $give(call, self.0)
            }

            fn lend<'x>(args: &'x Args<'_>, index: usize) -> $lent {
                let lend: fn(&'x Args<'_>, usize) -> $lent = $lend;
                lend(args, index)
            }
        }
    };
    ($bound:tt $($data:ty),* => $lines:tt) => {$(
        uses!(@data $bound $data => $lines);
    )*};
}

uses!([Data] &'a Buffer<T>, View<'a, T> => {
    Reads: |name| Parameter::slice::<T>(name, Mode::Read), Call::reads, |args, at| args.slice(at) => &'x [T];
    Writes: |name| Parameter::slice::<T>(name, Mode::Write), Call::writes, |args, at| args.slice_mut(at) => &'x mut [T];
    Commutes: |name| Parameter::slice::<T>(name, Mode::Write).commuting(), Call::writes, |args, at| args.slice_mut(at) => &'x mut [T];
    Overwrites: |name| Parameter::slice::<T>(name, Mode::Overwrite), Call::overwrites, |args, at| args.slice_mut(at).into() => Out<'x, T>;
});
uses!([Data] TileView<'a, T> => {
    Reads: |name| Parameter::tile::<T>(name, Mode::Read), Call::reads, |args, at| args.tile(at) => Tile<'x, T>;
    Writes: |name| Parameter::tile::<T>(name, Mode::Write), Call::writes, |args, at| args.tile_mut(at) => TileMut<'x, T>;
    Commutes: |name| Parameter::tile::<T>(name, Mode::Write).commuting(), Call::writes, |args, at| args.tile_mut(at) => TileMut<'x, T>;
    Overwrites: |name| Parameter::tile::<T>(name, Mode::Overwrite), Call::overwrites, |args, at| args.tile_mut(at) => TileMut<'x, T>;
});
uses!([Data] Vec<&'a Buffer<T>>, Vec<View<'a, T>> => {
    Reads: |name| Parameter::slice::<T>(name, Mode::Read).many(), Call::many, |args, at| args.slices(at) => Many<&'x [T]>;
    Writes: |name| Parameter::slice::<T>(name, Mode::Write).many(), Call::many, |args, at| args.slices_mut(at) => Many<&'x mut [T]>;
    Overwrites: |name| Parameter::slice::<T>(name, Mode::Overwrite).many(), Call::many, |args, at| args.slices_mut(at) => Many<&'x mut [T]>;
});
uses!([Data] Vec<TileView<'a, T>> => {
    Reads: |name| Parameter::tile::<T>(name, Mode::Read).many(), Call::many, |args, at| args.tiles(at) => Many<Tile<'x, T>>;
    Writes: |name| Parameter::tile::<T>(name, Mode::Write).many(), Call::many, |args, at| args.tiles_mut(at) => Many<TileMut<'x, T>>;
    Overwrites: |name| Parameter::tile::<T>(name, Mode::Overwrite).many(), Call::many, |args, at| args.tiles_mut(at) => Many<TileMut<'x, T>>;
});
uses!([Data] BrickView<'a, T> => {
    Reads: |name| Parameter::brick::<T>(name, Mode::Read), Call::reads, |args, at| args.brick(at) => Brick<'x, T>;
    Writes: |name| Parameter::brick::<T>(name, Mode::Write), Call::writes, |args, at| args.brick_mut(at) => BrickMut<'x, T>;
    Commutes: |name| Parameter::brick::<T>(name, Mode::Write).commuting(), Call::writes, |args, at| args.brick_mut(at) => BrickMut<'x, T>;
    Overwrites: |name| Parameter::brick::<T>(name, Mode::Overwrite), Call::overwrites, |args, at| args.brick_mut(at) => BrickMut<'x, T>;
});
uses!([Data] Vec<BrickView<'a, T>> => {
    Reads: |name| Parameter::brick::<T>(name, Mode::Read).many(), Call::many_bricks, |args, at| args.bricks(at) => Many<Brick<'x, T>>;
    Writes: |name| Parameter::brick::<T>(name, Mode::Write).many(), Call::many_bricks, |args, at| args.bricks_mut(at) => Many<BrickMut<'x, T>>;
    Overwrites: |name| Parameter::brick::<T>(name, Mode::Overwrite).many(), Call::many_bricks, |args, at| args.bricks_mut(at) => Many<BrickMut<'x, T>>;
});
uses!([Any + Send + Sync] &'a Value<T>, &'a Handle<T> => {
    Reads: Parameter::value::<T>, Call::borrows::<T>, |args, at| args.value(at) => &'x T;
});
uses!([Any + Send + Sync] &'a Value<T> => {
    Writes: Parameter::value_mut::<T>, Call::writes, |args, at| args.value_mut(at) => &'x mut T;
    Commutes: |name| Parameter::value_mut::<T>(name).commuting(), Call::writes, |args, at| args.value_mut(at) => &'x mut T;
});
uses!([Any + Send + Sync] Vec<&'a Value<T>>, Vec<&'a Handle<T>> => {
    Reads: |name| Parameter::value::<T>(name).many(), Call::many_values::<T, _>, |args, at| args.values(at) => Many<&'x T>;
});
uses!([Any + Send + Sync] Vec<&'a Value<T>> => {
    Writes: |name| Parameter::value_mut::<T>(name).many(), Call::many_values::<T, _>, |args, at| args.values_mut(at) => Many<&'x mut T>;
});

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
