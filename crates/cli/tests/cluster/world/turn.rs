//! Which tests may have a cluster now. Each test has a thread, and waits here until the machine has room for it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Instant;

/// The starts of the names of the longest tests. They go first, so that none of them runs alone at the end.
const LONGEST: [&str; 2] = ["faults::", "rollouts::"];

/// Each queue has its own room, so that tests which mostly compute run beside tests which mostly wait for kubelets.
static CONTROL_PLANES: Queue = Queue::new(3);
static WITH_NODES: Queue = Queue::new(4);

/// The right to use a cluster, until it is dropped.
pub(super) struct Turn {
    queue: &'static Queue,
    began: Instant,
}

impl Turn {
    /// Waits until there is room for a cluster of this many nodes, and no test that should go first is waiting.
    pub(super) fn wait(nodes: usize) -> Self {
        let queue = if nodes == 0 { &CONTROL_PLANES } else { &WITH_NODES };
        let place = Place::of_this_test(nodes);
        let mut state = queue.state.lock().unwrap();
        state.waiting.insert(place.clone());
        let must_wait = |state: &mut State| state.room == 0 || state.waiting.first() != Some(&place);
        let mut state = queue.changed.wait_while(state, must_wait).unwrap();
        state.waiting.remove(&place);
        state.room -= 1;
        queue.changed.notify_all();
        Self { queue, began: Instant::now() }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // The harness's own times include the wait for a turn.
        eprintln!("the turn took {:.1?}", self.began.elapsed());
        self.queue.state.lock().unwrap().room += 1;
        self.queue.changed.notify_all();
    }
}

struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// How many more tests may run.
    room: usize,
    waiting: BTreeSet<Place>,
}

impl Queue {
    const fn new(room: usize) -> Self {
        Self { state: Mutex::new(State { room, waiting: BTreeSet::new() }), changed: Condvar::new() }
    }
}

/// A place in a queue. The least goes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    rank: usize,
    /// Tests that need as many nodes follow each other, so that they can hand their clusters on.
    nodes: Reverse<usize>,
    test: String,
}

impl Place {
    fn of_this_test(nodes: usize) -> Self {
        // The harness names each thread after its test.
        let test = thread::current().name().unwrap_or_default().to_owned();
        let rank = LONGEST.iter().position(|start| test.starts_with(start)).unwrap_or(LONGEST.len());
        Self { rank, nodes: Reverse(nodes), test }
    }
}
