//! The order of a reconcile's stages.

use csikeeper_core::Problem;
use csikeeper_core::Reason;
use csikeeper_core::api::Status;
use csikeeper_core::model::wave::Wave;
use csikeeper_core::reconcile::apply::{strategy, takeover};
use csikeeper_core::reconcile::desired::Revisions;
use csikeeper_core::reconcile::lifecycle::{self, Course};
use csikeeper_core::reconcile::{self, ApplyProgress, Mode};
use tokio::time::Instant;

use super::admit::{self, Admission, Spec};
use super::apply::{self, VerdictCache};
use super::audit;
use super::certificates::{self, CertificateCache};
use super::chart::ChartCache;
use super::driver::Reconcile;
use super::settings::Published;
use super::{nodes, probe, prune, pull_secrets, rollout};
use crate::cluster::client::{Error, Failure};
use crate::cluster::memo::Memos;

/// What a reconcile has done, and so which status it gets.
pub(super) enum Outcome {
    Managed,
    /// With the problems of DaemonSets that must keep our update strategy.
    Unmanaged(Vec<Problem>),
    /// With what the removal waits for.
    Removing(Vec<Problem>),
    /// The finalizer is off, and the resource is going.
    Released,
    /// Reconciles keep breaking off, for this cause.
    Unknown(String),
}

/// What the stages remember from one reconcile to the next.
#[derive(Default)]
pub(super) struct Caches {
    verdicts: VerdictCache,
    certificates: CertificateCache,
    charts: ChartCache,
    /// What came of proving the snapshot webhook.
    proofs: Memos<Option<Problem>>,
}

impl Caches {
    pub(super) fn begin(&mut self, spec_has_changed: bool) {
        self.verdicts.begin(spec_has_changed);
        self.proofs.begin(|_| true);
    }

    /// Says when the first answer runs out.
    pub(super) fn end(&mut self) -> Option<Instant> {
        self.verdicts.end().into_iter().chain(self.proofs.end()).chain(self.charts.end()).min()
    }
}

pub(super) async fn run(
    run: &mut Reconcile<'_>,
    caches: &mut Caches,
    spec: Spec<'_>,
    previous: &Status,
) -> Result<Outcome, Failure> {
    if lifecycle::is_released(run.request) {
        return Ok(Outcome::Released);
    }
    let is_new = previous.conditions.is_empty() && lifecycle::finalizers(run.request, true).is_some();
    if let Err(failure) = run.journal.open(run.reads, &previous.inventory, is_new).await {
        // Letting go of the objects needs no state, so one that cannot be read does not hold that up.
        let orphans = matches!(failure, Failure::Problem(_))
            && run.ask(|request, _, facts| lifecycle::orphans(request, facts)).await?;
        return if orphans { Ok(release(run, false).await?) } else { Err(failure) };
    }
    let mut course = run.ask(lifecycle::course).await?;
    if lifecycle::must_confirm(&course.outcome, run.state()) {
        course = run.ask_to_take_away(lifecycle::course, |course| course.outcome == Course::Remove).await?.0;
    }
    Ok(match run.act(course).await?.0 {
        Course::Manage(held_removal) => {
            run.report.findings.removal_held = held_removal.is_some();
            run.report.findings.problems.extend(held_removal);
            manage(run, caches, spec).await?
        }
        Course::Remove => remove(run).await?,
        Course::AwaitCollection(hold) => Outcome::Removing(vec![hold]),
        Course::LeaveAlone => Outcome::Unmanaged(let_go(run).await?),
        Course::Orphan => {
            for problem in let_go(run).await? {
                tracing::warn!("{problem}");
            }
            for entry in run.state().inventory.clone() {
                let decision = run.ask(|request, _, facts| lifecycle::cut_loose(request, &entry, facts)).await?;
                run.act(decision).await?.1.result()?;
            }
            let (keeps_inventory, _) = run.decide(|_, state, _| Ok(lifecycle::keep_inventory(state))).await?;
            release(run, keeps_inventory).await?
        }
    })
}

