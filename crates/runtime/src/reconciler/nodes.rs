//! What a resource keeps on nodes: the taints of an eviction and the pods that check mounts. Also the startup taint.

use csikeeper_core::reconcile::rollout::mount_check::{self, Check};
use csikeeper_core::reconcile::rollout::{closure, node_failure};
use csikeeper_core::reconcile::{ApplyProgress, Rejection, startup_taint};

use super::driver::Reconcile;
use crate::cluster::client::Error;

/// Closes the nodes that the gate has asked for in this reconcile, and opens every other. Returns whether all are so.
pub(super) async fn keep_closed(run: &mut Reconcile<'_>) -> Result<bool, Error> {
    let (wanted, mut is_done) = (std::mem::take(&mut run.report.closures), true);
    run.report.findings.closed_nodes = wanted.len();
    for node in run.ask(|request, _, facts| closure::amiss(request, &wanted, facts)).await? {
        let decision = run.ask(|request, _, facts| closure::correct(request, &node, &wanted, facts)).await?;
        let ((), changes) = run.act(decision).await?;
        is_done &= changes.result().is_ok();
        let (problem, _) = run.act(node_failure(&changes)).await?;
        run.report.findings.problems.extend(problem);
    }
    Ok(is_done)
}

/// Runs the checks of mounts that the gate waits for, and deletes the pods of the others.
pub(super) async fn check_mounts(run: &mut Reconcile<'_>, awaited: &[Check]) -> Result<(), Error> {
    let (mut problem, changes) =
        run.decide(|request, state, facts| mount_check::keep(request, state, awaited, facts)).await?;
    if let Err(rejection) = changes.result() {
        run.report.retry_later();
        if let (Rejection::Refused(refusal), false) = (&rejection, rejection.is_conflict() || awaited.is_empty()) {
            problem = Some(mount_check::cannot_check(&refusal.message));
        }
    }
    run.report.findings.problems.extend(problem);
    Ok(())
}

pub(super) async fn remove_startup_taints(run: &mut Reconcile<'_>, progress: &ApplyProgress<'_>) -> Result<(), Error> {
    let tainted = run.ask(|request, _, facts| startup_taint::survey(request, progress, facts)).await?;
    run.report.findings.notes.extend(tainted.notes);
    run.report.findings.awaiting_startup = tainted.waiting;
    for node in tainted.served {
        let decision = run.ask(|request, _, facts| startup_taint::remove(request, &node, facts)).await?;
        let ((), changes) = run.act(decision).await?;
        let (problem, _) = run.act(node_failure(&changes)).await?;
        run.report.findings.problems.extend(problem);
    }
    Ok(())
}
