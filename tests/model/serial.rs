//! Runs a program one operation at a time, and holds the journal to that.
//!
//! A fault, or a cancellation that races with its task, leaves open whether a task succeeds. The journal then
//! decides, where it has the outcome. What is never open is a value: whatever is read at all must be right.

use std::collections::HashMap;
use std::sync::Arc;

use cerium::{Error, ErrorKind, Mode, Reduction};

use crate::calls::EXTRA_BYTES;
use crate::journal::Entries;
use crate::program::*;
use crate::work::Compose;

type Verdict<T = ()> = Result<T, String>;

/// Whether data is valid, or a task starts or succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    No,
    Maybe,
    Yes,
}

use Truth::{Maybe, No, Yes};

#[derive(Clone, Copy, Debug)]
struct Cell {
    value: u32,
    is_valid: Truth,
}

type Memory = Vec<Vec<Cell>>;

fn cells(array: &Array) -> Vec<Cell> {
    array.initial_values().into_iter().map(|value| Cell { value, is_valid: Yes }).collect()
}

fn validity<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Truth {
    cells.into_iter().map(|cell| cell.is_valid).min().unwrap_or(Yes)
}

fn gather(memory: &Memory, used: &Use) -> Vec<Cell> {
    used.part.indices().into_iter().map(|at| memory[used.array][at]).collect()
}

fn values(cells: &[Cell]) -> Vec<u32> {
    cells.iter().map(|cell| cell.value).collect()
}

fn inputs(memory: &Memory, work: &Work) -> Truth {
    let read = work.uses.iter().filter(|used| used.mode != Mode::Overwrite);
    read.map(|used| validity(&gather(memory, used))).min().unwrap_or(Yes)
}

fn scatter(memory: &mut Memory, used: &Use, values: &[u32], is_valid: Truth) {
    for (at, &value) in used.part.indices().into_iter().zip(values).filter(|_| used.mode != Mode::Read) {
        memory[used.array][at] = Cell { value, is_valid };
    }
}

/// Whether a task failed of an injected fault that kept it from being launched.
fn is_from_before_launch(error: &Error) -> bool {
    let causes = [
        "at Allocate",
        "at Prepare",
        "at Start(Load)",
        "at Start(Copy)",
        "at Start(Clear)",
        "refusal at Start",
    ];
    error.kind() != ErrorKind::Skipped && causes.iter().any(|cause| error.to_string().contains(cause))
}

fn require(condition: bool, complaint: impl FnOnce() -> String) -> Verdict {
    if condition { Ok(()) } else { Err(complaint()) }
}

pub fn check(program: &Program, journal: Entries, has_faults: bool) -> Verdict {
    let (calls, fates, doubts) = Default::default();
    let mut serial = Serial { journal, has_faults, budget: program.budget, calls, fates, doubts };
    require(!serial.journal.has_passed_limit, || "more tasks ran at once than a limit allows".into())?;
    for strand in &program.strands {
        let memory = serial.block(Vec::new(), strand)?;
        serial.check_contents(&memory, strand)?;
    }
    let is_due = |error: &&Error| error.kind() != ErrorKind::Deadlock && (has_faults || serial.doubts > 0);
    if let Some(error) = serial.journal.reports.iter().find(|error| !is_due(error)) {
        return Err(format!("a wait reported that {error}"));
    }
    serial.check_calls()
}

struct Serial {
    journal: Entries,
    has_faults: bool,
    budget: usize,
    /// Whether each turn of some work calls it, and the digest of what it should then see.
    calls: HashMap<Id, Vec<(Truth, u32)>>,
    /// Whether each submission succeeded.
    fates: HashMap<Id, Truth>,
    /// How many things may have failed.
    doubts: usize,
}

/// The circumstances of one turn of some work.
#[derive(Clone, Copy)]
struct Turn {
    /// Whether its edges and its cancellation let it start.
    may_start: Truth,
    salt: u32,
    /// Whether the journal says that it succeeded.
    seen: Truth,
}

impl Serial {
    /// A fault can also use up the retry that a false start needed.
    fn is_excused(&self, error: &Error) -> bool {
        use ErrorKind::{Device, NoWorker, OutOfMemory};
        let root = error.root();
        self.has_faults
            && (matches!(root.kind(), Device | OutOfMemory | NoWorker)
                || ["injected", "false start"].iter().any(|cause| root.to_string().contains(cause)))
    }

