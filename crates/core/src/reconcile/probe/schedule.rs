//! When the operator probes: on a schedule, and on a rollout's canary node. One probe runs at a time, and each
//! reconcile takes it as far as the cluster shows it to have come. Times are Unix milliseconds.

use super::{COMPONENT, Origin, ProbeObject, basis, failed, suits};
use crate::api::{ProbeReport, ProbeSpec};
use crate::model::refusal::Refusal;
use crate::reconcile::events::Event;
use crate::reconcile::status::Part;
use crate::reconcile::{Decision, ReconcileFacts, Request, Step};
use crate::state::probe::Crossing;
use crate::state::{ProbeRun, State};
use crate::{ObjectId, Problem};

/// How long a removal waits for a driver to delete a probe's volume. A broken one never does.
const CLEARING_SECONDS: i64 = 60;

/// What to do about the scheduled probe.
#[derive(Debug, PartialEq, Eq)]
pub enum Schedule {
    /// Carry the running probe on, if there is one, and report the last.
    Advance,
    /// No probe can run, so delete what probes have left. The problem is that the spec asks for one all the same.
    Abandon(Option<Problem>),
    /// A plan runs no probe.
    Skip,
}

/// Where a canary stands when the probe is asked to act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CanaryStage {
    /// It still has its old plugin, under which the probe makes and mounts a volume.
    Before,
    /// Its new plugin has settled, and must now unmount, mount and read that volume.
    After,
}

/// The probe's spec and the image of its pod, if a probe can run.
pub fn setup(request: &Request) -> Option<(&ProbeSpec, &str)> {
    request.settings.probe.as_ref().zip(request.own_image.as_deref())
}

/// Starts a probe if one is due and the driver has settled. `is_steady` says that no rollout is on its way and no
/// removal is held.
pub fn schedule(request: &Request, state: &mut State, is_steady: bool, now: i64) -> Decision<Schedule> {
    if request.is_plan() {
        return Decision::new(Schedule::Skip);
    }
    let has_settled = is_steady && state.good.is_some() && state.good == state.target;
    let record = &mut state.probe;
    // A removal that is held gets here too, and must not start its wait again at each reconcile.
    record.clearing_since.take_if(|_| has_settled);
    let Some((spec, _)) = setup(request) else {
        record.forget();
        let no_image = "the probe cannot run, because the operator does not know its own image; start it with --image";
        return Decision::new(Schedule::Abandon(request.settings.probe.as_ref().map(|_| failed(no_image))));
    };
    let basis = basis(spec, state.good.as_deref());
    // A plugin that restarts under a probe would fail it for no fault of the driver's.
    record.run.take_if(|run| run.canary.is_none() && (!has_settled || run.key != basis));
    // A canary's probe waits for the gate, and would wait for ever once that has gone on to other templates.
    let gate = &state.rollout.gate;
    record.run.take_if(|run| {
        run.canary.is_some() && !run.is_deleting() && (run.key != gate.trial() || run.canary != gate.canary)
    });
    if has_settled && record.run.is_none() && record.is_due(spec, &basis, &request.clock) {
        record.run = Some(ProbeRun::new(&request.owner, Origin::Operator, spec, &basis, None, now));
    }
    Decision::new(Schedule::Advance)
}

/// Whether the canary's plugin may be replaced as far as the probe is concerned.
pub(crate) fn is_prepared(request: &Request, state: &State) -> bool {
    let (record, trial) = (&state.probe, state.rollout.gate.trial());
    let is_holding = |run: &ProbeRun| {
        run.key == trial && run.canary == state.rollout.gate.canary && run.crossing != Some(Crossing::Writing)
    };
    setup(request).is_none()
        || record.run.as_ref().is_some_and(is_holding)
        || record.unprepared.as_ref() == Some(&trial)
        || record.canary(&trial).is_some()
}

