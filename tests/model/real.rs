//! Runs a program on a scheduler, and keeps a journal.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use cerium::{Call, Graph, Group, Handle, Lease, Mode, Result, Scheduler, Tile, TileMut};
use cerium::{Eager, Estimate, Policy, Shapes};

use crate::arguments::{Lent, Piece, Source};
use crate::journal::{Entries, Journal};
use crate::program::*;
use crate::simulated::{self, Device, Step, Trouble};
use crate::work::mix;

fn device(plan: &DevicePlan, budget: usize) -> Device {
    let &DevicePlan { seed, lends, eagerness, fault_rate, is_mortal } = plan;
    let mut device = Device::new(budget).failing(move |step, before| {
        let key = format!("{step:?}").bytes().fold(before as u32, |key, byte| mix(key, byte.into()));
        let mut random = fastrand::Rng::with_seed(seed ^ u64::from(key));
        use Trouble::*;
        let troubles = [Failure, OutOfMemory, Refusal, Refusal, Loss, Loss, Loss, Panic];
        let is_due = random.f32() < fault_rate && (is_mortal || step != Step::Release);
        is_due.then(|| troubles[random.usize(..if is_mortal { 8 } else { 4 })])
    });
    (device.seed, device.lends, device.eagerness) = (seed, lends, eagerness);
    device
}

#[derive(Default)]
struct Fickle(AtomicUsize);

impl Policy for Fickle {
    fn place(&self, _: &Shapes<'_>, places: &[Estimate]) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed) % places.len()
    }
}

/// Returns the journal, and whether any fault was injected.
pub fn run(program: &Program) -> Result<(Entries, bool), String> {
    let devices = Vec::from_iter(program.devices.iter().map(|plan| device(plan, program.budget)));
    let builder = simulated::builder(&devices).threads(program.threads).io_threads(program.io_threads);
    let builder = match program.placement {
        Placement::EarliestFinish => builder,
        Placement::Eager => builder.policy(Eager),
        Placement::Fickle => builder.policy(Fickle::default()),
    };
    let builder = builder.task_limit(program.task_limit).trace(program.is_traced);
    let builder = builder.extra_threads(program.extra_threads).run_ahead(program.run_ahead);
    let scheduler = builder.start().map_err(|error| error.to_string())?;
    let load = program.load.map(|load| crate::load::submit(&scheduler, load));
    let load = load.transpose().map_err(|error| error.to_string())?;
    let journal = Journal::new();
    let player = Player { scheduler: &scheduler, journal: &journal };
    let strands = std::thread::scope(|threads| {
        let others =
            program.strands[1..].iter().map(|strand| threads.spawn(|| player.block(Vec::new(), strand)));
        let others = Vec::from_iter(others);
        let first = player.block(Vec::new(), &program.strands[0]);
        Vec::from_iter(
            [first].into_iter().chain(others.into_iter().map(|it| it.join().expect("it does not panic"))),
        )
    });
    if program.shuts_down_first {
        journal.report(scheduler.shutdown());
    }
    strands.into_iter().zip(&program.strands).for_each(|(sources, strand)| player.read_out(sources, strand));
    journal.report(scheduler.shutdown());
    devices.iter().try_for_each(Device::verdict)?;
    load.iter().try_for_each(|load| load.verdict(program))?;
    if let Some(task) = scheduler.unfinished().unwrap_or_default().first() {
        return Err(format!("after the shutdown, {task}"));
    }
    Ok((journal.close(), devices.iter().any(|device| device.record().troubles > 0)))
}

#[derive(Clone, Copy)]
struct Player<'a> {
    scheduler: &'a Scheduler,
    journal: &'a Journal,
}

