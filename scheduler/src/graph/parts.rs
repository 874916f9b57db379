//! One call that runs as several nodes, each over a window of its range: in several places, or to fit a small one.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::access::BodyErrors;
use super::action::Action;
use super::node::draft::Draft;
use super::node::ready::Ready;
use super::route::Route;
use crate::data::access::{Mode, OwnedAccess};
use crate::error::Error;
use crate::task::window::Window;

/// What makes a node a part of its parent.
pub(crate) struct Part {
    pub window: Window,
    /// Its rank among the call's parts, in the order of their indices.
    number: usize,
    whole: Arc<Parted>,
}

/// The parts that one place gets.
pub(crate) struct ShareOfParts {
    pub windows: Vec<Window>,
    /// What each part writes is brought to the host as soon as it has ended.
    pub returns: bool,
}

/// A call whose parts are under way.
pub(crate) struct Parted {
    began: Instant,
    state: Mutex<PartedState>,
}

#[derive(Default)]
struct PartedState {
    job: Option<Ready>,
    /// Each with the number of its part, and of its body.
    errors: Vec<(usize, usize, Error)>,
    /// How long each share took, once it has ended.
    seconds: Vec<Option<f64>>,
    is_disturbed: bool,
}

/// A call whose parts have all ended.
pub(crate) struct Gathered {
    pub job: Ready,
    /// In the order of the parts.
    pub errors: BodyErrors,
    /// How long each share took, unless a part ran elsewhere than it was meant to.
    pub seconds: Option<Vec<f64>>,
}

impl Part {
    /// Keeps the errors of the part's bodies for its parent.
    pub fn report(&self, errors: BodyErrors) {
        let numbered = errors.into_iter().map(|(body, error)| (self.number, body, error));
        self.whole.state.lock().errors.extend(numbered);
    }

    /// Notes that the part does not run where it was meant to.
    pub fn note_moved(&self) {
        self.whole.state.lock().is_disturbed = true;
    }
}

impl Parted {
    /// Makes the nodes of a call's parts. Returns those that are ready, each with its share's index if it is a part.
    ///
    /// # Safety
    /// The windows are of this call, and their indices are disjoint. A call that reduces has only one share.
    pub unsafe fn start(job: Ready, shares: Vec<ShareOfParts>) -> Vec<(Ready, Option<usize>)> {
        let state = PartedState { seconds: vec![None; shares.len()], ..PartedState::default() };
        let whole = Arc::new(Self { began: Instant::now(), state: Mutex::new(state) });
        let (parent, reduces) = (job.node().id().node, job.task().is_some_and(|task| task.0.has_reduction));
        let (mut ready, mut number) = (Vec::new(), 0);
        for (index, ShareOfParts { windows, returns }) in shares.into_iter().enumerate() {
            let (mut ends, mut previous) = (Vec::new(), None);
            for window in windows {
                let written = window.arguments.iter().map(|it| &it.access).filter(|it| it.mode.writes());
                let results =
                    written.map(|access| OwnedAccess { mode: Mode::Read, ..access.clone() }).collect();
                let mut part = Draft::new(Route::default().with_priority(job.route().priority()));
                part.mark(Route::PART | job.route().0 & (Route::DEVICE | Route::PLACEABLE));
                part.set_place(job.node().place());
                part.extra_mut().part = Some(Box::new(Part { window, number, whole: whole.clone() }));
                number += 1;
                // SAFETY: the job keeps the buffers, and is finished only when every share has ended. Parts write
                // disjoint regions, except that those which reduce take turns.
                let (id, part) = unsafe {
                    *part.args_mut() = job.args.duplicate();
                    part.start_within(parent, previous.as_slice())
                };
                ready.extend(part.map(|part| (part, Some(index))));
                previous = reduces.then_some(id);
                ends.push(id);
                // The next part that reduces writes what this would read.
                if returns && !reduces {
                    let prefetch = Draft::action(Action::Prefetch, results);
                    prefetch.mark(Route::KEPT_ON_HOST);
                    // SAFETY: as above. It reads what its part has written.
                    ends.push(unsafe { prefetch.start_within(parent, &[id]) }.0);
                }
            }
            let mut end = Draft::join();
            end.extra_mut().action = Action::EndShare(whole.clone(), index);
            ready.extend(end.follow(&ends, |_| ()).1.map(|end| (end, None)));
        }
        whole.state.lock().job = Some(job);
        ready
    }

    /// Notes that a share has ended. Gives the call if it was the last.
    pub fn end_share(&self, index: usize) -> Option<Gathered> {
        let mut state = self.state.lock();
        state.seconds[index] = Some(self.began.elapsed().as_secs_f64());
        let seconds: Vec<f64> = state.seconds.iter().copied().collect::<Option<_>>()?;
        let PartedState { job, mut errors, is_disturbed, .. } = std::mem::take(&mut *state);
        errors.sort_by_key(|&(part, ..)| part);
        Some(Gathered {
            job: job?,
            errors: errors.into_iter().map(|(_, body, error)| (body, error)).collect(),
            seconds: (!is_disturbed).then_some(seconds),
        })
    }
}
