//! Random arguments of any element type.

use std::any::Any;
use std::fmt::Debug;
use std::marker::PhantomData;

use cerium::{Buffer, Call, Data, Mode, Result, Scheduler};
use fastrand::Rng;

use crate::library::{Complex32, Particle, f16};

/// Where values come from. Tame ones are small and exact, so that most checked operations on them succeed.
pub struct Source {
    pub random: Rng,
    pub is_tame: bool,
}

trait Arbitrary: Data + Debug {
    fn draw(source: &mut Source) -> Self;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Arbitrary for $integer {
            fn draw(Source { random, is_tame }: &mut Source) -> Self {
                match if *is_tame { 0 } else { random.u8(..5) } {
                    0 => random.u8(..6) as Self,
                    1 => random.i8(-3..0) as Self,
                    2 => Self::MAX - random.u8(..2) as Self,
                    3 => Self::MIN + random.u8(..2) as Self,
                    _ => (random.i64(..) >> random.u32(..64)) as Self,
                }
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Arbitrary for $float {
            fn draw(Source { random, is_tame }: &mut Source) -> Self {
                let edges = [0.0, 0.5, 2.5, Self::MAX, Self::MIN_POSITIVE / 8.0, Self::INFINITY, Self::NAN];
                let sign = if random.bool() { 1.0 } else { -1.0 };
                match if *is_tame { 0 } else { random.u8(..5) } {
                    0 => Self::from(random.i8(-8..24)) / 4.0,
                    1 => sign * edges[random.usize(..edges.len())],
                    // At the ends of the integer types.
                    2 => sign * (1u128 << (8 * random.u32(1..=8) - random.u32(..2))) as Self,
                    _ => sign * (random.f64() * 2f64.powi(random.i32(-30..70))) as Self,
                }
            }
        }
    )*};
}

floats!(f32, f64);

impl Arbitrary for f16 {
    fn draw(source: &mut Source) -> Self {
        Self::from_f32(f32::draw(source))
    }
}

impl Arbitrary for Complex32 {
    fn draw(source: &mut Source) -> Self {
        Self::new(f32::draw(source), f32::draw(source))
    }
}

impl<T: Arbitrary, const N: usize> Arbitrary for [T; N] {
    fn draw(source: &mut Source) -> Self {
        std::array::from_fn(|_| T::draw(source))
    }
}

impl Arbitrary for Particle {
    fn draw(source: &mut Source) -> Self {
        let (position, tags) = (Arbitrary::draw(source), Arbitrary::draw(source));
        Self { position, charge: i16::draw(source), tags, id: u32::draw(source) }
    }
}

/// The part of a buffer that a task is given. The margin around it shows a stray write.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub width: usize,
    /// `None` for a slice.
    pub height: Option<usize>,
    pub margin: usize,
}

impl Window {
    fn stride(self) -> usize {
        self.width + 2 * self.margin
    }

    pub fn buffer_len(self) -> usize {
        self.stride() * self.height.map_or(1, |height| height + 2 * self.margin)
    }
}

/// An element type, so that one driver serves every signature.
pub trait Element {
    fn values(&self, scheduler: &Scheduler, len: usize, source: &mut Source) -> Box<dyn Values>;
}

pub struct Of<T>(PhantomData<T>);

impl<T> Of<T> {
    pub const TYPE: Self = Self(PhantomData);
}

impl<T: Arbitrary> Element for Of<T> {
    fn values(&self, scheduler: &Scheduler, len: usize, source: &mut Source) -> Box<dyn Values> {
        Box::new(scheduler.buffer((0..len).map(|_| T::draw(source)).collect()))
    }
}

/// A buffer of any element type.
pub trait Values: Any {
    fn pass_first<'a>(&self, call: Call<'a>) -> Result<Call<'a>>;
    fn pass<'a>(&'a self, call: Call<'a>, mode: Mode, window: Window) -> Result<Call<'a>>;
    fn pass_reduced<'a>(&'a self, call: Call<'a>) -> Call<'a>;
    /// The first value that differs from `other`'s, which has the same type.
    fn difference(&self, other: &dyn Values) -> Result<Option<String>>;
}

impl<T: Arbitrary> Values for Buffer<T> {
    fn pass_first<'a>(&self, call: Call<'a>) -> Result<Call<'a>> {
        Ok(call.scalar(self.read()?[0]))
    }

    fn pass<'a>(&'a self, call: Call<'a>, mode: Mode, window: Window) -> Result<Call<'a>> {
        fn with<'a>(call: Call<'a>, mode: Mode, view: impl cerium::BufferArgument<'a>) -> Call<'a> {
            match mode {
                Mode::Read => call.reads(view),
                Mode::Write => call.writes(view),
                _ => call.overwrites(view),
            }
        }
        let inside = |len: usize| window.margin..window.margin + len;
        Ok(match window.height {
            Some(height) => {
                with(call, mode, self.matrix(window.stride())?.tile(inside(window.width), inside(height))?)
            }
            None => with(call, mode, self.slice(inside(window.width))?),
        })
    }

    fn pass_reduced<'a>(&'a self, call: Call<'a>) -> Call<'a> {
        call.reduces(self)
    }

    fn difference(&self, other: &dyn Values) -> Result<Option<String>> {
        let other: &Self = (other as &dyn Any).downcast_ref().expect("both runs have one signature");
        let (ours, theirs) = (self.read()?, other.read()?);
        let bytes = bytemuck::cast_slice::<T, u8>;
        if bytes(&ours) == bytes(&theirs) {
            return Ok(None);
        }
        // `Debug` tells all numbers apart, the two zeros too, and prints every NaN alike.
        let texts = ours.iter().zip(theirs.iter()).map(|(a, b)| (format!("{a:?}"), format!("{b:?}")));
        let first = texts.enumerate().find(|(_, (a, b))| a != b);
        Ok(first.map(|(index, (a, b))| format!("[{index}] is {a} on the CPU and {b} on the device")))
    }
}