/// Installs, upgrades and repairs, which are all the same steps.
async fn manage(run: &mut Reconcile<'_>, caches: &mut Caches, spec: Spec<'_>) -> Result<Outcome, Error> {
    if let Some(finalizers) = lifecycle::finalizers(run.request, true) {
        run.cluster.add_finalizer(&run.request.resource, finalizers).await?;
    }
    run.report.findings.paused = run.request.controls.paused;
    let settings = spec.settings;
    let admission = admit::admit(run, (&mut caches.verdicts, &mut caches.charts), spec).await?;
    let admitted = admission.revision.as_ref();
    if let Some(revisions) = run.ask(|_, state, facts| Revisions::of(state, admitted, facts)).await? {
        converge(run, caches, settings, &revisions, admission).await?;
    }
    run.report.findings.problems.extend(run.report.contests.problems(&run.request.clock));
    probe::on_schedule(run).await?;

    let failures = run.state().failures(run.request);
    run.report.findings.problems.extend(failures);
    run.save().await?;
    run.journal.delete_unused().await?;
    if !run.state().releases.is_empty() {
        let (warnings, _) = run.decide(|_, state, facts| takeover::warn_of_releases(state, facts)).await?;
        run.report.findings.notes.extend(warnings);
    }
    Ok(Outcome::Managed)
}

/// Brings the cluster to the target revision.
async fn converge(
    run: &mut Reconcile<'_>,
    caches: &mut Caches,
    settings: &Published,
    revisions: &Revisions,
    Admission { mut checks, promoted, .. }: Admission,
) -> Result<(), Error> {
    let running = revisions.running();
    for revision in &running {
        revision.teach(&mut run.report.findings.secret);
    }
    let certificates = certificates::keep(run, &mut caches.certificates, &running).await?;
    let mut besides = reconcile::certificates::secrets(run.request, run.state());
    besides.extend(pull_secrets::keep(run, settings, &running).await?);
    besides.extend(revisions.secrets_in_use());
    besides.extend(run.state().chart.secrets.iter().cloned());

    let nodes = run.ask(|_, _, facts| facts.nodes().cloned()).await?;
    let mut progress = ApplyProgress::new(revisions.desired(&besides), nodes);
    progress.certificates_unwritten = certificates.as_ref().is_some_and(reconcile::certificates::is_unwritten);
    run.report.findings.parts.extend(certificates);

    let routing = reconcile::prune::dropped_routing(&progress.desired, run.state());
    progress.failures.extend(prune::delete(run, routing).await?);
    for wave in Wave::ALL {
        if wave == Wave::Nodes {
            rollout::await_controller(run, &mut progress).await?;
        }
        apply::wave(run, &mut caches.verdicts, &mut checks, wave, &mut progress).await?;
    }
    run.report.lacking = progress.lacking.iter().map(|(_, problem)| problem.clone()).collect();

    match run.request.mode {
        Mode::Live => {
            let as_wanted = caches.verdicts.as_wanted();
            let wait = rollout::replace_pods(run, &as_wanted, &mut progress).await?;
            rollout::settle(run, &mut progress, wait, promoted).await?;
            nodes::remove_startup_taints(run, &progress).await?;
            audit::audit(run, &mut caches.proofs, &as_wanted, &progress).await
        }
        Mode::Plan => rollout::assume_success(run, progress).await,
    }
}

async fn remove(run: &mut Reconcile<'_>) -> Result<Outcome, Error> {
    nodes::check_mounts(run, &[]).await?;
    // A probe's own volume needs the driver to be deleted, and must not hold it for longer than that.
    if !run.state().removing && probe::await_clearing(run).await? {
        return Ok(Outcome::Removing(vec![Problem::new(Reason::Removing, "a probe's volume is being deleted")]));
    }
    let obstacles = prune::tear_down(run).await?;
    if run.request.is_deleted() && obstacles.is_empty() {
        release(run, false).await
    } else {
        Ok(Outcome::Removing(obstacles))
    }
}

/// Leaves the driver to run by itself. Returns the problems of DaemonSets that must keep our update strategy.
async fn let_go(run: &mut Reconcile<'_>) -> Result<Vec<Problem>, Error> {
    probe::abandon(run).await?;
    nodes::check_mounts(run, &[]).await?;
    let mut problems = Vec::new();
    for entry in reconcile::prune::in_waves(run.state(), &[Wave::Nodes]) {
        let decision = run.ask(|_, state, facts| strategy::restore(state, &entry.id(), facts)).await?;
        let (objection, changes) = run.act(decision).await?;
        problems.extend(objection.or(changes.hold()?));
    }
    Ok(problems)
}

/// Deletes what is stored for the resource, and then lets the resource go.
async fn release(run: &mut Reconcile<'_>, keeps_inventory: bool) -> Result<Outcome, Error> {
    if !nodes::keep_closed(run).await? {
        return Ok(Outcome::Removing(vec![Problem::new(Reason::Removing, "a node has yet to be opened again")]));
    }
    if keeps_inventory {
        run.journal.delete_unused().await?;
    } else {
        run.journal.delete_all().await?;
    }
    if let Some(finalizers) = lifecycle::finalizers(run.request, false) {
        run.cluster.remove_finalizer(&run.request.resource, finalizers).await?;
    }
    Ok(Outcome::Released)
}
