//! Makes the program of a seed.

mod work;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use cerium::{Mode, On};

use crate::program::*;

const DEEPEST: usize = 3;

pub fn program(seed: u64) -> Program {
    let mut generator = Generator { random: fastrand::Rng::with_seed(seed), ..Generator::default() };
    generator.threads = generator.one_of(&[1, 1, 2, 2, 3, 4, 8, 16]);
    generator.devices = generator.one_of(&[0, 1, 1, 2, 2, 2]);
    generator.device_share = generator.one_of(&[0.3, 0.7, 0.95]);
    generator.failure_rate = generator.one_of(&[0.0, 0.0, 0.02, 0.08]);
    generator.wait_rate = generator.one_of(&[0.0, 0.3, 1.0]);
    generator.reduction_rate = generator.one_of(&[0.05, 0.05, 0.15, 0.8]);
    generator.free_share = generator.one_of(&[0.2, 0.2, 0.9]);
    generator.flaw_rate = generator.one_of(&[0.0, 0.0, 0.3]);
    generator.large_share = generator.one_of(&[0.0, 0.0, 0.0, 0.0, 0.7]);
    generator.variety = generator.one_of(&[0.0, 0.1, 0.3, 0.6]);
    let fault_rate = generator.one_of(&[0.0, 0.0, 0.0, 0.01, 0.03, 0.15]);
    let strands = generator.one_of(&[1, 1, 1, 1, 2, 3]);
    Program {
        threads: generator.threads,
        io_threads: generator.random.usize(1..=2),
        extra_threads: generator.one_of(&[0, 1, 4, 256, 256]),
        task_limit: generator.one_of(&[1, 3, 16, 1000, 1000, 1000]),
        run_ahead: generator.one_of(&[0, 0, 1 << 16, 1 << 25]),
        load: generator.load(),
        devices: (0..generator.devices).map(|_| generator.device(fault_rate)).collect(),
        budget: generator.one_of(&[64, 160, 300, 600, 1500, 1 << 16]),
        strands: (0..strands).map(|_| generator.block(Setting::default(), 60 / strands)).collect(),
        shuts_down_first: generator.random.bool(),
        placement: generator.one_of(&[Placement::EarliestFinish, Placement::Eager, Placement::Fickle]),
        is_traced: generator.chance(0.2),
    }
}

/// The habits of one program, which differ so that some programs dwell on each feature.
#[derive(Default)]
struct Generator {
    random: fastrand::Rng,
    last_id: Id,
    threads: usize,
    devices: usize,
    device_share: f32,
    failure_rate: f32,
    wait_rate: f32,
    reduction_rate: f32,
    /// Of the tasks that are meant for devices, the share that may also run on the CPU.
    free_share: f32,
    flaw_rate: f32,
    /// The share of the buffers that are large enough for the bound on work that runs ahead.
    large_share: f32,
    /// How often it uses values, results, lists, bricks, commuting tasks, loops, limits and retries.
    variety: f32,
}

/// What an operation can refer to.
#[derive(Clone, Default)]
struct Setting {
    arrays: Vec<Array>,
    handles: Vec<Id>,
    depth: usize,
    /// Its buffers are clones of an outer block's.
    is_scope: bool,
}

/// It is a buffer or borrowed memory, and so has parts.
fn is_memory(array: &Array) -> bool {
    !matches!(array.home, Home::Value | Home::Result | Home::Returned)
}

fn is_owned(array: &Array) -> bool {
    is_memory(array) && !matches!(array.home, Home::Borrowed { .. })
}

fn is_flat(array: &Array) -> bool {
    is_memory(array) && !matches!(array.home, Home::Borrowed { is_tile: true, .. })
}

fn is_recordable(array: &Array) -> bool {
    is_owned(array) || array.home == Home::Value
}

fn conflict(one: &Use, other: &Use) -> bool {
    let overlap = || {
        let theirs = HashSet::<_>::from_iter(other.part.indices());
        one.part.indices().iter().any(|index| theirs.contains(index))
    };
    one.array == other.array && (one.mode != Mode::Read || other.mode != Mode::Read) && overlap()
}

impl Generator {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn chance(&mut self, chance: f32) -> bool {
        self.random.f32() < chance
    }

    fn id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    fn device(&mut self, fault_rate: f32) -> DevicePlan {
        let (seed, lends, is_mortal) = (self.random.u64(..), self.chance(0.08), self.chance(0.4));
        DevicePlan { seed, lends, eagerness: self.one_of(&[0.2, 0.5, 0.8]), fault_rate, is_mortal }
    }

    fn buffer(&mut self) -> Array {
        let home = self.one_of(&[Home::Vector, Home::Vector, Home::Zeros, Home::Zeros, Home::Pinned]);
        if self.chance(self.variety / 3.0) {
            return Array { id: self.id(), width: 3, height: 1, home: Home::Value };
        }
        let small = self.one_of(&[0, 1, 7, 24, 24, 24, 48, 48, 61]);
        let width = if self.chance(self.large_share) { crate::load::BLOCK + 8 } else { small };
        Array { id: self.id(), width, height: 1, home }
    }

