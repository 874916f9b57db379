//! Fuses calls that are element-wise in what they share into one call, which runs them in turn on each part of the range.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::packed::{MemberCall, Packed};
use super::parameter::{Parameter, ParameterKind};
use super::shapes::Shapes;
use super::split::{CHUNKS_WITH_REDUCTION, Division, Split};
use super::{Definition, OfShapes, Task};
use crate::data::access::{Access, Mode};
use crate::error::contain;

/// The most calls in a fused one. Their arguments then about fill the 1 KiB that a device has for a kernel's.
const MOST_MEMBERS: usize = 16;
/// A call that is too large for its device goes through in parts, each of which needs all that is not split. So a chain has
/// no more such bytes than its largest call, but for these.
const SPARE_UNSPLIT: usize = 64 << 10;
/// A program that records ever new chains starts afresh after this many.
const MOST_FUSED_TASKS: usize = 1024;

/// Members of one fused task, by index.
pub(crate) type MemberSet = u32;

/// One of the tasks that a fused task runs.
#[derive(Debug)]
pub struct Member {
    pub(crate) task: Task,
    pub(crate) arguments: Vec<usize>,
    pub(crate) sources: MemberSet,
    /// The fused task's parameters that it reads, and that no earlier member writes.
    inputs: Vec<usize>,
}

impl Member {
    /// The task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// For each of its parameters, the index of the fused task's that stands for it.
    pub fn arguments(&self) -> &[usize] {
        &self.arguments
    }

    /// The members whose results it reads, directly or not, with a bit for each.
    pub fn sources(&self) -> u32 {
        self.sources
    }
}

pub(crate) struct Fusion {
    pub members: Vec<Member>,
    /// The member whose chunks the others take: one that reduces, so that its sums are grouped as they would be alone.
    pub leader: usize,
}

impl Task {
    /// How many bodies it runs: those of its members, or else its own.
    pub(crate) fn bodies(&self) -> usize {
        self.members().len().max(1)
    }

    /// The name of the task that one of those belongs to.
    pub(crate) fn name_of_body(&self, body: usize) -> &str {
        self.members().get(body).map_or(self, Member::task).name()
    }
}

impl<'a> Shapes<'a> {
    /// The calls that a fused call stands for; none for any other.
    pub(crate) fn members(self) -> impl Iterator<Item = MemberCall<'a>> {
        (0..self.task.members().len()).map(move |index| self.packed.member(index))
    }

    /// The members that read invalid data, as things stand before any has run.
    pub(crate) fn members_with_invalid_input(&self) -> MemberSet {
        let mut invalid = 0;
        for (index, access) in self.packed.accesses_by_parameter() {
            if access.mode.reads() && access.storage.poison_in(access.region).is_some() {
                for (number, member) in self.task.members().iter().enumerate() {
                    invalid |= MemberSet::from(member.inputs.contains(&index)) << number;
                }
            }
        }
        invalid
    }
}

/// One parameter of the fused task, and the first argument that it stands for.
#[derive(Clone, Copy)]
struct Merged<'a> {
    call: Shapes<'a>,
    index: usize,
    /// With the mode of all its uses together.
    access: Option<Access<'a>>,
    split: Option<Split>,
}

impl<'a> Merged<'a> {
    fn all_of(call: Shapes<'a>, division: &Division) -> Vec<Self> {
        let unmerged = |index| Self { call, index, access: None, split: division.split_of(index) };
        let mut all = Vec::from_iter((0..call.parameters().len()).map(unmerged));
        for (index, access) in call.packed.accesses_by_parameter() {
            all[index].access = Some(access);
        }
        all
    }

    fn declared(&self) -> &'a Parameter {
        &self.call.parameters()[self.index]
    }

    fn meets(&self, other: &Self, test: impl Fn(&Access<'a>, &Access<'a>) -> bool) -> bool {
        self.access.as_ref().zip(other.access.as_ref()).is_some_and(|(own, other)| test(own, other))
    }

    /// Whether each index of the range gets the same part of both.
    fn is_same_view(&self, other: &Self) -> bool {
        let form = |it: &Self| {
            let (kind, element) = (it.declared().kind, it.declared().element);
            (std::mem::discriminant(&kind), element.id, it.split, it.call.shape(it.index))
        };
        self.meets(other, |a, b| a.storage.id() == b.storage.id() && a.region == b.region)
            && self.declared().kind != ParameterKind::Reduce
            && form(self) == form(other)
    }

    fn parameter(&self) -> Parameter {
        let mut parameter = self.declared().clone();
        parameter.kind = match (parameter.kind, self.access) {
            (ParameterKind::Slice(_), Some(access)) => ParameterKind::Slice(access.mode),
            (ParameterKind::Tile(_), Some(access)) => ParameterKind::Tile(access.mode),
            (kind, _) => kind,
        };
        parameter.item = parameter.kind;
        parameter
    }
}

