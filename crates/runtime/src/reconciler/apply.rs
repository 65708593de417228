//! Applying one wave of the desired objects.

mod migration;
mod object;
mod verdicts;

use std::collections::HashMap;

use csikeeper_core::model::wave::Wave;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::ApplyProgress;
use csikeeper_core::reconcile::apply::{Prepared, Verdict, prepare, prerequisite};
use csikeeper_core::reconcile::rollout::{handover, replacement};
use csikeeper_core::{Object, Problem};

pub(super) use self::object::{Checked, Trust, check, execute, recall};
pub(super) use self::verdicts::VerdictCache;
use super::driver::Reconcile;
use super::prune;
use crate::cluster::client::Error;

/// What validation has found out already, by the digest of the wanted object.
pub(super) type Checks = HashMap<Digest, Checked>;

pub(super) async fn wave(
    run: &mut Reconcile<'_>,
    verdicts: &mut VerdictCache,
    checks: &mut Checks,
    wave: Wave,
    progress: &mut ApplyProgress<'_>,
) -> Result<(), Error> {
    let objects = progress.desired.objects(wave, run.state());
    if wave == Wave::Nodes {
        progress.failures.extend(prune::carry_on_handover(run, &objects).await?);
    }
    for object in &objects {
        match obstacle(run, object, &objects, progress).await? {
            Some(obstacle) => progress.failures.push(obstacle),
            None => apply(run, verdicts, checks, object, progress).await?,
        }
        progress.applied.push(object);
    }
    Ok(())
}

/// What must happen before `object` can be applied. A workload that it replaces is deleted, or hands over its pods.
async fn obstacle(
    run: &mut Reconcile<'_>,
    object: &Object,
    wave: &[&Object],
    progress: &ApplyProgress<'_>,
) -> Result<Option<Problem>, Error> {
    let awaited =
        run.ask(|request, state, facts| prerequisite::awaited(request, state, object, progress, facts)).await?;
    if awaited.is_some() || object.group() != "apps" {
        return Ok(awaited);
    }
    if Wave::of(object) == Wave::Nodes {
        let (wait, changes) =
            run.decide(|request, state, facts| handover::advance(request, state, (object, wave), facts)).await?;
        if let Some(problem) = changes.hold()?.or(wait) {
            return Ok(Some(problem));
        }
    }
    let desired = &progress.desired;
    for entry in
        run.ask(|request, state, facts| replacement::displaced(request, state, (object, wave), desired, facts)).await?
    {
        if let Some(problem) = prune::delete(run, vec![entry]).await?.pop() {
            return Ok(Some(problem));
        }
    }
    Ok(None)
}

async fn apply<'a>(
    run: &mut Reconcile<'_>,
    verdicts: &mut VerdictCache,
    checks: &mut Checks,
    object: &'a Object,
    progress: &mut ApplyProgress<'a>,
) -> Result<(), Error> {
    let prepared = run.ask(|request, state, facts| prepare(request, state, object, progress, facts)).await?;
    let Some(Prepared { wanted, lack, held }) = prepared else { return Ok(()) };
    progress.lacking.extend(lack.map(|problem| (object.id(), problem)));
    progress.failures.extend(held);

    let (digest, neighbours) = (Digest::of(&wanted), &progress.desired.target.objects);
    let checked = match checks.remove(&digest) {
        Some(checked) => checked,
        None => check(run, verdicts, (&wanted, digest), neighbours, Trust::Validated).await?,
    };
    let uid = match execute(run, verdicts, checked, neighbours).await? {
        Verdict::Ours(uid) => Some(uid),
        Verdict::UsedAsItIs => None,
        Verdict::Unserved(problem) => {
            run.report.findings.waiting.push(problem);
            progress.waiting.push(object);
            return Ok(());
        }
        // A contest is reported for as long as it lasts, and holds up no rollout.
        verdict if verdict.is_contested() => return Ok(()),
        Verdict::Failed { problem, .. } => {
            progress.failures.push(problem);
            return Ok(());
        }
    };
    run.journal.record_uid(&object.id(), uid.as_deref());
    progress.written.push(object);
    progress.failures.extend(run.ask(|_, _, facts| prerequisite::missing_bundle(&wanted, facts)).await?);
    Ok(())
}
