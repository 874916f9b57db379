//! The protocol between ranks.
//!
//! A transfer is known on both its ranks by its [`Mark`]. The receiver completes it once it has both the parcel and
//! the lease to put that in, whichever comes first. Nothing waits for ever on a rank with another program: a rank that
//! waits sends its mark to the others, and of two ranks, the one that is further on can compare.
//!
//! MPI searches its unfinished sends one by one, so their number is bounded. Half of them may go to receivers that
//! are not known to be ready. Further payloads are offered, and are sent once their receivers pull them. Those sends
//! always end, so a payload that is needed now never waits for ever behind ones that are needed later.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use cerium::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use crate::link::{Command, Status};
use crate::loan::{Cause, Loan};
use crate::message::{Message, Parcel};
use crate::program::Mark;
use crate::wire::Wire;

/// Up to this many bytes travel in the message itself, which MPI then still sends without a handshake.
const INLINE: usize = 3968;
/// After this many of those, the next waits for its receiver, or a fast sender would fill a slow receiver's memory.
const INLINE_IN_A_ROW: u32 = 255;

#[derive(Default)]
struct Peer {
    /// Its latest probe, until this rank is that far.
    probe: Option<Mark>,
    done: VecDeque<(Mark, String)>,
    has_left: bool,
    sent_inline: u32,
}

struct Arrival {
    mark: Mark,
    from: usize,
    parcel: Parcel,
}

struct Meeting {
    mark: Mark,
    outcome: Result<()>,
    reply: Sender<Result<()>>,
}

pub(crate) struct Exchange {
    wire: Wire,
    rank: usize,
    status: Arc<Status>,
    /// Every rank, this one too.
    peers: Vec<Peer>,
    /// The halves of transfers whose other halves are missing, by their marks' numbers.
    arrivals: FxHashMap<u64, Arrival>,
    loans: FxHashMap<u64, (Mark, Result<Loan>)>,
    /// The payloads that have been offered, by their marks' numbers.
    offers: FxHashMap<u64, Loan>,
    /// Those that have been pulled and wait for a tag, each with its receiver.
    pulled: VecDeque<(Mark, usize, Loan)>,
    meeting: Option<Meeting>,
    probed: Mark,
}

impl Exchange {
    pub fn new(wire: Wire, status: Arc<Status>) -> Self {
        let (rank, peers) = (wire.rank(), (0..wire.size()).map(|_| Peer::default()).collect());
        Self {
            wire,
            rank,
            status,
            peers,
            arrivals: FxHashMap::default(),
            loans: FxHashMap::default(),
            offers: FxHashMap::default(),
            pulled: VecDeque::new(),
            meeting: None,
            probed: Mark::default(),
        }
    }

    pub fn is_over(&self) -> bool {
        self.peers.iter().all(|peer| peer.has_left) && !self.wire.is_busy()
    }

    pub fn is_moving_data(&self) -> bool {
        self.wire.is_busy()
    }

    pub fn is_waiting(&self) -> bool {
        self.wire.is_busy() || !self.loans.is_empty() || !self.offers.is_empty() || self.meeting.is_some()
    }

    pub fn obey(&mut self, command: Command) {
        match command {
            Command::Send { mark, to, loan } => self.send(mark, to, loan),
            Command::Receive { mark, loan } => {
                self.loans.insert(mark.number, (mark, loan));
                self.pair(mark.number);
            }
            Command::Meet { mark, outcome, reply } => {
                let failure = outcome.as_ref().err().map(Error::to_string).unwrap_or_default();
                self.meeting = Some(Meeting { mark, outcome, reply });
                self.broadcast(Message::Done(mark, failure));
            }
            Command::Abort(why) => self.abort(why),
            Command::Stop => {
                // Nothing may follow the farewell.
                self.offers.clear();
                self.pulled.clear();
                self.broadcast(Message::Bye);
            }
        }
    }

