//! One task for each resource of a kind. A task runs one pass at a time, whenever something that it read has changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::api::Status;
use csikeeper_core::conventions::Conventions;
use csikeeper_core::hook::Hook;
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::render::render_with;
use csikeeper_core::{Context, Input, Object, Operand, Problem, Settings};
use tokio::sync::{Notify, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;
use tracing::Instrument;

use crate::Serving;
use crate::cluster::client::{Error, Kind};
use crate::cluster::time::backoff;
use crate::cluster::watch::views::{self, Definition, Foreign, Resource};
use crate::cluster::watch::{Reads, Source, View, gathering};
use crate::process::operator::Shared;
use crate::reconciler::Memory;

/// A managed kind, with its Rust type erased so that the engine is compiled once.
pub(crate) struct ManagedKind {
    pub(crate) source: Source,
    pub(crate) conventions: Conventions,
    pub(crate) serving: Serving,
    /// The operator's hooks, which run before each resource's own.
    pub(crate) hooks: Vec<Hook>,
    pub(crate) is_driver: bool,
    pub(crate) decode: fn(&Object) -> Result<Box<dyn Decoded>, Problem>,
    /// For a kind whose status has its own shape: each resource's UID and last standard status, by name.
    pub(crate) standard: watch::Sender<HashMap<String, (String, Status)>>,
}

pub(crate) trait Decoded: Send + Sync {
    fn settings(&self) -> Settings;
    fn inputs(&self) -> Vec<Input>;
    fn hooks(&self) -> Vec<Hook>;
    fn faults(&self, context: &Context) -> Vec<Problem>;
    fn render(&self, hooks: &[Hook], context: &Context) -> Result<Vec<Object>, Problem>;
}

impl<K: Operand> Decoded for K {
    fn settings(&self) -> Settings {
        Operand::settings(self)
    }

    fn inputs(&self) -> Vec<Input> {
        Operand::inputs(self)
    }

    fn hooks(&self) -> Vec<Hook> {
        Operand::hooks(self)
    }

    fn faults(&self, context: &Context) -> Vec<Problem> {
        Operand::faults(self, context)
    }

    fn render(&self, hooks: &[Hook], context: &Context) -> Result<Vec<Object>, Problem> {
        render_with(self, hooks, context)
    }
}

impl ManagedKind {
    pub(crate) fn of<K: Operand>(hooks: Vec<Hook>) -> Self {
        Self {
            hooks,
            conventions: K::conventions(),
            serving: Serving::default(),
            source: Source::all(Kind::new(&K::api_version(&()), &K::kind(&()), &K::plural(&()), false)),
            is_driver: K::IS_DRIVER,
            decode: |resource| Ok(Box::new(csikeeper_core::decode::<K>(resource)?)),
            standard: watch::Sender::default(),
        }
    }

    /// Records what a pass has found, for a kind whose resources do not show it.
    pub(crate) fn record_status(&self, resource: &Object, status: &Status) {
        let entry = (resource.text("/metadata/uid").unwrap_or_default().to_owned(), status.clone());
        self.standard.send_if_modified(|all| all.insert(resource.name().to_owned(), entry.clone()) != Some(entry));
    }

    /// A resource's standard status. It is empty until there has been a pass.
    pub(crate) fn status_of(&self, resource: &Object) -> Status {
        if self.conventions.status.is_none() {
            return serde::Deserialize::deserialize(&resource.json()["status"]).unwrap_or_default();
        }
        let all = self.standard.borrow();
        let entry = all.get(resource.name()).filter(|(uid, _)| resource.text("/metadata/uid") == Some(uid));
        entry.map(|(_, status)| status.clone()).unwrap_or_default()
    }

    /// The names of the resources.
    pub(crate) async fn names(&self, reads: &mut Reads) -> Result<Vec<String>, Error> {
        reads.gather(gathering(0));
        Ok(reads.all::<Resource>(&self.source).await?.into_iter().map(|(name, _)| name).collect())
    }

    /// Whether this is an optional kind whose CRD does not exist. Listing it would fail again and again.
    pub(crate) async fn is_absent(&self, reads: &mut Reads) -> bool {
        self.serving.optional && matches!(self.definition::<Definition>(reads).await, Ok(None))
    }

    /// Whether a resource exists, as far as that is known: one of another kind is taken to.
    pub(crate) async fn may_have(&self, owner: &Owner, reads: &mut Reads) -> Result<bool, Error> {
        let kind = &self.source.kind;
        let id = kind.id(None, &owner.name);
        Ok(owner.kind != kind.name || reads.get::<Foreign>(&Source::one(kind.clone(), &id), &id).await?.is_some())
    }

    /// The kind's CRD.
    pub(crate) async fn definition<V: View>(&self, reads: &mut Reads) -> Result<Option<Arc<V>>, Error> {
        let (kind, definitions) = (&self.source.kind, views::definitions().kind);
        let id = definitions.id(None, &format!("{}.{}", kind.plural, kind.group()));
        reads.get(&Source::one(definitions, &id), &id).await
    }

    /// Runs until it is dropped.
    pub(crate) async fn run(self: Arc<Self>, shared: Arc<Shared>) {
        let wake = Arc::new(Notify::new());
        let mut tasks = JoinSet::new();
        let mut workers: HashMap<String, AbortHandle> = HashMap::new();
        let mut _previous = None;
        loop {
            let mut reads = shared.watches.reads(&wake);
            if self.is_absent(&mut reads).await {
                tasks.shutdown().await;
                workers.clear();
                _previous = Some(reads);
                wake.notified().await;
                continue;
            }
            for name in self.names(&mut reads).await.unwrap_or_default() {
                workers.entry(name).or_insert_with_key(|name| {
                    let owner = Owner { kind: self.source.kind.name.to_string(), name: name.clone() };
                    let span = tracing::info_span!("pass", of = %owner);
                    tasks.spawn(work(shared.clone(), self.clone(), owner).instrument(span))
                });
            }
            _previous = Some(reads);
            tokio::select! {
                () = wake.notified() => {}
                Some(ended) = tasks.join_next() => {
                    if ended.is_err() {
                        // A vendor's code has panicked. It gets another try, but not a hot loop.
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                    workers.retain(|_, worker| !worker.is_finished());
                }
            }
        }
    }
}

/// Ends when the resource is gone.
async fn work(shared: Arc<Shared>, controller: Arc<ManagedKind>, owner: Owner) {
    let wake = Arc::new(Notify::new());
    shared.trigger.register(&owner.name, &wake);
    let mut memory = Memory::new(shared.clone(), controller.clone(), owner.clone(), wake.clone());
    let mut failures = 0;
    loop {
        let (result, time) = {
            let Ok(_turn) = shared.turns.acquire().await else { return };
            let start = Instant::now();
            (Box::pin(memory.pass()).await, start.elapsed())
        };
        let again = match result {
            Ok(None) => {
                controller.standard.send_if_modified(|all| all.remove(&owner.name).is_some());
                return;
            }
            Ok(Some(schedule)) => {
                failures = 0;
                memory.metrics.reconcile(time, schedule.failed);
                tokio::time::sleep(schedule.rest).await;
                schedule.again
            }
            Err(error) => {
                failures += 1;
                // A conflict means that a cache was behind, and its catching up starts the next pass.
                let failed = error.code() != Some(409) || failures > 3;
                memory.metrics.reconcile(time, failed);
                if failed {
                    tracing::warn!("{error}; trying again");
                    // The failed pass's own writes would otherwise wake it at once.
                    tokio::time::sleep(backoff(failures).min(Duration::from_secs(2)) / 2).await;
                }
                Some(Instant::now() + backoff(failures).min(Duration::from_secs(15)))
            }
        };
        match again {
            Some(time) => drop(tokio::time::timeout_at(time, wake.notified()).await),
            None => wake.notified().await,
        }
    }
}
