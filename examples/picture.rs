//! Finds the edges in a picture: a blur, Sobel's operator, and histogram equalisation. Each step is written once, in
//! safe Rust, and runs on the CPU or on a GPU.
//!
//! `picture [--opencl] [IN]` writes `equalised.png`. With `--opencl` every step runs on the best OpenCL device.

use cerium::opencl::Devices;
use cerium::{BoxError, Chunk, On, Out, Reduce, Scheduler, Sum, Tile, TileOut};
use image::{GrayImage, Luma};

const BLUR: [[i32; 3]; 3] = [[1, 2, 1], [2, 4, 2], [1, 2, 1]];
const ACROSS: [[i32; 3]; 3] = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]];
const DOWN: [[i32; 3]; 3] = [[-1, -2, -1], [0, 0, 0], [1, 2, 1]];

/// The weighted sum of a pixel and its eight neighbours. The picture's border repeats outwards.
#[cerium::kernel]
fn convolve(picture: &Tile<u8>, x: usize, y: usize, weights: &[[i32; 3]; 3]) -> i32 {
    let mut sum = 0;
    for (j, weights) in weights.iter().enumerate() {
        let row = picture.row((y + j).clamp(1, picture.height()) - 1);
        for (i, weight) in weights.iter().enumerate() {
            sum += weight * i32::from(row[(x + i).clamp(1, row.len()) - 1]);
        }
    }
    sum
}

#[cerium::task(over(blurred), kernel)]
fn blur(picture: Tile<u8>, mut blurred: TileOut<u8>, chunk: Chunk) {
    for (y, row) in chunk.y().zip(blurred.rows_mut()) {
        for (x, pixel) in chunk.x().zip(row) {
            *pixel = ((convolve(&picture, x, y, &BLUR) + 8) / 16) as u8;
        }
    }
}

#[cerium::task(over(edges), kernel)]
fn sobel(picture: Tile<u8>, mut edges: TileOut<u8>, chunk: Chunk) {
    for (y, row) in chunk.y().zip(edges.rows_mut()) {
        for (x, edge) in chunk.x().zip(row) {
            let (across, down) = (convolve(&picture, x, y, &ACROSS), convolve(&picture, x, y, &DOWN));
            *edge = ((across.abs() + down.abs()) / 4).min(255) as u8;
        }
    }
}

#[cerium::task(over(pixels), kernel)]
fn histogram(pixels: &[u8], mut counts: Reduce<u32, Sum>) {
    for &pixel in pixels {
        counts[usize::from(pixel)] += 1;
    }
}

/// Gives each level the share of pixels that are darker. With no `over`, this is one work-item: slow for a GPU, but
/// the counts need not leave it.
#[cerium::task(same_len(counts, levels), kernel)]
fn rank_levels(counts: &[u32], mut levels: Out<u8>) {
    let total: u64 = counts.iter().map(|&count| u64::from(count)).sum();
    let mut darker = 0;
    for (level, &count) in levels.iter_mut().zip(counts) {
        *level = (darker * 255 / total) as u8;
        darker += u64::from(count);
    }
}

#[cerium::task(over(pixels), kernel)]
fn look_up(levels: &[u8], pixels: &mut [u8]) {
    for pixel in pixels {
        *pixel = levels[usize::from(*pixel)];
    }
}

fn equalised_edges(scheduler: &Scheduler, picture: &GrayImage, on: On) -> cerium::Result<Vec<u8>> {
    let width = picture.width() as usize;
    let picture = scheduler.buffer(picture.to_vec());
    let (blurred, edges) = (scheduler.zeros(picture.len())?, scheduler.zeros(picture.len())?);
    let (counts, levels) = (scheduler.zeros(256)?, scheduler.zeros(256)?);
    let steps = [
        blur(picture.matrix(width)?, blurred.matrix(width)?),
        sobel(blurred.matrix(width)?, edges.matrix(width)?),
        histogram(&edges, &counts),
        rank_levels(&counts, &levels),
        look_up(&levels, &edges),
    ];
    scheduler.spawn_all(steps.map(|step| step.on(on)))?;
    edges.into_vec()
}

/// Faint rings, closer together towards the outside.
fn rings() -> GrayImage {
    GrayImage::from_fn(640, 480, |x, y| {
        let radius = (x as f32 - 320.0).hypot(y as f32 - 240.0);
        Luma([(128.0 + 40.0 * (radius * radius / 900.0).sin()) as u8])
    })
}

fn main() -> Result<(), BoxError> {
    let (flags, files): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word == "--opencl");
    let (devices, on) = if flags.is_empty() { (Devices::Gpus, On::Any) } else { (Devices::Best, On::Device) };
    let scheduler = cerium::builder().opencl(devices).start()?;
    let picture = match files.first() {
        Some(file) => image::open(file).map_err(|error| format!("{file}: {error}"))?.into_luma8(),
        None => rings(),
    };

    let edges = equalised_edges(&scheduler, &picture, on)?;
    assert!(edges == equalised_edges(&scheduler, &picture, On::Cpu)?, "every worker gives the same pixels");
    let mean = edges.iter().map(|&edge| f64::from(edge)).sum::<f64>() / edges.len() as f64;
    assert!(!files.is_empty() || (100.0..128.0).contains(&mean), "equalised levels are spread evenly");
    image::save_buffer("equalised.png", &edges, picture.width(), picture.height(), image::ColorType::L8)?;
    println!("wrote equalised.png, whose mean level is {mean:.0}");
    Ok(())
}
