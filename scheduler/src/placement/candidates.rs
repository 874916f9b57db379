//! Which devices can run a call at all.

use crate::core::Core;
use crate::device::Class;
use crate::graph::node::{Body, Draft};
use crate::{Error, ErrorKind, On, Result};

/// Whether only a device will do.
pub(crate) fn is_device(place: On) -> bool {
    match place {
        On::Gpu | On::Device => true,
        On::Worker(worker) => !worker.is_cpu() && !worker.is_io(),
        On::Any | On::Cpu | On::Io => false,
    }
}

impl Core {
    /// Why the open device at `index` cannot run this.
    fn objection(&self, index: usize, body: &Body, place: On) -> Option<String> {
        let opened = self.devices.opened()?;
        let (info, device) = (&opened.infos[index], &opened.devices[index]);
        let task = body.args.task();
        match place {
            On::Gpu if info.class == Class::Cpu => Some(format!("{} is not a GPU", info.id)),
            On::Worker(worker) if worker != info.id => Some(format!("{} is not {worker}", info.id)),
            _ if device.is_lost() => Some(format!("{} was lost", info.id)),
            _ if task.is_some_and(|task| task.kinds().all(|kind| kind != device.kind)) => {
                Some(format!("it has no {} kernel", device.kind))
            }
            _ => task?.unmet_need(info).map(|need| format!("{} has no {need}", info.id)),
        }
    }

    pub(super) fn candidates(&self, body: &Body, place: On) -> impl Iterator<Item = usize> {
        let count = self.devices.opened().map_or(0, |opened| opened.infos.len());
        (0..count).filter(move |&index| self.objection(index, body, place).is_none())
    }

    pub(super) fn no_device(&self, body: &Body, place: On) -> Error {
        let opened = self.open_devices();
        let mut reasons =
            Vec::from_iter((0..opened.infos.len()).filter_map(|index| self.objection(index, body, place)));
        reasons.extend(opened.problems.iter().cloned());
        let why = if reasons.is_empty() {
            "the scheduler was started without any: see `Builder::opencl`".into()
        } else {
            reasons.join("; ")
        };
        Error::of_task(ErrorKind::NoWorker, body.name(), format_args!("has no device to run on: {why}"))
    }

    /// Refuses a call that no device can run. If that takes opening them, it is done only if `may_block`.
    pub(crate) fn require_device(&self, draft: &Draft, may_block: bool) -> Result<()> {
        if may_block {
            self.open_devices();
        }
        let place = draft.node().place();
        let is_hopeless = self.devices.opened().is_some() && self.candidates(draft, place).next().is_none();
        if is_hopeless { Err(self.no_device(draft, place)) } else { Ok(()) }
    }
}
