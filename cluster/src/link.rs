//! The thread that talks to the other ranks, and how the rest of a rank talks to it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SendError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cerium::{Error, ErrorKind, Result};

use crate::exchange::Exchange;
use crate::host::Neighbours;
use crate::loan::{Cause, Loan};
use crate::program::{Mark, Program};
use crate::wire::{Wire, opened_twice};

/// MPI has to be polled. After any activity that is done without a pause, since an answer often follows.
const SPIN: Duration = Duration::from_micros(200);
/// Naps grow from the shortest, which is kept while data moves, to a limit for a rank that waits or one that does not.
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const WAITING_NAP: Duration = Duration::from_millis(1);
const IDLE_NAP: Duration = Duration::from_millis(20);
/// How long a rank waits in silence before it has the others compare their programs with its own.
const SUSPICION: Duration = Duration::from_millis(200);

/// What one rank holds, and what it has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Tasks that were submitted to run here.
    pub tasks: u64,
    /// Copies of buffers sent to other ranks.
    pub sent: u64,
    /// The bytes in those.
    pub sent_bytes: u64,
    /// The most buffers that MPI was sending at once, apart from small ones that travel within a message.
    pub peak_sends: u64,
    /// Copies of buffers received from other ranks.
    pub received: u64,
    /// The bytes in those.
    pub received_bytes: u64,
    /// Bytes in the buffers that it owns now.
    pub owned_bytes: u64,
}

pub(crate) enum Command {
    Send {
        mark: Mark,
        to: usize,
        loan: Result<Loan>,
    },
    Receive {
        mark: Mark,
        loan: Result<Loan>,
    },
    /// This rank's tasks have finished. The reply comes when all ranks' have.
    Meet {
        mark: Mark,
        outcome: Result<()>,
        reply: Sender<Result<()>>,
    },
    Abort(String),
    Stop,
}

/// What the program's thread and the link's both use.
#[derive(Default)]
pub(crate) struct Status {
    program: Mutex<Program>,
    counters: Mutex<Counters>,
    /// Why the job cannot go on.
    pub abort: OnceLock<String>,
}

impl Status {
    pub fn program(&self) -> MutexGuard<'_, Program> {
        self.program.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn counters(&self) -> MutexGuard<'_, Counters> {
        self.counters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn check(&self) -> Result<()> {
        self.abort.get().map_or(Ok(()), |why| Err(Error::new(ErrorKind::Deadlock, why)))
    }
}

/// Takes commands to the thread, from any other.
#[derive(Clone)]
pub(crate) struct Mailbox(Sender<Command>);

impl Mailbox {
    pub fn put(&self, command: Command) {
        if let Err(SendError(Command::Receive { loan: Ok(loan), .. })) = self.0.send(command) {
            loan.fail(Cause::aborted("the cluster has been shut down"));
        }
    }
}

/// Dropping it waits for the other ranks to drop theirs, and finalises MPI.
pub(crate) struct Link {
    pub rank: usize,
    pub size: usize,
    pub status: Arc<Status>,
    pub mailbox: Mailbox,
    thread: Option<JoinHandle<()>>,
}

impl Link {
    pub fn open() -> Result<(Self, Neighbours)> {
        static OPENED: AtomicBool = AtomicBool::new(false);
        if OPENED.swap(true, Relaxed) {
            return Err(opened_twice());
        }
        let ((mailbox, commands), (report, opened)) = (mpsc::channel(), mpsc::channel());
        let status = Arc::<Status>::default();
        let theirs = status.clone();
        let body = move || {
            let wire = match Wire::open() {
                Ok(wire) => wire,
                Err(error) => return drop(report.send(Err(error))),
            };
            let _ = report.send(Ok((wire.rank(), wire.size(), wire.neighbours())));
            serve(Exchange::new(wire, theirs), &commands);
        };
        let thread = thread::Builder::new().name("cerium-mpi".into()).spawn(body);
        let thread =
            thread.map_err(|why| Error::new(ErrorKind::System, format!("cannot start a thread: {why}")))?;
        let (rank, size, neighbours) =
            opened.recv().map_err(|_| Error::new(ErrorKind::Panicked, "starting MPI panicked"))??;
        Ok((Self { rank, size, status, mailbox: Mailbox(mailbox), thread: Some(thread) }, neighbours))
    }

    /// Waits for every rank to come to `mark`, and fails if the outcome of any is a failure.
    pub fn meet(&self, mark: Mark, outcome: Result<()>) -> Result<()> {
        let (reply, answer) = mpsc::channel();
        self.mailbox.put(Command::Meet { mark, outcome, reply });
        answer.recv().map_err(|_| Error::new(ErrorKind::ShutDown, "the cluster has been shut down"))?
    }

    /// Makes all that waits for another rank fail, on every rank.
    pub fn abort(&self, what: &str) {
        self.mailbox.put(Command::Abort(format!("rank {} {what}", self.rank)));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if thread::panicking() {
            self.abort("panicked");
        }
        self.mailbox.put(Command::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn serve(mut exchange: Exchange, commands: &Receiver<Command>) {
    let (mut last_active, mut next) = (Instant::now(), None);
    while !exchange.is_over() {
        let obeyed = next.take().into_iter().chain(commands.try_iter()).map(|it| exchange.obey(it)).count();
        if exchange.advance() || obeyed > 0 {
            last_active = Instant::now();
        }
        let quiet = last_active.elapsed();
        if quiet < SPIN {
            thread::yield_now();
            continue;
        }
        exchange.compare_programs();
        if quiet > SUSPICION && exchange.is_waiting() {
            exchange.probe();
        }
        let longest = if exchange.is_waiting() { WAITING_NAP } else { IDLE_NAP };
        let nap =
            if exchange.is_moving_data() { SHORTEST_NAP } else { (quiet / 4).clamp(SHORTEST_NAP, longest) };
        if cfg!(windows) && nap <= WAITING_NAP {
            // Windows rounds a timeout up to its timer's tick, but not a sleep.
            thread::sleep(nap);
        } else {
            next = commands.recv_timeout(nap).ok();
        }
    }
}
