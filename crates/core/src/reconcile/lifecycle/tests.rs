use serde_json::json;

use super::*;
use crate::reconcile::scenario::*;

fn deleted() -> Scenario {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.edit_resource(&json!({"deletionTimestamp": LONG_AGO}));
    scenario
}

fn course_of(scenario: &Scenario) -> Course {
    scenario.ask(course).outcome
}

#[test]
fn the_course_follows_from_the_settings_and_the_deletion() {
    use {DeletionPolicy::*, ManagementState::*};
    let cases = [
        (false, Managed, Delete, Course::Manage(None)),
        (false, Managed, Orphan, Course::Manage(None)),
        (false, Unmanaged, Delete, Course::LeaveAlone),
        (false, Removed, Orphan, Course::Remove),
        (true, Managed, Delete, Course::Remove),
        (true, Managed, Orphan, Course::Orphan),
        (true, Removed, Orphan, Course::Orphan),
        (true, Unmanaged, Delete, Course::Orphan),
    ];
    for (is_deleted, management, policy, expected) in cases {
        let mut scenario = if is_deleted { deleted() } else { Scenario::installed(&driver("v1")) };
        (scenario.request.settings.management_state, scenario.request.settings.deletion_policy) = (management, policy);
        assert_eq!(course_of(&scenario), expected, "{is_deleted} {management:?} {policy:?}");
    }
}

#[test]
fn a_resource_at_rest_needs_no_fact() {
    let scenario = Scenario::installed(&driver("v1"));
    assert_eq!((course_of(&scenario), scenario.queries()), (Course::Manage(None), vec![]));
}

#[test]
fn deleting_the_crd_orphans_the_driver() {
    let mut scenario = deleted();
    scenario.put(with(
        &definition(),
        &json!({"metadata": {"name": "storagedrivers.csikeeper.io", "deletionTimestamp": LONG_AGO}}),
    ));
    assert_eq!(course_of(&scenario), Course::Orphan);
}

#[test]
fn a_held_removal_keeps_the_driver_even_if_it_has_begun() {
    let mut scenario = deleted();
    scenario.put(volume("data"));
    assert!(matches!(course_of(&scenario), Course::Manage(Some(_))));
    assert!(scenario.decide(|request, state, _| Ok(begin_removal(request, state, true))).save_first);
    assert_eq!((&scenario.state.target, &scenario.state.good), (&None, &None));
    assert!(matches!(course_of(&scenario), Course::Manage(Some(_))));
    scenario.remove(&volume("data").id());
    assert_eq!(course_of(&scenario), Course::Remove);
}

#[test]
fn the_garbage_collector_counts_only_for_a_kind_with_owner_references() {
    for (finalizer, has_references) in
        [("orphan", false), ("orphan", true), ("foregroundDeletion", false), ("foregroundDeletion", true)]
    {
        let mut scenario = deleted();
        scenario.request.conventions.owner_references = has_references;
        scenario.edit_resource(&json!({"finalizers": [FINALIZER, finalizer]}));
        scenario.put(volume("data"));
        for workload in &driver("v1")[1..] {
            scenario.edit(
                &workload.id(),
                &json!({"metadata": {"ownerReferences": [{"uid": "resource", "controller": true}]}}),
            );
        }
        match (course_of(&scenario), finalizer, has_references) {
            (Course::Manage(Some(_)), _, false)
            | (Course::Orphan, "orphan", true)
            | (Course::AwaitCollection(_), "foregroundDeletion", true) => {}
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn workloads_that_were_orphaned_while_no_operator_ran_are_left() {
    let mut scenario = deleted();
    scenario.request.conventions.owner_references = true;
    assert_eq!(course_of(&scenario), Course::Orphan);
}

#[test]
fn the_state_of_a_deleted_resource_is_not_brought_back() {
    assert!(!record_removal(&deleted().request, false).save_first);
    assert!(record_removal(&deleted().request, true).save_first);
    assert!(record_removal(&Scenario::new().request, false).save_first);
}

#[test]
fn orphaning_keeps_the_inventory_and_no_revision() {
    let mut state = Scenario::installed(&driver("v1")).state;
    let decision = keep_inventory(&mut state);
    assert!(decision.outcome && decision.save_first);
    assert_eq!((state.inventory.len(), state.revisions().len()), (3, 0));
    assert!(!keep_inventory(&mut State::new(&[])).save_first);
}

#[test]
fn other_finalizers_are_kept() {
    let mut scenario = deleted();
    scenario.edit_resource(&json!({"finalizers": ["other", FINALIZER]}));
    assert_eq!([true, false].map(|ours| finalizers(&scenario.request, ours)), [None, Some(json!(["other"]))]);
    assert!(!is_released(&scenario.request));
    scenario.edit_resource(&json!({"finalizers": ["other"]}));
    assert_eq!(
        [true, false].map(|ours| finalizers(&scenario.request, ours)),
        [Some(json!(["other", FINALIZER])), None]
    );
    assert!(is_released(&scenario.request));
}
