//! Where each buffer's current version is. Every rank works that out alone, and all find the same.

use std::cell::RefCell;
use std::rc::Rc;

use cerium::{Buffer, BufferId, Data, Mode, Result};
use rustc_hash::FxHashMap;

use crate::link::{Command, Mailbox};
use crate::loan::Loan;
use crate::program::Mark;

pub(crate) type Directory = Rc<RefCell<FxHashMap<BufferId, Entry>>>;

pub(crate) struct Entry {
    /// What all ranks know it by.
    pub number: u64,
    /// It always has the current version, since the tasks that write the buffer run there.
    pub owner: usize,
    /// The other ranks that have the current version, or will before their next task reads it.
    pub copies: Vec<usize>,
    pub bytes: usize,
    pub local: Box<dyn Local>,
}

/// This rank's instance of a buffer, whatever its elements. A transfer takes its place among the buffer's tasks.
pub(crate) trait Local {
    fn send(&self, mark: Mark, to: usize, mailbox: Mailbox) -> Result<()>;
    fn receive(&self, mark: Mark, mailbox: Mailbox) -> Result<()>;
}

impl<T: Data> Local for Buffer<T> {
    fn send(&self, mark: Mark, to: usize, mailbox: Mailbox) -> Result<()> {
        self.view().lease(Mode::Read, move |lease| {
            mailbox.put(Command::Send { mark, to, loan: lease.map(Loan::new) })
        })
    }

    fn receive(&self, mark: Mark, mailbox: Mailbox) -> Result<()> {
        self.view().lease(Mode::Overwrite, move |lease| {
            mailbox.put(Command::Receive { mark, loan: lease.map(Loan::new) })
        })
    }
}
