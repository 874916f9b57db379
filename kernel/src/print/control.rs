//! Loops, branches and jumps in C.

use super::expression::{constant, type_name};
use super::layout::Item;
use super::opencl::Printer;
use crate::ir::{Block, Count, Label, Operand, Statement, statements};

/// A loop may go on for this many rounds after a failure. Testing the flag so rarely costs nothing.
const ROUNDS_AFTER_FAILURE: u64 = 256;

impl Printer<'_> {
    /// The head of a counted loop. One that tests the flag in each round could not be unrolled.
    pub(super) fn counted(&mut self, count: &Count, declared: &str, body: &Block, heeds_failure: bool) {
        let (counter, ty) =
            (self.of.layout.name(Item::Register(count.counter.0)).to_string(), count.end.ty());
        let [start, end, step] = [count.start, count.end, count.step].map(|operand| self.of.term(operand));
        let next = if count.step.as_integer() == Some(1) {
            format!("{counter}++")
        } else {
            format!("{counter} += {step}")
        };
        if count.unroll {
            self.line("#pragma unroll");
        }
        let inside = statements(body);
        let checks = inside.iter().any(|it| matches!(it, Statement::Check(..)));
        let leaves = inside.iter().any(|it| matches!(it, Statement::Break(_)));
        let failed = self.failed(self.body);
        self.line(&match (heeds_failure, checks) {
            (false, _) => format!("for ({declared} = {start}; {counter} < {end}; {next}) {{"),
            (true, false) => {
                format!("if (!{failed}) for ({declared} = {start}; {counter} < {end}; {next}) {{")
            }
            (true, true) if leaves || count.step.as_integer() != Some(1) => {
                format!("for ({declared} = {start}; {counter} < {end} && !{failed}; {next}) {{")
            }
            (true, true) => {
                let (indent, rounds) = (self.indent(), constant(ty, ROUNDS_AFTER_FAILURE));
                let stop = format!("{} stop = {counter} + min({end} - {counter}, {rounds})", type_name(ty));
                let outer = format!("for ({declared} = {start}; {counter} < {end} && !{failed};)");
                format!("{outer}\n{indent}for ({stop}; {counter} < stop; {next}) {{")
            }
        });
    }

    pub(super) fn branch(&mut self, condition: Operand, then: &Block, otherwise: &Block) {
        let (condition, number, only) = match then.is_empty() {
            true => (format!("!{}", self.of.term(condition)), 1, otherwise),
            false => (self.of.whole(condition), 0, then),
        };
        let has_both = number == 0 && !otherwise.is_empty();
        if let ([Statement::Break(label)], false) = (&only[..], has_both) {
            let jump = self.jump(*label);
            return self.line(&format!("if ({condition}) {jump}"));
        }
        self.line(&format!("if ({condition}) {{"));
        self.inner(number, only);
        if has_both {
            self.line("} else {");
            self.inner(1, otherwise);
        }
        self.line("}");
    }

    pub(super) fn jump(&mut self, label: Label) -> String {
        match self.loops.last() {
            Some(&(innermost, _)) if innermost == label => "break;".into(),
            Some(&(_, last)) if last == Some(label) => "continue;".into(),
            _ => {
                self.jumps.insert(label);
                format!("goto after{};", label.0)
            }
        }
    }

    pub(super) fn end(&mut self, label: Label) {
        let line = if self.jumps.contains(&label) { format!("}} after{}:;", label.0) } else { "}".into() };
        self.line(&line);
    }
}
