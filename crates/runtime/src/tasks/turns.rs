//! How many resources are reconciled at once. The limit bounds the memory and the requests of a burst.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{RwLock, RwLockWriteGuard, Semaphore};

const TURNS: usize = 8;
/// A reconcile that takes longer than this waits for something, such as a webhook that hangs. It gives up its turn and
/// goes on, so that it delays no other resource.
const LONGEST_TURN: Duration = Duration::from_millis(500);
/// With those that have given up their turn. Under a slow API server, that is all of them.
const MOST_AT_ONCE: u32 = 24;

pub(crate) struct Turns {
    free: Semaphore,
    /// Each reconcile in progress holds it for reading.
    running: RwLock<()>,
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self { free: Semaphore::new(TURNS), running: RwLock::with_max_readers((), MOST_AT_ONCE) }
    }

    /// Runs `work` once it has a turn.
    pub(crate) async fn take<T>(&self, work: impl Future<Output = T>) -> T {
        let (turn, _running) = (self.free.acquire().await, self.running.read().await);
        let mut work = pin!(work);
        if let Ok(result) = tokio::time::timeout(LONGEST_TURN, &mut work).await {
            return result;
        }
        drop(turn);
        work.await
    }

    /// Whether another resource would have to wait for a turn.
    pub(crate) fn are_all_taken(&self) -> bool {
        self.free.available_permits() == 0
    }

    /// Waits for the reconciles in progress to end. No other starts while the result is held.
    pub(crate) async fn drain(&self) -> RwLockWriteGuard<'_, ()> {
        self.running.write().await
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::{Either, join_all, pending, select};

    use super::*;

    #[tokio::test]
    async fn reconciles_that_hang_keep_no_other_from_its_turn_and_are_still_waited_for() {
        let turns = Turns::new();
        let hanging = join_all((0..TURNS).map(|_| turns.take(pending::<()>())));
        let Either::Right((answer, _hanging)) = select(hanging, Box::pin(turns.take(async { 7 }))).await else {
            panic!()
        };
        assert_eq!(answer, 7);
        assert!(turns.drain().now_or_never().is_none());
    }
}
