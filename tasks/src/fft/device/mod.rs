//! Transforms and filters on an OpenCL device.
//!
//! A filter makes three trips through memory: rows forward; columns forward, mask and columns inverse; rows inverse.
//! Each trip is one kernel, generated for its size and for the device's limits:
//!
//! - `plan` says what happens along each axis of an operation, with `real` for real data and `mask` for a filter;
//! - `tiling` chooses how a frame is stored between the axes;
//! - `axis` makes that one pass, or several if a line is too long for a work-group;
//! - `geometry` chooses each pass's radices and work-group;
//! - `pass` writes its kernel from `stockham.cl`, `butterfly` and `array`, and `constants` fills its tables.

mod array;
mod axis;
mod butterfly;
mod constants;
mod geometry;
mod mask;
mod pass;
mod plan;
mod real;
mod tiling;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use num_complex::Complex;
use parking_lot::Mutex;

use self::array::Storage;
use self::geometry::GroupBudget;
use self::mask::{Masking, Ring};
use self::pass::{Constants, KernelPass};
use self::plan::Request;
use super::frame::{Action, Frame, Operation};
use super::mask::Gains;
use crate::api::device::Table;
use crate::api::opencl::{Entry, Launcher, Limits, Source};
use crate::api::{Error, ErrorKind, Number, Result};

/// A long batch is done this many values at a time, which bounds its temporaries and its indices.
const BATCH_VALUES: usize = 1 << 25;

/// The indices of a call's arguments. The task's check has compared those with the plan.
#[derive(Clone, Copy)]
pub(super) struct Arguments {
    pub gains: Option<usize>,
    /// Equal to `output` in place.
    pub input: usize,
    pub output: usize,
    /// How many frames lie one after another; at least 1.
    pub frames: usize,
}

/// What a plan keeps for devices. It is filled on first use.
#[derive(Default)]
pub(super) struct Tables {
    passes: Memo<Request, Arc<[KernelPass]>>,
    constants: Memo<Constants, Table>,
}

impl Tables {
    /// Enqueues the kernels of one call.
    pub fn describe<T: Number>(
        &self,
        launcher: &Launcher,
        frame: &Frame,
        operation: Operation,
        gains: &Gains<T>,
        arguments: Arguments,
    ) -> Result<()> {
        let real_slices = [(arguments.input, Action::Inverse), (arguments.output, Action::Forward)];
        let aligned = real_slices.iter().all(|&(index, complex_in)| {
            !operation.real
                || operation.action == complex_in
                || launcher.location(index).offset.is_multiple_of(2)
        });
        let (masking, [ring_start, ring_width]) = match *gains {
            Gains::Ring { low, high } => (Masking::Ring, Ring::of(frame).arguments(low, high)),
            Gains::Spectrum(_) => (Masking::Table, [0; 2]),
            Gains::Argument => (Masking::Argument, [0; 2]),
        };
        let budget = budget(launcher.limits(), size_of::<Complex<T>>());
        let mut request = Request { frame: frame.clone(), operation, masking, aligned, budget };
        let (passes, entries) = self.build(launcher, &mut request)?;

        let (sizes, frame_values) = frame_sizes(frame, &passes)?;
        let most_values = BATCH_VALUES.min(launcher.limits().max_allocation / budget.value_bytes);
        let batch = (most_values / frame_values).clamp(1, arguments.frames);
        let work = sizes.map(|size| launcher.temporary::<Complex<T>>(size * batch));
        let table = |constants: &Constants| {
            launcher.table(&self.constants.get(constants, || Table::new(constants.values(frame, gains))))
        };
        let constants: Vec<Vec<_>> =
            passes.iter().map(|pass| pass.tables.iter().map(table).collect()).collect();
        for first in (0..arguments.frames).step_by(batch) {
            let frames = batch.min(arguments.frames - first);
            for ((pass, entry), constants) in passes.iter().zip(&entries).zip(&constants) {
                let mut launch = launcher.enqueue(entry);
                for array in [pass.from, pass.to] {
                    launch = match array.memory {
                        Storage::Input => launch.argument(arguments.input),
                        Storage::Output => launch.argument(arguments.output),
                        Storage::Work(index) => launch.memory(work[index]),
                    };
                }
                if let Some(gains) = arguments.gains.filter(|_| pass.reads_gains) {
                    launch = launch.argument(gains);
                }
                let launch = constants.iter().fold(launch, |launch, &table| launch.memory(table));
                let launch =
                    launch.scalar((first * pass.matrices) as u64).scalar((frames * pass.matrices) as u32);
                let launch = launch.scalar(ring_start).scalar(ring_width);
                launch.run([pass.global_size(frames), 1, 1], Some([pass.work_items, 1, 1]))?;
            }
        }
        Ok(())
    }

    /// Plans and builds the passes. A driver tells only of a built kernel how large a work-group it allows it, so where
    /// that is too small, the request's budget is lowered and all is planned again.
    fn build(&self, launcher: &Launcher, request: &mut Request) -> Result<(Arc<[KernelPass]>, Vec<Entry>)> {
        'plan: loop {
            let passes = self.passes.get(request, || request.passes().into());
            // What is too large is refused before anything is built for it.
            frame_sizes(&request.frame, &passes)?;
            let mut entries = Vec::with_capacity(passes.len());
            for (index, pass) in passes.iter().enumerate() {
                let program =
                    launcher.program((request.clone(), index), || Source::new(pass.source.clone()))?;
                let entry = launcher.entry(&program, "pass")?;
                if entry.max_work_group() < pass.work_items {
                    request.budget.work_items = entry.max_work_group();
                    continue 'plan;
                }
                entries.push(entry);
            }
            return Ok((passes, entries));
        }
    }
}

/// The values that one frame takes in each work array, and the most that it takes anywhere.
fn frame_sizes(frame: &Frame, passes: &[KernelPass]) -> Result<([usize; 4], usize)> {
    let mut sizes = [0; 4];
    for pass in passes {
        if let Storage::Work(index) = pass.to.memory {
            sizes[index] = sizes[index].max(pass.matrices * pass.to.layout.size());
        }
    }
    let most = sizes.into_iter().fold(frame.len(), usize::max);
    if most > i32::MAX as usize {
        let message =
            format!("a {frame:?} transform is too large for a device's 32-bit indices: run it on the CPU");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok((sizes, most))
}

/// More than a typical GPU has would gain nothing, so a device with more runs the same kernels.
fn budget(limits: &Limits, value_bytes: usize) -> GroupBudget {
    GroupBudget {
        work_items: limits.max_work_group.min(limits.max_work_items[0]).min(1024),
        // Drivers keep a little for themselves.
        local_bytes: limits.local_memory.min(48 << 10).saturating_sub(64),
        value_bytes,
    }
}

/// Values that are made once each, without keeping those who want another waiting.
struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    fn get(&self, key: &K, make: impl FnOnce() -> V) -> V {
        let cell = Arc::clone(self.0.lock().entry(key.clone()).or_default());
        cell.get_or_init(make).clone()
    }
}
