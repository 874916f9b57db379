//! Chooses how a line is shared among work-items, within the limits of a device.

use super::array::Orientation;

/// The largest transform done in registers. Lengths with a larger prime factor take Bluestein's method.
pub(super) const MAX_RADIX: usize = 32;
/// The bytes that a work-group holds if it has a choice: two such groups fill a compute unit's registers.
const GROUP_BYTES: usize = 64 << 10;
/// The least that a GPU moves to or from its memory, in bytes.
const SECTOR: usize = 32;

/// What a work-group may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct GroupBudget {
    pub work_items: usize,
    pub local_bytes: usize,
    /// The size of a complex value.
    pub value_bytes: usize,
}

impl GroupBudget {
    /// The complex values in a sector.
    pub fn sector(&self) -> usize {
        SECTOR / self.value_bytes
    }

    /// The complex values that a work-group holds if it has a choice.
    pub fn values(&self) -> usize {
        GROUP_BYTES / self.value_bytes
    }
}

/// What a pass asks of its work-groups.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub direction: Orientation,
    pub length: usize,
    /// How many neighbouring lines must be handled together to use whole sectors of memory.
    pub lanes: usize,
    /// Whether values k and n − k must meet, as in a real transform.
    pub folds: bool,
    /// More than 1 if the line is a whole picture of so many rows, which is transformed both ways.
    pub rows: usize,
}

/// The shape of a work-group. `stockham.cl` explains the terms.
#[derive(Clone, Debug)]
pub(super) struct Geometry {
    pub length: usize,
    pub radices: Vec<usize>,
    pub threads: usize,
    pub lanes: usize,
    pub interleaved: bool,
    /// Real and imaginary parts are exchanged one after the other, in half the local memory.
    pub split: bool,
    pub turns: usize,
    pub folds: bool,
    pub rows: usize,
    pub value_bytes: usize,
}

impl Geometry {
    /// The best shape that meets `demand`, if there is one.
    pub fn choose(demand: Demand, budget: GroupBudget) -> Option<Self> {
        let Demand { direction, length, lanes, folds, rows } = demand;
        if length * lanes > 2 * budget.values() {
            return None;
        }
        let (radices, threads) = best_stages(demand, budget)?;
        let interleaved = lanes > 1 || direction == Orientation::Columns;
        // With more rows interleaved, 32 neighbouring work-items would hold under a sector of each.
        let most_lanes =
            if interleaved && direction == Orientation::Rows && threads >= 4 { 8 } else { usize::MAX };
        let mut widest = lanes;
        while 2 * widest * threads <= budget.work_items.min(128) && widest < most_lanes {
            widest *= 2;
        }
        let widths = std::iter::successors(Some(widest), |&width| (width > lanes).then_some(width / 2));
        widths
            .flat_map(|lanes| [(lanes, false, 1), (lanes, true, 1)])
            .chain((lanes > 1).then_some((lanes, true, 2)))
            .map(|(lanes, split, turns)| {
                let radices = radices.clone();
                Self {
                    length,
                    radices,
                    threads,
                    lanes,
                    interleaved,
                    split,
                    turns,
                    folds,
                    rows,
                    value_bytes: budget.value_bytes,
                }
            })
            .find(|geometry| geometry.local_bytes() <= budget.local_bytes)
    }

    /// Shapes for the fewest passes whose lengths multiply to `length`.
    pub fn choose_passes(direction: Orientation, length: usize, budget: GroupBudget) -> Vec<Self> {
        let lanes = 1 << budget.work_items.min(2 * budget.sector()).ilog2();
        let primes = prime_factors(length);
        let attempt = |count: usize| {
            let mut factors = vec![1; count];
            for prime in primes.iter().rev() {
                *factors.iter_mut().min()? *= prime;
            }
            let choose =
                |length| Self::choose(Demand { direction, length, lanes, folds: false, rows: 1 }, budget);
            factors
                .into_iter()
                .map(|length| choose(length).filter(|_| length * lanes <= budget.values()))
                .collect()
        };
        (1..).find_map(attempt).expect("one work-item can transform any prime up to MAX_RADIX")
    }

    pub fn work_items(&self) -> usize {
        self.threads * self.lanes
    }

    /// The values that each work-item holds.
    pub fn values(&self) -> usize {
        values(self.length, &self.radices, self.threads)
    }