    fn seen(&self, id: Id) -> Truth {
        self.journal.outcomes.get(&id).map_or(Maybe, |outcome| if outcome.is_ok() { Yes } else { No })
    }

    /// What a fault leaves of a certainty.
    fn barring_faults(&self, truth: Truth) -> Truth {
        if self.has_faults { truth.min(Maybe) } else { truth }
    }

    /// Holds the outcome of `id` to what it would be without faults.
    fn judge(&mut self, id: Id, expected: Truth) -> Verdict<Truth> {
        let fate = match self.journal.outcomes.get(&id) {
            Some(Ok(())) if expected == No => return Err(format!("{id} succeeded, but should have failed")),
            Some(Err(error))
                if error.root().kind() == ErrorKind::Deadlock
                    || expected == Yes && !self.is_excused(error) =>
            {
                return Err(format!("{id} should not have failed with: {error}"));
            }
            Some(_) => self.seen(id),
            None => self.barring_faults(expected),
        };
        self.doubts += usize::from(fate != Yes);
        self.fates.insert(id, fate);
        Ok(fate)
    }

    /// If it was refused, how many of its calls were accepted. Only the loss of a device is a reason.
    fn refusal(&self, id: Id) -> Verdict<Option<usize>> {
        let Some((error, accepted)) = self.journal.refusals.get(&id) else { return Ok(None) };
        require(self.has_faults && error.kind() == ErrorKind::NoWorker, || {
            format!("{id} was refused: {error}")
        })?;
        Ok(Some(*accepted))
    }

    fn may_start(&self, terms: &Terms) -> Truth {
        let is_wanted = match terms.cancellation {
            Cancellation::Never => Yes,
            Cancellation::Beforehand | Cancellation::Overdue => No,
            Cancellation::ByHandle | Cancellation::ByGroup | Cancellation::ByDeadline => Maybe,
        };
        let edges = terms.after.iter().filter(|id| self.journal.outcomes.contains_key(id));
        edges.map(|id| self.fates[id]).fold(is_wanted, Truth::min)
    }

    /// Whether a worker will take it. The CPU takes whatever a device refuses, if it may.
    fn is_accepted(&self, work: &Work) -> Truth {
        if !work.needs_device() {
            return Yes;
        }
        if work.flaw.is_some() && work.is_called() {
            return No;
        }
        let uses = work.uses.iter().chain(work.reduction.iter().map(|reduction| &reduction.target));
        // A brick's block may be as large as its grid.
        let grid = |used: &Use| if let Part::Brick(it) = used.part { it.sides.iter().product() } else { 0 };
        let len = uses.map(|used| used.part.len() + grid(used)).sum::<usize>() + work.scratch;
        let bytes = 4 * len + if work.has_extras { EXTRA_BYTES } else { 0 };
        if bytes > self.budget { Maybe } else { Yes }
    }

    /// Carries out one turn of `work`. Returns whether it should succeed but for faults, and its reduction too.
    fn work(&mut self, memory: &mut Memory, work: &Work, turn: Turn) -> (Truth, Truth) {
        let starts = inputs(memory, work).min(turn.may_start).min(self.is_accepted(work));
        let succeeds = if work.ending == Ending::Success || !work.is_called() { starts } else { No };
        let fate = if turn.seen == Maybe { self.barring_faults(succeeds) } else { turn.seen };
        self.doubts += usize::from(fate != Yes);

        let mut data = Vec::from_iter(work.uses.iter().map(|used| values(&gather(memory, used))));
        let identity = if work.is_ordered() { Compose::identity() } else { 0 };
        data.extend(work.reduction.iter().map(|reduction| vec![identity; reduction.target.part.len()]));
        let digest = work.apply_whole(turn.salt, &mut data);
        if work.is_called() {
            let is_called = if fate == Yes { Yes } else { self.barring_faults(starts) };
            let calls = self.calls.entry(work.id).or_default();
            calls.push((is_called, digest));
            if fate != Yes || self.has_faults {
                calls.extend((0..work.retries).map(|_| (is_called.min(Maybe), digest)));
            }
        }
        work.uses.iter().zip(&data).for_each(|(used, values)| scatter(memory, used, values, fate));

        let Some(target) = work.reduction.as_ref().map(|reduction| &reduction.target) else {
            return (succeeds, Yes);
        };
        let old = gather(memory, target);
        let totals = old.iter().zip(&data[work.uses.len()]).map(|(old, new)| work.combine(old.value, *new));
        scatter(memory, target, &Vec::from_iter(totals), self.barring_faults(validity(&old).min(fate)));
        (succeeds, validity(&old))
    }

