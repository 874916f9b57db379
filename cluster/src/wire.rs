//! Every call of MPI. One thread makes them all. An error in MPI ends the job, as is its default.

use std::collections::VecDeque;
use std::rc::Rc;

use cerium::{Error, ErrorKind, Result};
use mpi::environment::Universe;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, MatchedReceiveVec, Source};
use mpi::{Threading, ffi};

use crate::host::{Neighbours, Resources};
use crate::loan::Loan;

/// MPI counts in `int`, so a payload goes in pieces. One piece is also all the memory that discarding it takes.
const PIECE: usize = 64 << 20;
/// The most payloads, and the most messages, that MPI is sending. Enough to keep a network busy, and few to search.
const MOST_SENDS: usize = 256;

/// Memory that MPI is using.
enum Cargo {
    Message { _bytes: Vec<u8> },
    Outgoing { _loan: Loan, tag: i32 },
    Incoming { _loan: Loan },
}

pub(crate) struct Wire {
    /// Apart from payloads, so that looking for a message need not pass them.
    messages: SimpleCommunicator,
    payloads: SimpleCommunicator,
    requests: Vec<ffi::MPI_Request>,
    /// For each request, the memory that it uses.
    cargoes: Vec<Rc<Cargo>>,
    completed: Vec<i32>,
    /// A payload that is being sent has one of the tags below `tags`.
    free_tags: Vec<i32>,
    tags: i32,
    /// The number of messages that MPI has, and those that wait for their turn, each with its receiver.
    posted: usize,
    backlog: VecDeque<(usize, Vec<u8>)>,
    /// Last, since dropping it finalises MPI.
    _universe: Universe,
}

impl Wire {
    pub fn open() -> Result<Self> {
        let (universe, provided) =
            mpi::initialize_with_threading(Threading::Funneled).ok_or_else(opened_twice)?;
        if provided < Threading::Funneled {
            let why = "this MPI library allows a process only one thread: use one with MPI_THREAD_FUNNELED";
            return Err(Error::new(ErrorKind::System, why));
        }
        let tags = largest_tag(&universe.world()).saturating_add(1).min(MOST_SENDS as i32);
        Ok(Self {
            messages: universe.world().duplicate(),
            payloads: universe.world().duplicate(),
            requests: Vec::new(),
            cargoes: Vec::new(),
            completed: Vec::new(),
            free_tags: (0..tags).collect(),
            tags,
            posted: 0,
            backlog: VecDeque::new(),
            _universe: universe,
        })
    }

    pub fn rank(&self) -> usize {
        self.messages.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.messages.size() as usize
    }

    /// Every rank must call it.
    pub fn neighbours(&self) -> Neighbours {
        let local = self.messages.split_shared(0);
        let own = Resources::find(local.size() > 1);
        let mut ranks = vec![own; local.size() as usize];
        local.all_gather_into(bytemuck::bytes_of(&own), bytemuck::cast_slice_mut::<_, u8>(&mut ranks));
        Neighbours { index: local.rank() as usize, ranks }
    }

    pub fn is_busy(&self) -> bool {
        !self.requests.is_empty()
    }

    /// The number of payloads that are being sent.
    pub fn sends(&self) -> usize {
        self.most_sends() - self.free_tags.len()
    }

    pub fn most_sends(&self) -> usize {
        self.tags as usize
    }

    /// Sends a message, after those before it. Every rank always takes messages, so its turn comes.
    pub fn post(&mut self, to: usize, bytes: Vec<u8>) {
        self.backlog.push_back((to, bytes));
        self.post_backlog();
    }

    fn post_backlog(&mut self) {
        while self.posted < MOST_SENDS
            && let Some((to, bytes)) = self.backlog.pop_front()
        {
            let (start, len, on) =
                (bytes.as_ptr().cast(), bytes.len().min(PIECE) as i32, self.messages.as_raw());
            self.posted += 1;
            // SAFETY: the cargo keeps the bytes until the request completes.
            self.start(Rc::new(Cargo::Message { _bytes: bytes }), |request| unsafe {
                ffi::MPI_Isend(start, len, ffi::RSMPI_UINT8_T, to as i32, 0, on, request)
            });
        }
    }

    /// A message that has arrived, with its sender.
    pub fn poll(&mut self) -> Option<(usize, Vec<u8>)> {
        let (bytes, status) = self.messages.any_process().immediate_matched_probe()?.matched_receive_vec();
        Some((status.source_rank() as usize, bytes))
    }

