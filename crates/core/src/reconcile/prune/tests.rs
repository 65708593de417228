use serde_json::json;

use super::*;
use crate::model::refusal::Cause;
use crate::reconcile::Mode;
use crate::reconcile::scenario::*;

fn entry_of(scenario: &Scenario, object: &Object) -> Entry {
    scenario.state.inventory.iter().find(|entry| entry.id() == object.id()).unwrap().clone()
}

fn deletion(scenario: &Scenario, object: &Object) -> Decision<Fate> {
    let entry = entry_of(scenario, object);
    scenario.ask(|request, state, facts| delete(request, state, &entry, facts))
}

fn conclusion(
    scenario: &mut Scenario,
    object: &Object,
    result: &Result<Fate, Rejection>,
) -> Decision<Option<Obstacle>> {
    let entry = entry_of(scenario, object);
    scenario.decide(|request, state, facts| conclude(request, state, (&entry, "things"), result, facts))
}

fn names(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|entry| entry.item.name.as_str()).collect()
}

#[test]
fn an_object_is_deleted_only_while_it_is_ours() {
    let unmarked = json!({"annotations": null, "labels": null});
    let cases = [
        (json!({}), Fate::Gone, true),
        (unmarked, Fate::Gone, true),
        (json!({"annotations": null, "uid": "a stranger's namesake"}), Fate::Left, false),
        (json!({"annotations": {"csikeeper.io/owner": "StorageDriver/other"}}), Fate::Left, false),
        (json!({"deletionTimestamp": LONG_AGO}), Fate::Gone, false),
    ];
    for (metadata, fate, is_deleted) in cases {
        let mut scenario = Scenario::installed(&[config_map("old")]);
        let live = scenario.edit(&config_map("old").id(), &json!({"metadata": metadata}));
        let decision = deletion(&scenario, &live);
        assert_eq!(decision.outcome, fate, "{metadata}");
        assert_eq!(decision.writes, Vec::from_iter(is_deleted.then(|| Write::Delete(Target::of(&live)))), "{metadata}");
        assert_eq!(events(&decision), Vec::from_iter(is_deleted.then_some("Pruned")));
    }
}

#[test]
fn what_holds_users_data_is_never_deleted_or_even_read() {
    let kept = [
        cluster_scoped("v1", "Namespace", "ns"),
        definition(),
        volume("data"),
        namespaced("v1", "PersistentVolumeClaim", "c"),
    ];
    let scenario = Scenario::installed(&kept);
    for object in &kept {
        let decision = deletion(&scenario, object);
        assert_eq!((decision.outcome, decision.writes, scenario.queries()), (Fate::Left, vec![], vec![]));
    }
}

#[test]
fn a_create_only_object_is_the_users_once_they_have_changed_it() {
    let seed = with(&config_map("seed"), &json!({"metadata": {"annotations": {"csikeeper.io/create-only": "true"}}}));
    let mut scenario = Scenario::installed(std::slice::from_ref(&seed));
    let ours = json!({"manager": "csikeeper", "operation": "Apply"});
    scenario.edit(&seed.id(), &json!({"metadata": {"managedFields": [ours]}}));
    assert_eq!(writes(&deletion(&scenario, &seed)), ["delete seed"]);
    scenario.edit(&seed.id(), &json!({"metadata": {"managedFields": [ours, {"manager": "kubectl-edit"}]}}));
    assert_eq!(deletion(&scenario, &seed).outcome, Fate::Left);
}

#[test]
fn an_object_that_another_entry_stands_for_stays() {
    let mut scenario = Scenario::installed(&[config_map("old"), config_map("new")]);
    scenario.state.set_uid(&config_map("new").id(), Some("uid-old"));
    assert_eq!(deletion(&scenario, &config_map("old")).outcome, Fate::Left);
}