    fn block(&mut self, mut memory: Memory, block: &Block) -> Verdict<Memory> {
        memory.extend(block.arrays.iter().map(cells));
        self.play(&mut memory, &block.operations).map(|()| memory)
    }

    fn play(&mut self, memory: &mut Memory, operations: &[Operation]) -> Verdict {
        operations.iter().try_for_each(|operation| self.perform(memory, operation))
    }

    fn perform(&mut self, memory: &mut Memory, operation: &Operation) -> Verdict {
        match operation {
            Operation::Spawn(work, terms) if self.refusal(terms.id)?.is_none() => {
                self.spawn(memory, work, terms)?
            }
            Operation::SpawnAll(works, terms) => {
                let accepted = self.refusal(terms.id)?.unwrap_or(works.len());
                let turn = self.turn_among_many(terms);
                let all = works[..accepted].iter().map(|work| self.work(memory, work, turn).0).min();
                self.judge(terms.id, all.unwrap_or(Yes))?;
            }
            Operation::Commute(tasks, reader) => {
                self.commute(memory, tasks)?;
                self.perform(memory, reader)?;
            }
            Operation::Return(array, work, terms) => {
                memory[work.output()] = cells(array);
                self.spawn(memory, work, terms)?;
            }
            Operation::Record(recording) if self.refusal(recording.id)?.is_none() => {
                self.graph(memory, recording)?
            }
            Operation::Parent { work, terms, children, looks_at_failures } => {
                self.refusal(terms.id)?;
                self.parent(memory, work, terms, children, *looks_at_failures)?;
            }
            Operation::Scope(id, block) => self.scope(memory, *id, block)?,
            // A guard that is refused changes nothing.
            Operation::Guard(work, meanwhile) if self.judge(work.id, inputs(memory, work))? == Yes => {
                self.work(memory, work, Turn { may_start: Yes, salt: 0, seen: Yes });
                self.play(memory, meanwhile)?;
            }
            Operation::Lease { work, .. } => {
                self.work(memory, work, Turn { may_start: Yes, salt: 0, seen: Maybe });
            }
            Operation::Prefetch(id, used, _) if self.refusal(*id)?.is_none() => {
                // With its device lost, it may report invalid data instead.
                let is_valid = if self.has_faults { validity(&gather(memory, used)).max(Maybe) } else { Yes };
                self.judge(*id, is_valid)?;
            }
            Operation::Replace(index, array) => memory[*index] = cells(array),
            _ => {}
        }
        Ok(())
    }

    fn spawn(&mut self, memory: &mut Memory, work: &Work, terms: &Terms) -> Verdict {
        let (expected, _) = self.work(
            memory,
            work,
            Turn { may_start: self.may_start(terms), salt: 0, seen: self.seen(terms.id) },
        );
        if let Some(Err(error)) = self.journal.outcomes.get(&terms.id)
            && matches!(error.kind(), ErrorKind::Skipped | ErrorKind::Cancelled)
            && let Some([(is_called @ Maybe, _)]) = self.calls.get_mut(&work.id).map(Vec::as_mut_slice)
        {
            *is_called = No;
        }
        if let Some(Err(error)) = self.journal.outcomes.get(&terms.id) {
            require(work.needs_device() || !is_from_before_launch(error), || {
                format!("{} should have run on the CPU instead of failing with: {error}", terms.id)
            })?;
        }
        self.judge(terms.id, expected).map(drop)
    }

    /// Those that were called go in the order that was seen. Any other leaves the data invalid, and so came after them.
    fn commute(&mut self, memory: &mut Memory, tasks: &[(Arc<Work>, Terms)]) -> Verdict {
        let mut left = Vec::new();
        for task in tasks {
            left.extend(self.refusal(task.1.id)?.is_none().then_some(task));
        }
        let turn = |serial: &Self, memory: &Memory, (work, terms): &(Arc<Work>, Terms)| {
            let rank = serial.journal.sightings.get(&work.id).map_or(usize::MAX, |seen| seen[0].rank);
            (rank, inputs(memory, work).min(serial.may_start(terms)).min(serial.is_accepted(work)))
        };
        while let Some(next) = (0..left.len()).min_by_key(|&at| turn(self, memory, left[at])) {
            let (work, terms) = left.remove(next);
            self.spawn(memory, work, terms)?;
        }
        Ok(())
    }

