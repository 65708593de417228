//! One task for each resource of a kind, which reconciles it whenever something that it read has changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::model::closure;
use csikeeper_core::model::ownership::Owner;
use tokio::sync::{Notify, RwLockWriteGuard};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;
use tracing::Instrument;

use super::closures::open_nodes;
use super::trigger::Trigger;
use super::turns::Turns;
use super::watch_loop::{Next, Task, watch_loop};
use crate::cluster::client::Error;
use crate::cluster::connection::Connection;
use crate::cluster::time::backoff;
use crate::cluster::watch::Reads;
use crate::metrics::Metrics;
use crate::reconciler::Reconciler;
use crate::reconciler::kind::ManagedKind;
use crate::reconciler::settings::Published;

/// What the workers of all kinds are started with.
pub(crate) struct Workers {
    connection: Arc<Connection>,
    metrics: Metrics,
    settings: Published,
    trigger: Trigger,
    turns: Turns,
}

/// Keeps a worker running for each resource of one kind.
struct Supervisor {
    workers: Arc<Workers>,
    kind: Arc<ManagedKind>,
    tasks: JoinSet<()>,
    by_name: HashMap<String, AbortHandle>,
    /// Whether the last worker to end has panicked, in a vendor's code.
    saw_panic: bool,
    /// Whether a resource may have gone since the nodes were last searched for its marks.
    may_have_lost_one: bool,
}

struct Worker {
    workers: Arc<Workers>,
    kind: Arc<ManagedKind>,
    name: String,
    reconciler: Reconciler,
    /// Reconciles in a row that broke off.
    failures: u32,
    /// Whether the last reconcile has gone through, so that the next probably has little to do.
    is_routine: bool,
}

impl Workers {
    pub(crate) fn new(
        connection: Arc<Connection>,
        metrics: Metrics,
        settings: Published,
        trigger: Trigger,
    ) -> Arc<Self> {
        Arc::new(Self { connection, metrics, settings, trigger, turns: Turns::default() })
    }

    /// Reconciles the resources of a kind, until it is dropped.
    pub(crate) async fn run(self: Arc<Self>, kind: Arc<ManagedKind>) {
        let watches = self.connection.watches.clone();
        let supervisor = Supervisor {
            workers: self,
            kind,
            tasks: JoinSet::new(),
            by_name: HashMap::new(),
            saw_panic: false,
            may_have_lost_one: true,
        };
        watch_loop(watches, Arc::default(), supervisor).await;
    }

    /// Waits for the reconciles in progress to end. No other starts while the result is held.
    pub(crate) async fn drain(&self) -> [RwLockWriteGuard<'_, ()>; 2] {
        self.turns.drain().await
    }

    /// Ends when the resource is gone.
    async fn work(self: Arc<Self>, kind: Arc<ManagedKind>, owner: Owner) {
        let (wake, name, watches) = (Arc::new(Notify::new()), owner.name.clone(), self.connection.watches.clone());
        self.trigger.register(&name, &wake);
        let (settings, metrics) = (self.settings.clone(), self.metrics.recorder(&owner));
        let reconciler = Reconciler::new(&self.connection, kind.clone(), owner, settings, metrics, wake.clone());
        watch_loop(
            watches,
            wake,
            Box::new(Worker { workers: self, kind, name, reconciler, failures: 0, is_routine: false }),
        )
        .await;
    }
}

impl Supervisor {
    /// `names` are the resources that exist.
    async fn open_abandoned_nodes(&self, names: &[String]) -> Result<(), Error> {
        let kind = &self.kind.source.kind;
        let owner = |name: &String| Owner::of(&kind.id(None, name));
        let is_abandoned = |mark: &str| {
            closure::is_of_kind(mark, kind) && names.iter().all(|name| closure::mark(&owner(name)) != mark)
        };
        for node in open_nodes(&self.workers.connection.api, is_abandoned).await? {
            tracing::info!("opened Node {node}, which a {} that has gone had closed", kind.name);
        }
        Ok(())
    }
}

impl Task for Supervisor {
    async fn round(&mut self, reads: &mut Reads) -> Option<Next> {
        // A worker that has panicked gets another try, but not a hot loop.
        if std::mem::take(&mut self.saw_panic) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.by_name.retain(|_, worker| !worker.is_finished());
        if self.kind.is_absent(reads).await {
            self.tasks.shutdown().await;
            self.by_name.clear();
            return Some(Next::default());
        }
        let Ok(names) = self.kind.names(reads).await else { return Some(Next::default()) };
        for name in &names {
            self.by_name.entry(name.clone()).or_insert_with_key(|name| {
                let owner = Owner::of(&self.kind.source.kind.id(None, name));
                // Filters of the log go by this name.
                let span = tracing::info_span!("pass", of = %owner);
                self.tasks.spawn(self.workers.clone().work(self.kind.clone(), owner).instrument(span))
            });
        }
        if self.kind.is_driver && self.may_have_lost_one {
            self.may_have_lost_one = self.open_abandoned_nodes(&names).await.is_err_and(|error| !error.needs_person());
        }
        let deadline = (self.kind.is_driver && self.may_have_lost_one).then(|| Instant::now() + Duration::from_secs(5));
        Some(Next { deadline, ..Next::default() })
    }

    async fn interruption(&mut self) {
        match self.tasks.join_next().await {
            Some(ended) => (self.saw_panic, self.may_have_lost_one) = (ended.is_err(), true),
            None => std::future::pending().await,
        }
    }
}

impl Task for Box<Worker> {
    async fn round(&mut self, reads: &mut Reads) -> Option<Next> {
        let turns = &self.workers.turns;
        let queue = if self.is_routine { &turns.routine } else { &turns.laborious };
        let reconcile = async {
            let start = Instant::now();
            (Box::pin(self.reconciler.reconcile(reads, &|| queue.is_full())).await, start.elapsed())
        };
        let (result, time) = queue.take(reconcile).await;
        self.is_routine = matches!(&result, Ok(Some(schedule)) if !schedule.failed && !schedule.owes_status);
        match result {
            Ok(None) => {
                self.kind.forget_status(&self.name);
                None
            }
            Ok(Some(schedule)) => {
                self.failures = 0;
                self.reconciler.metrics().reconcile(time, schedule.failed);
                Some(Next { deadline: schedule.again, ..Next::default() })
            }
            Err(error) => {
                self.failures += 1;
                // A conflict means that a cache was behind, and its catching up starts the next reconcile.
                let failed = error.code() != Some(409) || self.failures > 3;
                self.reconciler.metrics().reconcile(time, failed);
                let mut pause = Duration::ZERO;
                if failed {
                    tracing::warn!("{error}; trying again");
                    // The failed reconcile's own writes would otherwise start the next at once.
                    pause = backoff(self.failures).min(Duration::from_secs(2)) / 2;
                }
                let deadline = Instant::now() + pause + backoff(self.failures).min(Duration::from_secs(15));
                Some(Next { broke_off: true, pause, deadline: Some(deadline) })
            }
        }
    }
}
