use serde_json::json;

use crate::reconcile::rollout::{handover, replacement};
use crate::reconcile::scenario::*;
use crate::reconcile::{Decision, Mode, Write};
use crate::{Object, Problem, Reason};

/// A driver whose node plugin `old` has a pod on `a`, and whose target calls that plugin `new`.
fn renaming() -> Scenario {
    let mut scenario = Scenario::installed(&[plugin("old")]);
    scenario.put(pod_of(&plugin("old"), "a"));
    scenario.upgrade(&[plugin("new")]);
    scenario.state.release_nodes();
    scenario
}

/// As [`renaming`], once the old DaemonSet has gone and left its pod.
fn orphaned() -> Scenario {
    let mut scenario = renaming();
    drop(advance(&mut scenario, "new"));
    scenario.remove(&plugin("old").id());
    scenario.edit(&pod_of(&plugin("old"), "a").id(), &json!({"metadata": {"ownerReferences": null}}));
    scenario
}

fn plugin(name: &str) -> Object {
    node_plugin(name, "v1")
}

fn advance(scenario: &mut Scenario, name: &str) -> Decision<Option<Problem>> {
    let object = plugin(name);
    scenario.decide(|request, state, facts| handover::advance(request, state, (&object, &[&object]), facts))
}

fn carry_on(scenario: &mut Scenario, wanted: &[&Object]) -> Decision<Option<Problem>> {
    scenario.decide(|request, state, facts| handover::carry_on(request, state, wanted, facts))
}

/// Carries out a decision's patches of pods.
fn relabel(scenario: &mut Scenario, decision: &Decision<Option<Problem>>) {
    for write in &decision.writes {
        if let Write::Patch { target, patch, .. } = write {
            scenario.edit(&target.id, patch);
        }
    }
}

fn on(name: &str, node: &str) -> Object {
    with_pod(&plugin(name), &json!({"nodeSelector": {"name": node}}))
}

fn displaced(scenario: &Scenario, object: &Object) -> Vec<String> {
    let desired = scenario.progress(&scenario.revisions).desired;
    let entries = scenario
        .ask(|request, state, facts| replacement::displaced(request, state, (object, &[object]), &desired, facts));
    entries.into_iter().map(|entry| entry.item.name).collect()
}

#[test]
fn a_renamed_plugin_is_saved_then_orphaned_then_relabelled_and_then_adopted() {
    let mut scenario = renaming();
    assert!(displaced(&scenario, &plugin("new")).is_empty());
    let first = advance(&mut scenario, "new");
    assert_eq!(writes(&first), ["orphan old"]);
    assert!(first.save_first && first.outcome.is_some() && scenario.state.handover.is_some());
    scenario.edit(&plugin("old").id(), &json!({"metadata": {"deletionTimestamp": LONG_AGO}}));
    assert_eq!(advance(&mut scenario, "new").writes, []);

    let mut scenario = orphaned();
    assert!(advance(&mut scenario, "new").outcome.is_some(), "its pod has not been relabelled yet");
    let second = carry_on(&mut scenario, &[&plugin("new")]);
    assert_eq!(writes(&second), ["patch old-a"]);
    relabel(&mut scenario, &second);
    assert_eq!(advance(&mut scenario, "new").outcome, None);
    assert_eq!(scenario.state.uid(&plugin("old").id()), None);

    scenario.make_live(&plugin("new"));
    drop(carry_on(&mut scenario, &[&plugin("new")]));
    assert!(scenario.state.handover.is_some(), "the pod has not been adopted yet");
    scenario.edit(&pod_of(&plugin("old"), "a").id(), &json!({"metadata": {"ownerReferences": [{"uid": "uid-new"}]}}));
    drop(carry_on(&mut scenario, &[&plugin("new")]));
    assert_eq!(scenario.state.handover, None);
}

#[test]
fn a_daemon_set_that_would_adopt_the_pods_stops_the_rename_and_a_plan_says_so() {
    for mode in [Mode::Live, Mode::Plan] {
        let mut scenario = renaming();
        scenario.request.mode = mode;
        scenario.put(with(&plugin("old"), &json!({"metadata": {"name": "rival"}})));
        let decision = advance(&mut scenario, "new");
        assert!(decision.writes.is_empty() && decision.requeue.with_backoff && scenario.state.handover.is_none());
        assert_eq!(decision.outcome.unwrap().reason(), Reason::Conflict);
    }
}