    /// The failure of an array or a graph does not say which of its tasks failed.
    fn turn_among_many(&self, terms: &Terms) -> Turn {
        Turn { may_start: self.may_start(terms), salt: 0, seen: self.seen(terms.id).max(Maybe) }
    }

    fn graph(&mut self, memory: &mut Memory, recording: &Recording) -> Verdict {
        let (mut bindings, mut salts) = (Vec::from_iter(0..memory.len()), vec![0; recording.steps.len()]);
        for run in &recording.runs {
            run.swap.into_iter().for_each(|(one, other)| bindings.swap(one, other));
            run.salt.into_iter().for_each(|(step, salt)| salts[step] = salt);
            self.refusal(run.terms.id)?;
            let mut bound = Vec::from_iter(bindings.iter().map(|&array| memory[array].clone()));
            let all = match &recording.repeat {
                None => self.round(&mut bound, recording, &salts, self.turn_among_many(&run.terms)),
                Some(repeat) => {
                    salts[0] = run.terms.id as u32;
                    self.rounds(&mut bound, recording, repeat, &salts, &run.terms)?
                }
            };
            bindings.iter().zip(bound).for_each(|(&array, cells)| memory[array] = cells);
            self.judge(run.terms.id, all)?;
            self.play(memory, &run.followed_by)?;
        }
        Ok(())
    }

    /// Runs each step once. Returns whether all should succeed but for faults.
    fn round(&mut self, memory: &mut Memory, recording: &Recording, salts: &[u32], turn: Turn) -> Truth {
        let (mut fates, mut all) = (Vec::new(), Yes);
        for (step, work) in recording.steps.iter().enumerate() {
            let edges = recording.edges.iter().filter(|edge| edge.1 == step).map(|edge| fates[edge.0]);
            let turn = Turn { may_start: edges.fold(turn.may_start, Truth::min), salt: salts[step], ..turn };
            let (succeeds, is_combined) = self.work(memory, work, turn);
            fates.push(succeeds);
            all = all.min(succeeds).min(is_combined);
        }
        all
    }

    /// Runs the rounds that were seen to begin, and checks that the loop neither passed its end nor stopped short of it.
    fn rounds(
        &mut self,
        memory: &mut Memory,
        recording: &Recording,
        repeat: &Repeat,
        salts: &[u32],
        terms: &Terms,
    ) -> Verdict<Truth> {
        let (id, first, turn) = (terms.id, &recording.steps[0], self.turn_among_many(terms));
        let sightings = self.journal.sightings.get(&first.id).into_iter().flatten();
        let begun = sightings.filter(|sighting| sighting.digest == first.digest(salts[0], &[])).count();
        let returned = self.journal.rounds.get(&id).copied().unwrap_or(begun);
        require(returned == begun, || format!("loop {id} returned {returned} after {begun} rounds"))?;

        let mut all = Yes;
        for round in 0..begun {
            let flag = gather(memory, &repeat.flag)[0];
            let is_due = all != No && round < repeat.most && flag.is_valid != No && flag.value != 0;
            require(is_due, || format!("round {round} of loop {id} ran past its end"))?;
            let seen = if round + 1 < begun { Yes } else { turn.seen };
            all = self.round(memory, recording, salts, Turn { seen, ..turn });
        }

        // A last round may be skipped as a whole, which leaves all that it would write invalid.
        let flag = gather(memory, &repeat.flag)[0];
        let has_rounds_left = begun < repeat.most;
        let is_spared = turn.may_start.min(if has_rounds_left { flag.is_valid } else { Yes });
        let is_short = has_rounds_left && flag.value != 0;
        let is_sound = turn.seen == Yes || self.barring_faults(all.min(is_spared)) == Yes;
        require(!(is_sound && is_short), || format!("loop {id} stopped after {begun} rounds"))?;
        if !is_sound && has_rounds_left {
            let is_valid = if begun == 0 && is_spared == No { No } else { Maybe };
            let targets = recording.steps.iter().flat_map(|work| &work.reduction).map(|it| &it.target);
            let uses = recording.steps.iter().flat_map(|work| &work.uses).chain(targets);
            for used in uses.filter(|used| used.mode != Mode::Read) {
                for at in used.part.indices() {
                    let cell = &mut memory[used.array][at];
                    cell.is_valid = cell.is_valid.min(is_valid);
                }
            }
        }
        Ok(all.min(is_spared))
    }

