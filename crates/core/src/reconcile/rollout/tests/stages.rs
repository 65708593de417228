use serde_json::json;

use crate::api::{OnFailure, RolloutStrategy};
use crate::model::managed::fingerprint;
use crate::model::refusal::Cause;
use crate::object::Clock;
use crate::reconcile::RolloutPhase;
use crate::reconcile::apply::strategy;
use crate::reconcile::probe::schedule::CanaryStage;
use crate::reconcile::rollout::controller::{ControllerWait, await_controller, unblock_stateful_sets};
use crate::reconcile::rollout::plugins::{self, GatedPlugins, Observation, Wait};
use crate::reconcile::rollout::{Progress, Settlement, assume_success, pod_failures, settle};
use crate::reconcile::scenario::*;
use crate::reconcile::{ChangeSet, Decision, Mode, Need, Query, Rejection, Target, Write};
use crate::state::Fault;
use crate::{Object, Problem, Reason};

/// A driver at v1 with all its pods, whose target has become `objects`.
pub(super) fn upgrading(objects: &[Object]) -> Scenario {
    let mut scenario = Scenario::installed(&driver("v1"));
    for node in ["a", "b"] {
        scenario.put(pod_of(&controller("v1"), node));
        scenario.put(pod_of(&node_plugin("node", "v1"), node));
    }
    scenario.upgrade(objects);
    scenario
}

/// As [`upgrading`], once the node plugin's new template has been applied behind the gate.
pub(super) fn at_the_gate() -> Scenario {
    let mut scenario = upgrading(&driver("v2"));
    scenario.state.release_nodes();
    let mut plugin = with(
        &node_plugin("node", "v2"),
        &json!({"metadata": {"annotations": {"deprecated.daemonset.template.generation": "2"}}}),
    );
    strategy::gate(&mut plugin);
    scenario.make_live(&plugin);
    scenario
}

pub(super) fn controller_wait(scenario: &mut Scenario) -> Decision<ControllerWait> {
    let revisions = scenario.revisions.clone();
    let mut progress = scenario.progress(&revisions);
    progress.applied.retain(|object| object.kind() != "DaemonSet");
    scenario.decide(|request, state, facts| await_controller(request, state, &progress, facts))
}

pub(super) fn observation(scenario: &mut Scenario, is_as_wanted: bool) -> Observation {
    let revisions = scenario.revisions.clone();
    let progress = scenario.progress(&revisions);
    let as_wanted: Vec<_> =
        scenario.objects.iter().filter(|_| is_as_wanted).map(|live| fingerprint(live.json())).collect();
    scenario.decide(|request, state, facts| plugins::observe(request, state, &progress, &as_wanted, facts)).outcome
}

fn step(scenario: &mut Scenario) -> Decision<Progress> {
    let Observation::Gated(gated) = observation(scenario, true) else { panic!("the gate is idle") };
    scenario.decide(|request, state, facts| plugins::step(request, state, &gated, facts)).map(|step| step.progress)
}

pub(super) fn follow_up(
    scenario: &mut Scenario,
    progress: &Progress,
    probe: Option<&Result<(), Problem>>,
) -> Decision<Option<Wait>> {
    let revisions = scenario.revisions.clone();
    let desired = scenario.progress(&revisions).desired;
    let gated = GatedPlugins::default();
    scenario.decide(|request, state, facts| {
        plugins::follow_up(request, state, (&desired, &gated), (progress, probe), facts)
    })
}

fn settlement(scenario: &mut Scenario, failures: &[Problem], promoted: bool) -> Decision<Settlement> {
    let revisions = scenario.revisions.clone();
    let mut progress = scenario.progress(&revisions);
    progress.failures = failures.to_vec();
    scenario.decide(|request, state, facts| settle(request, state, &progress, (None, promoted), facts))
}

#[test]
fn the_nodes_are_released_once_the_controller_has_rolled_out_and_that_is_saved_first() {
    let mut scenario = upgrading(&driver("v2"));
    scenario.edit(&controller("").id(), &json!({"status": {"updatedReplicas": 1}}));
    assert!(!controller_wait(&mut scenario).outcome.releases_nodes);
    assert!(
        matches!(observation(&mut scenario, true), Observation::Idle(Some(wait)) if wait.problem.reason() == Reason::Deploying)
    );
    scenario.make_live(&controller("v2"));
    let released = controller_wait(&mut scenario);
    assert!(released.outcome.releases_nodes && released.save_first && scenario.state.nodes_held_at.is_none());
}

