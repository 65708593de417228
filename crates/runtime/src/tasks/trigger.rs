//! Asking for a reconcile from outside the operator.

use std::sync::{Arc, Mutex, Weak};

use tokio::sync::Notify;

use crate::cluster::watch::lock;

/// Asks an [`Operator`](crate::Operator) to render resources again, after a change that no watch can see.
///
/// It never blocks, and requests that come during a reconcile are merged into one more. On a standby it does nothing,
/// since a new leader renders everything.
#[derive(Clone, Debug, Default)]
pub struct Trigger {
    workers: Arc<Mutex<Vec<Worker>>>,
}

#[derive(Debug)]
struct Worker {
    name: String,
    wake: Weak<Notify>,
}

impl Trigger {
    /// Reconciles the resources of this name, of any managed kind.
    pub fn reconcile(&self, name: &str) {
        self.wake(Some(name));
    }

    /// Reconciles every resource.
    pub fn reconcile_all(&self) {
        self.wake(None);
    }

    pub(crate) fn register(&self, name: &str, wake: &Arc<Notify>) {
        let mut workers = lock(&self.workers);
        workers.retain(|worker| worker.wake.strong_count() > 0);
        workers.push(Worker { name: name.to_owned(), wake: Arc::downgrade(wake) });
    }

    fn wake(&self, name: Option<&str>) {
        let workers = lock(&self.workers);
        let chosen = workers.iter().filter(|worker| name.is_none_or(|name| name == worker.name));
        chosen.filter_map(|worker| worker.wake.upgrade()).for_each(|wake| wake.notify_one());
    }
}
