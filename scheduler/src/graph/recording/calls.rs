//! The calls of a graph as they are recorded, before they become nodes, and which of them are fused.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::depth::Depths;
use super::run::Run;
use crate::data::access::{Access, Accesses, OwnedAccess};
use crate::data::storage::{Storage, StorageId, flags};
use crate::graph::controls::Controls;
use crate::graph::node::draft::Draft;
use crate::graph::route::Route;
use crate::task::fusion::{Chain, FusedTasks};
use crate::task::packed::Packed;
use crate::task::shapes::Shapes;
use crate::worker_id::On;

/// A call as it was recorded, which can be read while its node runs. Whoever holds it keeps its buffers.
pub(crate) struct Template {
    pub(super) args: Packed,
    pub(super) route: Route,
    pub(super) place: On,
    /// Those that the call was given.
    pub(super) controls: Option<Controls>,
    /// The loop or branch that the call is.
    pub(super) run: Option<Run>,
}

// SAFETY: a template is only read, and holds nothing that is not `Send` and `Sync`.
unsafe impl Sync for Template {}

impl Template {
    fn join() -> Self {
        let route = Route::default().with(Route::ACTION);
        Self { args: Packed::default(), route, place: On::Any, controls: None, run: None }
    }

    /// The same, with other arguments.
    pub(super) fn with_args(&self, args: Packed) -> Self {
        Self {
            args,
            route: self.route,
            place: self.place,
            controls: self.controls.clone(),
            run: self.run.clone(),
        }
    }

    /// A node for the call.
    pub fn draft(&self) -> Draft<'_> {
        let mut draft = self.run.clone().map_or_else(|| Draft::new(self.route), Run::into_draft);
        draft.set_place(self.place);
        if let Some(controls) = &self.controls {
            *draft.controls_mut() = controls.clone();
        }
        // SAFETY: the draft borrows the template.
        unsafe { *draft.args_mut() = self.args.duplicate() };
        draft
    }

    pub(super) fn shapes(&self) -> Option<Shapes<'_>> {
        Shapes::of(&self.args)
    }
}

/// Where a step went: its call, and its index among that one's members if it was fused.
#[derive(Clone, Copy)]
pub(super) struct StepPlace {
    pub call: usize,
    pub member: Option<usize>,
}

/// Calls in the order in which they were recorded. They are numbered from 0.
#[derive(Default)]
pub(crate) struct CallList {
    templates: Vec<Template>,
    explicit_edges: Vec<(usize, usize)>,
    /// The joins before and after each graph that was included.
    included: Vec<(usize, usize)>,
    buffers: FxHashMap<StorageId, Arc<Storage>>,
}

/// The calls that a graph runs, in an order in which they could run one by one.
pub(crate) struct Calls {
    pub templates: Vec<Template>,
    pub(super) explicit_edges: Vec<(usize, usize)>,
    pub(super) steps: Vec<StepPlace>,
    _buffers: Vec<Arc<Storage>>,
}

impl CallList {
    pub fn len(&self) -> usize {
        self.templates.len()
    }

    /// Records a verified call or, if that is a plain run of another graph, that one's calls between two joins. Returns the
    /// numbers of the first and the last. `new_buffer` is called for each buffer that no call has used before.
    pub fn push(&mut self, draft: &Draft<'_>, new_buffer: &mut dyn FnMut(&Storage)) -> (usize, usize) {
        for Access { storage, .. } in draft.accesses() {
            assert!(!storage.has(flags::BORROWED));
            self.buffers.entry(storage.id()).or_insert_with(|| {
                new_buffer(storage);
                storage.share()
            });
        }
        if let Some(run) = draft.run().filter(|run| run.condition.is_none() && draft.controls().is_none()) {
            // SAFETY: the list keeps the run's buffers.
            return unsafe { self.include(run) };
        }
        self.templates.push(Template {
            // SAFETY: the list keeps the buffers.
            args: unsafe { draft.args.duplicate() },
            route: draft.node().route(),
            place: draft.node().place(),
            controls: draft.controls().cloned(),
            run: draft.run().cloned(),
        });
        (self.len() - 1, self.len() - 1)
    }

