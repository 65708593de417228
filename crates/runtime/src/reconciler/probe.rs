//! The operator's probes: on a schedule, and on a rollout's canary node.

use csikeeper_core::Problem;
use csikeeper_core::reconcile::RolloutPhase;
use csikeeper_core::reconcile::probe::schedule::{self, CanaryStage, Schedule};

use super::driver::Reconcile;
use crate::cluster::client::Error;
use crate::cluster::probe_runner::ProbeRunner;
use crate::cluster::time::now;

/// Carries the running probe on, starts one if it is due, and reports the last.
pub(super) async fn on_schedule(run: &mut Reconcile<'_>) -> Result<(), Error> {
    let findings = &run.report.findings;
    let (is_steady, now) =
        (findings.phase != RolloutPhase::Rolling && !findings.removal_held && run.report.closures.is_empty(), now());
    let part = match run.decide(|request, state, _| Ok(schedule::schedule(request, state, is_steady, now))).await?.0 {
        Schedule::Skip => None,
        Schedule::Advance => {
            let problem = advance(run).await?;
            Some(schedule::part(run.state(), problem))
        }
        Schedule::Abandon(problem) => {
            sweep_quietly(run).await?;
            problem.map(|problem| schedule::part(run.state(), Some(problem)))
        }
    };
    run.report.findings.parts.extend(part);
    Ok(())
}

/// Takes the canary's probe one step further. Returns its result once it has ended.
pub(super) async fn on_canary(
    run: &mut Reconcile<'_>,
    canary: (&str, CanaryStage),
) -> Result<Option<Result<(), Problem>>, Error> {
    let now = now();
    let (result, _) =
        run.decide(|request, state, facts| schedule::start_canary(request, state, canary, now, facts)).await?;
    if result.is_some() {
        return Ok(result);
    }
    // A refused request says nothing about the revision. The probe's component reports it, and it is sent again.
    let _refusal = advance(run).await?;
    Ok(schedule::canary_result(run.state()))
}

/// Deletes the objects of every probe, a command's too. Returns whether a removal must still wait for them.
pub(super) async fn await_clearing(run: &mut Reconcile<'_>) -> Result<bool, Error> {
    let runner = runner(run);
    let remains = match runner.sweep(run.reads, |_| true).await {
        Ok(()) => runner.observe(run.reads).await.map(|seen| seen.remains(|_| true)),
        Err(error) => Err(error),
    };
    let remains = match remains {
        // An operator with no rights for probes has made none.
        Err(error) if error.code() == Some(403) => Vec::new(),
        remains => remains?,
    };
    let (any_remain, now) = (!remains.is_empty(), now());
    let (waits, _) =
        run.decide(|request, state, _| Ok(schedule::await_clearing(request, state, any_remain, now))).await?;
    if !waits && any_remain {
        tracing::warn!("no longer waiting for a probe's {}", remains.join(", "));
    }
    Ok(waits)
}

/// Ends the operator's own probe, if one is running, and deletes what probes have left.
pub(super) async fn abandon(run: &mut Reconcile<'_>) -> Result<(), Error> {
    run.decide(|_, state, _| Ok(schedule::abandon(state))).await?;
    sweep_quietly(run).await
}

/// Takes the running probe as far as it can go now. Returns the problem of a request that the server has refused.
async fn advance(run: &mut Reconcile<'_>) -> Result<Option<Problem>, Error> {
    let (request, mut running) = (run.request, run.state().probe.run.clone());
    let report = match running.as_mut().zip(schedule::setup(request)) {
        Some((running, (spec, image))) => runner(run).advance(running, spec, image, run.reads, &request.clock).await,
        None => Ok(None),
    };
    let ended = report.as_ref().ok().and_then(Option::as_ref);
    if let Some(report) = ended {
        tracing::info!("{report}");
        run.report.metrics.probe(report);
    }
    run.decide(|_, state, _| Ok(schedule::record(state, running.as_ref(), ended))).await?;
    match report.and(sweep(run).await) {
        Err(Error::Refused(refusal)) => Ok(Some(run.act(schedule::refused(&refusal)).await?.0)),
        swept => swept.map(|()| None),
    }
}

/// Deletes the objects of probes that are over.
async fn sweep(run: &mut Reconcile<'_>) -> Result<(), Error> {
    let (request, state) = (run.request, run.journal.state());
    let runner = run.cluster.probe_runner(request, state);
    runner.sweep(run.reads, |object| schedule::is_left_over(request, state, object)).await
}

/// As [`sweep`], where no probe is to run, so that a refusal is nobody's problem. Without the rights, there was no
/// probe.
async fn sweep_quietly(run: &mut Reconcile<'_>) -> Result<(), Error> {
    match sweep(run).await {
        Err(Error::Refused(refusal)) if refusal.code != 403 => run.report.retry_later(),
        Err(Error::Refused(_)) => {}
        swept => swept?,
    }
    Ok(())
}

fn runner(run: &Reconcile<'_>) -> ProbeRunner {
    run.cluster.probe_runner(run.request, run.state())
}
