//! Reconciling one resource. Each stage gathers facts, has `csikeeper_core::reconcile` decide, and acts.
//!
//! `pipeline` has the order of the stages, and `driver` the loop that gathers and acts for all of them.

mod admit;
mod apply;
mod audit;
mod certificates;
mod chart;
mod driver;
pub(crate) mod kind;
mod nodes;
mod pipeline;
mod probe;
mod prune;
mod pull_secrets;
mod report;
mod rollout;
pub(crate) mod serving;
pub(crate) mod settings;
mod status;

use std::sync::Arc;
use std::time::Duration;

use csikeeper_core::api::Status;
use csikeeper_core::inspect::plan::{DryRunResult, PlannedWrite, ResourcePlan};
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::{Controls, Mode, Request};
use csikeeper_core::{Object, Problem, Settings};
use futures::future::BoxFuture;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::admit::Spec;
use self::driver::Reconcile;
use self::kind::ManagedKind;
use self::pipeline::{Caches, Outcome};
use self::report::Report;
pub(crate) use self::report::Schedule;
use self::settings::Published;
use self::status::StatusWriter;
use crate::cluster::Cluster;
use crate::cluster::client::{Error, Failure};
use crate::cluster::connection::Connection;
use crate::cluster::time::clock;
use crate::cluster::watch::Reads;
use crate::metrics::Recorder;
use crate::store::{Journal, Store};

/// How long reconciles may break off before the status says that nothing is known.
const PATIENCE: Duration = Duration::from_secs(3);
/// The same if the last failure had no answer. After an outage, a watch may take this long to try again.
const PATIENCE_WITHOUT_ANSWER: Duration = Duration::from_secs(20);

/// Runs the reconciles of one resource, one at a time. What it carries from one to the next only saves requests: a new
/// process decides the same without it.
pub(crate) struct Reconciler {
    kind: Arc<ManagedKind>,
    owner: Owner,
    settings: Published,
    cluster: Cluster,
    journal: Journal,
    report: Report,
    caches: Caches,
    status: StatusWriter,
    /// The digest of the resource's UID, its generation and its overrides of the guard at the last reconcile.
    spec: Option<Digest>,
    /// Since when reconciles have broken off, though the API server has been within reach.
    failing_since: Option<Instant>,
    /// Whether its first status has been left to the next reconcile.
    has_put_off: bool,
}

type IsBusy<'a> = dyn Fn() -> bool + Sync + 'a;

/// A reconcile that has gone as far as it could, and has yet to be reported.
struct Attempt {
    request: Request,
    /// The resource's status before it.
    previous: Status,
    outcome: Result<Outcome, Failure>,
}

impl Reconciler {
    /// `wake` is notified whenever something that a reconcile has read changes.
    pub(crate) fn new(
        connection: &Arc<Connection>,
        kind: Arc<ManagedKind>,
        owner: Owner,
        settings: Published,
        metrics: Recorder,
        wake: Arc<Notify>,
    ) -> Self {
        Self {
            cluster: Cluster::new(connection.clone(), kind.source.kind.clone(), wake),
            journal: Journal::new(Store::new(connection.clone(), owner.clone())),
            report: Report::new(metrics),
            caches: Caches::default(),
            status: StatusWriter::default(),
            spec: None,
            failing_since: None,
            kind,
            has_put_off: false,
            owner,
            settings,
        }
    }

    pub(crate) fn metrics(&self) -> &Recorder {
        &self.report.metrics
    }

    /// Reconciles the resource and writes its status. `None` if it no longer exists.
    ///
    /// `is_busy` says whether other resources wait for their turn. Their objects then go before this one's status.
    pub(crate) async fn reconcile(
        &mut self,
        reads: &mut Reads,
        is_busy: &IsBusy<'_>,
    ) -> Result<Option<Schedule>, Error> {
        let result = Box::pin(self.reconcile_and_report(reads, is_busy)).await;
        match &result {
            Ok(_) => self.failing_since = None,
            Err(error) => {
                if let Err(cause) = Box::pin(self.report_unknown(error, reads)).await {
                    tracing::debug!("cannot say in the status that nothing is known: {cause}");
                }
            }
        }
        result
    }

    /// A status that is not kept up must not go on saying what was last true.
    async fn report_unknown(&mut self, error: &Error, reads: &mut Reads) -> Result<(), Error> {
        let since = *self.failing_since.get_or_insert_with(Instant::now);
        if since.elapsed() < PATIENCE {
            return Ok(());
        }
        let found = self.cluster.current_resource(&self.owner.name).await.inspect_err(|_| self.failing_since = None)?;
        let Some(resource) = found.filter(|_| error.was_answered() || since.elapsed() >= PATIENCE_WITHOUT_ANSWER)
        else {
            return Ok(());
        };
        let previous = self.status.previous(&self.kind, &resource);
        let request = self.request(resource, Settings::default(), Mode::Live);
        let Self { cluster, journal, report, .. } = self;
        let mut run = Reconcile { request: &request, cluster, journal, report, reads };
        let result = self.status.write(&mut run, &self.kind, &previous, Ok(Outcome::Unknown(error.to_string()))).await;
        self.report.abandon();
        result
    }