    /// Deals with what the network has done, and tells whether there was anything.
    pub fn advance(&mut self) -> bool {
        let mut active = self.wire.reap();
        while let Some((from, bytes)) = self.wire.poll() {
            active = true;
            match Message::decode(&bytes) {
                Some(message) => self.hear(from, message),
                None => self.abort(format!("rank {from} runs another version of Cerium")),
            }
        }
        if self.status.abort.get().is_some() {
            self.give_up();
        }
        while self.wire.sends() < self.wire.most_sends()
            && let Some((mark, to, loan)) = self.pulled.pop_front()
        {
            let parcel = self.announce(to, loan);
            self.wire.post(to, Message::Parcel(mark, parcel).encode());
        }
        self.close_meeting();
        active
    }

    pub fn probe(&mut self) {
        let latest = self.status.program().latest();
        if std::mem::replace(&mut self.probed, latest) != latest {
            self.broadcast(Message::Probe(latest));
        }
    }

    pub fn compare_programs(&mut self) {
        for rank in 0..self.peers.len() {
            let Some(theirs) = self.peers[rank].probe else { continue };
            let Some(differs) = self.status.program().differs(theirs) else { continue };
            self.peers[rank].probe = None;
            if differs {
                self.disagree(rank, theirs);
            }
        }
    }

    fn broadcast(&mut self, message: Message) {
        if self.peers[self.rank].has_left {
            return;
        }
        for to in (0..self.peers.len()).filter(|&to| to != self.rank) {
            self.wire.post(to, message.encode());
        }
        self.hear(self.rank, message);
    }

    fn hear(&mut self, from: usize, message: Message) {
        match message {
            Message::Parcel(mark, parcel) => {
                if let Some(other) = self.arrivals.insert(mark.number, Arrival { mark, from, parcel }) {
                    self.disagree(from, mark);
                    self.discard(other);
                }
                self.pair(mark.number);
            }
            Message::Pull(mark) => {
                self.pulled.extend(self.offers.remove(&mark.number).map(|loan| (mark, from, loan)))
            }
            Message::Probe(mark) => self.peers[from].probe = Some(mark),
            Message::Done(mark, failure) => {
                self.peers[from].probe = Some(mark);
                self.peers[from].done.push_back((mark, failure));
            }
            Message::Abort(why) => drop(self.status.abort.set(why)),
            Message::Bye => self.peers[from].has_left = true,
        }
    }

    fn send(&mut self, mark: Mark, to: usize, loan: Result<Loan>) {
        if self.status.abort.get().is_some() || self.peers[self.rank].has_left {
            return;
        }
        let parcel = match loan {
            Err(error) => Parcel::Failed(Cause::of(&error, self.rank)),
            Ok(loan) => {
                let (len, mut counters) = (loan.bytes().len(), self.status.counters());
                counters.sent += 1;
                counters.sent_bytes += len as u64;
                drop(counters);
                let sent_inline = &mut self.peers[to].sent_inline;
                if len == 0 || len <= INLINE && *sent_inline < INLINE_IN_A_ROW {
                    *sent_inline = sent_inline.saturating_add(1);
                    Parcel::Inline(loan.bytes().into())
                } else {
                    *sent_inline = 0;
                    if self.wire.sends() < self.wire.most_sends() / 2 {
                        self.announce(to, loan)
                    } else {
                        self.offers.insert(mark.number, loan);
                        Parcel::Offered
                    }
                }
            }
        };
        self.wire.post(to, Message::Parcel(mark, parcel).encode());
    }

    /// Starts to send a payload.
    fn announce(&mut self, to: usize, loan: Loan) -> Parcel {
        let (len, tag) = (loan.bytes().len(), self.wire.send(to, loan));
        let mut counters = self.status.counters();
        counters.peak_sends = counters.peak_sends.max(self.wire.sends() as u64);
        Parcel::Announced { tag, len }
    }

