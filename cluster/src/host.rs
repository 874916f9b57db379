//! Divides a host's cores and GPUs among the ranks on it.

use std::hash::{DefaultHasher, Hash, Hasher};

use cerium::Builder;
use cerium::device::Class;
use cerium::opencl::{self, Devices};

/// The ranks on this host.
pub(crate) struct Neighbours {
    /// This rank's place among them.
    pub index: usize,
    /// The [`affinity`] of each.
    pub affinities: Vec<u64>,
}

/// A number that is the same in processes that may use the same cores.
pub(crate) fn affinity() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mut hasher = DefaultHasher::new();
    status.lines().find(|line| line.starts_with("Cpus_allowed:")).hash(&mut hasher);
    hasher.finish()
}

impl Neighbours {
    /// Settings that leave the neighbours their share.
    pub fn builder(&self) -> Builder {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let builder = cerium::builder().threads(self.threads(cores));
        if self.affinities.len() == 1 {
            return builder;
        }
        let survey = opencl::survey();
        let gpus: Vec<_> = survey.devices().iter().filter(|device| device.class != Class::Cpu).collect();
        let Some((gpu, sharers)) = self.gpu(gpus.len()) else { return builder };
        builder.opencl(Devices::Index(gpus[gpu].id.index())).device_memory(gpus[gpu].memory / 8 * 7 / sharers)
    }

    fn threads(&self, cores: usize) -> usize {
        let sharers = |ranks: &[u64]| ranks.iter().filter(|&&it| it == self.affinities[self.index]).count();
        let (all, before) = (sharers(&self.affinities), sharers(&self.affinities[..self.index]));
        (cores / all + usize::from(before < cores % all)).max(1)
    }

    /// Which of the GPUs this rank takes, and how many ranks take that one.
    fn gpu(&self, gpus: usize) -> Option<(usize, usize)> {
        let gpu = self.index.checked_rem(gpus)?;
        Some((gpu, (self.affinities.len() - gpu).div_ceil(gpus)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn each<R>(affinities: &[u64], share: impl Fn(Neighbours) -> R) -> Vec<R> {
        (0..affinities.len())
            .map(|index| share(Neighbours { index, affinities: affinities.into() }))
            .collect()
    }

    #[test]
    fn ranks_on_the_same_cores_divide_them() {
        assert_eq!(each(&[7, 7, 9, 7], |rank| rank.threads(8)), [3, 3, 8, 2]);
        assert_eq!(each(&[7, 7, 7], |rank| rank.threads(2)), [1, 1, 1]);
    }

    #[test]
    fn ranks_take_gpus_in_turn() {
        assert_eq!(each(&[0; 3], |rank| rank.gpu(2)), [Some((0, 2)), Some((1, 1)), Some((0, 2))]);
        assert_eq!(each(&[0; 2], |rank| rank.gpu(0)), [None, None]);
    }
}