#[test]
fn a_controller_that_does_not_roll_out_in_time_is_rolled_back() {
    let mut scenario = upgrading(&driver("v2"));
    scenario.edit(&controller("").id(), &json!({"status": {"updatedReplicas": 1}}));
    drop(controller_wait(&mut scenario));
    let deadline = NOW + scenario.request.settings.rollout.timeout();
    assert_eq!(scenario.request.clock.next(), Some(deadline));
    scenario.request.clock = Clock::new(deadline);
    let failed = controller_wait(&mut scenario);
    assert!(failed.save_first && failed.requeue.at_once && !failed.outcome.releases_nodes);
    assert!(scenario.state.is_rolled_back() && scenario.state.target == scenario.state.good);
}

#[test]
fn a_driver_that_was_never_ready_waits_for_a_new_controller_only_if_the_old_one_works() {
    let renamed = with(&controller("v2"), &json!({"metadata": {"name": "renamed"}}));
    for (old_ready, new_ready, releases) in [(1, 0, false), (1, 1, true), (0, 0, true)] {
        let mut scenario = upgrading(&[csi_driver(), renamed.clone(), node_plugin("node", "v2")]);
        scenario.state.rollout.provisional = true;
        scenario.make_live(&renamed);
        scenario.edit(&controller("v1").id(), &json!({"status": {"readyReplicas": old_ready}}));
        scenario.edit(&renamed.id(), &json!({"status": {"readyReplicas": new_ready}}));
        assert_eq!(controller_wait(&mut scenario).outcome.releases_nodes, releases, "{old_ready} {new_ready}");
    }
}

#[test]
fn a_plan_waits_for_no_controller_and_takes_waits_to_end() {
    let mut scenario = upgrading(&driver("v2"));
    scenario.request.mode = Mode::Plan;
    scenario.remove(&controller("").id());
    assert!(controller_wait(&mut scenario).outcome.releases_nodes);
    assert_eq!(scenario.queries(), []);
    let assumed = assume_success(
        [Reason::Deploying, Reason::Conflict, Reason::MissingReference].map(|it| Problem::new(it, "")).into(),
    );
    assert_eq!((assumed.waits.len(), assumed.failures), (2, vec![Problem::new(Reason::Conflict, "")]));
}

#[test]
fn a_stateful_set_loses_only_a_failing_pod_of_an_older_template() {
    let set = with(&controller("v2"), &json!({"kind": "StatefulSet"}));
    let mut scenario = Scenario::installed(std::slice::from_ref(&set));
    scenario.edit(&set.id(), &json!({"status": {"updateRevision": "new"}}));
    let current = json!({"metadata": {"labels": {"controller-revision-hash": "new"}}});
    scenario.put(pod_of(&set, "works"));
    scenario.put(with(&pod_of(&set, "stuck"), &cannot_start()));
    scenario.put(with(&with(&pod_of(&set, "current"), &cannot_start()), &current));
    let progress = scenario.progress(&scenario.revisions);
    let decision = scenario.ask(|request, state, facts| unblock_stateful_sets(request, state, &progress, facts));
    assert_eq!(writes(&decision), ["replace controller-stuck"]);
}

#[test]
fn the_gate_waits_for_a_daemon_set_that_is_not_as_it_was_applied() {
    let mut scenario = at_the_gate();
    assert!(matches!(observation(&mut scenario, false), Observation::Idle(Some(_))));
    scenario.edit(
        &node_plugin("node", "").id(),
        &json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}),
    );
    assert!(matches!(observation(&mut scenario, true), Observation::Idle(Some(_))));
}

#[test]
fn the_canary_is_the_node_with_the_fewest_consumers_and_is_saved_before_its_pod_goes() {
    let mut scenario = at_the_gate();
    scenario.put(volume("data"));
    scenario.put(consumer("data", "a"));
    let decision = step(&mut scenario);
    assert_eq!(writes(&decision), ["replace node-b"]);
    assert!(decision.save_first && scenario.watched_all_pods());

    scenario.remove(&pod_of(&node_plugin("node", ""), "b").id());
    assert_eq!(step(&mut scenario).writes, []);
    scenario.remove(&node("b").id());
    scenario.edit(
        &pod_of(&node_plugin("node", ""), "a").id(),
        &json!({"metadata": {"labels": {"pod-template-generation": "2"}}}),
    );
    assert_eq!([step(&mut scenario).outcome, step(&mut scenario).outcome], [Progress::Done, Progress::Done]);
    assert!(!scenario.watched_all_pods());
}

