//! How a node is dispatched, packed into the word that its releaser reads.

use crate::worker_id::{On, WorkerId};

/// Flags, placement and priority.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Route(pub(super) u32);

const PLACE_SHIFT: u32 = 16;
const PLACE: u32 = 0xff << PLACE_SHIFT;
const PRIORITY_SHIFT: u32 = 24;

impl Route {
    /// The scheduler itself does something, at once, instead of a worker running a body.
    pub const ACTION: u32 = 1 << 0;
    /// A device might run the task, so it needs placing.
    pub const PLACEABLE: u32 = 1 << 1;
    /// Only the I/O workers, or one particular worker, may run the task.
    pub const PINNED: u32 = 1 << 2;
    /// The node belongs to a recorded graph, and is rewound instead of closed.
    pub const RECORDED: u32 = 1 << 3;
    /// The node arrives at its parent when it finishes.
    pub const REPORTS: u32 = 1 << 4;
    /// The node counts towards the limit, and `wait_all` waits for it.
    pub const COUNTED: u32 = 1 << 5;
    /// What the task spawns are its siblings, not its children.
    pub const CONTINUATION: u32 = 1 << 6;
    /// Only a device may run the task.
    pub const DEVICE: u32 = 1 << 7;
    /// The node's family waits for it.
    pub const CHILD: u32 = 1 << 8;
    /// The task joins two copies of a reduction, so it waits for nothing and may run on any stack.
    pub const COMBINES: u32 = 1 << 9;
    /// The node has [controls](super::controls::Controls).
    pub const CONTROLLED: u32 = 1 << 10;
    /// The node runs a [part](super::parts) of its parent's range.
    pub const PART: u32 = 1 << 11;
    /// The node is one run of a graph that a device can take as a whole, and so can be queued behind other tasks there.
    pub const WHOLE: u32 = 1 << 12;
    /// The task would be placed, but its graph has been placed on the CPU as a whole.
    pub const KEPT_ON_HOST: u32 = 1 << 13;

    #[inline]
    pub fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub fn with(self, flags: u32) -> Self {
        Self(self.0 | flags)
    }

    pub(super) fn without(self, flags: u32) -> Self {
        Self(self.0 & !flags)
    }

    /// Whether any CPU worker may run the task, in any order, with nothing to decide.
    #[inline]
    pub fn is_plain(self) -> bool {
        !self.has(
            Self::ACTION
                | Self::CONTROLLED
                | Self::PLACEABLE
                | Self::PINNED
                | Self::DEVICE
                | 0xff << PRIORITY_SHIFT,
        )
    }

    /// Whether the route is plain once the task has been placed on the CPU.
    #[inline]
    pub fn is_plain_on_cpu(self) -> bool {
        Self(self.0 & !Self::PLACEABLE).is_plain()
    }

    #[inline]
    pub fn priority(self) -> i8 {
        (self.0 >> PRIORITY_SHIFT) as i8
    }

    pub fn with_priority(self, priority: i8) -> Self {
        Self(self.0 & !(0xff << PRIORITY_SHIFT) | u32::from(priority as u8) << PRIORITY_SHIFT)
    }

    /// The worker of [`On::Worker`] is kept beside the route.
    pub fn with_place(self, on: On) -> Self {
        let place = match on {
            On::Any => 0,
            On::Cpu => 1,
            On::Gpu => 2,
            On::Device => 3,
            On::Io => 4,
            On::Worker(_) => 5,
        };
        Self(self.0 & !PLACE | place << PLACE_SHIFT)
    }

    #[inline]
    pub(super) fn place(self, worker: impl FnOnce() -> Option<WorkerId>) -> On {
        match (self.0 & PLACE) >> PLACE_SHIFT {
            0 => On::Any,
            1 => On::Cpu,
            2 => On::Gpu,
            3 => On::Device,
            4 => On::Io,
            _ => worker().map_or(On::Any, On::Worker),
        }
    }
}