    /// Starts to send a payload that is not empty, and returns its tag. Fewer than the most are being sent.
    pub fn send(&mut self, to: usize, loan: Loan) -> i32 {
        let tag = self.free_tags.pop().expect("the caller has seen that a tag is free");
        let (start, len, on) = (loan.bytes().as_ptr(), loan.bytes().len(), self.payloads.as_raw());
        let cargo = Rc::new(Cargo::Outgoing { _loan: loan, tag });
        for (offset, len) in pieces(len) {
            // A synchronous send completes only once it is matched, so its tag is then free.
            // SAFETY: the piece lies in the loan, which the cargo keeps until the request completes.
            self.start(cargo.clone(), |request| unsafe {
                ffi::MPI_Issend(
                    start.add(offset).cast(),
                    len,
                    ffi::RSMPI_UINT8_T,
                    to as i32,
                    tag,
                    on,
                    request,
                )
            });
        }
        tag
    }

    /// Starts to receive a payload as long as the loan, which ends when it is full.
    pub fn receive(&mut self, from: usize, tag: i32, mut loan: Loan) {
        let (len, start, on) = (loan.bytes().len(), loan.bytes_mut().as_mut_ptr(), self.payloads.as_raw());
        let cargo = Rc::new(Cargo::Incoming { _loan: loan });
        for (offset, len) in pieces(len) {
            // SAFETY: the piece lies in the loan, which is for writing, and which the cargo keeps untouched until
            // the request completes. Any bytes are valid plain data.
            self.start(cargo.clone(), |request| unsafe {
                ffi::MPI_Irecv(
                    start.add(offset).cast(),
                    len,
                    ffi::RSMPI_UINT8_T,
                    from as i32,
                    tag,
                    on,
                    request,
                )
            });
        }
    }

    /// Receives a payload that nobody wants, so that its sender can go on.
    pub fn discard(&mut self, from: usize, tag: i32, len: usize) {
        for _ in pieces(len) {
            self.payloads.process_at_rank(from as i32).receive_vec_with_tag::<u8>(tag);
        }
    }

    fn start(&mut self, cargo: Rc<Cargo>, call: impl FnOnce(*mut ffi::MPI_Request) -> i32) {
        // SAFETY: a constant of the library.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        call(&mut request);
        self.requests.push(request);
        self.cargoes.push(cargo);
    }

    /// Lets go of the memory that MPI is done with, and tells whether there was any.
    pub fn reap(&mut self) -> bool {
        if self.requests.is_empty() {
            return false;
        }
        self.completed.resize(self.requests.len(), 0);
        let (len, mut count) = (self.requests.len() as i32, 0);
        // SAFETY: both arrays have `len` elements, and the requests are active.
        unsafe {
            let (requests, completed) = (self.requests.as_mut_ptr(), self.completed.as_mut_ptr());
            ffi::MPI_Testsome(len, requests, &mut count, completed, ffi::RSMPI_STATUSES_IGNORE);
        }
        let completed = &mut self.completed[..count as usize];
        completed.sort_unstable();
        for &index in completed.iter().rev() {
            self.requests.swap_remove(index as usize);
            match Rc::into_inner(self.cargoes.swap_remove(index as usize)) {
                Some(Cargo::Outgoing { tag, .. }) => self.free_tags.push(tag),
                Some(Cargo::Message { .. }) => self.posted -= 1,
                _ => {}
            }
        }
        self.post_backlog();
        count > 0
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // Only a panic can get here early, and MPI would go on using memory that is freed.
        if std::thread::panicking() || self.is_busy() {
            self.messages.abort(1);
        }
    }
}

pub(crate) fn opened_twice() -> Error {
    Error::new(ErrorKind::InvalidArgument, "MPI can be initialised only once in a process")
}

/// `MPI_TAG_UB`, or the least that the standard allows.
fn largest_tag(world: &SimpleCommunicator) -> i32 {
    let (mut value, mut is_set) = (std::ptr::null::<i32>(), 0);
    // SAFETY: this attribute is a pointer to an `int` that the library keeps.
    unsafe {
        ffi::MPI_Comm_get_attr(world.as_raw(), ffi::MPI_TAG_UB as i32, (&raw mut value).cast(), &mut is_set);
        value.as_ref().filter(|_| is_set != 0).map_or(32_767, |&largest| largest)
    }
}

fn pieces(len: usize) -> impl Iterator<Item = (usize, i32)> {
    (0..len).step_by(PIECE).map(move |offset| (offset, (len - offset).min(PIECE) as i32))
}