#[test]
fn no_pod_goes_during_a_pause_or_from_under_a_mount_that_would_die() {
    let mut paused = at_the_gate();
    paused.edit_resource(&json!({"annotations": {"csikeeper.io/paused": "true"}}));
    let decision = step(&mut paused);
    assert_eq!(decision.writes, []);
    assert_eq!(follow_up(&mut paused, &decision.outcome, None).outcome.unwrap().phase, RolloutPhase::Paused);

    let mut busy = at_the_gate();
    busy.request.settings.rollout.strategy = Some(RolloutStrategy::WhenIdle);
    busy.remove(&node("b").id());
    busy.put(volume("data"));
    busy.put(consumer("data", "a"));
    let decision = step(&mut busy);
    assert_eq!(decision.writes, []);
    let wait = follow_up(&mut busy, &decision.outcome, None).outcome.unwrap();
    assert!(wait.phase == RolloutPhase::WaitingForIdle && wait.problem.message().ends_with("waiting for ns/app on a"));
}

#[test]
fn a_canary_passes_or_fails_by_its_probe() {
    let (proving, failure) = (Progress::Proving("a".into()), Err(Problem::new(Reason::ProbeFailed, "no mount")));
    let mut scenario = at_the_gate();
    assert_eq!(plugins::canary_to_probe(&scenario.state, &proving), Some(("a", CanaryStage::After)));
    assert_eq!(follow_up(&mut scenario, &proving, None).events, []);
    assert_eq!(events(&follow_up(&mut scenario, &proving, Some(&Ok(())))), ["CanaryPassed"]);

    drop(follow_up(&mut scenario, &proving, Some(&failure)));
    assert!(
        scenario.state.failures(&scenario.request)[0].message().contains("failed on a: no mount; it was rolled back")
    );
    assert_eq!(plugins::canary_to_probe(&scenario.state, &proving), None);
    assert_eq!(events(&follow_up(&mut scenario, &proving, None)), ["CanaryPassed"]);
}

#[test]
fn a_failure_rolls_back_only_if_that_is_allowed_safe_and_a_possible_cure() {
    let failure_of = |mut scenario: Scenario| {
        scenario.state.release_nodes();
        assert!(follow_up(&mut scenario, &Progress::Failed(Fault::on("a", "it crashed")), None).save_first);
        scenario.state.failures(&scenario.request)[0].reason()
    };
    assert_eq!(failure_of(upgrading(&driver("v2"))), Reason::RolledBack);

    let mut asked_to_pause = upgrading(&driver("v2"));
    asked_to_pause.request.settings.rollout.on_failure = Some(OnFailure::Pause);
    assert_eq!(failure_of(asked_to_pause), Reason::RolloutPaused);

    let same_plugin = upgrading(&[csi_driver(), controller("v2"), node_plugin("node", "v1")]);
    assert_eq!(failure_of(same_plugin), Reason::RolloutPaused);

    let mut would_strand = Scenario::installed(&[csi_driver(), node_plugin("node", "v1")]);
    would_strand.upgrade(&driver("v2"));
    would_strand.put(volume("data"));
    assert_eq!(failure_of(would_strand), Reason::RolloutPaused);
}

#[test]
fn a_pod_that_has_been_replaced_meanwhile_is_no_problem_but_is_looked_at_again() {
    let tried = |name, code| {
        (Write::ReplacePod(Target::pod(Some("ns"), name, "u")), Err(Rejection::Refused(refusal(code, Cause::Other))))
    };
    let decision = pod_failures(&ChangeSet(vec![tried("replaced", 409), tried("refused", 500)]));
    assert!(decision.requeue.with_backoff);
    assert!(matches!(&decision.outcome[..], [problem] if problem.message().starts_with("Pod ns/refused")));
    assert!(!pod_failures(&ChangeSet::default()).requeue.with_backoff);
}

#[test]
fn nothing_is_pruned_until_the_target_has_rolled_out_and_been_saved_as_good() {
    let mut scenario = upgrading(&driver("v2"));
    assert!(!settlement(&mut scenario, &[], false).outcome.prunes, "the nodes are still held");
    scenario.state.release_nodes();
    let unwritten = settlement(&mut scenario, &[Problem::invalid("an object was refused")], false).outcome;
    assert!(!unwritten.prunes && unwritten.phase == RolloutPhase::Rolling);
    let pod = scenario.edit(&pod_of(&node_plugin("node", ""), "a").id(), &cannot_start());
    assert!(!settlement(&mut scenario, &[], false).outcome.prunes);
    assert_ne!(scenario.state.good, scenario.state.target);

    scenario.remove(&pod.id());
    scenario.put(pod_of(&node_plugin("node", "v2"), "a"));
    let done = settlement(&mut scenario, &[], false);
    assert!(done.save_first && done.outcome.prunes && done.outcome.phase == RolloutPhase::Settled);
    assert_eq!(scenario.state.good, scenario.state.target);
}