    /// The unused cells after each block that a stage of `radix`, joining transforms of length `span`, writes.
    pub fn padding(&self, radix: usize, span: usize) -> usize {
        let run = span * if self.interleaved { self.lanes / self.turns } else { 1 };
        let banks = 128 / self.cell_bytes();
        if run < banks && radix.is_multiple_of(2) { span } else { 0 }
    }

    fn cell_bytes(&self) -> usize {
        if self.split { self.value_bytes / 2 } else { self.value_bytes }
    }

    /// The cells of local memory that one line needs for its exchanges, in either order of the radices.
    pub fn cells(&self) -> usize {
        let mut cells = if self.rows > 1 { self.length / self.rows * (self.rows | 1) } else { 0 };
        for radices in [self.radices.clone(), self.radices.iter().rev().copied().collect()] {
            let mut span = 1;
            for &radix in &radices[..radices.len() - 1] {
                cells = cells.max(self.length + self.length / (span * radix) * self.padding(radix, span));
                span *= radix;
            }
        }
        cells
    }

    pub fn local_bytes(&self) -> usize {
        let exchanges = self.cells() * self.lanes / self.turns * self.cell_bytes();
        let fold = if self.folds { (self.length / 2 + 1) * self.lanes * self.value_bytes } else { 0 };
        exchanges.max(fold)
    }
}

/// In ascending order, with repeats.
pub(super) fn prime_factors(mut n: usize) -> Vec<usize> {
    let mut factors = Vec::new();
    let mut divisor = 2;
    while divisor * divisor <= n {
        if n.is_multiple_of(divisor) {
            factors.push(divisor);
            n /= divisor;
        } else {
            divisor += 1;
        }
    }
    factors.extend((n > 1).then_some(n));
    factors
}

fn values(length: usize, radices: &[usize], threads: usize) -> usize {
    radices.iter().map(|radix| (length / radix).div_ceil(threads) * radix).max().unwrap_or(1)
}

/// The radices and the number of work-items that transform a line most cheaply.
fn best_stages(demand: Demand, budget: GroupBudget) -> Option<(Vec<usize>, usize)> {
    let (Demand { direction, length, lanes, rows, .. }, max_threads) =
        (demand, budget.work_items / demand.lanes);
    // Values of 128 bytes in all leave room for enough work-items.
    let ideal = 128 / budget.value_bytes;
    if length == 1 && max_threads > 0 {
        return Some((vec![1], 1));
    }
    let mut best = None;
    let mut lowest = f64::INFINITY;
    let (down, across) = (factorisations(rows, MAX_RADIX), factorisations(length / rows, MAX_RADIX));
    for radices in down.iter().flat_map(|down| across.iter().map(|across| [&down[..], across].concat())) {
        for threads in
            radices.iter().flat_map(|radix| (1..=4).map(move |each| (length / radix).div_ceil(each)))
        {
            let held = values(length, &radices, threads);
            if threads > max_threads || held > MAX_RADIX {
                continue;
            }
            // A stage costs an exchange and its arithmetic, and half as much for a work-item that idles through it.
            // Like radices need fewer twiddles, and registers beyond the ideal leave room for fewer work-items.
            let stage = |&radix: &usize| {
                let occupied = (values(length, &[radix], threads) * threads) as f64 / length as f64;
                (1.0 + occupied) * (6.0 + (radix as f64).log2() + radix as f64 / 100.0)
            };
            let handicap = match direction {
                // They would write parts of sectors.
                Orientation::Rows if threads < budget.sector() => 2.0,
                // Compilers give a filter's two transforms so many registers that one such group fills a compute unit.
                Orientation::Columns if threads * lanes > 256 => 1.25,
                _ => 1.0,
            };
            let cost = radices.iter().map(stage).sum::<f64>()
                * (1.0 + held.abs_diff(ideal) as f64 / ideal as f64 * 0.16)
                * handicap;
            if cost < lowest {
                (lowest, best) = (cost, Some((radices.clone(), threads)));
            }
        }
    }
    best
}

/// Every way to write `n` as a descending product of numbers up to `largest`.
fn factorisations(n: usize, largest: usize) -> Vec<Vec<usize>> {
    if n == 1 {
        return vec![Vec::new()];
    }
    let starting_with =
        |first| factorisations(n / first, first).into_iter().map(move |rest| [vec![first], rest].concat());
    (2..=largest).rev().filter(|&first| n.is_multiple_of(first)).flat_map(starting_with).collect()
}
