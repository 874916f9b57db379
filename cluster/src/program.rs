//! A fingerprint of what a rank has submitted, by which ranks find that their programs differ.

use std::hash::{DefaultHasher, Hash, Hasher};

/// A place in a program.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Mark {
    /// The number of operations up to here.
    pub number: u64,
    /// The hash of them all.
    pub hash: u64,
}

#[derive(Default)]
pub(crate) struct Program {
    latest: Mark,
    /// The hash after each operation since all ranks last agreed.
    recent: Vec<u64>,
}

impl Program {
    pub fn record(&mut self, operation: impl Hash) -> Mark {
        let mut hasher = DefaultHasher::new();
        (self.latest.hash, operation).hash(&mut hasher);
        self.latest = Mark { number: self.latest.number + 1, hash: hasher.finish() };
        self.recent.push(self.latest.hash);
        self.latest
    }

    pub fn latest(&self) -> Mark {
        self.latest
    }

    /// Whether another rank's program, up to `theirs`, differs from this one. `None` until this one is that far.
    pub fn differs(&self, theirs: Mark) -> Option<bool> {
        let age = usize::try_from(self.latest.number.checked_sub(theirs.number)?).ok()?;
        Some(self.recent.iter().nth_back(age).is_some_and(|&hash| hash != theirs.hash))
    }

    /// Notes that all ranks agree so far.
    pub fn settle(&mut self) {
        self.recent.clear();
    }
}