#[test]
fn what_is_dropped_goes_last_wave_first_but_for_a_class_in_use_and_a_misspelt_twin() {
    let old = [
        config_map("old"),
        class("fast"),
        namespaced("example.com/v1", "Array", "twin"),
        controller("v1"),
        webhook_configuration(),
    ];
    let mut scenario = Scenario::installed(&old);
    let misspelt = namespaced("exampel.com/v1", "Array", "twin");
    scenario.upgrade(std::slice::from_ref(&misspelt));
    scenario.put(volume("data"));
    let mut progress = scenario.progress(&scenario.revisions);
    progress.waiting.push(&misspelt);

    let found = scenario.ask(|request, state, facts| prunable(request, state, &progress, facts));
    assert_eq!(names(&found.entries), ["hook", "controller", "old"]);
    assert!(found.holds[0].message().starts_with("StorageClass fast is no longer in the spec"));
    assert_eq!(names(&dropped_routing(&progress.desired, &scenario.state)), ["hook"]);
}

#[test]
fn an_entry_whose_deletion_fails_stays_and_is_retried() {
    let forbidden = Err(Rejection::Refused(refusal(403, Cause::MissingRights)));
    let mut scenario = Scenario::installed(&[config_map("old"), webhook_configuration()]);
    let failed = conclusion(&mut scenario, &config_map("old"), &forbidden);
    assert!(failed.requeue.with_backoff);
    assert!(matches!(failed.outcome, Some(Obstacle::Failed(problem)) if problem.message().contains(r#"["things"]"#)));
    let routing = conclusion(&mut scenario, &webhook_configuration(), &forbidden);
    assert!(matches!(routing.outcome, Some(Obstacle::BlocksTheRest(_))));
    assert_eq!(scenario.state.inventory.len(), 2);

    // With the state lost, no UID is known. Only an entry that was never created is given up.
    let old = config_map("old").id();
    scenario.state.set_uid(&old, None);
    assert!(conclusion(&mut scenario, &config_map("old"), &forbidden).outcome.is_some());
    scenario.refuse = Box::new(|_| Some(refusal(403, Cause::MissingRights)));
    let never_created = scenario.state.list("v1", &old).clone();
    let recovered = crate::state::State::new(std::slice::from_ref(&never_created.item)).inventory.remove(0);
    let fate =
        |entry| scenario.try_ask(|request, state, facts| delete(request, state, entry, facts)).map(|it| it.outcome);
    assert_eq!((fate(&never_created), fate(&recovered).is_err()), (Ok(Fate::Left), true));
}

#[test]
fn a_hold_at_the_door_keeps_the_entry_and_is_only_a_wait_for_a_workload_in_a_removal() {
    let held = Err(Rejection::Held(Problem::new(Reason::VolumesInUse, "held")));
    let cases = [
        (class("fast"), false, Reason::VolumesInUse),
        (class("fast"), true, Reason::VolumesInUse),
        (node_plugin("node", "v1"), false, Reason::VolumesInUse),
        (node_plugin("node", "v1"), true, Reason::Removing),
    ];
    for (object, removing, reason) in cases {
        let mut scenario = Scenario::installed(std::slice::from_ref(&object));
        scenario.state.removing = removing;
        assert_eq!(
            conclusion(&mut scenario, &object, &held).outcome,
            Some(Obstacle::Failed(Problem::new(reason, "held")))
        );
        assert_eq!(scenario.state.inventory.len(), 1);
    }
}

#[test]
fn only_a_live_removal_waits_for_a_deleted_workloads_pods() {
    let plugin = node_plugin("node", "v1");
    let overdue = json!({"metadata": {"deletionTimestamp": LONG_AGO}});
    let cases = [
        (true, Mode::Live, json!({}), true),
        (true, Mode::Live, overdue, false),
        (true, Mode::Plan, json!({}), false),
        (false, Mode::Live, json!({}), false),
    ];
    for (removing, mode, pod, waits) in cases {
        let mut scenario = Scenario::installed(std::slice::from_ref(&plugin));
        (scenario.state.removing, scenario.request.mode) = (removing, mode);
        scenario.put(with(&pod_of(&plugin, "a"), &pod));
        let obstacle = conclusion(&mut scenario, &plugin, &Ok(Fate::Gone)).outcome;
        assert_eq!(
            (obstacle.is_some(), scenario.state.inventory.is_empty()),
            (waits, !waits),
            "{removing} {mode:?} {pod}"
        );
    }
}