    fn parent(
        &mut self,
        memory: &mut Memory,
        work: &Work,
        terms: &Terms,
        children: &Block,
        looks: bool,
    ) -> Verdict {
        let (starts, doubts) = (inputs(memory, work).min(self.may_start(terms)), self.doubts);
        let mut lent = Vec::from_iter(work.uses.iter().map(|used| gather(memory, used)));
        let mut expected = starts.min(if work.ending == Ending::Success { Yes } else { No });
        let has_run = self.journal.sightings.contains_key(&work.id);
        let is_called = if self.seen(terms.id) == Yes { Yes } else { self.barring_faults(starts) };
        self.calls.insert(work.id, vec![(is_called, 0)]);
        if has_run {
            lent.iter_mut().flatten().for_each(|cell| cell.is_valid = Yes);
            lent = self.block(lent, children)?;
            if looks {
                self.check_contents(&lent, children)?;
            }
            let is_blameless = !self.has_faults && (looks || self.doubts == doubts);
            let results = validity(lent[..work.uses.len()].iter().flatten());
            expected = expected.min(results).min(if is_blameless { Yes } else { Maybe });
        }
        let fate = self.judge(terms.id, expected)?;
        work.uses.iter().zip(&lent).for_each(|(used, cells)| scatter(memory, used, &values(cells), fate));
        Ok(())
    }

    fn scope(&mut self, memory: &mut Memory, id: Id, block: &Block) -> Verdict {
        *memory = self.block(std::mem::take(memory), block)?;
        let borrowed = memory.split_off(memory.len() - block.arrays.len());
        let has_succeeded = self.judge(id, validity(borrowed.iter().flatten()))? == Yes;
        for (array, cells) in block.arrays.iter().zip(&borrowed) {
            for (at, (cell, found)) in cells.iter().zip(&self.journal.contents[&array.id]).enumerate() {
                let is_promised = has_succeeded || self.barring_faults(cell.is_valid) == Yes;
                require(!is_promised || found.as_ref().ok() == Some(&cell.value), || {
                    format!("scope {id} left {found:?} for {cell:?} at {at} of array {}", array.id)
                })?;
            }
        }
        Ok(())
    }

    fn check_contents(&self, memory: &Memory, block: &Block) -> Verdict {
        for (array, cells) in block.arrays.iter().zip(&memory[memory.len() - block.arrays.len()..]) {
            for (at, (cell, found)) in cells.iter().zip(&self.journal.contents[&array.id]).enumerate() {
                let is_right = match found {
                    Ok(value) => cell.is_valid != No && *value == cell.value,
                    Err(error) => cell.is_valid != Yes || self.is_excused(error),
                };
                require(is_right, || format!("array {} has {found:?} for {cell:?} at {at}", array.id))?;
            }
        }
        Ok(())
    }

    /// Work is called at most once in each turn. A CPU body never sees invalid data. A kernel may, having been queued
    /// behind what then failed, but that turn does not succeed.
    fn check_calls(mut self) -> Verdict {
        for (id, mut turns) in self.calls {
            let mut sightings = self.journal.sightings.remove(&id).unwrap_or_default();
            sightings.sort_by_key(|sighting| sighting.is_on_device);
            turns.sort_by_key(|turn| std::cmp::Reverse(turn.0));
            let complaint = format!("work {id} was called as {sightings:?}, in the turns {turns:?}");
            let mut spare_turns = 0;
            for (is_called, digest) in turns {
                match sightings.iter().position(|sighting| is_called != No && sighting.digest == digest) {
                    Some(at) => drop(sightings.remove(at)),
                    None if is_called == Yes => return Err(complaint),
                    None => spare_turns += 1,
                }
            }
            require(sightings.len() <= spare_turns && sightings.iter().all(|it| it.is_on_device), || {
                complaint
            })?;
        }
        let strays = Vec::from_iter(self.journal.sightings.keys());
        require(strays.is_empty(), || format!("the work {strays:?} was called, but had no turn"))
    }
}
