//! One pass over one resource: observe, render, plan, execute, report.

mod check;
mod conventions;
mod converge;
mod definitions;
mod execute;
mod forecast;
mod gate;
mod guard;
mod handover;
mod health;
mod memo;
mod prerequisites;
mod probe;
pub(crate) mod probe_runner;
mod pull_secrets;
mod references;
mod remove;
mod render;
pub(crate) mod serving;
mod succession;
mod takeover;
mod tls;
mod validate;
mod waves;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::api::{DeletionPolicy, ManagementState, Status};
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::object::Clock;
use csikeeper_core::reconcile::rollout::Controls;
use csikeeper_core::reconcile::status::{Findings, Reporter};
use csikeeper_core::state::{Revision, State};
use csikeeper_core::{Object, ObjectId, Problem, Reason, Settings};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::conventions::Presented;
use self::memo::Memos;
use crate::cluster::client::{Error, Failure};
use crate::cluster::events::{self, Event};
use crate::cluster::time::{backoff, clock};
use crate::cluster::watch::views::Resource;
use crate::cluster::watch::{Reads, gathering};
use crate::metrics::Recorder;
use crate::process::operator::Shared;
use crate::store::Store;
use crate::tasks::controller::ManagedKind;

const FINALIZER: &str = "csikeeper.io/teardown";
/// More repairs than this within `FIGHT_WINDOW` mean that another writer is undoing ours, so passes slow down.
const FIGHT_REPAIRS: usize = 30;
const FIGHT_WINDOW: Duration = Duration::from_secs(10);

/// What is carried from pass to pass. It only saves requests: a pass decides the same without it.
pub(crate) struct Memory {
    shared: Arc<Shared>,
    controller: Arc<ManagedKind>,
    owner: Owner,
    wake: Arc<Notify>,
    store: Store,
    memos: Memos,
    pub(crate) metrics: Recorder,
    certificates: tls::Certificates,
    hashes: gate::Hashes,
    /// Nodes that have neither the node plugin nor a pod that needs it.
    unused_nodes: BTreeSet<String>,
    presented: Presented,
    /// What the last passes read. Holding it keeps those watches running.
    reads: Vec<Reads>,
    repairs: VecDeque<Instant>,
    /// Passes in a row in which a request failed that no watch would repeat.
    failures: u32,
}

/// When the next pass may run, and when it must even if nothing changes.
pub(crate) struct Schedule {
    pub(crate) rest: Duration,
    pub(crate) again: Option<Instant>,
    /// Whether a request failed, and is to be sent again.
    pub(crate) failed: bool,
}

struct Pass<'a> {
    memory: &'a mut Memory,
    shared: Arc<Shared>,
    reads: Reads,
    resource: Arc<Object>,
    settings: Settings,
    controls: Controls,
    state: State,
    clock: Clock,
    findings: Findings,
    events: Vec<Event>,
    /// Workloads whose pods need a Secret or ConfigMap that is not there.
    lacking: Vec<(ObjectId, Problem)>,
    retry: Option<Instant>,
}

/// What a pass has done, and so which status it gets.
enum Outcome {
    Managed,
    /// With what could not be handed back.
    Unmanaged(Vec<Problem>),
    Removing(Vec<Problem>),
    /// The finalizer is off, and the resource is going.
    Released,
}

impl Memory {
    pub(crate) fn new(shared: Arc<Shared>, controller: Arc<ManagedKind>, owner: Owner, wake: Arc<Notify>) -> Self {
        Self {
            store: Store::new(shared.clone(), owner.clone()),
            memos: Memos::default(),
            metrics: shared.metrics.recorder(&owner),
            certificates: tls::Certificates::default(),
            hashes: gate::Hashes::new(),
            unused_nodes: BTreeSet::new(),
            presented: Presented::default(),
            reads: Vec::new(),
            repairs: VecDeque::new(),
            failures: 0,
            shared,
            controller,
            owner,
            wake,
        }
    }

