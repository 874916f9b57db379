//! Sums a trace up.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::Duration;

use super::Trace;
use super::counters::Counters;
use super::log::{Interval, MOST_ENTRIES};
use crate::placement::policy::Estimate;
use crate::worker_id::{On, WorkerId};

/// The most steps of the critical path that are printed.
const SHOWN: usize = 12;

/// A summary of a [`Trace`]. It displays as a report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statistics {
    /// The time since the scheduler started.
    pub elapsed: Duration,
    /// By name, from the one that took longest.
    pub tasks: Vec<TaskStatistics>,
    /// How long each worker had a task.
    pub busy: BTreeMap<WorkerId, Duration>,
    /// What was moved.
    pub counters: Counters,
    /// The chain of dependent tasks whose times add up to most, which no number of workers would shorten.
    pub critical_path: Vec<TaskRun>,
    /// Tasks that finished after the trace was full.
    pub left_out: u64,
}

/// One run of a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskRun {
    /// Its number in the order of submission, as a trace has it.
    pub number: u64,
    /// The task's name.
    pub name: String,
    /// From its start to the end of its last chunk or child.
    pub time: Duration,
}

/// The runs of the tasks with one name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskStatistics {
    /// Their name.
    pub name: String,
    /// How many each worker ran, or began if they were split.
    pub runs: BTreeMap<WorkerId, u64>,
    /// How many failed, were skipped or were cancelled.
    pub unsuccessful: u64,
    /// The sum of their times, each from its start to the end of its last chunk or child.
    pub total: Duration,
    /// The longest of those.
    pub longest: Duration,
    /// For each place that the policy chose, the latest estimates that it did so on, starting with that place's.
    pub decisions: Vec<Vec<Estimate>>,
}

fn union(mut intervals: Vec<Interval>) -> Duration {
    intervals.sort_unstable_by_key(|interval| interval.start);
    let mut reached = Duration::ZERO;
    let beyond = |interval: Interval| {
        let start = interval.start.max(reached);
        reached = reached.max(interval.end);
        interval.end.saturating_sub(start)
    };
    intervals.into_iter().map(beyond).sum()
}

impl Trace {
    /// Counts and times by task, how busy each worker was, what was moved, and the critical path.
    pub fn statistics(&self) -> Statistics {
        let mut tasks = BTreeMap::<&str, TaskStatistics>::new();
        let mut spans = BTreeMap::from_iter(self.workers.iter().map(|&worker| (worker, Vec::new())));
        for (_, entry) in self.history.in_order_of_finishing().into_iter().filter(|(_, entry)| entry.is_task)
        {
            let task = tasks.entry(&entry.name).or_default();
            task.unsuccessful += u64::from(entry.end.is_some_and(|end| end.failure.is_some()));
            task.total += entry.duration();
            task.longest = task.longest.max(entry.duration());
            if let Some((worker, _)) = entry.spans.first() {
                *task.runs.entry(*worker).or_default() += 1;
            }
            for (worker, time) in &entry.spans {
                spans.entry(*worker).or_default().push(time.clone());
            }
        }
        for (name, choice) in &self.choices {
            if let Some(task) = tasks.get_mut(name.rsplit("::").next().unwrap_or_default()) {
                let mut estimates = choice.estimates.to_vec();
                estimates[..=choice.chosen].rotate_right(1);
                task.decisions.push(estimates);
            }
        }
        let mut tasks = Vec::from_iter(
            tasks.into_iter().map(|(name, task)| TaskStatistics { name: name.into(), ..task }),
        );
        tasks.sort_by_key(|task| std::cmp::Reverse(task.total));
        let busy = spans.into_iter().map(|(worker, spans)| (worker, union(spans))).collect();
        let (elapsed, counters, left_out) = (self.elapsed, self.counters, self.history.left_out);
        Statistics { elapsed, tasks, busy, counters, critical_path: self.critical_path(), left_out }
    }

