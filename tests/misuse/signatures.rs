#[cerium::task]
fn borrows<'a>(x: &'a [u8]) {}

#[cerium::task]
async fn asynchronous() {}

#[cerium::task]
fn mutable_value(count: &mut u32) {}

#[cerium::task]
fn owned_data(x: Vec<f32>) {}

#[cerium::task]
fn flag(on: bool) {}

#[cerium::task]
fn pattern([a, b]: [u32; 2]) {}

#[cerium::task]
struct NotAFunction;

#[cerium::task]
fn conditional(#[cfg(any())] a: u32, b: u32) {}

#[cerium::task]
#[target_feature(enable = "avx2")]
fn wide() {}

fn main() {}
