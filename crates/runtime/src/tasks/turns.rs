//! How many resources are reconciled at once. The limits bound the memory and the requests of a burst.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{RwLock, RwLockWriteGuard, Semaphore};

const TURNS: usize = 4;
/// A reconcile that takes longer than this waits for something, such as a webhook that hangs. It gives up its turn and
/// goes on, so that it delays no other resource.
const LONGEST_TURN: Duration = Duration::from_millis(500);
/// How many laborious reconciles run at once, with those that have given up their turn. Under a slow API server, that is
/// all of them. Routine ones have no such limit, since enough of them hanging would then stop every repair.
const MOST_AT_ONCE: u32 = 16;

/// Resources wait only for others of their own queue, so a repair waits neither for a burst of installs nor for the
/// retries of resources that fail.
pub(crate) struct Turns {
    /// For a resource whose last reconcile has gone through.
    pub(crate) routine: Queue,
    /// For one that is new to this process, or whose requests fail.
    pub(crate) laborious: Queue,
}

pub(crate) struct Queue {
    free: Semaphore,
    /// Each reconcile in progress holds it for reading.
    running: RwLock<()>,
}

impl Turns {
    /// Waits for the reconciles in progress to end. No other starts while the result is held.
    pub(crate) async fn drain(&self) -> [RwLockWriteGuard<'_, ()>; 2] {
        tokio::join!(self.routine.running.write(), self.laborious.running.write()).into()
    }
}

impl Default for Turns {
    fn default() -> Self {
        let queue = |running| Queue { free: Semaphore::new(TURNS), running };
        Self { routine: queue(RwLock::new(())), laborious: queue(RwLock::with_max_readers((), MOST_AT_ONCE)) }
    }
}

impl Queue {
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
    pub(crate) fn is_full(&self) -> bool {
        self.free.available_permits() == 0
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::{Either, join_all, pending, select};

    use super::*;

    #[tokio::test]
    async fn reconciles_that_hang_keep_no_other_from_its_turn_and_are_still_waited_for() {
        let turns = Turns::default();
        let hanging = join_all((0..MOST_AT_ONCE).map(|_| turns.routine.take(pending::<()>())));
        let Either::Right((answer, _hanging)) = select(hanging, Box::pin(turns.routine.take(async { 7 }))).await else {
            panic!()
        };
        assert_eq!(answer, 7);
        assert!(turns.drain().now_or_never().is_none());
    }

    #[tokio::test]
    async fn a_routine_reconcile_does_not_wait_for_any_number_of_laborious_ones() {
        let turns = Turns::default();
        let mut hanging = pin!(join_all((0..=MOST_AT_ONCE).map(|_| turns.laborious.take(pending::<()>()))));
        assert!(hanging.as_mut().now_or_never().is_none() && turns.laborious.is_full());
        assert_eq!(turns.routine.take(async { 7 }).now_or_never(), Some(7));
        assert!(turns.drain().now_or_never().is_none());
    }
}
