//! Counts what devices move and hold.

use parking_lot::Mutex;

/// Totals over all of a scheduler's devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Transfers from the host, of buffers and of tables.
    pub uploads: u64,
    /// The bytes in those.
    pub uploaded_bytes: u64,
    /// Transfers to the host.
    pub downloads: u64,
    /// The bytes in those.
    pub downloaded_bytes: u64,
    /// Parts of buffers that were put out to make room.
    pub evictions: u64,
    /// Bytes that are allocated now.
    pub device_bytes: u64,
    /// The most that ever were.
    pub peak_device_bytes: u64,
}

#[derive(Default)]
pub(crate) struct SharedCounters(Mutex<Counters>);

impl SharedCounters {
    pub fn read(&self) -> Counters {
        *self.0.lock()
    }

    pub fn change(&self, change: impl FnOnce(&mut Counters)) {
        let mut counters = self.0.lock();
        change(&mut counters);
        counters.peak_device_bytes = counters.peak_device_bytes.max(counters.device_bytes);
    }
}