#[test]
fn a_promotion_settles_over_a_failing_pod() {
    let mut scenario = upgrading(&driver("v2"));
    scenario.state.release_nodes();
    scenario.edit(&pod_of(&node_plugin("node", ""), "a").id(), &cannot_start());
    assert!(settlement(&mut scenario, &[], true).save_first);
    assert_eq!(scenario.state.good, scenario.state.target);
}

#[test]
fn with_no_good_revision_pruning_waits_for_no_pod() {
    let mut scenario = Scenario::new();
    scenario.upgrade(&driver("v1"));
    let decision = settlement(&mut scenario, &[], false);
    assert!(decision.outcome.prunes && !decision.save_first && scenario.state.good.is_none());
}

/// As [`at_the_gate`], once the canary `a` has a new pod that has been ready for a minute.
fn canary_replaced() -> Scenario {
    let mut scenario = at_the_gate();
    scenario.request.clock = Clock::new(NOW - 70);
    assert_eq!(writes(&step(&mut scenario)), ["replace node-a"]);
    scenario.request.clock = Clock::new(NOW);
    let labels = json!({"pod-template-generation": "2", "controller-revision-hash": "new"});
    let running = json!([{"name": "driver", "ready": true, "state": {"running": {"startedAt": at(NOW - 60)}}}]);
    let new = json!({"metadata": {"labels": labels, "creationTimestamp": at(NOW - 65)}, "status": {"containerStatuses": running}});
    scenario.edit(&pod_of(&node_plugin("node", ""), "a").id(), &new);
    scenario
}

#[test]
fn a_mount_that_the_new_plugin_keeps_refusing_fails_the_rollout() {
    let refusal = |volume: &str, code: &str, [first, last]: [i64; 2]| {
        let message = format!("MountVolume.SetUp failed for volume \"{volume}\" : rpc error: code = {code} desc = no");
        let event = json!({"reason": "FailedMount", "message": message, "involvedObject": {"namespace": "ns", "name": "app"},
            "firstTimestamp": at(NOW - first), "lastTimestamp": at(NOW - last)});
        with(&namespaced("v1", "Event", "refusal"), &event)
    };
    let cases = [
        (refusal("data", "NotFound", [20, 5]), "Failed"),
        (refusal("data", "NotFound", [6, 5]), "Rolling"),
        // It has ended, or is older than the rollout, or is another driver's, or never reached the driver.
        (refusal("data", "NotFound", [45, 40]), "Proving"),
        (refusal("data", "NotFound", [500, 5]), "Proving"),
        (refusal("other", "NotFound", [20, 5]), "Proving"),
        (refusal("data", "Unavailable", [20, 5]), "Proving"),
    ];
    for (event, expected) in cases {
        let mut scenario = canary_replaced();
        scenario.put(volume("data"));
        scenario.put(with(&consumer("data", "a"), &json!({"status": {"phase": "Pending"}})));
        scenario.put(event.clone());
        let progress = format!("{:?}", step(&mut scenario).outcome);
        assert!(progress.starts_with(expected), "{progress} for {}", event.json());

        // The volume did not mount for another pod under the old plugin either.
        let earlier = json!({"metadata": {"name": "earlier"}, "involvedObject": {"name": "gone"}});
        scenario.put(with(&refusal("data", "NotFound", [500, 400]), &earlier));
        assert!(matches!(step(&mut scenario).outcome, Progress::Proving(_)));
    }
}

#[test]
fn an_unmount_that_hangs_under_the_new_plugin_fails_the_rollout() {
    let cases = [
        (40, json!([]), "Failed"),
        (10, json!([]), "Rolling"),
        (40, json!(["a/b"]), "Proving"),
        (500, json!([]), "Proving"),
    ];
    for (deleted, finalizers, expected) in cases {
        let mut scenario = canary_replaced();
        let metadata = json!({"deletionTimestamp": at(NOW - deleted), "finalizers": finalizers});
        scenario.put(volume("data"));
        scenario.put(with(&consumer("data", "a"), &json!({"metadata": metadata, "status": {"phase": "Failed"}})));
        let progress = format!("{:?}", step(&mut scenario).outcome);
        assert!(progress.starts_with(expected), "{progress} after {deleted} seconds");

        let volumes =
            json!([{"persistentVolumeClaim": {"claimName": "data"}}, {"name": "b", "csi": {"driver": "other"}}]);
        scenario.edit(&consumer("data", "a").id(), &json!({"spec": {"volumes": volumes}}));
        assert!(matches!(step(&mut scenario).outcome, Progress::Proving(_)), "it may be the other driver's fault");
    }
}

