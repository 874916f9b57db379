//! One use of part of a buffer.

use std::sync::Arc;

use smallvec::SmallVec;

use super::region::Region;
use super::storage::Storage;

/// Plain data, which any bytes are a value of: numbers, arrays of them, and structs that derive `bytemuck::Pod`.
pub trait Data: bytemuck::Pod + Send + Sync {}

impl<T: bytemuck::Pod + Send + Sync> Data for T {}

/// How data is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// It is only read.
    Read,
    /// It is read and written.
    Write,
    /// It is written without being read, so it starts unspecified and is not transferred.
    Overwrite,
}

impl Mode {
    #[inline]
    pub(crate) fn reads(self) -> bool {
        self != Self::Overwrite
    }

    #[inline]
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// A use of a region of a buffer.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub storage: &'a Storage,
    pub region: Region,
    pub mode: Mode,
}

pub(crate) type Accesses<'a> = SmallVec<[Access<'a>; 6]>;

impl Access<'_> {
    #[inline(always)]
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.storage.id() == other.storage.id()
            && (self.mode.writes() || other.mode.writes())
            && self.region.intersects(&other.region)
    }

    pub fn into_owned(self) -> OwnedAccess {
        OwnedAccess { storage: self.storage.share(), region: self.region, mode: self.mode }
    }
}

/// An [`Access`] that keeps its storage.
#[derive(Clone)]
pub(crate) struct OwnedAccess {
    pub storage: Arc<Storage>,
    pub region: Region,
    pub mode: Mode,
}

impl OwnedAccess {
    #[inline]
    pub fn get(&self) -> Access<'_> {
        Access { storage: &self.storage, region: self.region, mode: self.mode }
    }
}