    fn load(&mut self) -> Option<Load> {
        let [producer, consumer] = [0; 2].map(|_| self.one_of(&[On::Cpu, On::Cpu, On::Io]));
        let stream = Load::Stream { stages: self.random.usize(..4), producer, consumer };
        let reductions = Load::Reductions { priority: self.random.i8(-1..=1) };
        Some(self.one_of(&[stream, reductions, Load::Waiters])).filter(|_| self.chance(0.15))
    }

    fn block(&mut self, mut setting: Setting, most: usize) -> Block {
        let arrays = Vec::from_iter((0..self.random.usize(1..=4)).map(|_| self.buffer()));
        setting.arrays.extend(&arrays);
        Block { arrays, operations: self.operations(&mut setting, most) }
    }

    fn operations(&mut self, setting: &mut Setting, most: usize) -> Vec<Operation> {
        (0..self.random.usize(1..=most)).filter_map(|_| self.operation(setting)).collect()
    }

    /// Operations that never block.
    fn spawns(&mut self, setting: &mut Setting) -> Vec<Operation> {
        (0..self.random.usize(..4)).map(|_| self.spawn(setting)).collect()
    }

    fn spawn(&mut self, setting: &mut Setting) -> Operation {
        Operation::Spawn(self.task(setting, |_| true), self.terms(setting))
    }

    fn operation(&mut self, setting: &mut Setting) -> Option<Operation> {
        let (waits, nests) = (self.chance(self.wait_rate), setting.depth < DEEPEST);
        Some(match self.random.usize(..48) {
            0 | 1 => Operation::SpawnAll(self.tasks(setting, 0..6, |_| true), self.terms(setting)),
            2 | 3 => Operation::Record(self.recording(setting)),
            4 | 5 if nests => self.parent(setting),
            6 if nests && waits => self.scope(setting),
            7..=9 if waits => {
                Operation::Guard(self.host_work(setting, is_flat, false)?, self.spawns(setting))
            }
            10 | 11 => Operation::Lease {
                work: self.host_work(setting, is_owned, true)?,
                on_another_thread: self.chance(0.3),
            },
            12..=15 => {
                let place = if self.devices > 0 && self.chance(0.8) { self.device_place() } else { On::Cpu };
                Operation::Prefetch(self.id(), self.usage(setting, is_memory, true, Mode::Read)?, place)
            }
            16 if !setting.is_scope => {
                let index = self.array(setting, |array| !matches!(array.home, Home::Borrowed { .. }))?;
                setting.arrays[index] = self.buffer();
                Operation::Replace(index, setting.arrays[index])
            }
            17 | 18 if waits => {
                let timeout = self.chance(0.3).then_some(Duration::from_micros(200));
                Operation::Join(*self.random.choice(&setting.handles)?, timeout)
            }
            19 if waits => Operation::WaitAll,
            20..=24 if self.chance(self.variety) => self.commute(setting)?,
            25..=28 if !setting.is_scope && self.chance(self.variety) => self.result(setting)?,
            _ => self.spawn(setting),
        })
    }

    fn terms(&mut self, setting: &mut Setting) -> Terms {
        use {Cancellation::*, Disposal::*};
        let edges = self.one_of(&[0, 0, 0, 0, 0, 1, 1, 2]);
        let after = (0..edges).filter_map(|_| self.random.choice(&setting.handles).copied()).collect();
        let cancellation = if self.chance(self.failure_rate) {
            self.one_of(&[Beforehand, ByHandle, ByGroup, Overdue, ByDeadline])
        } else {
            Never
        };
        let handle = self.one_of(&[Kept, Kept, Kept, Kept, Dropped, Dropped, Continued]);
        let terms = Terms { id: self.id(), after, cancellation, handle };
        setting.handles.extend((handle == Kept).then_some(terms.id));
        terms
    }

    fn commute(&mut self, setting: &mut Setting) -> Option<Operation> {
        let mut targets = Vec::<Use>::new();
        for _ in 0..2 {
            let target = self.usage(setting, is_memory, true, Mode::Write)?;
            if target.part.len() > 0 && !targets.iter().any(|other| conflict(other, &target)) {
                targets.push(Use { form: Form::Commuting, ..target });
            }
        }
        targets.first()?;
        let (before, mut tasks) = (setting.clone(), Vec::new());
        for _ in 0..self.random.usize(2..7) {
            let own = self.random.usize(1..=targets.len());
            let uses = [targets[..own].to_vec(), self.inputs(setting, &targets)].concat();
            let (work, is_split) = (self.plain(uses, true), own == 1 && self.chance(0.25));
            // They have no edges among themselves.
            let terms = self.terms(&mut before.clone());
            setting.handles.extend((terms.handle == Disposal::Kept).then_some(terms.id));
            tasks.push((self.equip(work, is_split), terms));
        }
        let reads = targets.into_iter().map(|used| Use { mode: Mode::Read, form: Form::Plain, ..used });
        let reader = Arc::new(self.plain(reads.collect(), false));
        Some(Operation::Commute(tasks, Box::new(Operation::Spawn(reader, self.terms(setting)))))
    }