/// Starts or resumes the probe on the canary `node`, once for each trial. The outcome is the probe's result if that is
/// known already. Where no probe can run, the node passes.
pub fn start_canary(
    request: &Request,
    state: &mut State,
    (node, stage): (&str, CanaryStage),
    now: i64,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Result<(), Problem>>>> {
    let Some((spec, _)) = setup(request) else { return Ok(Decision::new(Some(Ok(())))) };
    let (record, key) = (&mut state.probe, &state.rollout.gate.trial());
    if let Some(result) = record.canary(key) {
        return Ok(Decision::new(Some(result)));
    }
    if let Some(run) = record.run.as_mut().filter(|run| run.key == *key && run.canary.as_deref() == Some(node)) {
        // A plugin that was replaced while the first pod was starting leaves nothing to carry over.
        if stage == CanaryStage::Before || run.crossing != Some(Crossing::Writing) {
            if stage == CanaryStage::After {
                run.resume(now);
            }
            return Ok(Decision::new(None));
        }
    }
    if facts.get("v1", &ObjectId::new("", "Node", None, node))?.is_some_and(|live| !suits(spec, live)) {
        record.skip_canary(key);
        let message = format!("the canary {node} is not Linux, or is outside the probe's nodeSelector");
        return Ok(Decision::new(Some(Ok(()))).saved().announcing([Event::of(COMPONENT, "ProbeSkipped", message)]));
    }
    let run = ProbeRun::new(&request.owner, Origin::Operator, spec, key, Some(node), now);
    record.run = Some(ProbeRun { crossing: (stage == CanaryStage::Before).then_some(Crossing::Writing), ..run });
    // It is saved before its objects are made, since after a crash nothing else would show which plugin made them.
    Ok(Decision::new(None).saved())
}

/// The result of the present trial's probe, once it has ended.
pub fn canary_result(state: &State) -> Option<Result<(), Problem>> {
    state.probe.canary(&state.rollout.gate.trial())
}

/// Records how far the running probe has come, and its report if it has ended. That is saved before its objects are
/// deleted, so that after a crash their absence does not look like a failure.
pub fn record(state: &mut State, run: Option<&ProbeRun>, report: Option<&ProbeReport>) -> Decision {
    state.probe.run = run.cloned();
    if let Some(report) = report {
        state.probe.finish(report.clone());
    }
    // The next reconcile sets the timer for the next probe, and lets go of this one's watches.
    Decision::new(()).saved().again_at_once_if(report.is_some())
}

/// The problem of a probe whose request the server has refused. It says nothing about the driver, and is retried.
pub fn refused(refusal: &Refusal) -> Decision<Problem> {
    let remedy = if refusal.code == 403 { "; install the operator again for its rights" } else { "" };
    Decision::new(failed(format!("the probe cannot go on: {refusal}{remedy}"))).retried_if(true)
}

/// The probe's part in status.
pub fn part(state: &State, problem: Option<Problem>) -> Part {
    problem.map_or_else(|| state.probe.part(), |problem| Part { faults: vec![problem], ..Part::new(COMPONENT) })
}

/// Ends the operator's own probe, if one is running.
pub fn abandon(state: &mut State) -> Decision {
    Decision::new(()).saved_if(state.probe.run.take().is_some())
}

/// Whether a removal goes on waiting for the objects of probes, of which some still exist if `any_remain`. A probe's
/// volume needs the driver to be deleted.
pub fn await_clearing(request: &Request, state: &mut State, any_remain: bool, now: i64) -> Decision<bool> {
    let (before, record) = (state.probe.clone(), &mut state.probe);
    record.run = None;
    record.clearing_since = any_remain.then(|| record.clearing_since.unwrap_or(now / 1000));
    let waits = record.clearing_since.is_some_and(|since| request.clock.within(since, CLEARING_SECONDS));
    Decision::new(waits).saved_if(*record != before)
}

/// Whether an object belongs to a probe that has ended, or to a command that has died.
pub fn is_left_over(request: &Request, state: &State, object: &ProbeObject) -> bool {
    let is_done = |run: &ProbeRun| run.is_deleting() || (run.is_unmounting() && object.is_holder());
    let running = state.probe.run.as_ref().filter(|run| !is_done(run)).map(|run| &run.name);
    (object.is_the_operators() && running != Some(&object.id.name)) || object.is_abandoned(&request.clock)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Clock;
    use crate::reconcile::Mode;
    use crate::reconcile::scenario::*;
    use serde_json::json;

    fn probing() -> Scenario {
        let mut scenario = Scenario::installed(&driver("v1"));
        (scenario.request.settings.probe, scenario.request.own_image) =
            (Some(ProbeSpec::default()), Some("image".into()));
        scenario
    }

    fn scheduled(scenario: &mut Scenario, is_steady: bool) -> Schedule {
        schedule(&scenario.request, &mut scenario.state, is_steady, NOW * 1000).outcome
    }

    fn canary(scenario: &mut Scenario, node: &str, key: &str) -> Decision<Option<Result<(), Problem>>> {
        (scenario.state.rollout.gate.key, scenario.state.rollout.gate.canary) = (key.into(), Some(node.into()));
        scenario
            .decide(|request, state, facts| start_canary(request, state, (node, CanaryStage::After), NOW * 1000, facts))
    }

    #[test]
    fn a_scheduled_probe_runs_only_while_the_driver_has_settled() {
        let mut scenario = probing();
        let runs = [false, true, false].map(|is_steady| {
            assert_eq!(scheduled(&mut scenario, is_steady), Schedule::Advance);
            scenario.state.probe.run.is_some()
        });
        assert_eq!(runs, [false, true, false]);
        scenario.upgrade(&driver("v2"));
        scheduled(&mut scenario, true);
        assert_eq!(scenario.state.probe.run, None);
    }

    #[test]
    fn no_probe_runs_in_a_plan_or_without_an_image() {
        let mut scenario = probing();
        scenario.request.own_image = None;
        assert!(
            matches!(scheduled(&mut scenario, true), Schedule::Abandon(Some(problem)) if problem.message().contains("--image"))
        );
        assert_eq!(canary(&mut scenario, "a", "key").outcome, Some(Ok(())));
        scenario.request.settings.probe = None;
        assert_eq!(scheduled(&mut scenario, true), Schedule::Abandon(None));
        scenario.request.mode = Mode::Plan;
        assert_eq!(scheduled(&mut scenario, true), Schedule::Skip);
    }

    #[test]
    fn a_canary_is_probed_once_for_its_templates_and_passes_where_no_probe_can_run() {
        let mut scenario = probing();
        scenario.edit(&node("a").id(), &json!({"metadata": {"labels": {"kubernetes.io/os": "linux"}}}));
        assert_eq!(canary(&mut scenario, "a", "one").outcome, None);
        scheduled(&mut scenario, false);
        let run = scenario.state.probe.run.clone().unwrap();
        let report = run.fail(crate::api::ProbeStep::Mount, "no mount", NOW * 1000);
        assert!(record(&mut scenario.state, Some(&run), Some(&report)).save_first);
        assert!(matches!(canary(&mut scenario, "a", "one").outcome, Some(Err(_))));

        scenario.edit(&node("b").id(), &json!({"metadata": {"labels": {"kubernetes.io/os": "windows"}}}));
        let skipped = canary(&mut scenario, "b", "two");
        assert_eq!((events(&skipped), &skipped.outcome), (vec!["ProbeSkipped"], &Some(Ok(()))));
    }

    #[test]
    fn a_removal_waits_for_a_probes_volume_for_a_minute_at_most() {
        let Scenario { mut request, mut state, .. } = probing();
        let mut waits = |seconds, any_remain| {
            request.clock = Clock::new(NOW + seconds);
            await_clearing(&request, &mut state, any_remain, (NOW + seconds) * 1000).outcome
        };
        assert_eq!([waits(0, true), waits(59, true), waits(60, true), waits(61, false)], [true, true, false, false]);
    }
}
