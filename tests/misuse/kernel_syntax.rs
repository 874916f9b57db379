//! What the macros refuse in a kernel.
#![allow(unused)]

use cerium::{Chunk, Max, Reduce, Scheduler, Scratch, Sum, TileMut};

#[cerium::task(kernel)]
fn scratch(room: Scratch<f32>) {}

#[cerium::task(kernel)]
fn host_value(table: &Vec<f32>) {}

#[cerium::task(kernel)]
fn spawns(scheduler: &Scheduler) {}

#[cerium::task(kernel)]
fn fallible() -> Result<(), String> {}

#[cerium::task(kernel(fast))]
fn setting() {}

#[cerium::task(kernel, unsafe(opencl = "both.cl"))]
fn both() {}

#[cerium::task(number = 1)]
fn numbered<T>() {}

cerium::register_task!(kernel, fn elsewhere());
cerium::register_task!(fn generic<T>());

#[cerium::task(over(x), kernel)]
fn windows(x: &[f32]) {
    for pair in x.windows(2) {}
}

#[cerium::task(over(x, y), kernel)]
fn zipped(x: &[f32], y: &mut [f32]) {
    let pairs = y.iter_mut().zip(x);
    for pair in pairs.skip(1) {}
}

#[cerium::task(over(picture), kernel)]
fn in_a_row(mut picture: TileMut<u8>, chunk: Chunk) {
    for (y, row) in chunk.y().zip(picture.rows_mut()) {
        for pixel in row.chunks_exact_mut(3) {}
    }
}

#[cerium::task(kernel)]
fn reads(mut total: Reduce<f32, Sum>) {
    let so_far = total[0];
}

#[cerium::task(kernel)]
fn assigns(mut total: Reduce<f32, Max>) {
    total[0] = 1.0;
}

#[cerium::kernel]
fn prints() {
    println!();
}

#[cerium::kernel]
fn text() {
    let letter = 'a';
}

#[cerium::kernel]
fn unchecked(x: &[f32]) -> f32 {
    unsafe { *x.get_unchecked(0) }
}

#[cerium::kernel]
fn raw(x: f32) {
    let pointer = &raw const x;
}

#[cerium::kernel]
fn waits() {
    async {};
}

#[cerium::kernel]
fn question(x: Option<u32>) -> Option<u32> {
    Some(x? + 1)
}

#[cerium::kernel]
fn recursive(n: u32) -> u32 {
    if n == 0 { 1 } else { recursive(n - 1) }
}

#[cerium::kernel]
fn conditional() {
    #[cfg(any())]
    return;
}

#[cerium::kernel]
fn inner_item() {
    loop {
        const N: u32 = 1;
    }
}

#[cerium::kernel]
fn either(pair: (u32, u32)) {
    if let (0, x) | (x, 0) = pair {}
}

#[cerium::kernel]
fn computed_pattern(x: u32) {
    if let line!() = x {}
}

#[cerium::kernel]
fn apart(mut start: u32) {
    std::ops::RangeFrom { start } = 1..;
}

#[cerium::kernel]
fn two_filters(x: &[u32]) {
    let odd = x.iter().filter(|x| *x % 2 == 1);
    for pair in odd.zip(x.iter().filter(|x| *x % 2 == 0)) {}
}

#[cerium::kernel]
fn resumed() {
    let mut indices = 0..4;
    for index in &mut indices {}
}

#[cerium::kernel]
fn opaque(function: impl Fn()) {}

#[cerium::kernel]
unsafe fn promise() {}

#[cerium::kernel]
enum Colour {}

#[cerium::kernel]
const MARKED: u32 = 1;

#[cerium::kernel(fast_math)]
fn option() {}

#[cerium::kernel]
struct Borrows<'a>(&'a [f32]);

#[cerium::kernel]
#[repr(C, packed)]
struct Packed(u8, u32);

struct Methods;

#[cerium::kernel]
impl Methods {
    fn generic<T>(&self) {}
}

impl Methods {
    #[cerium::kernel]
    fn alone(&self) {}
}

fn main() {}