    /// Completes a transfer, if both its halves are here.
    fn pair(&mut self, number: u64) {
        let (Some(arrival), Some((mark, _))) = (self.arrivals.get(&number), self.loans.get(&number)) else {
            return;
        };
        if arrival.mark != *mark {
            return self.disagree(arrival.from, arrival.mark);
        }
        match (self.arrivals.remove(&number), self.loans.remove(&number)) {
            (Some(Arrival { mark, from, parcel: Parcel::Offered }), Some(waiting @ (_, Ok(_)))) => {
                self.loans.insert(number, waiting);
                if !self.peers[self.rank].has_left {
                    self.wire.post(from, Message::Pull(mark).encode());
                }
            }
            (Some(arrival), Some((_, Ok(loan)))) => self.deliver(arrival, loan),
            (Some(arrival), Some((_, Err(error)))) => {
                // Whoever reads the copy is skipped, but nothing else would report why.
                self.abort(format!("rank {} could not receive a buffer: {error}", self.rank));
                self.discard(arrival);
            }
            _ => {}
        }
    }

    fn deliver(&mut self, Arrival { from, parcel, .. }: Arrival, mut loan: Loan) {
        if let Parcel::Failed(cause) = parcel {
            return loan.fail(cause);
        }
        let mut counters = self.status.counters();
        counters.received += 1;
        counters.received_bytes += loan.bytes().len() as u64;
        drop(counters);
        // The lengths are equal, being part of the marks.
        match parcel {
            Parcel::Inline(bytes) => loan.bytes_mut().copy_from_slice(&bytes),
            Parcel::Announced { tag, .. } => self.wire.receive(from, tag, loan),
            Parcel::Offered | Parcel::Failed(_) => {}
        }
    }

    fn discard(&mut self, arrival: Arrival) {
        if let Parcel::Announced { tag, len } = arrival.parcel {
            self.wire.discard(arrival.from, tag, len);
        }
    }

    fn close_meeting(&mut self) {
        let Some(Meeting { mark, .. }) = self.meeting else { return };
        let is_elsewhere = |peer: &Peer| peer.done.front().is_some_and(|(theirs, _)| *theirs != mark);
        if let Some(rank) = self.peers.iter().position(is_elsewhere) {
            self.disagree(rank, mark);
        }
        let agreed =
            self.peers.iter().all(|peer| peer.done.front().is_some_and(|(theirs, _)| *theirs == mark));
        let may_go_on = self.status.check();
        let Some(meeting) = self.meeting.take_if(|_| agreed || may_go_on.is_err()) else { return };
        let mut outcome = may_go_on.and(meeting.outcome);
        for (rank, peer) in self.peers.iter_mut().enumerate() {
            if let Some((_, failure)) = peer.done.pop_front().filter(|(_, failure)| !failure.is_empty()) {
                outcome = outcome.and(Err(Error::new(ErrorKind::Failed, format!("rank {rank}: {failure}"))));
            }
        }
        self.status.program().settle();
        let _ = meeting.reply.send(outcome);
    }

    fn disagree(&mut self, other: usize, by: Mark) {
        self.abort(format!(
            "the ranks run different programs, as rank {} found from rank {other} by operation {}: all must make \
             the same buffers, spawn the same tasks, and gather, wait and end in the same order",
            self.rank, by.number
        ));
    }

    fn abort(&mut self, why: String) {
        if self.status.abort.set(why.clone()).is_ok() {
            self.broadcast(Message::Abort(why));
        }
    }

    /// Ends every transfer that has not begun.
    fn give_up(&mut self) {
        let cause = Cause::aborted(self.status.abort.get().map_or("", String::as_str));
        for loan in self.loans.drain().filter_map(|(_, (_, loan))| loan.ok()) {
            loan.fail(cause.clone());
        }
        self.offers.clear();
        self.pulled.clear();
        std::mem::take(&mut self.arrivals).into_values().for_each(|arrival| self.discard(arrival));
    }
}
