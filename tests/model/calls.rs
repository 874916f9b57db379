//! Turns work into tasks and calls.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cerium::device::Table;
use cerium::{Args, BoxError, Call, Mode, Parameter, Split, Sum, Task, TaskBuilder};

use crate::arguments::{Lent, Source};
use crate::journal::Journal;
use crate::program::{Cut, Ending, Form, Part, Use, Work};
use crate::simulated::Kernel;
use crate::work::Compose;

const TABLE_VALUES: [u32; 3] = [2, 3, 5];
static TABLE: LazyLock<Table> = LazyLock::new(|| Table::new(TABLE_VALUES.into()));
const TEMPORARY_BYTES: usize = 8;
pub const EXTRA_BYTES: usize = TEMPORARY_BYTES + size_of_val(&TABLE_VALUES);

impl Use {
    fn parameter(&self) -> Parameter {
        let plain = match (self.form, &self.part) {
            (Form::Output, _) => Parameter::owned::<Vec<u32>>("output"),
            (Form::Reference, _) if self.mode == Mode::Read => Parameter::value::<Vec<u32>>("value"),
            (Form::Reference, _) => Parameter::value_mut::<Vec<u32>>("value"),
            (_, Part::Range(_)) => Parameter::slice::<u32>("range", self.mode),
            (_, Part::Tile { .. }) => Parameter::tile::<u32>("tile", self.mode),
            (_, Part::Brick(_)) => Parameter::brick::<u32>("brick", self.mode),
        };
        match self.form {
            Form::Commuting => plain.commuting(),
            Form::List(_) => plain.many(),
            _ => plain,
        }
    }
}

impl Work {
    pub fn end(&self) -> Result<(), BoxError> {
        match self.ending {
            Ending::Success => Ok(()),
            Ending::Error => Err("it was told to fail".into()),
            // Without the hook, which would print it.
            Ending::Panic => std::panic::resume_unwind(Box::new("it was told to panic")),
        }
    }

    /// Its parameters are its uses, its reduction, its scratch and the scalar `salt`.
    pub fn declare(&self) -> TaskBuilder {
        let uses = self.uses.iter().map(Use::parameter);
        let reduction = self.reduction.iter().map(|reduction| match reduction.is_ordered {
            true => Parameter::reduce::<u32, Compose>("total"),
            false => Parameter::reduce::<u32, Sum>("total"),
        });
        let others = [Parameter::scratch::<u32>("scratch"), Parameter::scalar::<u32>("salt")];
        uses.chain(reduction)
            .chain(others)
            .fold(Task::builder(format!("work {}", self.id)), TaskBuilder::parameter)
    }

    pub fn call_of<'a>(&self, task: TaskBuilder, sources: &'a [Source<'_>]) -> Call<'a> {
        let mut call = task.build().expect("the task is well formed").call();
        for used in &self.uses {
            call = sources[used.array].give(call, used);
        }
        if let Some(reduction) = &self.reduction {
            call = call.reduces(sources[reduction.target.array].range(&reduction.target.part));
        }
        call.scratch(self.scratch).scalar(0u32).on(self.place).priority(self.priority)
    }

    pub fn call<'a>(self: &Arc<Self>, sources: &'a [Source<'_>], journal: &Journal) -> Call<'a> {
        self.call_returning(sources, journal, |_, _| ())
    }

    /// The task returns what `result` makes of its [`Form::Output`].
    pub fn call_returning<'a, R: Send + 'static>(
        self: &Arc<Self>,
        sources: &'a [Source<'_>],
        journal: &Journal,
        result: fn(&Args<'_>, Vec<u32>) -> R,
    ) -> Call<'a, R> {
        let mut task = self.declare();
        if let Some(cut) = self.cut {
            task = task.grain(|_| 1).split(0, move |_| match cut {
                Cut::Chunks(len) => Split::chunks(len),
                Cut::Rows => Split::rows(),
                Cut::Tiles(width, height) => Split::tiles(width, height),
            });
        }
        if self.has_body {
            let (work, journal) = (self.clone(), journal.clone());
            task = task.cpu(move |args| Ok(result(args, work.run_on_cpu(args, &journal)?)));
        }
        if self.has_kernel {
            task = task.implementation(self.kernel(journal));
        }
        let mut call = self.call_of(task, sources);
        if self.retries > 0 {
            call = call.retry(self.retries, Duration::from_micros(20));
        }
        self.limits.iter().fold(call, |call, &limit| call.limit(&journal.limits[limit])).returning()
    }

    /// Uses up a false start, if one is left.
    fn is_false_start(&self) -> bool {
        self.false_starts.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    /// Returns the values of the last argument.
    fn run_on_cpu(&self, args: &Args<'_>, journal: &Journal) -> Result<Vec<u32>, BoxError> {
        let is_first_chunk = args.chunk().x().start == 0 && args.chunk().y().start == 0;
        let is_false_start = is_first_chunk && self.is_false_start();
        let mut lent = Lent::all(self, args);
        let positions = lent.first().map(|first| first.positions(self.cut, args)).unwrap_or_default();
        if self.reduction.is_some() {
            lent.push(Lent::SliceMut(args.slice_mut(lent.len())));
        }
        let mut data = Vec::from_iter(lent.iter().map(Lent::get));
        let digest = self.digest(args.scalar::<u32>(lent.len() + 1) ^ u32::from(is_false_start), &data);
        args.scratch::<u32>(lent.len()).fill(digest);
        self.apply(digest, &mut data, &positions);
        lent.iter_mut().zip(&data).for_each(|(lent, values)| lent.set(values));
        if is_false_start {
            return Err("it made a false start".into());
        } else if is_first_chunk {
            journal.dwell_under(&self.limits);
            journal.sight(self.id, digest, false);
            self.end()?;
        }
        Ok(data.pop().unwrap_or_default())
    }

    fn kernel(self: &Arc<Self>, journal: &Journal) -> Kernel {
        let (work, journal) = (self.clone(), journal.clone());
        let mut kernel = Kernel::new(move |scalars, data| {
            // A wrong table spoils the results.
            let is_table_wrong = work.has_extras && data[data.len() - 1] != TABLE_VALUES;
            let is_false_start = work.is_false_start();
            let digest = work.apply_whole(scalars[0] ^ u32::from(is_table_wrong || is_false_start), data);
            if is_false_start {
                return Err("it made a false start".into());
            }
            journal.dwell_under(&work.limits);
            let arguments = work.uses.len() + usize::from(work.reduction.is_some());
            data[arguments..].iter_mut().for_each(|working| working.fill(digest));
            journal.sight(work.id, digest, true);
            if work.ending == Ending::Success { Ok(()) } else { Err("it was told to fail".into()) }
        });
        kernel.flaw = self.flaw;
        if self.has_extras {
            (kernel.temporaries, kernel.tables) = (vec![TEMPORARY_BYTES], vec![TABLE.clone()]);
        }
        kernel
    }
}
