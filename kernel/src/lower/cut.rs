//! Refuses the methods whose meaning depends on where an argument that is split by elements happens to be cut.
//!
//! The macro refuses them where it can follow the argument. This also sees through helpers, structs and branches.

use super::iterate::{Adaptor, opened};
use super::types::{Form, Kind};
use super::value::Value;
use super::{Flow, Lowering};
use crate::plan::{Body, Over};

const DEPEND_ON_CUT: [&str; 12] = [
    "chunks",
    "chunks_exact",
    "first",
    "last",
    "rev",
    "skip",
    "skip_while",
    "split_at",
    "step_by",
    "take",
    "take_while",
    "windows",
];

impl Lowering<'_> {
    /// Notes the memory of each argument that is split by elements, given a work-item's parts of those that a body takes.
    pub(super) fn note_cuts(&mut self, body: &Body, parts: &[Value]) {
        let is_cut =
            |at: usize| self.signature.arguments[at].split.is_some_and(|it| it.form == Over::elements);
        let cut = body.arguments.iter().zip(parts).filter(|((at, _), _)| is_cut(*at));
        self.cuts = cut.map(|(&(at, _), part)| (part.leaves[0], at)).collect();
    }

    pub(super) fn refuse_if_cut(&self, method: &str, receiver: &Value) -> Flow<()> {
        let depends = DEPEND_ON_CUT.contains(&method.trim_end_matches("_mut"));
        match depends.then(|| self.cut_argument(receiver)).flatten() {
            Some(name) => Err(self.refusal(&format!(
                "`{method}` depends on where `{name}` is cut, which differs between workers; \
                 split by `chunks({name}, n)`, or pass it whole and index it through a `Chunk`"
            ))),
            None => Ok(()),
        }
    }

    /// The argument at whose cuts a slice, a tile, a brick or an iterator starts and ends.
    fn cut_argument(&self, sequence: &Value) -> Option<&'static str> {
        if let (Some(adaptor), source, other) = opened(sequence) {
            let has_two = matches!(adaptor, Adaptor::Zip | Adaptor::Chain);
            return self.cut_argument(&source).or_else(|| self.cut_argument(&other).filter(|_| has_two));
        }
        let &(_, at) = self.cuts.iter().find(|(memory, _)| sequence.leaves.first() == Some(memory))?;
        let argument = &self.signature.arguments[at];
        // An array inside one element is in the same memory, and is whole.
        let is_cut = match sequence.pointee() {
            Some(place) => {
                matches!(place.ty.form(), Form::Slice(element) if *element == (argument.element)())
            }
            None => matches!(sequence.ty.kind(), Some(Kind::Tile | Kind::Brick)),
        };
        is_cut.then_some(argument.name)
    }
}