/// How finely one call of a chain would be cut alone.
#[derive(Clone, Copy)]
struct Cut {
    chunks: usize,
    reduces: bool,
}

impl Cut {
    /// Whether a call that is cut so loses little by taking the chunks of one that reduces.
    fn can_follow(self, other: Self) -> bool {
        match (other.reduces, self.reduces) {
            (true, true) => self.chunks == other.chunks,
            (true, false) => self.chunks <= 2 * other.chunks,
            (false, _) => true,
        }
    }
}

/// Calls that can be fused, in the order in which they run.
pub(crate) struct Chain<'a> {
    range: [usize; 3],
    /// Each with the indices of the parameters that stand for its own.
    calls: Vec<(Shapes<'a>, Vec<usize>, Cut)>,
    parameters: Vec<Merged<'a>>,
    /// The most bytes that one call has in arguments that are not split.
    most_unsplit: usize,
}

fn unsplit_bytes<'a: 'b, 'b>(parameters: impl Iterator<Item = &'b Merged<'a>>) -> usize {
    parameters.filter(|it| it.split.is_none()).filter_map(|it| Some(it.access?.region.bytes())).sum()
}

impl<'a> Chain<'a> {
    /// A chain of one call, if that could be fused with others.
    pub fn of(call: Shapes<'a>) -> Option<Self> {
        let task = &call.task.0;
        if !call.task.is_divisible() || task.range.is_some() || task.has_commuting || task.fusion.is_some() {
            return None;
        }
        let plan = || {
            let division = call.division().ok().filter(|division| !division.is_empty())?;
            let chunks = division.grid(&call, division.whole(), CHUNKS_WITH_REDUCTION).count();
            Some((division, Cut { chunks, reduces: task.has_reduction }))
        };
        let (division, cut) = contain(plan).ok()??;
        let mut chain =
            Self { range: division.range, calls: Vec::new(), parameters: Vec::new(), most_unsplit: 0 };
        let arguments = Merged::all_of(call, &division).into_iter().map(|new| chain.merge(new)).collect();
        chain.calls.push((call, arguments, cut));
        chain.most_unsplit = unsplit_bytes(chain.parameters.iter());
        Some(chain)
    }

    /// Whether the two use some of the same data, element for element.
    pub fn shares_data_with(&self, other: &Self) -> bool {
        let mut split = other.parameters.iter().filter(|new| new.split.is_some());
        split.any(|new| self.parameters.iter().any(|old| old.is_same_view(new)))
    }

    /// Adds the call of a chain of one, unless an index of it would need what another index computes.
    pub fn try_add(&mut self, next: &Self) -> bool {
        let (call, ref arguments, cut) = next.calls[0];
        let is_elementwise = |new: &Merged<'a>| {
            self.parameters.iter().all(|old| !old.meets(new, Access::conflicts_with) || old.is_same_view(new))
        };
        let is_new = |new: &&Merged<'a>| !self.parameters.iter().any(|old| old.is_same_view(new));
        let unsplit = unsplit_bytes(self.parameters.iter().chain(next.parameters.iter().filter(is_new)));
        let most_unsplit = self.most_unsplit.max(next.most_unsplit);
        if self.calls.len() == MOST_MEMBERS
            || unsplit > most_unsplit + SPARE_UNSPLIT
            || self.range != next.range
            || !self.calls.iter().all(|&(_, _, other)| cut.can_follow(other) && other.can_follow(cut))
            || !next.parameters.iter().all(is_elementwise)
        {
            return false;
        }
        self.most_unsplit = most_unsplit;
        let merged = Vec::from_iter(next.parameters.iter().map(|new| self.merge(*new)));
        self.calls.push((call, arguments.iter().map(|&index| merged[index]).collect(), cut));
        true
    }

    /// The index of the parameter that stands for an argument.
    fn merge(&mut self, new: Merged<'a>) -> usize {
        let Some(index) = self.parameters.iter().position(|old| old.is_same_view(&new)) else {
            self.parameters.push(new);
            return self.parameters.len() - 1;
        };
        if let (Some(old), Some(new)) = (&mut self.parameters[index].access, new.access)
            && old.mode == Mode::Read
            && new.mode.writes()
        {
            old.mode = Mode::Write;
        }
        index
    }

    fn members(&self) -> Vec<Member> {
        let (mut members, mut last_writers) =
            (Vec::<Member>::new(), vec![None::<usize>; self.parameters.len()]);
        for (call, arguments, _) in &self.calls {
            let (task, arguments) = (call.task.clone(), arguments.clone());
            let mut member = Member { task, arguments, sources: 0, inputs: Vec::new() };
            for (parameter, &index) in call.parameters().iter().zip(&member.arguments) {
                let Some(mode) = parameter.mode() else { continue };
                match last_writers[index] {
                    _ if !mode.reads() => {}
                    Some(writer) => member.sources |= 1 << writer | members[writer].sources,
                    None => member.inputs.push(index),
                }
                if mode.writes() {
                    last_writers[index] = Some(members.len());
                }
            }
            members.push(member);
        }
        members
    }

    fn leader(&self) -> usize {
        let rank = |&index: &usize| (self.calls[index].2.reduces, self.calls[index].2.chunks);
        (0..self.calls.len()).max_by_key(rank).unwrap_or(0)
    }

    fn task(&self) -> Option<Task> {
        let (members, parameters) =
            (self.members(), Vec::from_iter(self.parameters.iter().map(Merged::parameter)));
        let implementation = members[0].task.derived()?.fuse(&parameters, &members)?;
        let joined =
            |name: fn(&Task) -> &str| Vec::from_iter(members.iter().map(|it| name(&it.task))).join(" + ");
        let mut needs = Vec::from_iter(members.iter().flat_map(|member| member.task.0.needs.iter().copied()));
        needs.sort_unstable();
        needs.dedup();
        let mut definition = Definition {
            name: joined(Task::name),
            qualified_name: joined(Task::qualified_name),
            parameters,
            implementations: vec![implementation],
            needs,
            work: Some(Box::new(|shapes| shapes.members().map(|member| member.shapes().work()).sum())),
            cpu_hint: sum_of_hints(&members, |task| &task.cpu_hint),
            device_hint: sum_of_hints(&members, |task| &task.device_hint),
            ..Definition::default()
        };
        if members.iter().any(|member| member.task.0.variant.is_some()) {
            let mix = |all: u64, member: MemberCall<'_>| all.rotate_left(7) ^ member.shapes().variant();
            definition.variant = Some(Box::new(move |shapes| shapes.members().fold(0, mix)));
        }
        for (index, merged) in self.parameters.iter().enumerate() {
            if let Some(split) = merged.split {
                definition.splits.push((index, Box::new(move |_| split)));
            }
        }
        definition.fusion = Some(Fusion { members, leader: self.leader() });
        Some(definition.assemble(false))
    }
}

