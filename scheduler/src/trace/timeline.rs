//! Writes a trace as Chrome's trace events, which Perfetto opens.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use serde_json::{Value, json};

use super::Trace;
use super::log::{Interval, Joint};
use crate::worker_id::WorkerId;

/// The most arrows into one task: those from the predecessors that ended last.
const ARROWS: usize = 8;

/// A worker, or one of its transfer queues.
type Lane = (WorkerId, &'static str);

struct TimelineSlice {
    time: Interval,
    event: Value,
    /// The entry, if this is the slice that stands for it.
    number: Option<u64>,
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

impl Trace {
    /// Writes a timeline for Perfetto, as Chrome trace JSON: a lane for each worker and each transfer queue, one
    /// complete event for each run of a task, and arrows for dependencies.
    ///
    /// # Errors
    /// Those of `writer`.
    pub fn write_timeline(&self, writer: impl Write) -> io::Result<()> {
        let (mut writer, mut separator) = (BufWriter::new(writer), "{\"traceEvents\":[\n");
        let mut emit = |event: Value| write!(writer, "{}{event}", std::mem::replace(&mut separator, ",\n"));
        emit(json!({ "ph": "M", "pid": 1, "name": "process_name", "args": { "name": "cerium" } }))?;
        let (mut placed, mut rows) = (HashMap::new(), 0);
        for ((worker, queue), slices) in self.lanes() {
            for (depth, row) in into_rows(slices).into_iter().enumerate() {
                rows += 1;
                let name = match depth {
                    0 => format!("{worker}{queue}"),
                    _ if worker.is_cpu() || worker.is_io() => format!("{worker} (while a task waits)"),
                    _ => format!("{worker}{queue} (overlapping)"),
                };
                emit(
                    json!({ "ph": "M", "pid": 1, "tid": rows, "name": "thread_name", "args": { "name": name } }),
                )?;
                emit(
                    json!({ "ph": "M", "pid": 1, "tid": rows, "name": "thread_sort_index", "args": { "sort_index": rows } }),
                )?;
                for TimelineSlice { time, mut event, number } in row {
                    (event["ph"], event["pid"], event["tid"]) = ("X".into(), 1.into(), rows.into());
                    (event["ts"], event["dur"]) =
                        (microseconds(time.start).into(), microseconds(time.end - time.start).into());
                    placed.extend(number.map(|number| (number, (rows, time))));
                    emit(event)?;
                }
            }
        }
        for (id, ends) in self.arrows().into_iter().enumerate() {
            for (phase, (row, time)) in
                ["s", "f"].into_iter().zip(ends.iter().filter_map(|end| placed.get(end)))
            {
                // An arrow's end is bound to the slice that its time lies in.
                let at = microseconds(
                    time.start + if phase == "s" { (time.end - time.start) / 2 } else { Duration::ZERO },
                );
                emit(
                    json!({ "ph": phase, "bp": "e", "id": id, "cat": "dependency", "name": "dependency", "pid": 1, "tid": row, "ts": at }),
                )?;
            }
        }
        writeln!(writer, "\n]}}").and_then(|()| writer.flush())
    }

    fn lanes(&self) -> BTreeMap<Lane, Vec<TimelineSlice>> {
        let mut lanes = BTreeMap::from_iter(self.workers.iter().map(|&worker| ((worker, ""), Vec::new())));
        for Joint { name, worker, time } in &self.history.joints {
            let event = json!({ "name": name, "cat": "joined", "args": { "worker": worker.to_string() } });
            lanes.entry((*worker, "")).or_default().push(TimelineSlice {
                time: time.clone(),
                event,
                number: None,
            });
        }
        for (number, entry) in self.history.in_order_of_finishing() {
            for (index, (worker, time)) in entry.spans.iter().cloned().enumerate() {
                let (name, category) = if index == 0 {
                    (entry.name.to_string(), "task")
                } else {
                    (format!("{} (chunks)", entry.name), "chunks")
                };
                let mut event = json!({ "name": name, "cat": category, "args": { "worker": worker.to_string(), "number": number } });
                if let Some(failure) = entry.end.and_then(|end| end.failure) {
                    event["args"]["failure"] = format!("{failure:?}").into();
                }
                lanes.entry((worker, "")).or_default().push(TimelineSlice {
                    time,
                    event,
                    number: (index == 0).then_some(number),
                });
            }
        }
        for transfer in &self.history.transfers {
            let (name, queue) =
                if transfer.is_upload { ("upload", " loads") } else { ("download", " stores") };
            let event = json!({ "name": name, "cat": "transfer", "args": { "worker": transfer.device.to_string(), "bytes": transfer.bytes } });
            lanes.entry((transfer.device, queue)).or_default().push(TimelineSlice {
                time: transfer.time.clone(),
                event,
                number: None,
            });
        }
        lanes
    }

    /// From task to task, through the steps between them that no worker ran.
    fn arrows(&self) -> Vec<[u64; 2]> {
        let (mut sources, mut arrows) = (HashMap::<u64, Vec<(u64, u64)>>::new(), Vec::new());
        for (rank, (number, entry)) in (0..).zip(self.history.in_order_of_finishing()) {
            let mut before = Vec::from_iter(
                entry.waits_for.iter().filter_map(|other| sources.get(other)).flatten().copied(),
            );
            before.sort_unstable_by(|a, b| b.cmp(a));
            before.dedup();
            before.truncate(ARROWS);
            if !entry.spans.is_empty() {
                arrows.extend(before.drain(..).map(|(_, source)| [source, number]));
                before.push((rank, number));
            }
            sources.insert(number, before);
        }
        arrows
    }
}

/// Slices of one row may nest but not cross, and a task that waits can be crossed by the next on its worker.
fn into_rows(mut slices: Vec<TimelineSlice>) -> Vec<Vec<TimelineSlice>> {
    slices.sort_by_key(|slice| (slice.time.start, std::cmp::Reverse(slice.time.end)));
    let mut rows: Vec<(Vec<Duration>, Vec<TimelineSlice>)> = vec![Default::default()];
    for slice in slices {
        let fits = rows.iter_mut().position(|(open, _)| {
            while open.pop_if(|end| *end <= slice.time.start).is_some() {}
            open.last().is_none_or(|end| slice.time.end <= *end)
        });
        let at = fits.unwrap_or_else(|| {
            rows.push(Default::default());
            rows.len() - 1
        });
        rows[at].0.push(slice.time.end);
        rows[at].1.push(slice);
    }
    rows.into_iter().map(|(_, slices)| slices).collect()
}
