//! The one loop of every background task: run a round, and wait until something that it read has changed.
//!
//! A task stops when it is dropped, which also ends its watches.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::cluster::watch::{Reads, Watches};

pub(crate) trait Task: Send {
    /// Does the task's work once. `None` ends the task.
    fn round(&mut self, reads: &mut Reads) -> impl Future<Output = Option<Next>> + Send;

    /// Completes when another round is due for a reason that no watch shows. It may be dropped at any point.
    fn interruption(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// When the next round comes. By default it comes at the next change, and not before.
#[derive(Default)]
pub(crate) struct Next {
    /// Whether the round broke off. It has then not read all it needs, so the last complete round's watches stay too.
    pub(crate) broke_off: bool,
    /// The least time until the next round.
    pub(crate) pause: Duration,
    /// When the next round comes even if nothing changes.
    pub(crate) deadline: Option<Instant>,
}

pub(crate) async fn watch_loop(watches: Arc<Watches>, wake: Arc<Notify>, mut task: impl Task) {
    // Holding what was read keeps its watches running.
    let mut held = Vec::new();
    loop {
        let mut reads = watches.reads(&wake);
        let Some(next) = Box::pin(task.round(&mut reads)).await else { return };
        held.truncate(usize::from(next.broke_off));
        held.push(reads);
        if !next.pause.is_zero() {
            tokio::time::sleep(next.pause).await;
        }
        tokio::select! {
            () = wake.notified() => {}
            () = task.interruption() => {}
            () = tokio::time::sleep_until(next.deadline.unwrap_or_else(Instant::now)), if next.deadline.is_some() => {}
        }
    }
}
