//! Divides a host's cores and GPUs among the ranks on it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use cerium::Builder;
use cerium::device::{Class, DeviceInfo};
use cerium::opencl::{self, Devices};

/// As many as a scheduler can have.
const MOST_GPUS: usize = 64;

/// What one rank may use, as numbers that are equal between ranks for the same thing.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Resources {
    cores: u64,
    /// In the order of the survey, and then zeros.
    gpus: [u64; MOST_GPUS],
}

impl Resources {
    /// A rank with no neighbours need not load OpenCL yet.
    pub fn find(has_neighbours: bool) -> Self {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let cores = fingerprint(status.lines().find(|line| line.starts_with("Cpus_allowed:")));
        let mut resources = Self { cores, gpus: [0; MOST_GPUS] };
        for (slot, gpu) in resources.gpus.iter_mut().zip(if has_neighbours { gpus() } else { Vec::new() }) {
            // GPUs that cannot be told apart count as shared, which wastes memory instead of running out of it.
            *slot = fingerprint(gpu.hardware_id.ok_or((gpu.name, gpu.id.index())));
        }
        resources
    }
}

/// Never 0.
fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value).max(1)
}

fn gpus() -> Vec<DeviceInfo> {
    opencl::survey().devices().iter().filter(|device| device.class != Class::Cpu).cloned().collect()
}

/// The ranks on this host.
pub(crate) struct Neighbours {
    /// This rank's place among them.
    pub index: usize,
    pub ranks: Vec<Resources>,
}

impl Neighbours {
    /// Settings that leave the neighbours their share.
    pub fn builder(&self) -> Builder {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let builder = cerium::builder().threads(self.threads(cores));
        let Some((gpu, sharers)) = self.gpu() else { return builder };
        let gpu = &gpus()[gpu];
        builder.opencl(Devices::Index(gpu.id.index())).device_memory(gpu.default_budget() / sharers)
    }

    fn threads(&self, cores: usize) -> usize {
        let ours = self.ranks[self.index].cores;
        let sharers = |ranks: &[Resources]| ranks.iter().filter(|rank| rank.cores == ours).count();
        let (all, before) = (sharers(&self.ranks), sharers(&self.ranks[..self.index]));
        (cores / all + usize::from(before < cores % all)).max(1)
    }

    /// Which of its GPUs this rank takes, and how many ranks take that one. Each in turn takes the least used.
    fn gpu(&self) -> Option<(usize, usize)> {
        let mut taken = Vec::<Option<(usize, u64)>>::new();
        let takers =
            |taken: &[Option<(usize, u64)>], gpu| taken.iter().flatten().filter(|it| it.1 == gpu).count();
        for rank in &self.ranks {
            let seen = rank.gpus.into_iter().take_while(|&gpu| gpu != 0).enumerate();
            taken.push(seen.min_by_key(|&(_, gpu)| takers(&taken, gpu)));
        }
        taken[self.index].map(|(place, gpu)| (place, takers(&taken, gpu)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn each<R>(ranks: impl IntoIterator<Item = Resources>, share: impl Fn(Neighbours) -> R) -> Vec<R> {
        let ranks = Vec::from_iter(ranks);
        (0..ranks.len()).map(|index| share(Neighbours { index, ranks: ranks.clone() })).collect()
    }

    /// The choices of ranks that see these GPUs.
    fn choices(seen: &[&[u64]]) -> Vec<Option<(usize, usize)>> {
        let gpus = |seen: &[u64]| std::array::from_fn(|at| seen.get(at).copied().unwrap_or(0));
        each(seen.iter().map(|seen| Resources { cores: 1, gpus: gpus(seen) }), |rank| rank.gpu())
    }

    #[test]
    fn ranks_on_the_same_cores_divide_them() {
        let on = |cores| Resources { cores, gpus: [0; MOST_GPUS] };
        assert_eq!(each([7, 7, 9, 7].map(on), |rank| rank.threads(8)), [3, 3, 8, 2]);
        assert_eq!(each([7, 7, 7].map(on), |rank| rank.threads(2)), [1, 1, 1]);
    }

    #[test]
    fn ranks_take_gpus_in_turn() {
        assert_eq!(choices(&[&[5, 6][..]; 3]), [Some((0, 2)), Some((1, 1)), Some((0, 2))]);
        assert_eq!(choices(&[&[], &[]]), [None, None]);
    }

    #[test]
    fn ranks_divide_only_a_gpu_that_they_both_take() {
        assert_eq!(choices(&[&[5], &[6], &[7]]), [Some((0, 1)); 3]);
        assert_eq!(choices(&[&[5], &[6], &[5], &[]]), [Some((0, 2)), Some((0, 1)), Some((0, 2)), None]);
        assert_eq!(choices(&[&[5], &[5, 6]]), [Some((0, 1)), Some((1, 1))]);
    }
}