    fn critical_path(&self) -> Vec<TaskRun> {
        // For each entry, the length of the longest path that ends with it, and the entry before it there.
        let mut longest = HashMap::<u64, (Duration, Option<u64>)>::new();
        for (number, entry) in self.history.in_order_of_finishing() {
            let before =
                entry.waits_for.iter().filter_map(|other| Some((longest.get(other)?.0, *other))).max();
            longest.insert(
                number,
                (before.map_or(Duration::ZERO, |it| it.0) + entry.duration(), before.map(|it| it.1)),
            );
        }
        let last = longest.iter().map(|(number, path)| (path.0, *number)).max().map(|(_, number)| number);
        let steps = std::iter::successors(last, |number| longest[number].1)
            .map(|number| (number, &self.history.entries[&number]));
        let mut path =
            Vec::from_iter(steps.filter(|(_, entry)| !entry.spans.is_empty()).map(|(number, entry)| {
                TaskRun { number, name: entry.name.to_string(), time: entry.duration() }
            }));
        path.reverse();
        path
    }
}

impl TaskStatistics {
    /// All CPU workers count as one place, and so do all I/O workers.
    fn places(&self) -> String {
        let mut places = BTreeMap::<String, u64>::new();
        for (worker, runs) in &self.runs {
            let place =
                if worker.is_cpu() || worker.is_io() { worker.kind().into() } else { worker.to_string() };
            *places.entry(place).or_default() += runs;
        }
        let unsuccessful = (self.unsuccessful > 0).then(|| format!("{} did not succeed", self.unsuccessful));
        Vec::from_iter(places.iter().map(|(place, runs)| format!("{runs} on {place}")).chain(unsuccessful))
            .join(", ")
    }
}

fn describe(estimate: &Estimate) -> String {
    let place = if let On::Worker(device) = estimate.place() { device.to_string() } else { "cpu".into() };
    let run = estimate.run().map_or("unknown".into(), |run| format!("{run:.1?}"));
    let (wait, transfer, build) = (estimate.wait(), estimate.transfer(), estimate.build());
    let trial = if estimate.is_due() { ", due for a trial" } else { "" };
    format!("{place}: wait {wait:.1?} + transfer {transfer:.1?} + build {build:.1?} + run {run}{trial}")
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.tasks.iter().map(|task| task.name.escape_debug().count()).fold(4, usize::max);
        writeln!(
            f,
            "{:width$} {:>8} {:>10} {:>10} {:>10}  where",
            "task", "runs", "total", "mean", "longest"
        )?;
        for task in &self.tasks {
            let (name, runs) = (task.name.escape_debug().to_string(), task.runs.values().sum::<u64>());
            let (total, mean, longest) = (task.total, task.total.div_f64(runs.max(1) as f64), task.longest);
            writeln!(
                f,
                "{name:width$} {runs:>8} {total:>10.1?} {mean:>10.1?} {longest:>10.1?}  {}",
                task.places()
            )?;
            for (index, estimate) in task.decisions.iter().flat_map(|estimates| estimates.iter().enumerate())
            {
                writeln!(f, "  {} {}", if index == 0 { "chose" } else { " over" }, describe(estimate))?;
            }
        }
        if self.left_out > 0 {
            writeln!(f, "and {} more, after the first {}", self.left_out, MOST_ENTRIES)?;
        }
        let Counters {
            uploads,
            uploaded_bytes,
            downloads,
            downloaded_bytes,
            evictions,
            peak_device_bytes,
            ..
        } = self.counters;
        writeln!(
            f,
            "\nmoved: {uploaded_bytes} bytes in {uploads} uploads, {downloaded_bytes} bytes in {downloads} downloads"
        )?;
        writeln!(f, "device memory: at most {peak_device_bytes} bytes, with {evictions} evictions")?;
        writeln!(f, "\nbusy, of {:.1?}:", self.elapsed)?;
        for (worker, busy) in &self.busy {
            writeln!(f, "  {worker:10} {busy:>10.1?} {:5.1}%", 100.0 * busy.div_duration_f64(self.elapsed))?;
        }
        let length: Duration = self.critical_path.iter().map(|step| step.time).sum();
        write!(f, "\ncritical path: {length:.1?} in {} tasks", self.critical_path.len())?;
        let mut stretches = self.critical_path.chunk_by(|a, b| a.name == b.name);
        for stretch in stretches.by_ref().take(SHOWN) {
            let time: Duration = stretch.iter().map(|step| step.time).sum();
            write!(f, "\n  {time:>10.1?}  {} × {}", stretch.len(), stretch[0].name.escape_debug())?;
        }
        match stretches.map(<[_]>::len).sum::<usize>() {
            0 => Ok(()),
            rest => write!(f, "\n  and {rest} more"),
        }
    }
}