impl Player<'_> {
    fn buffer(self, array: &Array) -> Source<'static> {
        let buffer = match array.home {
            Home::Zeros => self.scheduler.zeros(array.len()),
            Home::Value => return Source::Value(self.scheduler.value(array.initial_values())),
            Home::Pinned => self.scheduler.pinned(array.len()),
            _ => Ok(self.scheduler.buffer(array.initial_values())),
        };
        Source::Buffer(buffer.expect("there is memory for it"))
    }

    fn block<'s>(self, mut sources: Vec<Source<'s>>, block: &Block) -> Vec<Source<'s>> {
        sources.extend(block.arrays.iter().map(|array| self.buffer(array)));
        self.play(&mut sources, &block.operations);
        sources
    }

    /// Notes the contents of the block's own buffers, which are the last of `sources`.
    fn read_out(self, sources: Vec<Source<'_>>, block: &Block) {
        for (array, source) in block.arrays.iter().rev().zip(sources.into_iter().rev()) {
            let contents = source.into_contents();
            self.journal.entries().contents.insert(array.id, contents);
        }
    }

    /// Spawns a task whose handle stands for `array`.
    fn result(
        self,
        sources: &[Source<'_>],
        array: &Array,
        work: &Arc<Work>,
        terms: &Terms,
    ) -> Source<'static> {
        let accepted = "a task for the CPU is accepted";
        if array.home == Home::Result {
            let call = work.call_returning(sources, self.journal, |_, values| values);
            Source::Result(Arc::new(self.spawn_on_terms(call, terms).expect(accepted)))
        } else {
            let call =
                work.call_returning(sources, self.journal, |args, values| args.scheduler().buffer(values));
            Source::Returned(Arc::new(self.spawn_on_terms(call, terms).expect(accepted)))
        }
    }

    fn play(self, sources: &mut [Source<'_>], operations: &[Operation]) {
        for operation in operations {
            match operation {
                Operation::Replace(index, array) => sources[*index] = self.buffer(array),
                Operation::Return(array, work, terms) => {
                    sources[work.output()] = self.result(sources, array, work, terms)
                }
                _ => self.perform(sources, operation),
            }
        }
    }

    fn perform(self, sources: &[Source<'_>], operation: &Operation) {
        match operation {
            Operation::Spawn(work, terms) => self.spawn(work.call(sources, self.journal), terms),
            Operation::SpawnAll(works, terms) => self.spawn_all(sources, works, terms),
            Operation::Commute(tasks, reader) => {
                tasks.iter().for_each(|(work, terms)| self.spawn(work.call(sources, self.journal), terms));
                self.perform(sources, reader);
            }
            Operation::Record(recording) => {
                if let Err(error) = self.record(sources, recording) {
                    self.journal.entries().refusals.insert(recording.id, (error, 0));
                }
            }
            Operation::Parent { work, terms, children, looks_at_failures } => {
                self.spawn(self.parent(sources, work, children, *looks_at_failures), terms);
            }
            Operation::Scope(id, block) => self.scope(sources, *id, block),
            Operation::Guard(work, meanwhile) => {
                let outcome = self.guard(sources, work, meanwhile);
                self.journal.entries().outcomes.insert(work.id, outcome);
            }
            Operation::Lease { work, on_another_thread } => self.lease(sources, work, *on_another_thread),
            Operation::Prefetch(id, used, place) => {
                let submitted = match sources[used.array].piece(&used.part) {
                    Piece::View(view) => self.scheduler.prefetch(view, *place),
                    Piece::Tile(tile) => self.scheduler.prefetch(tile, *place),
                    Piece::Brick(_) => unreachable!("only tasks take bricks"),
                };
                self.note(*id, submitted.map(Some), 0);
            }
            Operation::Join(id, None) => drop(self.journal.handle(*id).map(|handle| handle.wait())),
            Operation::Join(id, Some(timeout)) => {
                drop(self.journal.handle(*id).map(|handle| handle.wait_timeout(*timeout)))
            }
            Operation::WaitAll => self.journal.report(self.scheduler.wait_all()),
            Operation::Replace(..) | Operation::Return(..) => {
                unreachable!("only a block's own operations replace its buffers")
            }
        }
    }

    fn note(self, id: Id, submitted: Result<Option<Handle>>, accepted: usize) {
        match submitted {
            Ok(handle) => self.journal.entries().handles.extend(handle.map(|handle| (id, Arc::new(handle)))),
            Err(error) => drop(self.journal.entries().refusals.insert(id, (error, accepted))),
        }
    }

    /// `submit` spawns calls that it has bound to the conditions.
    fn on_terms<R: 'static>(
        self,
        terms: &Terms,
        submit: impl FnOnce(&Conditions) -> Result<Handle<R>>,
    ) -> Result<Handle<R>> {
        use Cancellation::*;
        let conditions = Conditions {
            after: terms.after.iter().filter_map(|id| self.journal.handle(*id)).collect(),
            group: matches!(terms.cancellation, Beforehand | ByGroup).then(Group::new),
            deadline: match terms.cancellation {
                Overdue => Some(Instant::now()),
                ByDeadline => Some(Instant::now() + Duration::from_micros(300)),
                _ => None,
            },
        };
        conditions.group.iter().filter(|_| terms.cancellation == Beforehand).for_each(Group::cancel);
        let submitted = submit(&conditions);
        conditions.group.iter().for_each(Group::cancel);
        submitted.iter().filter(|_| terms.cancellation == ByHandle).for_each(Handle::cancel);
        submitted
    }

    fn dispose(self, handle: Handle, terms: &Terms) -> Option<Handle> {
        if terms.handle != Disposal::Continued {
            return (terms.handle == Disposal::Kept).then_some(handle);
        }
        self.follow(handle, terms.id, |_, ()| ())
    }

    /// Has a continuation note a task's outcome, and pass its result to `note`.
    fn follow<R: Send + 'static>(
        self,
        handle: Handle<R>,
        id: Id,
        note: impl FnOnce(&mut Entries, R) + Send + 'static,
    ) -> Option<Handle> {
        let journal = self.journal.clone();
        let continuation = self.scheduler.then(handle, move |_, outcome| {
            let entries = &mut *journal.entries();
            let outcome = outcome.map(|result| note(entries, result));
            entries.outcomes.insert(id, outcome);
            Ok(())
        });
        continuation.map(|_| None).expect("a continuation can be submitted")
    }

    fn spawn_on_terms<R: Send + 'static>(self, call: Call<'_, R>, terms: &Terms) -> Result<Handle<R>> {
        self.on_terms(terms, |conditions| self.scheduler.spawn(conditions.bind(call)))
    }

    fn spawn(self, call: Call<'_>, terms: &Terms) {
        self.note(terms.id, self.spawn_on_terms(call, terms).map(|handle| self.dispose(handle, terms)), 0);
    }

    fn spawn_all(self, sources: &[Source<'_>], works: &[Arc<Work>], terms: &Terms) {
        let mut made = 0usize;
        let submitted = self.on_terms(terms, |conditions| {
            let calls = works.iter().map(|work| conditions.bind(work.call(sources, self.journal)));
            self.scheduler.spawn_all(calls.inspect(|_| made += 1))
        });
        self.note(terms.id, submitted.map(|handle| self.dispose(handle, terms)), made.saturating_sub(1));
    }

    fn record(self, sources: &[Source<'_>], recording: &Recording) -> Result<()> {
        let mut recorder = self.scheduler.record();
        let steps = recording.steps.iter().map(|work| recorder.add(work.call(sources, self.journal)));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        recording
            .edges
            .iter()
            .try_for_each(|&(earlier, later)| recorder.edge(steps[earlier], steps[later]))?;
        let (mut graph, mut bindings) = (recorder.finish()?, Vec::from_iter(0..sources.len()));
        let is_recorded = |array| {
            let targets = recording.steps.iter().flat_map(|work| &work.reduction).map(|it| &it.target);
            recording.steps.iter().flat_map(|work| &work.uses).chain(targets).any(|used| used.array == array)
        };
        for run in &recording.runs {
            if let Some((one, other)) = run.swap {
                bindings.swap(one, other);
                for array in [one, other].into_iter().filter(|&array| is_recorded(array)) {
                    graph.bind(sources[array].buffer(), sources[bindings[array]].buffer())?;
                }
            }
            if let Some((step, salt)) = run.salt {
                graph.set(steps[step], "salt", salt)?;
            }
            match &recording.repeat {
                None => self.spawn_run(graph.run(), recording, &run.terms)?,
                Some(Repeat { flag, most }) => {
                    graph.set(steps[0], "salt", run.terms.id as u32)?;
                    let (id, flag) = (run.terms.id, sources[bindings[flag.array]].range(&flag.part));
                    if *most == 1 {
                        self.spawn_run(graph.run_if(flag), recording, &run.terms)?;
                    } else if recording.is_included {
                        self.spawn(self.including(graph.run_while(flag, *most))?.run(), &run.terms);
                    } else {
                        let note = move |entries: &mut Entries, rounds| entries.rounds.extend([(id, rounds)]);
                        let submitted = self.spawn_on_terms(graph.run_while(flag, *most), &run.terms);
                        self.note(id, submitted.map(|handle| self.follow(handle, id, note)), 0);
                    }
                }
            }
            run.followed_by.iter().for_each(|operation| self.perform(sources, operation));
        }
        Ok(())
    }

    fn spawn_run(self, run: Call<'_>, recording: &Recording, terms: &Terms) -> Result<()> {
        match recording.is_included {
            true => self.spawn(self.including(run)?.run(), terms),
            false => self.spawn(run, terms),
        }
        Ok(())
    }

    fn including<R>(self, run: Call<'_, R>) -> Result<Graph> {
        let mut recorder = self.scheduler.record();
        recorder.add(run)?;
        recorder.finish()
    }

    fn parent<'s>(
        self,
        sources: &'s [Source<'_>],
        work: &Arc<Work>,
        children: &Arc<Block>,
        looks: bool,
    ) -> Call<'s> {
        let (own, children, journal) = (work.clone(), children.clone(), self.journal.clone());
        let task = work.declare().cpu(move |args| {
            let player = Player { scheduler: args.scheduler(), journal: &journal };
            let mut lent = Lent::all(&own, args);
            journal.sight(own.id, 0, false);
            player.scheduler.scope(|scope| {
                let sources =
                    player.block(lent.iter_mut().map(|lent| lent.borrow(scope)).collect(), &children);
                if looks {
                    player.read_out(sources, &children);
                    journal.report(player.scheduler.wait_all());
                }
                Ok(())
            })?;
            own.end()
        });
        work.call_of(task, sources)
    }

    fn scope(self, sources: &[Source<'_>], id: Id, block: &Block) {
        let mut memory = Vec::from_iter(block.arrays.iter().map(Array::initial_values));
        let mut lent =
            Vec::from_iter(block.arrays.iter().zip(&mut memory).map(|(array, values)| match array.home {
                Home::Borrowed { is_tile: true, is_mutable: true } => {
                    Lent::TileMut(TileMut::from_slice(values, array.width))
                }
                Home::Borrowed { is_tile: true, .. } => Lent::Tile(Tile::from_slice(values, array.width)),
                Home::Borrowed { is_mutable: true, .. } => Lent::SliceMut(values),
                _ => Lent::Slice(values),
            }));
        let outcome = self.scheduler.scope(|scope| {
            let mut sources = sources.to_vec();
            sources.extend(lent.iter_mut().map(|lent| lent.borrow(scope)));
            self.play(&mut sources, &block.operations);
            Ok(())
        });
        let mut entries = self.journal.entries();
        entries.outcomes.insert(id, outcome);
        for (array, values) in block.arrays.iter().zip(memory) {
            entries.contents.insert(array.id, values.into_iter().map(Ok).collect());
        }
    }

    fn guard(self, sources: &[Source<'_>], work: &Work, meanwhile: &[Operation]) -> Result<()> {
        let used = &work.uses[0];
        let view = sources[used.array].range(&used.part);
        let submit = || meanwhile.iter().for_each(|operation| self.perform(sources, operation));
        if used.mode == Mode::Read {
            let guard = view.read()?;
            submit();
            apply(work, &guard, self.journal);
        } else {
            let mut guard = if used.mode == Mode::Write { view.write() } else { view.overwrite() }?;
            submit();
            let values = apply(work, &guard, self.journal);
            guard.copy_from_slice(&values);
        }
        Ok(())
    }

    fn lease(self, sources: &[Source<'_>], work: &Arc<Work>, on_another_thread: bool) {
        let (used, own, journal) = (&work.uses[0], work.clone(), self.journal.clone());
        let hold = move |lease: Result<Lease<u32>>| {
            let Ok(mut lease) = lease else { return };
            let values = apply(&own, &lease, &journal);
            lease.get_mut().into_iter().for_each(|old| old.copy_from_slice(&values));
            if own.ending != Ending::Success {
                lease.fail("lease", "it was told to fail");
            }
        };
        let view = sources[used.array].range(&used.part);
        let submitted = if on_another_thread {
            let (sender, receiver) = std::sync::mpsc::channel();
            let holder = std::thread::spawn(move || receiver.recv().map_or((), hold));
            self.journal.entries().lease_holders.push(holder);
            view.lease(used.mode, move |lease| drop(sender.send(lease)))
        } else {
            view.lease(used.mode, hold)
        };
        submitted.expect("a buffer can be leased");
    }
}

/// What some [`Terms`] ask of each call.
struct Conditions {
    after: Vec<Arc<Handle>>,
    group: Option<Group>,
    deadline: Option<Instant>,
}

impl Conditions {
    fn bind<'a, R>(&'a self, call: Call<'a, R>) -> Call<'a, R> {
        let call = self.after.iter().fold(call, |call, handle| call.after(handle));
        self.deadline.into_iter().fold(self.group.iter().fold(call, Call::group), Call::deadline)
    }
}

fn apply(work: &Work, values: &[u32], journal: &Journal) -> Vec<u32> {
    let mut data = [values.to_vec()];
    journal.sight(work.id, work.apply_whole(0, &mut data), false);
    let [values] = data;
    values
}