fn sum_of_hints(
    members: &[Member],
    hint: fn(&Definition) -> &Option<OfShapes<f64>>,
) -> Option<OfShapes<f64>> {
    let of_member = move |member: MemberCall<'_>| {
        let shapes = member.shapes();
        hint(&shapes.task.0).as_ref().map_or(0.0, |hint| hint(&shapes))
    };
    let have_all = members.iter().all(|member| hint(&member.task.0).is_some());
    have_all.then(|| Box::new(move |shapes: &Shapes<'_>| shapes.members().map(of_member).sum()) as _)
}

/// What decides the task of a chain.
#[derive(PartialEq, Eq, Hash)]
struct ChainKey {
    members: Vec<(u64, Vec<usize>)>,
    splits: Vec<Option<Split>>,
    leader: usize,
}

/// The fused tasks that have been made, so that equal chains share a kernel and can share a launch.
#[derive(Default)]
pub(crate) struct FusedTasks(Mutex<FxHashMap<ChainKey, Option<Task>>>);

impl FusedTasks {
    /// One call for as many of the first `calls` as can be fused, with their number; `None` unless that is two or more.
    ///
    /// # Safety
    /// Their buffers outlive every use of the result.
    #[expect(unsafe_code, reason = "the fused call borrows its members' buffers")]
    pub unsafe fn fuse(&self, calls: &[Shapes<'_>]) -> Option<(Packed, usize)> {
        (2..=calls.len()).rev().find_map(|count| {
            let mut chain = Chain::of(calls[0])?;
            for &call in &calls[1..count] {
                chain.try_add(&Chain::of(call)?).then_some(())?;
            }
            let source = |index: usize| (chain.parameters[index].call.packed, chain.parameters[index].index);
            // SAFETY: each parameter was made from its source's, and the caller vouches for the buffers.
            Some((unsafe { Packed::gather(&self.task_of(&chain)?, source) }, count))
        })
    }

    fn task_of(&self, chain: &Chain<'_>) -> Option<Task> {
        let key = ChainKey {
            members: chain
                .calls
                .iter()
                .map(|(call, arguments, _)| (call.task.id(), arguments.clone()))
                .collect(),
            splits: chain.parameters.iter().map(|merged| merged.split).collect(),
            leader: chain.leader(),
        };
        if let Some(task) = self.0.lock().get(&key) {
            return task.clone();
        }
        let task = contain(|| chain.task()).ok().flatten();
        let mut tasks = self.0.lock();
        // A task may own user code, which is dropped after the lock.
        let _forgotten = (tasks.len() >= MOST_FUSED_TASKS).then(|| std::mem::take(&mut *tasks));
        tasks.insert(key, task.clone());
        drop(tasks);
        task
    }
}
