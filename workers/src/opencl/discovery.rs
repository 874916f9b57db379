//! Finds the OpenCL devices of this machine, and numbers them best first.

use std::cmp::Reverse;
use std::sync::LazyLock;

use cerium_scheduler::__private::Span;
use cerium_scheduler::WorkerId;
use cerium_scheduler::device::{Class, DeviceInfo};
use opencl3::device::{self as cl, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::platform::{CL_PLATFORM_NAME, get_platform_data, get_platform_ids};

use super::KIND;
use super::driver::{DeviceId, explain, text};

const DRIVERS: &str = "install your GPU's OpenCL driver (on Debian and Ubuntu nvidia-opencl-icd, \
    intel-opencl-icd or mesa-opencl-icd), or pocl-opencl-icd to run kernels on the CPU";

/// What a device allows a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// The most work-items in a work-group. It can be as low as 1.
    pub max_work_group: usize,
    /// The most work-items along each axis of a work-group.
    pub max_work_items: [usize; 3],
    /// Bytes of local memory for a work-group.
    pub local_memory: usize,
    /// The number of compute units.
    pub compute_units: usize,
    /// Bytes in the largest single allocation.
    pub max_allocation: usize,
    /// Whether kernels can compute with `double`.
    pub fp64: bool,
    /// Whether kernels can compute with `half`. Loading and storing it works everywhere.
    pub fp16: bool,
    /// Whether the device is a GPU.
    pub is_gpu: bool,
}

/// Every OpenCL device of this machine, and what kept others from being found.
#[derive(Clone, Debug)]
pub struct Survey {
    devices: Vec<DeviceInfo>,
    problems: Vec<String>,
}

impl Survey {
    /// The usable devices, best first. A device's place is its number: `opencl:0` is the first.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    /// What is missing or broken, and what to install. Never empty when there is no device.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }
}

/// Lists the OpenCL devices, without opening any. The first call loads the drivers.
pub fn survey() -> Survey {
    let devices = MACHINE.devices.iter().map(|found| found.info.clone()).collect();
    Survey { devices, problems: MACHINE.problems.clone() }
}

/// A usable device.
#[derive(Clone)]
pub(super) struct Found {
    pub(super) id: DeviceId,
    pub(super) info: DeviceInfo,
    pub(super) limits: Limits,
    /// Smaller is better: the class, whether it shares the host's memory, the number of compute units.
    rank: (u8, bool, Reverse<usize>),
}

#[derive(Default)]
pub(super) struct Machine {
    pub(super) devices: Vec<Found>,
    pub(super) problems: Vec<String>,
}

/// Searched once, since the loader never looks again, and some drivers hide devices from a concurrent search.
pub(super) static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let _span = Span::new(|| tracing::debug_span!("find_devices")).entered();
    let mut machine = Machine::default();
    match get_platform_ids() {
        Err(DLOPEN_RUNTIME_LOAD_FAILED) => machine.problems.push(format!(
            "the OpenCL library was not found: install it (on Debian and Ubuntu ocl-icd-libopencl1), and {DRIVERS}"
        )),
        Err(CL_PLATFORM_NOT_FOUND_KHR) => {}
        Err(code) => machine.problems.push(format!("{}: {DRIVERS}", explain("listing OpenCL drivers", code))),
        Ok(platforms) => platforms.into_iter().for_each(|platform| machine.search(platform)),
    }
    if machine.devices.is_empty() && machine.problems.is_empty() {
        machine.problems.push(format!("no OpenCL driver is installed: {DRIVERS}"));
    }
    machine.devices.sort_by_key(|found| found.rank);
    for (index, found) in machine.devices.iter_mut().enumerate() {
        found.info.id = WorkerId::new(KIND, index);
    }
    machine
});

impl Machine {
    fn search(&mut self, platform: opencl3::types::cl_platform_id) {
        let name =
            get_platform_data(platform, CL_PLATFORM_NAME).map_or("(unnamed)".into(), |name| text(&name));
        let mut report = |problem: String| self.problems.push(format!("the OpenCL driver {name}: {problem}"));
        let ids = match cl::get_device_ids(platform, cl::CL_DEVICE_TYPE_ALL) {
            Ok(ids) if ids.is_empty() => return report("it found no device of its own".into()),
            Ok(ids) => ids,
            Err(code) => return report(explain("listing its devices", code)),
        };
        for id in ids {
            match examine(Device::new(id), &name) {
                Ok(Ok(found)) => self.devices.push(found),
                Ok(Err(unfit)) => report(unfit),
                Err(ClError(code)) => report(explain("describing a device", code)),
            }
        }
    }
}

/// Describes a device, or says why it is of no use.
fn examine(device: Device, platform: &str) -> Result<Result<Found, String>, ClError> {
    let (name, version) = (device.name()?.trim().to_owned(), device.version()?);
    if !device.available()? || !device.compiler_available()? {
        return Ok(Err(format!("{name} is unavailable or has no compiler")));
    }
    if version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1") {
        return Ok(Err(format!("{name} offers {version}, and 1.2 is needed: update the driver")));
    }
    let (class, class_rank) = classify(device.dev_type()?);
    let extensions = device.extensions()?;
    let has = |extension| extensions.split_whitespace().any(|offered| offered == extension);
    let bytes = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
    let items = device.max_work_item_sizes()?;
    let limits = Limits {
        max_work_group: device.max_work_group_size()?.max(1),
        max_work_items: std::array::from_fn(|axis| items.get(axis).map_or(1, |&count| count.max(1))),
        local_memory: bytes(device.local_mem_size()?),
        compute_units: device.max_compute_units()?.max(1) as usize,
        max_allocation: bytes(device.max_mem_alloc_size()?),
        fp64: has("cl_khr_fp64"),
        fp16: has("cl_khr_fp16"),
        is_gpu: class == Class::Gpu,
    };
    let mut info = DeviceInfo::new(WorkerId::new(KIND, 0), name, class, bytes(device.global_mem_size()?));
    info.driver = format!("{platform} {}", device.driver_version()?.trim());
    info.max_allocation = limits.max_allocation;
    info.features.extend(limits.fp64.then_some("fp64"));
    info.features.extend(limits.fp16.then_some("fp16"));
    let rank = (class_rank, device.host_unified_memory().unwrap_or(false), Reverse(limits.compute_units));
    Ok(Ok(Found { id: DeviceId(device.id()), info, limits, rank }))
}

fn classify(types: opencl3::types::cl_device_type) -> (Class, u8) {
    // The CPU bit decides first, because simulators claim every type.
    if types & cl::CL_DEVICE_TYPE_CPU != 0 {
        (Class::Cpu, 2)
    } else if types & cl::CL_DEVICE_TYPE_GPU != 0 {
        (Class::Gpu, 0)
    } else {
        (Class::Accelerator, 1)
    }
}
