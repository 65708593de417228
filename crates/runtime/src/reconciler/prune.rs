//! Deleting what is no longer wanted: the objects that a revision has dropped, or all of them.

use csikeeper_core::model::wave::Wave;
use csikeeper_core::reconcile::prune::{self, Fate, Obstacle};
use csikeeper_core::reconcile::rollout::handover;
use csikeeper_core::reconcile::{ApplyProgress, Rejection, lifecycle};
use csikeeper_core::state::Entry;
use csikeeper_core::{Object, Problem};

use super::driver::Reconcile;
use crate::cluster::client::Error;

/// Deletes what the target has dropped, but for what the guard keeps.
pub(super) async fn dropped(run: &mut Reconcile<'_>, progress: &ApplyProgress<'_>) -> Result<Vec<Problem>, Error> {
    let prunable = run.ask(|request, state, facts| prune::prunable(request, state, progress, facts)).await?;
    run.report.findings.notes.extend(prunable.holds);
    delete(run, prunable.entries).await
}

/// Removes every object, last wave first. Returns what the removal is still waiting for.
pub(super) async fn tear_down(run: &mut Reconcile<'_>) -> Result<Vec<Problem>, Error> {
    let is_stored = run.journal.is_stored();
    run.decide(|request, state, _| Ok(lifecycle::begin_removal(request, state, is_stored))).await?;
    let mut obstacles = delete_waves(run, &[Wave::Routing]).await?;
    if !obstacles.is_empty() {
        return Ok(obstacles);
    }
    obstacles.extend(carry_on_handover(run, &[]).await?);
    obstacles.extend(delete_waves(run, &[Wave::Controller, Wave::Nodes]).await?);
    if obstacles.is_empty() {
        obstacles = delete_waves(run, &[Wave::Supporting, Wave::Definitions]).await?;
    }
    run.act(lifecycle::record_removal(run.request, run.journal.is_stored())).await?;
    run.journal.delete_unused().await?;
    Ok(obstacles)
}

/// Deletes the entries' objects and forgets them. One that cannot be deleted stays in the inventory.
pub(super) async fn delete(run: &mut Reconcile<'_>, entries: Vec<Entry>) -> Result<Vec<Problem>, Error> {
    let mut problems = Vec::new();
    for entry in &entries {
        let result = delete_object(run, entry).await?;
        let plural = run.cluster.plural(&entry.id());
        match run
            .decide(|request, state, facts| prune::conclude(request, state, (entry, &plural), &result, facts))
            .await?
            .0
        {
            None => {}
            Some(Obstacle::Failed(problem)) => problems.push(problem),
            Some(Obstacle::BlocksTheRest(problem)) => return Ok(vec![problem]),
        }
    }
    Ok(problems)
}

/// Labels the pods of a handover for the `wanted` node plugins, and deletes those that none of them wants.
pub(super) async fn carry_on_handover(run: &mut Reconcile<'_>, wanted: &[&Object]) -> Result<Option<Problem>, Error> {
    let (problem, changes) =
        run.decide(|request, state, facts| handover::carry_on(request, state, wanted, facts)).await?;
    Ok(changes.hold()?.or(problem))
}

async fn delete_waves(run: &mut Reconcile<'_>, waves: &[Wave]) -> Result<Vec<Problem>, Error> {
    delete(run, prune::in_waves(run.state(), waves)).await
}

async fn delete_object(run: &mut Reconcile<'_>, entry: &Entry) -> Result<Result<Fate, Rejection>, Error> {
    match run.ask(|request, state, facts| prune::delete(request, state, entry, facts)).await {
        Ok(decision) => run.act(decision).await.map(|(fate, changes)| changes.result().map(|_| fate)),
        Err(Error::Refused(refusal)) => Ok(Err(Rejection::Refused(refusal))),
        Err(error) => Err(error),
    }
}
