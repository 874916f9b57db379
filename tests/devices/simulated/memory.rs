//! The simulated device's blocks, and the bytes that its commands touch.

use std::collections::HashMap;
use std::ops::Range;

use cerium::device::{Area, Block, HostArea};

const RUBBISH: u32 = 0xdbdb_dbdb;

/// Rows of bytes, on the device or on the host.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rows {
    address: usize,
    pub width: usize,
    pub count: usize,
    stride: usize,
}

impl From<HostArea> for Rows {
    fn from(area: HostArea) -> Self {
        Self {
            address: area.start.expose_provenance(),
            width: area.width,
            count: area.rows,
            stride: area.stride,
        }
    }
}

impl Rows {
    fn each(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.count).map(move |row| self.address + row * self.stride).map(move |at| at..at + self.width)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.each().any(|one| other.each().any(|other| one.start < other.end && other.start < one.end))
    }

    /// # Safety
    /// The rows are alive, and nothing is writing them.
    pub unsafe fn read(self) -> Vec<u32> {
        let mut values = Vec::with_capacity(self.width / 4 * self.count);
        for row in self.each() {
            let start = std::ptr::with_exposed_provenance(row.start);
            // SAFETY: by the caller's promise.
            values.extend_from_slice(unsafe { std::slice::from_raw_parts(start, row.len() / 4) });
        }
        values
    }

    /// Writes rubbish where there are no `values`.
    ///
    /// # Safety
    /// The rows are alive, and nothing is using them.
    pub unsafe fn write(self, values: &[u32]) {
        let mut values = values.iter().copied();
        for row in self.each() {
            let start = std::ptr::with_exposed_provenance_mut(row.start);
            // SAFETY: by the caller's promise.
            let row: &mut [u32] = unsafe { std::slice::from_raw_parts_mut(start, row.len() / 4) };
            row.fill_with(|| values.next().unwrap_or(RUBBISH));
        }
    }
}

/// No number is given to two blocks, so a use after release always shows.
#[derive(Default)]
pub struct Blocks {
    live: HashMap<Block, (Rows, Vec<u32>)>,
    allocated: usize,
}

impl Blocks {
    pub fn allocate(&mut self, bytes: usize) -> Block {
        let mut words = vec![RUBBISH; bytes.div_ceil(4)];
        let rows =
            Rows { address: words.as_mut_ptr().expose_provenance(), width: bytes, count: 1, stride: bytes };
        self.allocated += 1;
        self.live.insert(Block(self.allocated), (rows, words));
        Block(self.allocated)
    }

    pub fn release(&mut self, block: Block) {
        self.live.remove(&block);
    }

    pub fn whole(&self, block: Block) -> Result<Rows, String> {
        self.live.get(&block).map(|live| live.0).ok_or_else(|| format!("{block:?} is not allocated"))
    }

    pub fn rows(&self, area: Area, lends: bool) -> Result<Rows, String> {
        self.rows_at(area.block, [area.offset, area.width, area.rows, area.stride], lends)
    }

    /// If the device `lends`, a number that was never allocated is a host address.
    pub fn rows_at(&self, block: Block, area: [usize; 4], lends: bool) -> Result<Rows, String> {
        let [offset, width, count, stride] = area;
        if width == 0 || count == 0 || stride < width || [offset, width, stride].iter().any(|it| it % 4 != 0)
        {
            return Err(format!("{area:?} is empty or misshapen"));
        }
        if lends && block.0 > self.allocated {
            return Ok(Rows { address: block.0 + offset, width, count, stride });
        }
        let whole = self.whole(block)?;
        if offset + (count - 1) * stride + width > whole.width {
            return Err(format!("{area:?} is not within {} bytes", whole.width));
        }
        Ok(Rows { address: whole.address + offset, width, count, stride })
    }
}
