//! Every call of MPI. One thread makes them all. An error in MPI ends the job, as is its default.

use std::rc::Rc;

use mpi::environment::Universe;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, MatchedReceiveVec, Source};
use mpi::{Threading, ffi};

use crate::host::{self, Neighbours};
use crate::loan::Loan;

/// MPI counts in `int`, so a payload goes in pieces. One piece is also all the memory that discarding it takes.
const PIECE: usize = 64 << 20;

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
    free_tags: Vec<i32>,
    tags: i32,
    /// Last, since dropping it finalises MPI.
    _universe: Universe,
}

impl Wire {
    /// `None` if MPI has been initialised before.
    pub fn open() -> Option<Self> {
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)?;
        Some(Self {
            messages: universe.world().duplicate(),
            payloads: universe.world().duplicate(),
            requests: Vec::new(),
            cargoes: Vec::new(),
            completed: Vec::new(),
            free_tags: Vec::new(),
            tags: 0,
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
        let mut affinities = vec![0u64; local.size() as usize];
        local.all_gather_into(&host::affinity(), &mut affinities[..]);
        Neighbours { index: local.rank() as usize, affinities }
    }

    pub fn is_busy(&self) -> bool {
        !self.requests.is_empty()
    }

    /// Starts to send a message.
    pub fn post(&mut self, to: usize, bytes: Vec<u8>) {
        let (start, len, on) = (bytes.as_ptr().cast(), bytes.len().min(PIECE) as i32, self.messages.as_raw());
        // SAFETY: the cargo keeps the bytes until the request completes.
        self.start(Rc::new(Cargo::Message { _bytes: bytes }), |request| unsafe {
            ffi::MPI_Isend(start, len, ffi::RSMPI_UINT8_T, to as i32, 0, on, request)
        });
    }

    /// A message that has arrived, with its sender.
    pub fn poll(&mut self) -> Option<(usize, Vec<u8>)> {
        let (bytes, status) = self.messages.any_process().immediate_matched_probe()?.matched_receive_vec();
        Some((status.source_rank() as usize, bytes))
    }

    /// Starts to send a payload that is not empty, and returns its tag.
    pub fn send(&mut self, to: usize, loan: Loan) -> i32 {
        let tag = self.free_tags.pop().unwrap_or_else(|| {
            self.tags += 1;
            self.tags
        });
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
            if let Some(Cargo::Outgoing { tag, .. }) =
                Rc::into_inner(self.cargoes.swap_remove(index as usize))
            {
                self.free_tags.push(tag);
            }
        }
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

fn pieces(len: usize) -> impl Iterator<Item = (usize, i32)> {
    (0..len).step_by(PIECE).map(move |offset| (offset, (len - offset).min(PIECE) as i32))
}