    async fn begin(&mut self) -> Result<Option<Pass<'_>>, Error> {
        let mut reads = self.shared.watches.reads(&self.wake);
        reads.gather(gathering(0));
        let source = &self.controller.source;
        let resource = reads.get::<Resource>(source, &source.kind.id(None, &self.owner.name)).await?;
        let Some(resource) = resource.and_then(|resource| resource.object()) else { return Ok(None) };
        self.memos.begin(&resource);
        Ok(Some(Pass {
            shared: self.shared.clone(),
            memory: self,
            reads,
            controls: Controls::of(&resource),
            resource: Arc::new(resource),
            settings: Settings::default(),
            state: State::new(&[]),
            clock: clock(),
            findings: Findings::default(),
            events: Vec::new(),
            lacking: Vec::new(),
            retry: None,
        }))
    }

    /// `None` if the resource no longer exists.
    pub(crate) async fn pass(&mut self) -> Result<Option<Schedule>, Error> {
        let Some(mut pass) = self.begin().await? else { return Ok(None) };
        let result = pass.run().await;
        let refused = |problem: &Problem| matches!(problem.reason(), Reason::Forbidden | Reason::RequestFailed);
        let failed = pass.retry.is_some() || pass.findings.problems.iter().any(refused);
        let Pass { reads, clock, retry, .. } = pass;

        // A pass that broke off has not read all it needs, so the last complete one's watches stay too.
        self.reads.truncate(usize::from(result.is_err()));
        self.reads.push(reads);
        result?;
        if retry.is_none() {
            self.failures = 0;
        }
        self.repairs.retain(|time| time.elapsed() < FIGHT_WINDOW);
        let rest = Duration::from_secs((self.repairs.len() > FIGHT_REPAIRS).into());
        let timer = clock
            .next()
            .and_then(|second| Timestamp::from_second(second).ok())
            .map(|time| Instant::now() + Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default());
        let again = [timer, retry, self.memos.end()].into_iter().flatten().min();
        Ok(Some(Schedule { rest, again, failed }))
    }
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<(), Error> {
        let previous = self.previous_status();
        let outcome = match self.act(&previous).await {
            Err(Failure::Request(error)) if matches!(error.code(), Some(403 | 413 | 422)) => {
                self.retry_later();
                let reason = if error.code() == Some(403) { Reason::Forbidden } else { Reason::StoredState };
                Err(Problem::new(reason, format!("the operator cannot go on: {error}")))
            }
            Err(Failure::Request(error)) => return Err(error),
            Err(Failure::Problem(problem)) => Err(problem),
            Ok(outcome) => Ok(outcome),
        };
        let generation = self.controls.generation;
        let reporter = Reporter { generation, previous: &previous, state: &self.state, clock: &self.clock };
        let status = match outcome {
            Ok(Outcome::Released) => {
                self.memory.metrics.released();
                return Ok(());
            }
            Ok(Outcome::Managed) => reporter.managed(&self.findings, &self.shared.version),
            Ok(Outcome::Unmanaged(notes)) => reporter.unmanaged(&notes),
            Ok(Outcome::Removing(obstacles)) => reporter.removing(&obstacles, self.findings.wrote),
            Err(problem) => reporter.blocked(&problem),
        };
        self.memory.metrics.status(&status, self.state.probe.last());
        if let Some(shape) = self.conventions().status {
            self.present(status, shape).await?;
        } else if status != previous {
            let source = &self.memory.controller.source;
            let written = self.shared.api.set_status(&source.kind, &self.resource, &status).await?;
            self.shared.watches.offer::<Resource>(source, &written);
            self.events.extend(events::between(&previous, &status));
        }
        events::publish(&self.shared, &self.resource, &self.events).await;
        Ok(())
    }

    async fn act(&mut self, previous: &Status) -> Result<Outcome, Failure> {
        let operand = (self.memory.controller.decode)(&self.resource);
        self.settings = match &operand {
            Ok(operand) => operand.settings(),
            // Without these, it is not known whether the objects may be touched at all.
            Err(problem) => Settings::deserialize(&self.resource.json()["spec"]).map_err(|_| problem.clone())?,
        };
        let deleting = self.resource.text("/metadata/deletionTimestamp").is_some();
        let unmanaged = self.settings.management_state == ManagementState::Unmanaged;
        if deleting && !self.has_finalizer() {
            return Ok(Outcome::Released);
        }
        let orphans = unmanaged || self.is_orphaning() || self.settings.deletion_policy == DeletionPolicy::Orphan;
        let orphans = deleting && (orphans || self.definition_is_going().await?);
        self.state = match self.memory.store.load(&mut self.reads, &previous.inventory).await {
            Err(Failure::Problem(_)) if orphans => return self.release(false).await,
            state => state?,
        };
        let orphans = orphans || (deleting && self.was_orphaned().await?);
        if orphans || unmanaged {
            self.abandon_probe().await?;
            let kept = self.restore_strategy().await?;
            if !orphans {
                return Ok(Outcome::Unmanaged(kept));
            }
            for problem in kept {
                tracing::warn!("{problem}");
            }
            return self.release(true).await;
        }
        if deleting || self.settings.management_state == ManagementState::Removed {
            let hold = if self.state.removing { None } else { self.hold_removal().await? };
            let Some(problem) = hold else {
                // A probe's own volume needs the driver to be deleted, and must not hold it for longer than that.
                if !self.state.removing && !self.clear_probe().await? {
                    return Ok(Outcome::Removing(vec![Problem::new(
                        Reason::Removing,
                        "a probe's volume is being deleted",
                    )]));
                }
                let obstacles = self.tear_down().await?;
                return if deleting && obstacles.is_empty() {
                    self.release(false).await
                } else {
                    Ok(Outcome::Removing(obstacles))
                };
            };
            if self.is_being_collected() {
                return Ok(Outcome::Removing(vec![problem]));
            }
            self.findings.problems.push(problem);
            self.findings.removal_held = true;
        }
        self.set_finalizer(true).await?;
        self.converge(operand).await?;
        self.warn_of_releases().await?;
        Ok(Outcome::Managed)
    }

    /// The inventory of `orphans` stays, so that a resource which takes them up again can prune them.
    async fn release(&mut self, orphans: bool) -> Result<Outcome, Failure> {
        let kept = (orphans && !self.state.inventory.is_empty()).then(|| self.state.inventory_alone());
        if let Some(state) = &kept {
            self.memory.store.save(state).await?;
        }
        self.memory.store.delete_unused(kept.as_ref()).await?;
        self.set_finalizer(false).await?;
        Ok(Outcome::Released)
    }

    /// The stored revision that last passed validation.
    async fn target(&mut self) -> Result<Option<Arc<Revision>>, Error> {
        match &self.state.target {
            Some(id) => self.memory.store.revision(id).await,
            None => Ok(None),
        }
    }

    fn retry_later(&mut self) {
        if self.retry.is_none() {
            self.memory.failures += 1;
            self.retry = Some(Instant::now() + backoff(self.memory.failures.min(5)));
        }
    }

    fn has_finalizer(&self) -> bool {
        self.resource.items("/metadata/finalizers").iter().any(|finalizer| finalizer == FINALIZER)
    }

    async fn set_finalizer(&mut self, wanted: bool) -> Result<(), Error> {
        if self.has_finalizer() == wanted {
            return Ok(());
        }
        let others = self.resource.items("/metadata/finalizers").iter().filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Value = others.cloned().chain(wanted.then(|| FINALIZER.into())).collect();
        let source = &self.memory.controller.source;
        match self.shared.api.set_metadata(&source.kind, &self.resource, "finalizers", finalizers).await {
            Ok(written) if wanted => self.shared.watches.offer::<Resource>(source, &written),
            Err(error) if wanted || error.code() != Some(404) => return Err(error),
            _ => {}
        }
        Ok(())
    }
}
