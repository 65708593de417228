//! The rollout: waiting for the controller, replacing the node plugin's pods, and settling.

use csikeeper_core::Problem;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::rollout::plugins::{self, Observation, Wait};
use csikeeper_core::reconcile::rollout::{self, controller, eviction};
use csikeeper_core::reconcile::{ApplyProgress, ChangeSet};

use super::driver::Reconcile;
use super::{nodes, probe, prune};
use crate::cluster::client::Error;

pub(super) async fn await_controller(run: &mut Reconcile<'_>, progress: &mut ApplyProgress<'_>) -> Result<(), Error> {
    let stuck =
        run.ask(|request, state, facts| controller::unblock_stateful_sets(request, state, progress, facts)).await?;
    let ((), changes) = run.act(stuck).await?;
    progress.failures.extend(pod_failures(run, &changes).await?);

    let (wait, _) =
        run.decide(|request, state, facts| controller::await_controller(request, state, progress, facts)).await?;
    progress.failures.extend(wait.unsafe_change);
    if wait.releases_nodes {
        progress.desired.nodes_held_at = None;
    }
    Ok(())
}

/// Takes the gate one step further. Returns what the rollout waits for, until it is through.
pub(super) async fn replace_pods(
    run: &mut Reconcile<'_>,
    as_wanted: &[Digest],
    progress: &mut ApplyProgress<'_>,
) -> Result<Option<Wait>, Error> {
    let (observed, _) =
        run.decide(|request, state, facts| plugins::observe(request, state, progress, as_wanted, facts)).await?;
    let plugins = match observed {
        Observation::Idle(wait) => return nodes::check_mounts(run, &[]).await.map(|()| wait),
        Observation::Gated(plugins) => plugins,
    };
    let (step, changes) = run.decide(|request, state, facts| plugins::step(request, state, &plugins, facts)).await?;
    progress.failures.extend(pod_failures(run, &changes).await?);

    run.report.closures = step.closures;
    nodes::check_mounts(run, &step.checks).await?;
    evict(run, &step.emptying).await?;

    let probe = match plugins::canary_to_probe(run.state(), &step.progress) {
        Some(canary) => probe::on_canary(run, canary).await?,
        None => None,
    };
    let (desired, found) = ((&progress.desired, &plugins), (&step.progress, probe.as_ref()));
    Ok(run.decide(|request, state, facts| plugins::follow_up(request, state, desired, found, facts)).await?.0)
}

/// Judges how far the target has come, and prunes what it has dropped once it has arrived.
pub(super) async fn settle(
    run: &mut Reconcile<'_>,
    progress: &mut ApplyProgress<'_>,
    wait: Option<Wait>,
    promoted: bool,
) -> Result<(), Error> {
    let found = (wait.as_ref(), promoted);
    let (settlement, _) =
        run.decide(|request, state, facts| rollout::settle(request, state, progress, found, facts)).await?;
    if settlement.prunes {
        let failures = prune::dropped(run, progress).await?;
        progress.failures.extend(failures);
    }
    let findings = &mut run.report.findings;
    findings.problems.extend(progress.failures.iter().cloned().chain(settlement.no_nodes));
    (findings.phase, findings.workloads) = (settlement.phase, settlement.workloads);
    Ok(())
}

/// What follows the waves in a plan, which takes every pod to come up.
pub(super) async fn assume_success(run: &mut Reconcile<'_>, mut progress: ApplyProgress<'_>) -> Result<(), Error> {
    let mut assumed = rollout::assume_success(std::mem::take(&mut progress.failures));
    if assumed.failures.is_empty() {
        assumed.failures = prune::dropped(run, &progress).await?;
    }
    run.report.findings.waiting.extend(assumed.waits);
    run.report.findings.problems.extend(assumed.failures);
    Ok(())
}

async fn evict(run: &mut Reconcile<'_>, emptying: &[String]) -> Result<(), Error> {
    let decision = run.ask(|request, state, facts| eviction::evict(request, state, emptying, facts)).await?;
    let (round, changes) = run.act(decision).await?;
    let (evicted, _) = run.decide(|_, state, _| Ok(eviction::record(state, &round, &changes))).await?;
    run.report.metrics.evictions(evicted);
    Ok(())
}

async fn pod_failures(run: &mut Reconcile<'_>, changes: &ChangeSet) -> Result<Vec<Problem>, Error> {
    Ok(run.act(rollout::pod_failures(changes)).await?.0)
}