    /// # Safety
    /// The run's buffers outlive this list, and all that is made from it.
    unsafe fn include(&mut self, run: &Run) -> (usize, usize) {
        let first = self.len();
        self.templates.push(Template::join());
        // SAFETY: by the caller's promise.
        for template in unsafe { run.bound_calls() } {
            let members = template.shapes().into_iter().flat_map(Shapes::members);
            // SAFETY: as above.
            let members = Vec::from_iter(
                members.map(|it| template.with_args(unsafe { it.shapes().packed.duplicate() })),
            );
            if members.is_empty() { self.templates.push(template) } else { self.templates.extend(members) }
        }
        // A graph that has edges has nothing fused, so its calls keep their numbers.
        let edges = run.recording.calls.explicit_edges.iter();
        self.explicit_edges.extend(edges.map(|(earlier, later)| (first + 1 + earlier, first + 1 + later)));
        self.templates.push(Template::join());
        self.included.push((first, self.len() - 1));
        (first, self.len() - 1)
    }

    /// Makes `later` wait for `earlier`, and be skipped if that does not succeed.
    pub fn add_explicit_edge(&mut self, earlier: usize, later: usize) {
        self.explicit_edges.push((earlier, later));
    }

    /// Ends the list, and fuses what can be. Explicit edges may lead anywhere, so nothing is moved where there are any.
    pub fn finish(self, fused_tasks: &FusedTasks) -> Calls {
        let Self { templates, mut explicit_edges, included, buffers } = self;
        if !explicit_edges.is_empty() {
            for (first, last) in included {
                explicit_edges.extend((first + 1..last).map(|call| (first, call)));
                explicit_edges.extend((first..last).map(|call| (call, last)));
            }
        }
        let is_divisible =
            |template: &&Template| template.args.task().is_some_and(|task| task.is_divisible());
        let (templates, steps) =
            if explicit_edges.is_empty() && templates.iter().filter(is_divisible).count() > 1 {
                fuse(templates, fused_tasks)
            } else {
                let steps = (0..templates.len()).map(|call| StepPlace { call, member: None }).collect();
                (templates, steps)
            };
        Calls { templates, explicit_edges, steps, _buffers: buffers.into_values().collect() }
    }
}

/// For each call, the first call of the chain that it belongs to. Moving it to the end of that chain keeps its order
/// with all that it conflicts with.
fn find_chains(templates: &[Template]) -> Vec<usize> {
    let (mut depths, mut chains, mut heads) =
        (Depths::default(), FxHashMap::<usize, Chain>::default(), Vec::new());
    for (number, template) in templates.iter().enumerate() {
        let of_run = template.run.as_ref().map(Run::accesses).unwrap_or_default();
        let accesses: Accesses<'_> =
            template.args.accesses().chain(of_run.iter().map(OwnedAccess::get)).collect();
        let head = depths.add(&accesses, |latest| {
            let Some(own) = template.shapes().filter(|_| template.controls.is_none()).and_then(Chain::of)
            else {
                return number;
            };
            // A call may also join the one before it if they only read the same data.
            let before = heads.last().copied().filter(|&before| Some(before) > latest);
            for head in latest.into_iter().chain(before) {
                let is_alike =
                    templates[head].route == template.route && templates[head].place == template.place;
                let Some(chain) = chains.get_mut(&head).filter(|_| is_alike) else { continue };
                if chain.shares_data_with(&own) && chain.try_add(&own) {
                    return head;
                }
            }
            chains.insert(number, own);
            number
        });
        heads.push(head);
    }
    heads
}

fn fuse(templates: Vec<Template>, fused_tasks: &FusedTasks) -> (Vec<Template>, Vec<StepPlace>) {
    let heads = find_chains(&templates);
    let mut steps = vec![StepPlace { call: 0, member: None }; templates.len()];
    let mut ordered = Vec::from_iter(templates.into_iter().enumerate());
    ordered.sort_by_key(|&(number, _)| heads[number]);
    let (mut ordered, mut templates) = (ordered.into_iter(), Vec::new());
    while let [(first, template), ..] = ordered.as_slice() {
        let chain = ordered.as_slice().iter().take_while(|(number, _)| heads[*number] == heads[*first]);
        let shapes = Vec::from_iter(chain.filter_map(|(_, member)| member.shapes()));
        let call = templates.len();
        // SAFETY: the fused call is kept as its members were.
        match unsafe { fused_tasks.fuse(&shapes) } {
            Some((args, count)) => {
                templates.push(template.with_args(args));
                for (member, (number, _)) in ordered.by_ref().take(count).enumerate() {
                    steps[number] = StepPlace { call, member: Some(member) };
                }
            }
            None => {
                steps[*first].call = call;
                templates.extend(ordered.next().map(|(_, template)| template));
            }
        }
    }
    (templates, steps)
}
