#[cerium::task]
fn borrows<'a>(x: &'a [u8]) {}

#[cerium::task]
async fn asynchronous() {}

#[cerium::task(over(x))]
fn owned_in_chunks(name: String, x: &[f32]) {}

#[cerium::task]
fn list_of_scalars(x: cerium::Many<f32>) {}

#[cerium::task(kernel)]
fn list_in_kernel(x: cerium::Many<&[f32]>) {}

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
