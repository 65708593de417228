//! Keeping the copies of the cluster's pull secrets.

use csikeeper_core::ObjectId;
use csikeeper_core::reconcile::{ChangeSet, pull_secrets};
use csikeeper_core::state::Revision;

use super::driver::Reconcile;
use super::settings::Published;
use crate::cluster::client::{Error, Failure};

/// Returns the copies that must not be pruned. `running` are the revisions whose workloads may be running, with the
/// target first.
pub(super) async fn keep(
    run: &mut Reconcile<'_>,
    settings: &Published,
    running: &[&Revision],
) -> Result<Vec<ObjectId>, Error> {
    let observed = match settings.loaded().await {
        Err(Failure::Request(error)) => return Err(error),
        loaded => loaded.unwrap_or_default(),
    };
    let neighbours = running.first().map_or(&[][..], |target| &target.objects);
    let mut kept = Vec::new();
    for copy in pull_secrets::copies(run.request, run.state(), &observed, running) {
        let (is_ours, changes) =
            run.decide(|request, state, facts| pull_secrets::keep(request, state, &copy, neighbours, facts)).await?;
        match record_secret(run, &copy.id, &changes) {
            Ok(()) => {}
            Err(Failure::Problem(problem)) => run.report.findings.problems.push(problem),
            Err(Failure::Request(error)) => return Err(error),
        }
        kept.extend(is_ours.then_some(copy.id));
    }
    Ok(kept)
}

/// Records the UID of a Secret that has been written. A conflict means that a cache was behind, and ends the reconcile.
/// Any other failure is the Secret's problem, and is retried.
pub(super) fn record_secret(run: &mut Reconcile<'_>, id: &ObjectId, changes: &ChangeSet) -> Result<(), Failure> {
    match changes.result() {
        Ok(None) => {}
        Ok(Some(written)) => run.journal.record_uid(id, written.uid()),
        Err(rejection) if rejection.is_conflict() => return Err(rejection.into()),
        Err(rejection) => {
            run.report.retry_later();
            return Err(rejection.explain(id, "secrets").into());
        }
    }
    Ok(())
}
