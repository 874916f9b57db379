//! The registered tasks. Their checks are what keeps the kernels in bounds.

use super::key::Extreme;
use super::window::Window;
use super::{cpu, device};
use crate::api::{Result, Scheduler, Tile, TileOut, task};

/// The kernels count rows and columns in 32 bits, with room to add a radius.
const LONGEST_SIDE: usize = 1 << 30;

macro_rules! box_task {
    ($name:ident, $describe:ident, $extreme:expr) => {
        /// Fills `output` with the windows centred from pixel (`left`, `top`) of `input` on.
        #[task(
            crate = crate::api,
            check((1..=4).contains(&channels), "a pixel has 1 to 4 channels"),
            check(zero_edge <= 1, "zero_edge is 0 or 1"),
            check(input.width() % channels == 0 && output.width() % channels == 0, "a row must hold whole pixels"),
            check(input.width().max(input.height()) <= LONGEST_SIDE, "a side may have at most 2^30 values"),
            check(
                left.saturating_add(output.width() / channels) <= input.width() / channels
                    && top.saturating_add(output.height()) <= input.height(),
                "the output, placed at (left, top), must lie within the input"
            ),
            work = 12.0 * (input.len() + output.len()) as f64,
            unsafe(opencl = $describe)
        )]
        #[allow(clippy::too_many_arguments)]
        pub(super) fn $name(
            radius_x: usize,
            radius_y: usize,
            channels: usize,
            zero_edge: u32,
            left: usize,
            top: usize,
            input: Tile<f32>,
            output: TileOut<f32>,
            scheduler: &Scheduler,
        ) -> Result<()> {
            let sizes = [[input.width(), input.height()], [output.width(), output.height()]];
            let window = Window::new($extreme, [radius_x, radius_y], channels, zero_edge == 1, [left, top], sizes);
            cpu::filter(scheduler, window, input, output)
        }

        fn $describe(launcher: &mut crate::api::opencl::Launcher) -> Result<()> {
            describe(launcher, $extreme)
        }
    };
}

box_task!(box_min, describe_min, Extreme::Min);
box_task!(box_max, describe_max, Extreme::Max);

fn describe(launcher: &mut crate::api::opencl::Launcher, extreme: Extreme) -> Result<()> {
    let shapes = launcher.shapes();
    let [radius_x, radius_y, channels, left, top] =
        [0, 1, 2, 4, 5].map(|index| shapes.scalar::<usize>(index));
    let (zero_edge, pictures) = (shapes.scalar::<u32>(3) == 1, [6, 7]);
    let sizes = pictures.map(|index| [shapes.shape(index).width(), shapes.shape(index).height()]);
    let window = Window::new(extreme, [radius_x, radius_y], channels, zero_edge, [left, top], sizes);
    device::describe(launcher, &window, pictures)
}
