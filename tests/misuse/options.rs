#[cerium::task(parallel)]
fn unknown_option() {}

#[cerium::task(opencl = "kernel.cl")]
fn kernel_without_a_promise(x: &mut [f32]) {}

#[cerium::task(same_len(x, z))]
fn unknown_argument(x: &[f32], y: &[f32]) {}

#[cerium::task(over(x))]
fn output_that_is_not_split(x: &[f32], y: &mut [f32]) {}

#[cerium::task(over(n))]
fn split_scalar(n: u32) {}

#[cerium::task(over(diagonals(x)))]
fn unknown_split(x: &[f32]) {}

#[cerium::task(over(x))]
fn split_with_a_value(x: &[f32]) -> f32 {
    0.0
}

#[cerium::task(needs(f64))]
fn unknown_need(x: &[f64]) {}

fn main() {}
