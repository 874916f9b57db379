//! Writes a trace's graph for Graphviz.

use std::io::{self, BufWriter, Write};

use super::Trace;
use crate::worker_id::WorkerId;

/// As the inside of a quoted label. Graphviz also reads entities there.
fn escaped(text: &str) -> String {
    let mut label = String::new();
    for character in text.chars() {
        match character {
            '"' | '\\' => label.extend(['\\', character]),
            '&' => label.push_str("&amp;"),
            _ if character.is_control() => label.push(char::REPLACEMENT_CHARACTER),
            _ => label.push(character),
        }
    }
    label
}

/// A hue for each kind, and a shade of it for each worker.
fn colour(worker: WorkerId) -> String {
    let hue = match worker.kind() {
        "cpu" => 0.52,
        "io" => 0.25,
        _ => 0.04,
    };
    format!(
        "{:.3} {:.2} 1",
        hue + 0.025 * (worker.index() % 6) as f64,
        0.25 + 0.12 * (worker.index() / 6 % 4) as f64
    )
}

impl Trace {
    /// Writes the task graph as DOT, coloured by worker. A dashed edge leads from a task to its child.
    ///
    /// # Errors
    /// Those of `writer`.
    pub fn write_graph(&self, writer: impl Write) -> io::Result<()> {
        let mut writer = BufWriter::new(writer);
        writeln!(writer, "digraph cerium {{\n  node [shape=box, style=filled, fillcolor=white];")?;
        let shown =
            || self.history.entries.iter().filter(|(_, entry)| entry.is_task || &*entry.name != "release");
        for (number, entry) in shown() {
            let name = escaped(&entry.name);
            let failure = entry.end.and_then(|end| end.failure);
            let (outcome, outline) =
                failure.map_or((String::new(), "black"), |kind| (format!("\\n{kind:?}"), "red"));
            let attributes = match entry.spans.first() {
                Some(&(worker, _)) => {
                    let (place, time) = (escaped(&worker.to_string()), entry.duration());
                    format!(
                        "label=\"{name}\\n{place}, {time:.1?}{outcome}\", fillcolor=\"{}\"",
                        colour(worker)
                    )
                }
                None => format!(
                    "label=\"{name}{outcome}\", shape={}",
                    if entry.is_task { "box" } else { "ellipse" }
                ),
            };
            writeln!(writer, "  t{number} [{attributes}, color={outline}];")?;
        }
        let is_kept = |number: &&u64| self.history.entries.contains_key(number);
        for (number, entry) in shown() {
            for earlier in entry.waits_for.iter().filter(is_kept) {
                writeln!(writer, "  t{earlier} -> t{number};")?;
            }
            for parent in entry.parent.iter().filter(is_kept) {
                writeln!(writer, "  t{parent} -> t{number} [style=dashed];")?;
            }
        }
        writeln!(writer, "}}").and_then(|()| writer.flush())
    }
}
