mod access;
mod services;

use serde_json::json;

use super::*;
use crate::Object;
use crate::model::refusal::Cause;
use crate::model::storage::StoragePart;
use crate::reconcile::scenario::*;
use crate::reconcile::{Need, Precondition, Query, Target};
use crate::render::conventions::Fixed;

fn hold_of(scenario: &Scenario, objects: &[Object]) -> Option<String> {
    let hold = scenario.ask(|request, state, facts| hold_revision(request, state, objects, facts));
    hold.outcome.map(|problem| problem.message().to_owned())
}

fn removal_hold(scenario: &Scenario) -> Option<String> {
    scenario.ask(hold_removal).outcome.map(|problem| problem.message().to_owned())
}

fn door(scenario: &mut Scenario, write: &Write) -> Option<Reason> {
    scenario.hold(write).map(|problem| problem.reason())
}

fn deletion(object: &Object) -> Write {
    Write::Delete(Target::of(object))
}

fn update(live: &Object, body: &Object) -> Write {
    Write::Update { body: body.clone(), live: live.clone(), precondition: Precondition::SameUid }
}

fn on_node(name: &str) -> Vec<Object> {
    vec![csi_driver(), controller("v1"), with_pod(&node_plugin("node", "v1"), &json!({"nodeSelector": {"name": name}}))]
}

fn attachment(node: &str) -> Object {
    let attachment = cluster_scoped("storage.k8s.io/v1", "VolumeAttachment", "attached");
    with(&attachment, &json!({"spec": {"attacher": DRIVER, "nodeName": node}}))
}

#[test]
fn each_kind_of_dependent_holds_a_removal_and_is_named() {
    let snapshot = |group, kind| with(&cluster_scoped(group, kind, "kept"), &json!({"spec": {"driver": DRIVER}}));
    let inline = json!({"spec": {"volumes": [{"csi": {"driver": DRIVER}}]}});
    let cases = [
        (volume("data"), "PersistentVolume data (claim ns/data)"),
        (attachment("a"), "VolumeAttachment attached"),
        (snapshot("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent"), "VolumeSnapshotContent kept"),
        (snapshot("groupsnapshot.storage.k8s.io/v1", "VolumeGroupSnapshotContent"), "VolumeGroupSnapshotContent kept"),
        (with(&consumer("none", "a"), &inline), "pod ns/app"),
    ];
    for (dependent, name) in cases {
        let mut scenario = Scenario::installed(&driver("v1"));
        assert_eq!(removal_hold(&scenario), None);
        scenario.put(dependent);
        let force = format!("kubectl annotate --overwrite storagedriver {DRIVER} csikeeper.io/force-remove=1");
        let expected = format!(
            "removing the driver is held by {name}, and goes on once those are gone; to strand them instead, run `{force}`"
        );
        assert_eq!(removal_hold(&scenario), Some(expected));
    }
}

#[test]
fn a_removal_is_not_held_by_what_is_not_the_drivers() {
    let ended = json!({"spec": {"volumes": [{"csi": {"driver": DRIVER}}]}, "status": {"phase": "Succeeded"}});
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.put(with(&volume("other"), &json!({"spec": {"csi": {"driver": "other.example.com"}}})));
    scenario.put(volume("csikeeper-probe-0123abcd-a1"));
    scenario.put(with(&consumer("none", "a"), &ended));
    assert_eq!(removal_hold(&scenario), None);
}

#[test]
fn the_override_counts_only_for_its_generation() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.put(volume("data"));
    scenario.edit_resource(&json!({"annotations": {"csikeeper.io/force-remove": "1"}}));
    assert_eq!(removal_hold(&scenario), None);
    assert!(!scenario.watched_all_pods());
    scenario.edit_resource(&json!({"generation": 2}));
    assert!(removal_hold(&scenario).is_some());
}

#[test]
fn a_thousand_volumes_hold_a_removal_without_a_watch_of_pods_or_attachments() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.objects.extend((0..1000).map(|number| volume(&format!("v{number:03}"))));
    let hold = scenario.ask(hold_removal).outcome.unwrap();
    assert!(
        hold.message().contains("PersistentVolume v000 (claim ns/v000)")
            && hold.message().contains("992 more at least")
    );
    let is_dependents = |query: &Query| matches!(query, Query::Storage(StoragePart::Dependents { .. }));
    assert!(!scenario.watched_all_pods() && !scenario.queries().iter().any(is_dependents));
}

