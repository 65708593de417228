//! Looking for the faults that no workload's status shows.

use csikeeper_core::Problem;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::audit::{self, webhook};
use csikeeper_core::reconcile::{ApplyProgress, rollout};

use super::driver::Reconcile;
use crate::cluster::client::Error;
use crate::cluster::memo::Memos;

/// `as_wanted` holds the fingerprints of the live objects. The webhook is proven again when one of them changes.
pub(super) async fn audit(
    run: &mut Reconcile<'_>,
    proofs: &mut Memos<Option<Problem>>,
    as_wanted: &[Digest],
    progress: &ApplyProgress<'_>,
) -> Result<(), Error> {
    let decision = run.ask(|request, state, facts| audit::audit(request, state, progress, facts)).await?;
    let (found, changes) = run.act(decision).await?;
    let (failures, _) = run.act(rollout::pod_failures(&changes)).await?;
    run.report.findings.problems.extend(failures);
    found.add_to(&mut run.report.findings);

    let Some(configuration) = webhook::to_prove(progress, &run.report.findings.workloads) else { return Ok(()) };
    let mut fingerprints: Vec<&[u8]> = as_wanted.iter().map(Digest::bytes).collect();
    fingerprints.sort_unstable();
    let question = Digest::of(&fingerprints);
    let problem = if let Some(known) = proofs.recall(question, |_| true) {
        known.clone()
    } else {
        let problem = run.ask(|_, _, facts| webhook::prove(&configuration, facts)).await?;
        proofs.remember(question, problem.clone(), run.cluster.reads(), problem.as_ref().map(Problem::reason));
        problem
    };
    run.report.findings.problems.extend(problem);
    Ok(())
}
