//! The eight tasks. `peers/kernels_build.py` compiles this file too, so it uses nothing but `cerium`.

use cerium::{Chunk, Out, Reduce, Sum, Tile, TileOut};

#[cerium::task(same_len(a, b, c), over(a, b, c), kernel)]
pub fn triad(scale: f32, b: &[f32], c: &[f32], mut a: Out<f32>) {
    for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
        *a = b + scale * c;
    }
}

/// Relaxes one row's worth of `next`, which starts at column `left`, from the three rows around it.
#[cerium::kernel]
#[inline]
pub fn relax(grid: &Tile<f32>, left: usize, y: usize, next: &mut [f32]) {
    let (above, row, below) = (grid.row(y), grid.row(y + 1), grid.row(y + 2));
    for (i, next) in next.iter_mut().enumerate() {
        let x = left + i;
        *next = 0.25 * (above[x + 1] + below[x + 1] + row[x] + row[x + 2]);
    }
}

/// `grid` has a border of one cell, which `next` lacks.
#[cerium::task(over(next), kernel)]
pub fn jacobi(grid: Tile<f32>, mut next: TileOut<f32>, chunk: Chunk) {
    for (y, row) in chunk.y().zip(next.rows_mut()) {
        relax(&grid, chunk.x().start, y, row);
    }
}

#[cerium::task(over(y), kernel)]
pub fn csr(starts: &[u32], columns: &[u32], values: &[f64], x: &[f64], mut y: Out<f64>, chunk: Chunk) {
    for (row, y) in chunk.x().zip(y.iter_mut()) {
        let entries = starts[row] as usize..starts[row + 1] as usize;
        *y = entries.map(|k| values[k] * x[columns[k] as usize]).sum();
    }
}

/// The acceleration of `body`. A body is its position and then its mass.
#[cerium::kernel]
#[inline]
pub fn attraction(body: [f32; 4], bodies: &[[f32; 4]]) -> [f32; 4] {
    let mut sum = [0.0; 4];
    for other in bodies {
        let (dx, dy, dz) = (other[0] - body[0], other[1] - body[1], other[2] - body[2]);
        let squared = dx * dx + dy * dy + dz * dz + 0.01;
        let pull = other[3] / (squared * squared.sqrt());
        sum[0] += pull * dx;
        sum[1] += pull * dy;
        sum[2] += pull * dz;
    }
    sum
}

#[cerium::task(same_len(bodies, accelerations), over(accelerations), grain = 16, kernel)]
pub fn nbody(bodies: &[[f32; 4]], mut accelerations: Out<[f32; 4]>, chunk: Chunk) {
    for (i, acceleration) in chunk.x().zip(accelerations.iter_mut()) {
        *acceleration = attraction(bodies[i], bodies);
    }
}

#[cerium::kernel]
#[inline]
pub fn escape_time(x: usize, y: usize, step: f32) -> u32 {
    let (real, imaginary) = (x as f32 * step - 2.0, y as f32 * step - 1.5);
    let (mut a, mut b, mut count) = (0.0, 0.0, 0);
    while count < 256 && a * a + b * b <= 4.0 {
        (a, b) = (a * a - b * b + real, 2.0 * a * b + imaginary);
        count += 1;
    }
    count
}

#[cerium::task(over(counts), kernel)]
pub fn mandelbrot(step: f32, mut counts: TileOut<u32>, chunk: Chunk) {
    for (y, row) in chunk.y().zip(counts.rows_mut()) {
        for (x, count) in chunk.x().zip(row) {
            *count = escape_time(x, y, step);
        }
    }
}

/// Like [`relax`], for the strength of the edges.
#[cerium::kernel]
#[inline]
pub fn find_edges(picture: &Tile<u8>, left: usize, y: usize, edges: &mut [u8]) {
    let (above, row, below) = (picture.row(y), picture.row(y + 1), picture.row(y + 2));
    for (i, edge) in edges.iter_mut().enumerate() {
        let x = left + i;
        let across = weigh(above[x + 2], row[x + 2], below[x + 2]) - weigh(above[x], row[x], below[x]);
        let down = weigh(below[x], below[x + 1], below[x + 2]) - weigh(above[x], above[x + 1], above[x + 2]);
        *edge = ((across * across + down * down) as f32).sqrt() as u8;
    }
}

#[cerium::kernel]
#[inline]
fn weigh(first: u8, middle: u8, last: u8) -> i32 {
    i32::from(first) + 2 * i32::from(middle) + i32::from(last)
}

/// `picture` has a border of one pixel, which `edges` lacks.
#[cerium::task(over(edges), kernel)]
pub fn sobel(picture: Tile<u8>, mut edges: TileOut<u8>, chunk: Chunk) {
    for (y, row) in chunk.y().zip(edges.rows_mut()) {
        find_edges(&picture, chunk.x().start, y, row);
    }
}

#[cerium::task(over(values), kernel)]
pub fn histogram(values: &[u8], mut counts: Reduce<u32, Sum>) {
    for &value in values {
        counts[usize::from(value)] += 1;
    }
}

/// The normal distribution function, by formula 26.2.17 of Abramowitz and Stegun.
#[cerium::kernel]
#[inline]
fn normal(d: f32) -> f32 {
    let k = 1.0 / (1.0 + 0.2316419 * d.abs());
    let series = k * (0.3193815 + k * (-0.3565638 + k * (1.781478 + k * (-1.821256 + k * 1.330274))));
    let tail = 0.3989423 * (-0.5 * d * d).exp() * series;
    if d > 0.0 { 1.0 - tail } else { tail }
}

#[cerium::kernel]
#[inline]
pub fn call_price(spot: f32, strike: f32, years: f32) -> f32 {
    let (rate, volatility) = (0.02, 0.3);
    let spread = volatility * years.sqrt();
    let d = ((spot / strike).ln() + (rate + 0.5 * volatility * volatility) * years) / spread;
    spot * normal(d) - strike * (-rate * years).exp() * normal(d - spread)
}

#[cerium::task(same_len(spots, strikes, years, prices), over(spots, strikes, years, prices), kernel)]
pub fn black_scholes(spots: &[f32], strikes: &[f32], years: &[f32], mut prices: Out<f32>) {
    for (i, price) in prices.iter_mut().enumerate() {
        *price = call_price(spots[i], strikes[i], years[i]);
    }
}
