//! Which tests may have a cluster now. Each test has a thread, and waits here until the machine has room for it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, Once};
use std::thread;
use std::time::{Duration, Instant};

/// How long a queue waits for the other threads to join it. Without that, chance would pick the first tests.
const GATHERING: Duration = Duration::from_millis(500);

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
        queue.state.lock().unwrap().waiting.insert(place.clone());
        queue.opened.call_once(|| thread::sleep(GATHERING));
        let must_wait = |state: &mut State| state.room == 0 || state.waiting.first() != Some(&place);
        let mut state = queue.changed.wait_while(queue.state.lock().unwrap(), must_wait).unwrap();
        state.waiting.remove(&place);
        state.room -= 1;
        queue.changed.notify_all();
        Self { queue, began: Instant::now() }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // The harness's own times include the wait for a turn.
        eprintln!("{:.1?} for the turn of {}", self.began.elapsed(), test_name());
        self.queue.state.lock().unwrap().room += 1;
        self.queue.changed.notify_all();
    }
}

struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    opened: Once,
}

struct State {
    /// How many more tests may run.
    room: usize,
    waiting: BTreeSet<Place>,
}

impl Queue {
    const fn new(room: usize) -> Self {
        Self {
            state: Mutex::new(State { room, waiting: BTreeSet::new() }),
            changed: Condvar::new(),
            opened: Once::new(),
        }
    }
}

/// A place in a queue. The least goes first, and that is the longest test, so that it does not run alone at the end.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    is_fault_run: Reverse<bool>,
    /// Tests that need as many nodes also follow each other, so that they can hand their clusters on.
    nodes: Reverse<usize>,
    test: String,
}

impl Place {
    fn of_this_test(nodes: usize) -> Self {
        let test = test_name();
        Self { is_fault_run: Reverse(nodes > 0 && test.starts_with("faults::")), nodes: Reverse(nodes), test }
    }
}

/// The harness names each thread after its test.
fn test_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}
