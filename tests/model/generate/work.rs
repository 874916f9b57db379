//! Makes one task: the parts that it uses, where it may run, and how it ends.

use std::ops::Range;
use std::sync::Arc;

use cerium::{Mode, On, WorkerId};

use super::{Generator, Setting, conflict, is_flat, is_memory, is_owned};
use crate::bricks::Choice;
use crate::program::*;
use crate::simulated::{self, Flaw};

impl Generator {
    pub(super) fn array(&mut self, setting: &Setting, allowed: impl Fn(&Array) -> bool) -> Option<usize> {
        self.random
            .choice(Vec::from_iter((0..setting.arrays.len()).filter(|&at| allowed(&setting.arrays[at]))))
    }

    /// Often the whole or a quarter, so that the same region comes up again.
    fn range(&mut self, end: usize) -> Range<usize> {
        let (start, quarter) = (self.random.usize(..=end), self.random.usize(..4));
        match self.random.usize(..4) {
            0 => 0..end,
            1 => end * quarter / 4..end * (quarter + 1) / 4,
            _ => start..self.random.usize(start..=end),
        }
    }

    fn part(&mut self, array: &Array, may_be_tile: bool) -> Part {
        if is_flat(array) && !(may_be_tile && self.chance(0.4)) {
            return Part::Range(self.range(array.len()));
        }
        let (skip, width) = (self.one_of(&[0, 0, 0, 3]).min(array.len()), self.one_of(&[3, 6, 6, 6, 8, 13]));
        let (skip, bounds) = if is_flat(array) {
            (skip, [width, (array.len() - skip) / width])
        } else {
            (0, [array.width, array.height])
        };
        let halo = self.one_of(&[[0, 0], [0, 0], [1, 1], [2, 0], [0, 1]]);
        Part::Tile { skip, bounds, sides: bounds.map(|end| self.range(end)), halo }
    }

    pub(super) fn usage(
        &mut self,
        setting: &Setting,
        allowed: impl Fn(&Array) -> bool,
        may_be_tile: bool,
        mode: Mode,
    ) -> Option<Use> {
        let takes = |array: &Array| match array.home {
            Home::Borrowed { is_mutable: false, .. } | Home::Result => mode == Mode::Read,
            Home::Value | Home::Returned => mode != Mode::Overwrite,
            _ => true,
        };
        let index = self.array(setting, |array| allowed(array) && takes(array))?;
        let array = &setting.arrays[index];
        let part = if is_memory(array) { self.part(array, may_be_tile) } else { Part::Range(0..array.len()) };
        let form =
            if matches!(array.home, Home::Value | Home::Result) { Form::Reference } else { Form::Plain };
        Some(Use { array: index, part, mode, form })
    }

    pub(super) fn uses(
        &mut self,
        setting: &Setting,
        allowed: fn(&Array) -> bool,
        first: &[Mode],
        others: &[Mode],
    ) -> Vec<Use> {
        let mut uses = Vec::new();
        for _ in 0..self.one_of(&[0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4]) {
            let mode = self.one_of(if uses.is_empty() { first } else { others });
            let new = self.usage(setting, allowed, true, mode);
            uses.extend(new.filter(|new| !uses.iter().any(|old| conflict(old, new))));
        }
        uses
    }

    pub(super) fn device_place(&mut self) -> On {
        let one = On::Worker(simulated::id(self.random.usize(..self.devices)));
        self.one_of(&[On::Device, On::Gpu, one, one])
    }

    pub(super) fn plain(&mut self, uses: Vec<Use>, may_fail: bool) -> Work {
        let one = On::Worker(WorkerId::new("cpu", self.random.usize(..self.threads)));
        let io = On::Worker(WorkerId::new("io", 0));
        let fails = may_fail && self.chance(self.failure_rate);
        Work {
            id: self.id(),
            uses,
            cut: None,
            reduction: None,
            scratch: 0,
            has_extras: false,
            ending: if fails { self.one_of(&[Ending::Error, Ending::Panic]) } else { Ending::Success },
            place: self.one_of(&[On::Any, On::Any, On::Any, On::Any, On::Cpu, On::Cpu, one, one, On::Io, io]),
            priority: self.one_of(&[0, 0, 0, 0, 0, 0, 1, -1]),
            has_body: true,
            has_kernel: false,
            flaw: None,
            writes_flag: false,
            limits: Vec::new(),
            retries: 0,
            false_starts: 0.into(),
        }
    }

    pub(super) fn host_work(
        &mut self,
        setting: &Setting,
        allowed: fn(&Array) -> bool,
        may_fail: bool,
    ) -> Option<Arc<Work>> {
        let mode = self.one_of(&[Mode::Read, Mode::Read, Mode::Write, Mode::Overwrite]);
        let used = self.usage(setting, allowed, false, mode)?;
        Some(Arc::new(self.plain(vec![used], may_fail)))
    }