    fn result(&mut self, setting: &mut Setting) -> Option<Operation> {
        let index = self.array(setting, |array| !matches!(array.home, Home::Borrowed { .. }))?;
        let home = self.one_of(&[Home::Result, Home::Returned]);
        let array = Array { id: self.id(), width: self.random.usize(1..9), height: 1, home };
        let mut uses = self.inputs(setting, &[]);
        uses.retain(|used| used.array != index);
        uses.push(Use {
            array: index,
            part: Part::Range(0..array.len()),
            mode: Mode::Overwrite,
            form: Form::Output,
        });
        let (work, terms) = (self.plain(uses, true), self.terms(&mut setting.clone()));
        setting.arrays[index] = array;
        Some(Operation::Return(array, self.equip(work, false), terms))
    }

    fn recording(&mut self, setting: &mut Setting) -> Recording {
        let mut steps = self.tasks(setting, 1..8, is_recordable);
        let repeat = self.repeat(setting, &mut steps);
        let pairs = (0..self.random.usize(..3)).map(|_| [0; 2].map(|_| self.random.usize(..steps.len())));
        let mut edges = Vec::from_iter(pairs.filter(|[earlier, later]| earlier < later).map(Into::into));
        edges.extend((1..steps.len()).map(|later| (0, later)).filter(|_| repeat.is_some()));
        let mut runs = Vec::new();
        for _ in 0..self.random.usize(1..5) {
            runs.push(self.run(setting, steps.len(), repeat.is_some()));
        }
        Recording { id: self.id(), steps, edges, is_included: self.chance(0.2), runs, repeat }
    }

    /// Sometimes adds the steps that make a loop of these.
    fn repeat(&mut self, setting: &Setting, steps: &mut Vec<Arc<Work>>) -> Option<Repeat> {
        let array = self.array(setting, |array| is_owned(array) && array.len() > 0);
        let array = array.filter(|_| self.chance(self.variety * 1.5))?;
        let at = self.random.usize(..setting.arrays[array].len());
        let flag = Use { array, part: Part::Range(at..at + 1), mode: Mode::Write, form: Form::Plain };
        let writer = Work { writes_flag: true, ..self.plain(vec![flag.clone()], true) };
        steps.insert(self.random.usize(..=steps.len()), self.equip(writer, false));
        steps.insert(0, Arc::new(self.plain(Vec::new(), false)));
        Some(Repeat { flag, most: self.random.usize(1..6) })
    }

    fn run(&mut self, setting: &mut Setting, steps: usize, is_loop: bool) -> Run {
        let swap = self.array(setting, is_owned).filter(|_| self.chance(0.5)).and_then(|one| {
            let len = setting.arrays[one].len();
            Some((one, self.array(setting, |other| is_owned(other) && other.len() == len)?))
        });
        let salt = self.chance(0.3).then(|| (self.random.usize(..steps), self.random.u32(..)));
        // A loop's handle is of another type than those that are kept.
        let terms = match is_loop {
            true => Terms { handle: Disposal::Continued, ..self.terms(&mut setting.clone()) },
            false => self.terms(setting),
        };
        Run {
            swap,
            salt,
            terms,
            followed_by: if self.chance(0.5) { self.spawns(setting) } else { Vec::new() },
        }
    }

    fn parent(&mut self, setting: &mut Setting) -> Operation {
        let uses = self.uses(setting, is_memory, &[Mode::Write], &[Mode::Read, Mode::Write]);
        let lent = |used: &Use| {
            let [width, height] = used.part.sides().map(|side| side.len());
            let is_tile = matches!(used.part, Part::Tile { .. });
            Array {
                id: 0,
                width,
                height,
                home: Home::Borrowed { is_tile, is_mutable: used.mode == Mode::Write },
            }
        };
        let inner = Setting {
            arrays: uses.iter().map(lent).collect(),
            depth: setting.depth + 1,
            ..Setting::default()
        };
        let (children, work) = (Arc::new(self.block(inner, 8)), Arc::new(self.plain(uses, true)));
        let terms = Terms { handle: Disposal::Kept, ..self.terms(setting) };
        Operation::Parent { work, terms, children, looks_at_failures: self.chance(0.5) }
    }

    fn scope(&mut self, setting: &Setting) -> Operation {
        let arrays = Vec::from_iter((0..self.random.usize(1..3)).map(|_| {
            let home = Home::Borrowed { is_tile: self.chance(0.3), is_mutable: self.chance(0.8) };
            Array { id: self.id(), width: self.random.usize(1..9), height: self.random.usize(..7), home }
        }));
        let mut inner = Setting { depth: setting.depth + 1, is_scope: true, ..setting.clone() };
        inner.arrays.extend(&arrays);
        Operation::Scope(self.id(), Block { arrays, operations: self.operations(&mut inner, 10) })
    }
}
