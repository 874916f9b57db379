//! Random bricks, and the cells that they stand for.

use cerium::{BrickView, Buffer, Data};

/// A box, and a periodic halo around it.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub sides: [usize; 3],
    pub origin: [usize; 3],
    pub size: [usize; 3],
    pub reach: [usize; 3],
}

impl Choice {
    /// Many span the grid along an axis, since those are tracked and moved in other ways.
    pub fn random(random: &mut fastrand::Rng, sides: [usize; 3], most_reach: usize) -> Self {
        let size = sides.map(|side| if random.u8(..3) == 0 { side } else { random.usize(1..=side) });
        let origin = [0, 1, 2].map(|axis| random.usize(..=sides[axis] - size[axis]));
        let reach = [(); 3].map(|()| if random.bool() { 0 } else { random.usize(..=most_reach) });
        Self { sides, origin, size, reach }
    }

    pub fn of<T: Data>(self, buffer: &Buffer<T>) -> BrickView<'_, T> {
        let [x, y, z] = [0, 1, 2].map(|axis| self.origin[axis]..self.origin[axis] + self.size[axis]);
        let brick = buffer.grid(self.sides[0], self.sides[1]).unwrap().brick(x, y, z).unwrap();
        match self.reach {
            [0, 0, 0] => brick,
            [x, y, z] => brick.periodic_halo(x, y, z).unwrap(),
        }
    }

    /// The index of each of its cells in the buffer, row by row.
    pub fn cells(self) -> Vec<usize> {
        let along = |axis: usize| {
            let (start, reach) = (self.origin[axis] as isize, self.reach[axis] as isize);
            let unwrapped = start - reach..start + self.size[axis] as isize + reach;
            unwrapped.map(move |at| at.rem_euclid(self.sides[axis] as isize) as usize)
        };
        let mut cells = Vec::new();
        for z in along(2) {
            for y in along(1) {
                cells.extend(along(0).map(|x| x + self.sides[0] * (y + self.sides[1] * z)));
            }
        }
        cells
    }
}

/// Folds all of `from` into each cell of `to`, so that a wrong cell or a wrong order shows.
pub fn stir<'a>(from: impl IntoIterator<Item = &'a u32>, to: impl IntoIterator<Item = &'a mut u32>) {
    let mut state = from.into_iter().fold(1u32, |state, cell| state.wrapping_mul(31) ^ cell);
    for cell in to {
        state = state.wrapping_mul(747_796_405).wrapping_add(1);
        *cell = cell.wrapping_mul(3) ^ state;
    }
}

/// Stirs random bricks of two grids into each other through `spawn`, and checks the outcome against a serial run.
pub fn stir_at_random(
    scheduler: &cerium::Scheduler,
    seed: u64,
    steps: usize,
    mut spawn: impl FnMut(BrickView<'_, u32>, BrickView<'_, u32>, &mut fastrand::Rng),
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let sides = [(); 3].map(|()| random.usize(1..8));
    let len = sides.iter().product();
    let mut expected = [(0..len as u32).collect(), vec![0; len]];
    let buffers = [scheduler.buffer(expected[0].clone()), scheduler.zeros(len).unwrap()];
    for _ in 0..steps {
        let (from, to) = (Choice::random(&mut random, sides, 4), Choice::random(&mut random, sides, 0));
        let source = random.usize(..2);
        spawn(from.of(&buffers[source]), to.of(&buffers[1 - source]), &mut random);

        let read = Vec::from_iter(from.cells().into_iter().map(|at| expected[source][at]));
        let mut written = Vec::from_iter(to.cells().into_iter().map(|at| expected[1 - source][at]));
        stir(&read, &mut written);
        to.cells().into_iter().zip(written).for_each(|(at, cell)| expected[1 - source][at] = cell);
    }
    assert_eq!(buffers.map(|buffer| buffer.to_vec().unwrap()), expected, "seed {seed}, sides {sides:?}");
}