    pub(super) fn task(&mut self, setting: &Setting, allowed: fn(&Array) -> bool) -> Arc<Work> {
        let (is_split, any) = (self.chance(0.25), [Mode::Read, Mode::Read, Mode::Write, Mode::Overwrite]);
        let mut uses = self.uses(setting, allowed, &any[1..], if is_split { &any[..1] } else { &any });
        for at in usize::from(is_split)..uses.len() {
            let varied = self.vary(&setting.arrays[uses[at].array], &uses[at]);
            if !uses.iter().enumerate().any(|(other, used)| other != at && conflict(used, &varied)) {
                uses[at] = varied;
            }
        }
        let mut work = self.plain(uses, true);
        if self.chance(self.reduction_rate) {
            let mut target =
                self.usage(setting, |array| allowed(array) && is_flat(array), false, Mode::Write);
            // Only copies of one region form a tree.
            if let Some(target) = target.as_mut().filter(|_| self.chance(0.7)) {
                target.part = Part::Range(0..setting.arrays[target.array].len().min(2));
            }
            let target = target.filter(|target| !work.uses.iter().any(|used| conflict(used, target)));
            work.reduction = target.map(|target| Reduction { target, is_ordered: self.chance(0.7) });
        }
        self.equip(work, is_split)
    }

    /// The same use, or sometimes a list or a brick in its place.
    fn vary(&mut self, array: &Array, used: &Use) -> Use {
        let mut used = used.clone();
        if is_owned(array)
            && array.len() > 0
            && array.len().is_multiple_of(12)
            && self.chance(self.variety / 2.0)
        {
            let most_reach = if used.mode == Mode::Read { 2 } else { 0 };
            let sides = self.one_of(&[[2, 3, array.len() / 6], [4, 3, array.len() / 12]]);
            used.part = Part::Brick(Choice::random(
                &mut self.random,
                sides,
                if array.len() > 99 { 0 } else { most_reach },
            ));
        } else if is_flat(array)
            && matches!(&used.part, Part::Range(range) if !range.is_empty())
            && self.chance(self.variety / 3.0)
        {
            used.form = Form::List(self.random.usize(1..=array.len() / 4 + 1));
        }
        used
    }

    /// Decides how the work is split, where it may run, and under what controls.
    pub(super) fn equip(&mut self, mut work: Work, is_split: bool) -> Arc<Work> {
        let is_on_host = |used: &Use| !matches!(used.form, Form::Plain | Form::Commuting);
        // An ordered reduction needs chunks that keep the order of the values.
        work.cut =
            work.uses.first().filter(|first| is_split && !is_on_host(first)).map(|used| match used.part {
                Part::Range(_) => Cut::Chunks(self.random.usize(1..6)),
                _ if work.is_ordered() || self.chance(0.3) => Cut::Rows,
                _ => Cut::Tiles(self.random.usize(1..4), self.random.usize(1..4)),
            });
        work.scratch = self.one_of(&[0, 0, 0, 0, 1, 5]);
        (work.has_kernel, work.has_extras) = (self.chance(0.7), self.chance(0.15));
        if work.uses.iter().any(is_on_host) {
            work.has_kernel = false;
        } else if self.devices > 0 && self.chance(self.device_share) {
            work.place = if self.chance(self.free_share) { On::Any } else { self.device_place() };
            (work.has_kernel, work.has_body) = (true, self.chance(0.7));
        }
        // A flaw fails the work that needs a device, and too many failures leave nothing to check.
        if self.chance(self.flaw_rate * if work.needs_device() { 0.1 } else { 1.0 }) {
            work.flaw = Some(self.one_of(&[Flaw::DoesNotBuild, Flaw::IsRefused]));
        }
        work.limits = (0..LIMITS.len()).filter(|_| self.chance(self.variety / 3.0)).collect();
        let is_spoilt = |used: &Use| used.mode == Mode::Write || used.form == Form::Output;
        if !work.uses.iter().any(is_spoilt) && work.reduction.is_none() && self.chance(self.variety) {
            work.retries = self.random.u32(1..3);
            work.false_starts = self.random.u32(..=work.retries).into();
        }
        Arc::new(work)
    }

    /// Uses that only read, and none of what `written` changes.
    pub(super) fn inputs(&mut self, setting: &Setting, written: &[Use]) -> Vec<Use> {
        let mut uses = self.uses(setting, |_| true, &[Mode::Read], &[Mode::Read]);
        uses.retain(|used| !written.iter().any(|written| conflict(used, written)));
        uses
    }

    pub(super) fn tasks(
        &mut self,
        setting: &Setting,
        count: Range<usize>,
        allowed: fn(&Array) -> bool,
    ) -> Vec<Arc<Work>> {
        (0..self.random.usize(count)).map(|_| self.task(setting, allowed)).collect()
    }
}
