//! A task's launches, checked and ready for a driver.

use std::sync::Arc;

use cerium_scheduler::device::{Block, ExtraMemory};
use smallvec::SmallVec;

use crate::program::Function;

/// All that one task does on a device.
#[derive(Debug, Default)]
pub struct Description {
    /// The calls, each of which starts after the one before has finished.
    pub calls: KernelCalls,
    /// The temporaries and tables that the calls use.
    pub extra: ExtraMemory,
    /// What the calls can report, if they check themselves. They then take [`Argument::FailureWords`].
    pub failures: Option<Failures>,
}

/// The messages of a kernel's checks.
#[derive(Clone, Debug)]
pub struct Failures(pub(super) Arc<[String]>);

impl Failures {
    /// What a launch has reported, given the word that was 0 before it.
    pub fn message(&self, word: u32) -> Option<&str> {
        (word != 0)
            .then(|| self.0.get(crate::print::failure_of(word)).map_or("a check failed", String::as_str))
    }
}

/// The calls of one task. Most tasks make one, which then needs no allocation.
pub type KernelCalls = SmallVec<[KernelCall; 1]>;

/// The arguments of one call. There is room for four slices without an allocation.
pub(super) type Arguments = SmallVec<[Argument; 12]>;

/// One launch of one kernel.
#[derive(Debug)]
pub struct KernelCall {
    /// The kernel.
    pub function: Arc<Function>,
    /// One for each of the kernel's parameters.
    pub arguments: Arguments,
    /// The work-items along each axis: a whole number of work-groups, and never 0.
    pub global: [usize; 3],
    /// The sides of a work-group.
    pub local: [usize; 3],
}

impl KernelCall {
    /// Gives the temporaries and tables the blocks that the scheduler allocated for [`Description::extra`].
    #[inline]
    pub fn resolve(&mut self, temporaries: &[Block], tables: &[Block]) {
        for argument in &mut self.arguments {
            match *argument {
                Argument::Temporary(index) => *argument = Argument::Block(Some(temporaries[index])),
                Argument::Table(index) => *argument = Argument::Block(Some(tables[index])),
                _ => {}
            }
        }
    }

    /// Gives it a word for its failures, by the index of that in a block.
    pub fn report_to(&mut self, words: Block, index: u32) {
        for argument in &mut self.arguments {
            match argument {
                Argument::FailureWords => *argument = Argument::Block(Some(words)),
                Argument::FailureIndex => *argument = Argument::of(&index.to_ne_bytes()),
                _ => {}
            }
        }
    }
}

/// The value of one parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A value that is the first so many of these bytes.
    Word([u8; 8], u8),
    /// A value that is longer than a word.
    Bytes(Box<[u8]>),
    /// A pointer, which is null for memory of no length.
    Block(Option<Block>),
    /// A pointer to the task's temporary of this index, until it has a block.
    Temporary(usize),
    /// A pointer to the task's table of this index, until it has a block.
    Table(usize),
    /// This many bytes of local memory.
    Local(usize),
    /// A pointer to the words in which launches leave their failures, until it has a block.
    FailureWords,
    /// The index of this task's word among those, until it has one.
    FailureIndex,
}

impl Argument {
    #[inline]
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut word = [0; 8];
        let Some(start) = word.get_mut(..bytes.len()) else { return Self::Bytes(bytes.into()) };
        start.copy_from_slice(bytes);
        Self::Word(word, bytes.len() as u8)
    }

    /// The bytes of an argument that is passed by value.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Word(word, len) => Some(&word[..usize::from(*len)]),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}
