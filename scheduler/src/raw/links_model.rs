//! Loom's check of the dependency protocol, over every interleaving and ordering that the memory model allows.

use loom::cell::UnsafeCell;
use loom::thread;

use super::{Edge, Generation, Links};

struct Task {
    links: Links,
    /// Stands for its data: loom reports an access that is not ordered after the last write.
    runs: UnsafeCell<u32>,
}

// SAFETY: loom checks every access to `runs`.
unsafe impl Sync for Task {}

impl Task {
    fn new(held: bool) -> (&'static Self, Generation) {
        let task: &Self = Box::leak(Box::new(Self { links: Links::new(), runs: UnsafeCell::new(0) }));
        (task, task.links.renew(held))
    }

    fn runs(&self) -> u32 {
        // SAFETY: loom checks it.
        self.runs.with(|runs| unsafe { *runs })
    }

    fn run_after(&self, predecessors: &[&Self]) {
        assert!(predecessors.iter().all(|predecessor| predecessor.runs() == 1));
        // SAFETY: loom checks it.
        self.runs.with_mut(|runs| unsafe { *runs += 1 });
    }

    /// Runs it, and then each successor that it is the last to arrive at. Tells whether it must recycle itself.
    fn finish(&self, predecessors_of_successors: &[&Self]) -> bool {
        self.run_after(&[]);
        // SAFETY: each task is finished once.
        let (successors, unheld) = unsafe { self.links.close() };
        // SAFETY: every edge here leads to a task.
        let successors = successors.iter().map(|edge| unsafe { edge.target::<Self>() });
        for successor in successors.filter(|it| it.links.arrive(1)) {
            successor.run_after(predecessors_of_successors);
        }
        unheld
    }

    fn submit(&'static self, predecessors: &[(&'static Self, Generation)]) {
        self.links.expect(predecessors.len() as u32);
        let failed = predecessors
            .iter()
            .filter(|(it, generation)| !it.links.link(*generation, Edge::new(self, false)));
        let finished = failed.count() as u32;
        if finished > 0 && self.links.arrive(finished) {
            self.run_after(&Vec::from_iter(predecessors.iter().map(|it| it.0)));
        }
    }
}

#[test]
fn a_task_runs_once_and_after_predecessors_that_finish_while_it_is_submitted() {
    loom::model(|| {
        let (predecessors, (task, _)) = ([Task::new(false), Task::new(false)], Task::new(false));
        let both = predecessors.map(|it| it.0);
        let finishers = both.map(|predecessor| thread::spawn(move || predecessor.finish(&both)));
        task.submit(&predecessors);
        finishers.into_iter().for_each(|finisher| assert!(finisher.join().unwrap()));
        assert_eq!(task.runs(), 1);
    });
}

#[test]
fn no_edge_is_lost_when_the_slots_spill() {
    loom::model(|| {
        let (predecessor, successors) = (Task::new(false), [(); 5].map(|()| Task::new(false).0));
        successors[..3].iter().for_each(|successor| successor.submit(&[predecessor]));
        let finisher = thread::spawn(move || predecessor.0.finish(&[predecessor.0]));
        successors[3..].iter().for_each(|successor| successor.submit(&[predecessor]));
        finisher.join().unwrap();
        assert_eq!(successors.map(Task::runs), [1; 5]);
    });
}

#[test]
fn a_reused_node_counts_as_finished() {
    loom::model(|| {
        let (predecessor, (task, _)) = (Task::new(false), Task::new(false));
        let finisher = thread::spawn(move || {
            predecessor.0.finish(&[predecessor.0]);
            predecessor.0.links.renew(false);
        });
        task.submit(&[predecessor]);
        finisher.join().unwrap();
        // SAFETY: the new generation has not been closed.
        let (edges, _) = unsafe { predecessor.0.links.close() };
        assert_eq!((task.runs(), edges.len()), (1, 0));
    });
}

#[test]
fn exactly_one_of_a_finisher_and_a_handle_recycles_the_node() {
    loom::model(|| {
        let (task, _) = Task::new(true);
        let finisher = thread::spawn(move || task.finish(&[]));
        task.links.cancel();
        let by_handle = task.links.let_go();
        assert!(!by_handle || task.runs() == 1);
        assert_ne!(by_handle, finisher.join().unwrap());
    });
}

#[test]
fn a_claimed_task_is_made_ready_by_nobody_else() {
    loom::model(|| {
        let ([queued, elsewhere], (task, _)) = ([Task::new(false), Task::new(false)], Task::new(false));
        task.submit(&[queued, elsewhere]);
        let finisher = thread::spawn(move || elsewhere.0.finish(&[queued.0, elsewhere.0]));
        if task.links.claim(1) {
            task.run_after(&[elsewhere.0]);
        }
        queued.0.finish(&[queued.0, elsewhere.0]);
        finisher.join().unwrap();
        assert_eq!(task.runs(), 1);
    });
}
