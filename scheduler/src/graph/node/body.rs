//! What a node carries: a task with its arguments, and what only some nodes need.

use std::sync::Arc;

use smallvec::SmallVec;

use super::NodeId;
use crate::data::access::OwnedAccess;
use crate::error::{Error, contain};
use crate::failure::Failure;
use crate::graph::action::Action;
use crate::graph::controls::Controls;
use crate::graph::family::Family;
use crate::graph::free_list::Reusable;
use crate::graph::group::Group;
use crate::graph::parts::Part;
use crate::graph::recording::run::Run;
use crate::graph::scope_failures::ScopeFailures;
use crate::placement::booking::Booking;
use crate::task::packed::Packed;
use crate::task::shapes::Shapes;
use crate::task::{Output, Task};

#[repr(C)]
#[derive(Default)]
pub(crate) struct Body {
    pub extra: Option<Box<Extra>>,
    pub args: Packed,
}

/// An explicit edge, until submission.
#[derive(Clone, Copy)]
pub(crate) struct After {
    pub task: NodeId,
    pub domain: u64,
    /// Set only if the task's hold outlives the draft.
    pub(super) carries_failure: bool,
}

/// What most tasks do without, so that they need no allocation.
#[derive(Default)]
pub(crate) struct Extra {
    /// Why the call will be refused when it is spawned.
    pub refusal: Option<Error>,
    pub after: SmallVec<[After; 1]>,
    /// What the node uses besides its arguments.
    pub accesses: Option<Arc<[OwnedAccess]>>,
    pub action: Action,
    /// The family that the node is a child in.
    pub family: Option<Arc<Family>>,
    pub group: Option<Group>,
    pub controls: Option<Box<Controls>>,
    /// Where the scope of a closure that borrows learns of its failure.
    pub scope: Option<Arc<ScopeFailures>>,
    pub booking: Option<Box<Booking>>,
    pub part: Option<Box<Part>>,
    pub output: Output,
}

impl Body {
    pub fn action(&self) -> Option<&Action> {
        self.extra.as_ref().map(|extra| &extra.action)
    }

    #[inline]
    pub fn booking(&self) -> Option<&Booking> {
        self.extra.as_ref()?.booking.as_deref()
    }

    #[inline]
    pub fn part(&self) -> Option<&Part> {
        self.extra.as_ref()?.part.as_deref()
    }

    /// The state of an [`Action::Run`].
    pub fn run(&self) -> Option<&Run> {
        if let Action::Run(run) = self.action()? { Some(run) } else { None }
    }

    /// Whether the task stands for several, each of which fails or is skipped by itself.
    #[inline]
    pub fn is_fused(&self) -> bool {
        self.task().is_some_and(|task| task.0.fusion.is_some())
    }

    #[inline]
    pub fn controls(&self) -> Option<&Controls> {
        self.extra.as_ref()?.controls.as_deref()
    }

    #[inline]
    pub fn task(&self) -> Option<&Task> {
        self.args.task()
    }

    #[inline]
    pub fn shapes(&self) -> Option<Shapes<'_>> {
        Shapes::of(&self.args)
    }

    pub fn name(&self) -> &str {
        self.task().map_or_else(|| self.action().unwrap_or(&Action::Join).name(), Task::name)
    }

    /// The node's failure, when an earlier one keeps it from running.
    pub fn skipped(&self, cause: &Arc<Failure>) -> Arc<Failure> {
        Failure::skipped(self.task().map(Task::name), cause)
    }

    /// Whether the node is in a group that was cancelled, or past its deadline.
    #[inline]
    pub(super) fn is_called_off(&self) -> bool {
        let Some(extra) = &self.extra else { return false };
        extra.group.as_ref().is_some_and(Group::is_cancelled)
            || self.controls().is_some_and(Controls::is_past_deadline)
    }

    /// Drops what the node owns, which can run user code.
    #[inline]
    pub(super) fn clear(&mut self) {
        self.args.clear();
        if let Some(extra) = self.extra.take() {
            extra.recycle();
        }
    }

    pub(super) fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_with(Box::take_free)
    }
}

impl Extra {
    pub(super) fn clear_controls(&mut self) {
        if let Some(mut controls) = self.controls.take() {
            let _ = contain(|| drop(std::mem::take(&mut *controls)));
            controls.free();
        }
    }

    #[inline(never)]
    fn recycle(mut self: Box<Self>) {
        self.clear_controls();
        let _ = contain(|| drop(std::mem::take(&mut *self)));
        self.free();
    }
}