#[test]
fn a_plan_orphans_nothing() {
    let mut scenario = renaming();
    scenario.request.mode = Mode::Plan;
    let decision = advance(&mut scenario, "new");
    assert_eq!((decision.writes, decision.outcome, scenario.state.handover), (vec![], None, None));
}

#[test]
fn a_second_new_plugin_waits_for_the_handover_in_progress() {
    assert!(
        advance(&mut orphaned(), "third")
            .outcome
            .unwrap()
            .message()
            .ends_with("is handing its pods to DaemonSet ns/new")
    );
}

#[test]
fn orphaned_pods_follow_a_changed_spec_or_are_deleted() {
    for name in ["new", "third", "old"] {
        let mut scenario = orphaned();
        let decision = carry_on(&mut scenario, &[&on("elsewhere", "b"), &plugin(name)]);
        relabel(&mut scenario, &decision);
        assert_eq!(scenario.edit(&pod_of(&plugin("old"), "a").id(), &json!({})).label("app"), Some(name));
        assert!(scenario.state.handover.unwrap().selectors.contains(&format!("app={name}")));
    }
    let windows = with_pod(&plugin("windows"), &json!({"os": {"name": "windows"}}));
    for wanted in [&[][..], &[&on("elsewhere", "b")], &[&windows]] {
        assert_eq!(writes(&carry_on(&mut orphaned(), wanted)), ["delete old-a"]);
    }
}

#[test]
fn a_split_or_a_merge_orphans_every_daemon_set_whose_nodes_change() {
    let (whole, halves) = (vec![plugin("old")], vec![on("old", "a"), on("new", "b")]);
    for (from, to, orphaned) in
        [(&whole, &halves, vec!["orphan old"]), (&halves, &whole, vec!["orphan new", "orphan old"])]
    {
        let mut scenario = Scenario::installed(from);
        scenario.put(pod_of(&from[0], "a"));
        scenario.put(pod_of(from.last().unwrap(), "b"));
        scenario.upgrade(to);
        let wave = Vec::from_iter(to);
        let decision =
            scenario.decide(|request, state, facts| handover::advance(request, state, (&to[0], &wave), facts));
        assert_eq!(writes(&decision), orphaned);
    }
}

#[test]
fn halves_that_select_each_others_pods_are_a_conflict_and_a_plain_narrowing_is_no_handover() {
    let twin = with(&on("old", "b"), &json!({"metadata": {"name": "twin"}}));
    for (wanted, reason) in [(vec![on("old", "a"), twin], Some(Reason::Conflict)), (vec![on("old", "a")], None)] {
        let mut scenario = Scenario::installed(&[plugin("old")]);
        for node in ["a", "b"] {
            scenario.put(pod_of(&plugin("old"), node));
        }
        let wave = Vec::from_iter(&wanted);
        let decision =
            scenario.decide(|request, state, facts| handover::advance(request, state, (wave[0], &wave), facts));
        assert_eq!((decision.outcome.map(|problem| problem.reason()), decision.writes), (reason, vec![]));
    }
}

#[test]
fn a_successor_that_a_crash_left_unrecorded_first_adopts_the_pods() {
    let mut scenario = orphaned();
    let relabelling = carry_on(&mut scenario, &[&plugin("new")]);
    relabel(&mut scenario, &relabelling);
    scenario.make_live(&plugin("new"));
    scenario.state.set_uid(&plugin("new").id(), None);
    let decision = carry_on(&mut scenario, &[&plugin("third")]);
    assert!(decision.writes.is_empty() && decision.requeue.with_backoff);
    assert_eq!(scenario.state.uid(&plugin("new").id()), Some("uid-new"));
}

#[test]
fn a_dropped_workload_goes_first_only_if_it_holds_a_port_of_its_successor() {
    let on_port = |name: &str, port: i64| {
        let containers = json!([{"name": "driver", "image": "disk", "ports": [{"hostPort": port}]}]);
        with(&with_pod(&controller("v1"), &json!({"containers": containers})), &json!({"metadata": {"name": name}}))
    };
    for (port, mode, expected) in [(80, Mode::Live, vec!["old"]), (81, Mode::Live, vec![]), (80, Mode::Plan, vec![])] {
        let mut scenario = Scenario::installed(&[on_port("old", 80)]);
        scenario.request.mode = mode;
        scenario.upgrade(&[on_port("new", port)]);
        assert_eq!(displaced(&scenario, &on_port("new", port)), expected);
    }
}