    async fn reconcile_and_report(
        &mut self,
        reads: &mut Reads,
        is_busy: &IsBusy<'_>,
    ) -> Result<Option<Schedule>, Error> {
        let Some(Attempt { request, previous, outcome }) = self.attempt(Mode::Live, reads).await? else {
            return Ok(None);
        };
        // Only a first status is put off to the next reconcile, since an earlier one might be wrong meanwhile.
        let is_first = previous.conditions.is_empty() && matches!(outcome, Ok(Outcome::Managed));
        if is_first && self.report.findings.wrote && is_busy() && !std::mem::replace(&mut self.has_put_off, true) {
            reads.expire();
            self.journal.close();
            let events = std::mem::take(&mut self.report.events);
            let schedule = self.report.finish(&request.clock, [self.caches.end(), self.cluster.end()]);
            self.report.events = events;
            return Ok(Some(Schedule { owes_status: true, ..schedule }));
        }
        let Self { cluster, journal, report, .. } = self;
        let mut run = Reconcile { request: &request, cluster, journal, report, reads };
        let result = self.status.write(&mut run, &self.kind, &previous, outcome).await;
        self.journal.close();
        if let Err(error) = result {
            self.report.abandon();
            return Err(error);
        }
        Ok(Some(self.report.finish(&request.clock, [self.caches.end(), self.cluster.end()])))
    }

    /// Adds what a reconcile would do to `plan`. The connection's client must turn writes into dry runs, and
    /// `take_writes` must give those.
    pub(crate) async fn plan(
        &mut self,
        plan: &mut ResourcePlan,
        take_writes: impl FnOnce() -> Vec<PlannedWrite>,
    ) -> Result<(), Error> {
        let reads = &mut self.cluster.reads();
        let Some(Attempt { request, previous, outcome }) = self.attempt(Mode::Plan, reads).await? else {
            return Ok(());
        };
        let mut findings = std::mem::take(&mut self.report.findings);
        match outcome {
            Err(Failure::Request(error)) => return Err(error),
            Err(Failure::Problem(problem)) => findings.problems.push(problem),
            Ok(Outcome::Removing(obstacles)) => findings.problems.extend(obstacles),
            Ok(Outcome::Unmanaged(notes)) => findings.notes.extend(notes),
            Ok(Outcome::Managed | Outcome::Released | Outcome::Unknown(_)) => {}
        }
        let (mut writes, lacking) = (take_writes(), std::mem::take(&mut self.report.lacking));
        writes.retain(|write| write.is_to_the_driver(&request));
        let result = DryRunResult { previous: &previous, writes: &writes, findings: &findings, lacking: &lacking };

        let Self { cluster, journal, report, .. } = self;
        let mut run = Reconcile { request: &request, cluster, journal, report, reads };
        *plan = run.ask(|request, state, facts| plan.with_result(request, state, &result, facts)).await?;
        Ok(())
    }

    /// The future is boxed here so that it is compiled once. Each crate that awaits an `async fn` gets a copy of it.
    #[inline(never)]
    fn attempt<'a>(&'a mut self, mode: Mode, reads: &'a mut Reads) -> BoxFuture<'a, Result<Option<Attempt>, Error>> {
        Box::pin(self.run_pipeline(mode, reads))
    }

    async fn run_pipeline(&mut self, mode: Mode, reads: &mut Reads) -> Result<Option<Attempt>, Error> {
        reads.gather();
        let Some(resource) = self.cluster.resource(&self.owner.name, reads).await? else { return Ok(None) };
        let (metadata, controls) = (&resource.json()["metadata"], Controls::of(&resource));
        let spec = Digest::of(&(&metadata["uid"], controls.generation, controls.forced, controls.allows_unsafe_change));
        let spec_has_changed = self.spec.replace(spec) != Some(spec);
        self.caches.begin(spec_has_changed);
        self.cluster.begin(spec_has_changed);

        let previous = self.status.previous(&self.kind, &resource);
        let operand = (self.kind.decode)(&resource);
        let settings: Result<Settings, Problem> = match &operand {
            Ok(operand) => Ok(operand.settings()),
            Err(problem) => Settings::salvaged(&resource, &self.kind.conventions).ok_or_else(|| {
                Problem::new(
                    problem.reason(),
                    format!("{problem}; nothing is repaired or removed until that is corrected"),
                )
            }),
        };
        let (settings, outcome) = match settings {
            Ok(settings) => (settings, Ok(())),
            // Without these settings, it is not known whether the objects may be touched at all.
            Err(problem) => (Settings::default(), Err(problem)),
        };
        let request = self.request(resource, settings, mode);
        let Self { cluster, journal, report, .. } = self;
        let mut run = Reconcile { request: &request, cluster, journal, report, reads };
        let spec = Spec { operand, kind: &self.kind, settings: &self.settings };
        let outcome = match outcome {
            Ok(()) => pipeline::run(&mut run, &mut self.caches, spec, &previous).await,
            Err(problem) => Err(problem.into()),
        };
        // A failure that may pass at the next try leaves the nodes as they are.
        let is_over = match &outcome {
            Ok(Outcome::Released) => false,
            Err(Failure::Request(error)) => error.needs_person(),
            Ok(_) | Err(Failure::Problem(_)) => true,
        };
        if is_over {
            nodes::keep_closed(&mut run).await?;
        }
        Ok(Some(Attempt { request, previous, outcome }))
    }

    fn request(&self, resource: Object, settings: Settings, mode: Mode) -> Request {
        let identity = self.cluster.identity();
        Request {
            controls: Controls::of(&resource),
            resource: Arc::new(resource),
            owner: self.owner.clone(),
            conventions: self.kind.conventions,
            is_driver: self.kind.is_driver,
            operator_namespace: identity.namespace.clone(),
            operator_name: identity.name.clone(),
            own_image: identity.image.clone(),
            clock: clock(),
            settings,
            mode,
        }
    }
}
