use serde_json::json;

use super::*;

fn overview(kind: &str, metadata: &Value, status: &Value) -> Overview {
    let mut resource = json!({"apiVersion": "a/v1", "kind": kind, "metadata": metadata, "status": status});
    resource["metadata"]["name"] = json!("a.example.com");
    Overview::of(&resource.try_into().unwrap())
}

/// A driver at generation 2.
fn driver(observed: i64, phase: &str, conditions: &[(&str, &str)]) -> Overview {
    let conditions: Value = conditions.iter().map(|(type_, status)| json!({"type": type_, "status": status})).collect();
    let status = json!({"observedGeneration": observed, "phase": phase, "conditions": conditions});
    overview("StorageDriver", &json!({"generation": 2}), &status)
}

#[test]
fn a_status_about_another_generation_settles_nothing() {
    let stalled = [("Ready", "False"), ("Stalled", "True")];
    let cases = [
        ("Running", &[("Ready", "True")][..], Plan::Ready),
        ("Failed", &stalled, Plan::Stalled),
        ("Failed", &[("Ready", "False")], Plan::Pending),
        ("Unmanaged", &[("Ready", "Unknown")], Plan::Excused),
    ];
    for (phase, conditions, plan) in cases {
        assert_eq!(driver(2, phase, conditions).plan, plan);
        // A restore can bring a status from a later generation.
        for observed in [-1, 1, 3] {
            let stale = driver(observed, phase, conditions);
            assert_eq!((stale.plan, stale.ready, stale.reason.as_str()), (Plan::Pending, None, NOT_OBSERVED));
        }
    }
}

#[test]
fn a_resource_that_is_being_deleted_is_not_waited_for() {
    let metadata = json!({"generation": 1, "deletionTimestamp": "2030-01-01T00:00:00Z"});
    let status = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]});
    assert_eq!(overview("StorageDriver", &metadata, &status).plan, Plan::Stalled);
}

#[test]
fn the_worst_decides_and_nothing_to_wait_for_is_no_success() {
    let ready = driver(2, "Running", &[("Ready", "True")]);
    let (pending, removed) = (driver(1, "Running", &[]), driver(2, "Removed", &[("Ready", "False")]));
    assert_eq!(Plan::of_all(&[ready.clone(), removed.clone()]), Plan::Ready);
    assert_eq!(Plan::of_all(&[ready, pending]), Plan::Pending);
    assert_eq!([Plan::of_all(&[removed]), Plan::of_all(&[])], [Plan::Stalled; 2]);
}

#[test]
fn what_a_newer_operator_reports_costs_only_its_own_field() {
    let status = json!({
        "observedGeneration": 1,
        "phase": "Hibernating",
        "conditions": [7, {"type": "Ready", "status": "True"}],
        "rollout": {"state": "Unheard", "targetRevision": "a"},
    });
    let shown = overview("SnapshotStack", &json!({"generation": 1}), &status);
    assert_eq!((shown.ready, shown.phase.as_deref(), shown.rollout), (Some(true), Some("Hibernating"), None));
    assert!(shown.drivers.is_empty());
}

#[test]
fn volumes_with_a_problem_come_first_and_all_are_counted() {
    let mut summary = VolumeSummary::default();
    for number in 0..14 {
        let (phase, policy) =
            [("Bound", "Delete"), ("Released", "Retain"), ("Released", "Delete")][number.max(11) - 11];
        let spec =
            json!({"csi": {"driver": if number == 0 { "b" } else { "a" }}, "persistentVolumeReclaimPolicy": policy});
        summary
            .add_volume(&json!({"metadata": {"name": format!("v{number}")}, "spec": spec, "status": {"phase": phase}}));
    }
    let spec = json!({"nodeName": "n", "source": {"persistentVolumeName": "v11"}});
    summary.add_attachment(&json!({"spec": spec, "status": {"detachError": {"message": "busy, token=hunter2"}}}));

    let volumes = summary.of(&["a".into()]).unwrap();
    assert_eq!((volumes.total, volumes.problems, volumes.items.len()), (13, 2, 10));
    assert_eq!(json!(volumes.phases), json!({"Bound": 11, "Released": 2}));
    assert_eq!(volumes.items[..3].iter().map(|volume| &volume.name).collect::<Vec<_>>(), ["v11", "v13", "v1"]);
    assert_eq!(volumes.items[0].problem.as_deref(), Some("it cannot be detached from n: busy, token=<redacted>"));
    assert_eq!(summary.of(&[]), None);
}
