//! What rustc refuses in a kernel, by the bounds in the macro's expansion.
#![allow(unused)]

use cerium::{Min, Reduce, Reduction, Sum};

#[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Unmarked(f32);

#[cerium::kernel]
#[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Marked(f32);

impl Marked {
    fn new() -> Self {
        Self(0.0)
    }

    fn abs(self) -> f32 {
        self.0
    }
}

impl std::ops::Add for Marked {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        other
    }
}

impl std::iter::Sum for Marked {
    fn sum<I: Iterator>(_: I) -> Self {
        Self(0.0)
    }
}

impl Reduction<Marked> for Sum {
    fn identity() -> Marked {
        Marked(0.0)
    }

    fn combine(earlier: Marked, later: Marked) -> Marked {
        later
    }
}

fn unmarked() {}

#[cerium::task(kernel)]
fn of_unmarked(x: &[Unmarked]) {}

#[cerium::task(kernel)]
fn unbounded<T: cerium::Data>(x: &[T]) {}

#[cerium::task(kernel)]
fn wrong_operator(mut least: Reduce<f32, Min>) {
    least[0] += 1.0;
}

struct Last;

impl Reduction<f32> for Last {
    fn identity() -> f32 {
        0.0
    }

    fn combine(earlier: f32, later: f32) -> f32 {
        later
    }
}

#[cerium::task(kernel)]
fn own_reduction(last: Reduce<f32, Last>) {}

#[cerium::task(kernel)]
fn reduces_a_struct(total: Reduce<Marked, Sum>) {}

#[cerium::kernel]
fn calls() {
    unmarked();
}

#[cerium::kernel]
fn sorts(x: &mut [u32]) {
    x.sort();
}

#[cerium::kernel]
fn steps(x: &[u32]) {
    x.iter().next();
}

#[cerium::kernel]
fn half_used(mut indices: std::ops::Range<u32>) -> bool {
    indices.any(|index| index == 1)
}

#[cerium::kernel]
fn method(x: Marked) -> f32 {
    x.abs()
}

#[cerium::kernel]
fn associated() -> Marked {
    Marked::new()
}

#[cerium::kernel]
fn operator(x: Marked) -> Marked {
    x + x
}

#[cerium::kernel]
fn halves(x: half::f16) -> half::f16 {
    -x
}

#[cerium::kernel]
fn compares(x: Marked) -> bool {
    x == x
}

#[cerium::kernel]
fn adds_up(x: [Marked; 2]) -> Marked {
    x.into_iter().sum()
}

#[cerium::kernel]
fn wide(x: u64) {
    let product = x as u128;
}

#[cerium::kernel]
fn own_mistakes_show_once(x: f32, n: usize) {
    let y: u32 = 1.5;
    let z = (x > 0.0) + n;
    let root: u32 = x.sqrt();
}

#[cerium::kernel]
struct Pointer(f32);

impl std::ops::Deref for Pointer {
    type Target = f32;

    fn deref(&self) -> &f32 {
        &self.0
    }
}

#[cerium::kernel]
struct Pair([f32; 2]);

impl std::ops::Index<usize> for Pair {
    type Output = f32;

    fn index(&self, index: usize) -> &f32 {
        &self.0[index]
    }
}

impl IntoIterator for Pair {
    type Item = f32;
    type IntoIter = std::array::IntoIter<f32, 2>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

fn main() {}