#[test]
fn what_cannot_be_read_holds_and_is_asked_again() {
    let unreadable: [fn(&Need) -> bool; 3] = [
        |need| matches!(need, Need::Cluster(Query::Storage(StoragePart::Volumes { .. }))),
        |need| matches!(need, Need::Cluster(Query::Storage(StoragePart::Dependents { .. }))),
        |need| matches!(need, Need::Cluster(Query::Storage(StoragePart::Consumers))),
    ];
    for is_unreadable in unreadable {
        let mut scenario = Scenario::installed(&driver("v1"));
        scenario.refuse = Box::new(move |need| is_unreadable(need).then(|| refusal(403, Cause::MissingRights)));
        let hold = scenario.ask(hold_removal);
        assert!(hold.requeue.with_backoff);
        assert!(hold.outcome.unwrap().message().contains("cannot tell whether volumes are in use: the server says no"));
    }
}

#[test]
fn a_revision_that_drops_a_part_is_held_only_while_there_are_volumes() {
    let elsewhere = with(&node_plugin("node", "v1"), &json!({"metadata": {"namespace": "other"}}));
    let no_sidecar = with_pod(&controller("v1"), &json!({"containers": [{"name": "driver", "image": "disk-csi:v1"}]}));
    let cases = [
        (vec![csi_driver(), controller("v1")], "dropping the last node plugin"),
        (vec![csi_driver(), controller("v1"), elsewhere], "dropping the last node plugin"),
        (vec![csi_driver(), node_plugin("node", "v1")], "dropping the last controller"),
        (vec![csi_driver(), no_sidecar, node_plugin("node", "v1")], "dropping the last provisioner"),
        (vec![controller("v1"), node_plugin("node", "v1")], "dropping a CSIDriver"),
    ];
    for (objects, what) in cases {
        let mut scenario = Scenario::installed(&driver("v1"));
        assert_eq!(hold_of(&scenario, &objects), None, "{what}");
        scenario.put(volume("data"));
        assert!(hold_of(&scenario, &objects).unwrap().starts_with(&format!("{what} is held by PersistentVolume data")));
    }
}

#[test]
fn an_upgrade_or_a_rename_loses_nothing_and_watches_no_pod() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.put(volume("data"));
    for objects in [driver("v2"), vec![csi_driver(), controller("v1"), node_plugin("renamed", "v1")]] {
        assert_eq!(hold_of(&scenario, &objects), None);
        assert!(!scenario.watched_all_pods());
    }
}

#[test]
fn a_narrower_plugin_is_held_only_by_what_is_on_the_lost_nodes() {
    let terms = json!([{"matchExpressions": [{"key": "name", "operator": "In", "values": ["b"]}]}]);
    let local = with(&volume("local"), &json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}));
    let cases = [
        (consumer("data", "b"), "pod ns/app on b"),
        (attachment("b"), "VolumeAttachment attached"),
        (local, "PersistentVolume local (claim ns/local)"),
    ];
    for (dependent, name) in cases {
        let mut scenario = Scenario::installed(&driver("v1"));
        scenario.put(volume("data"));
        scenario.put(dependent);
        assert_eq!(hold_of(&scenario, &on_node("b")), None, "{name}");
        assert!(
            hold_of(&scenario, &on_node("a"))
                .unwrap()
                .starts_with(&format!("taking the node plugin off b is held by {name},"))
        );
    }
}

#[test]
fn a_plugin_that_stays_on_a_tainted_node_is_lost_by_narrowing() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.edit(&node("b").id(), &json!({"spec": {"taints": [{"key": "draining", "effect": "NoSchedule"}]}}));
    scenario.put(volume("data"));
    scenario.put(consumer("data", "b"));
    assert!(hold_of(&scenario, &on_node("a")).unwrap().starts_with("taking the node plugin off b"));
    assert_eq!(hold_of(&scenario, &driver("v2")), None);
}