#[test]
fn a_node_that_goes_down_with_its_new_plugin_stops_the_rollout_and_fails_it_at_the_timeout() {
    let mut scenario = canary_replaced();
    scenario.edit(&node("a").id(), &json!({"status": {"conditions": []}}));
    let waiting = step(&mut scenario);
    assert!(
        waiting.writes.is_empty() && matches!(waiting.outcome, Progress::Rolling(what) if what.contains("went down"))
    );
    scenario.request.clock = Clock::new(NOW + scenario.request.settings.rollout.timeout());
    assert!(matches!(step(&mut scenario).outcome, Progress::Failed(fault) if fault.cause.contains("still not Ready")));
}

#[test]
fn a_pause_puts_the_daemon_set_back_on_the_good_template_until_a_canary_has_passed() {
    for is_proven in [false, true] {
        let mut scenario = at_the_gate();
        scenario.edit_resource(&json!({"annotations": {"csikeeper.io/paused": "true"}}));
        let progress = step(&mut scenario).outcome;
        scenario.state.rollout.gate.proven = is_proven;
        drop(follow_up(&mut scenario, &progress, None));
        assert_eq!(scenario.state.nodes_held_at == scenario.state.good, !is_proven);
    }
    let mut paused_first = upgrading(&driver("v2"));
    paused_first.edit_resource(&json!({"annotations": {"csikeeper.io/paused": "true"}}));
    assert!(!controller_wait(&mut paused_first).outcome.releases_nodes);
}

#[test]
fn a_busy_node_that_no_watch_has_shown_yet_is_spared() {
    let mut scenario = at_the_gate();
    scenario.request.settings.rollout.strategy = Some(RolloutStrategy::WhenIdle);
    scenario.put(volume("data"));
    scenario.put(consumer("data", "a"));
    scenario.unseen.push("app".into());
    assert_eq!(writes(&step(&mut scenario)), ["replace node-b"]);
}

#[test]
fn a_failure_keeps_the_end_of_the_drivers_log_without_its_secrets() {
    let uses_secret =
        json!({"containers": [{"name": "driver", "image": "disk:v2", "envFrom": [{"secretRef": {"name": "login"}}]}]});
    let plugin = with_pod(&node_plugin("node", "v2"), &uses_secret);
    let log = (0..30).map(|line| format!("line {line}\n")).collect::<Vec<_>>().concat()
        + "login as opensesame\u{1b}[0m failed";
    let crashed = |name| json!({"name": name, "state": {"terminated": {"exitCode": 1}}});
    let status = json!({"conditions": [], "containerStatuses": [crashed("csi-registrar"), crashed("driver")]});
    for may_read_secret in [true, false] {
        let mut scenario = upgrading(&[csi_driver(), controller("v1"), plugin.clone()]);
        scenario.put(with(&namespaced("v1", "Secret", "login"), &json!({"data": {"key": "b3BlbnNlc2FtZQ=="}})));
        scenario.edit(
            &pod_of(&plugin, "a").id(),
            &json!({"metadata": {"annotations": {"log-of-driver": log}}, "status": status}),
        );
        let is_secret = |need: &Need| matches!(need, Need::Cluster(Query::Get { id, .. }) if id.kind == "Secret");
        scenario.refuse =
            Box::new(move |need| (is_secret(need) && !may_read_secret).then(|| refusal(403, Cause::MissingRights)));
        drop(follow_up(&mut scenario, &Progress::Failed(Fault::on("a", "it crashed")), None));
        let kept = scenario.state.rollout.rejected.unwrap().fault.log;
        assert_eq!(kept.len(), if may_read_secret { 15 } else { 0 });
        assert!(
            kept.last().is_none_or(|last| last.starts_with("login as <redacted>") && !last.contains('\u{1b}')),
            "{kept:?}"
        );
    }
}

#[test]
fn the_history_says_what_each_revision_runs_and_changed() {
    let mut scenario = upgrading(&[config_map("new"), controller("v1"), node_plugin("node", "v2")]);
    scenario.state.release_nodes();
    drop(settlement(&mut scenario, &[], false));
    let last = scenario.state.rollout.history.last().unwrap();
    assert_eq!(
        (last.version.as_deref(), &last.images[1..]),
        (Some("v2"), &["disk:v1".to_owned(), "disk:v2".to_owned()][..])
    );
    let changes = [
        "DaemonSet ns/node updated driver to v2",
        "ConfigMap ns/new was added",
        "CSIDriver disk.example.com was removed",
    ];
    assert_eq!(last.changes, changes);
}