#[test]
fn what_is_live_counts_though_the_target_has_dropped_it() {
    let mut scenario = Scenario::installed(&driver("v1"));
    let without_controller = vec![csi_driver(), node_plugin("node", "v1")];
    scenario.upgrade(&without_controller);
    scenario.put(volume("data"));
    assert!(hold_of(&scenario, &without_controller).unwrap().starts_with("dropping the last controller"));
}

#[test]
fn the_door_holds_a_class_with_a_bound_volume_unless_it_is_forced() {
    let mut scenario = Scenario::installed(&[class("fast"), class("slow")]);
    let [fast, slow] = ["fast", "slow"].map(|name| Write::Delete(Target::of(&class(name))));
    assert_eq!(door(&mut scenario, &fast), None);
    scenario.put(volume("data"));
    assert_eq!([door(&mut scenario, &fast), door(&mut scenario, &slow)], [Some(Reason::VolumesInUse), None]);
    scenario.edit_resource(&json!({"annotations": {"csikeeper.io/force-remove": "1"}}));
    assert_eq!(door(&mut scenario, &fast), None);
}

#[test]
fn the_door_holds_a_change_of_attachment_under_volumes() {
    let (live, mut scenario) = (csi_driver(), Scenario::new());
    let recreate = |patch| Write::Recreate { body: with(&live, &json!({"spec": patch})), live: live.clone() };
    let attaches = recreate(json!({"attachRequired": null}));
    assert_eq!(door(&mut scenario, &attaches), None);
    scenario.put(volume("data"));
    assert_eq!(door(&mut scenario, &attaches), Some(Reason::ImmutableField));
    let modes = |modes: &[&str]| recreate(json!({"volumeLifecycleModes": modes}));
    assert_eq!(door(&mut scenario, &modes(&["Ephemeral", "Persistent"])), None);
    assert_eq!(door(&mut scenario, &modes(&["Ephemeral"])), Some(Reason::ImmutableField));
    for annotation in ["allow-unsafe-change", "force-remove"] {
        scenario.edit_resource(&json!({"annotations": null}));
        scenario.edit_resource(&json!({"annotations": {format!("csikeeper.io/{annotation}"): "1"}}));
        assert_eq!(door(&mut scenario, &attaches), None);
    }
}

#[test]
fn the_door_reads_nothing_for_an_ordinary_write() {
    let (mut scenario, live) = (Scenario::new(), controller("v1"));
    for write in [update(&live, &controller("v2")), Write::create(live.clone(), &[]), deletion(&config_map("old"))] {
        assert_eq!(door(&mut scenario, &write), None);
        assert_eq!(scenario.queries(), []);
    }
}

#[test]
fn a_change_of_attachment_is_judged_against_the_target_though_the_live_driver_is_gone() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.remove(&csi_driver().id());
    scenario.put(volume("data"));
    let attaching = with(&csi_driver(), &json!({"spec": {"attachRequired": true}}));
    let problems = scenario.ask(|request, state, facts| hold_csi_driver_changes(request, state, &[&attaching], facts));
    assert!(problems[0].message().contains("such as PersistentVolume data"), "{problems:?}");
}

#[test]
fn a_fixed_value_is_compared_with_the_live_one_first_and_can_be_overridden() {
    let layout = |value: &str| with(&config_map("layout"), &json!({"data": {"key": value}}));
    let mut scenario = Scenario::installed(&[layout("stored")]);
    scenario.request.conventions.fixed =
        Some(|it| it.text("/data/key").map(|key| Fixed::new("spec.key", key)).into_iter().collect());
    let hold = |scenario: &Scenario, value| {
        let objects = [layout(value)];
        scenario.ask(|request, state, facts| hold_unsafe_change(request, state, &objects, facts))
    };
    assert_eq!(hold(&scenario, "new"), None);
    scenario.put(volume("data"));
    scenario.edit(&layout("").id(), &json!({"data": {"key": "live"}}));
    assert_eq!(hold(&scenario, "live"), None);
    assert!(hold(&scenario, "stored").unwrap().message().contains("cannot change spec.key from live to stored"));
    scenario.remove(&layout("").id());
    assert!(hold(&scenario, "new").unwrap().message().contains("from stored to new"));
    scenario.edit_resource(&json!({"annotations": {"csikeeper.io/allow-unsafe-change": "1"}}));
    assert_eq!(hold(&scenario, "new"), None);
}
