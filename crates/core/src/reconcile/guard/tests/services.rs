//! What is needed, by driver, by role and by node, and whatever is stored.

use super::*;

const OTHER: &str = "file.example.com";

fn with_sidecars(names: &[&str]) -> Object {
    let containers: Vec<_> = names.iter().map(|name| json!({"name": name, "image": "mirror/any"})).collect();
    with_pod(&controller("v1"), &json!({"containers": containers}))
}

fn content(group: &str, kind: &str) -> Object {
    let class = json!({"driver": DRIVER, "volumeSnapshotClassName": "daily"});
    with(&cluster_scoped(group, kind, "kept"), &json!({"spec": class}))
}

fn snapshot() -> Object {
    content("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent")
}

fn of_driver(object: &Object, name: &str, driver: &str) -> Object {
    let mut containers = object.pod_template().unwrap()["spec"]["containers"].clone();
    containers[0]["args"] = json!([format!("--drivername={driver}")]);
    with(&with_pod(object, &json!({"containers": containers})), &json!({"metadata": {"name": name}}))
}

fn volume_of(driver: &str) -> Object {
    with(&volume("data"), &json!({"spec": {"csi": {"driver": driver}}}))
}

#[test]
fn each_role_is_held_by_what_needs_it_and_by_nothing_else() {
    let all = ["csi-provisioner", "csi-attacher", "csi-snapshotter", "csi-resizer"];
    let retained = with(&volume("data"), &json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    let cases = [
        (volume("data"), false, vec!["provisioner"]),
        (retained.clone(), false, vec![]),
        (retained, true, vec!["attacher"]),
        (attachment("a"), false, vec!["attacher"]),
        (snapshot(), true, vec!["snapshotter"]),
    ];
    for (holder, attaches, expected) in cases {
        let csi_driver = with(&csi_driver(), &json!({"spec": {"attachRequired": attaches}}));
        let mut scenario = Scenario::installed(&[csi_driver.clone(), with_sidecars(&all)]);
        scenario.put(holder.clone());
        for dropped in all {
            let rest = with_sidecars(&all.into_iter().filter(|name| *name != dropped).collect::<Vec<_>>());
            let (role, hold) = (&dropped[4..], hold_of(&scenario, &[csi_driver.clone(), rest.clone()]));
            assert_eq!(hold.is_some(), expected.contains(&role), "{role} and {}", holder.id());
            assert!(hold.is_none_or(|hold| hold.starts_with(&format!("dropping the last {role} is held"))));
            assert_eq!(door(&mut scenario, &update(&with_sidecars(&all), &rest)).is_some(), expected.contains(&role));
        }
    }
}

#[test]
fn scaling_to_zero_is_a_loss_and_moving_a_role_is_none() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.put(volume("data"));
    let stopped = with(&controller("v1"), &json!({"spec": {"replicas": 0}}));
    assert!(hold_of(&scenario, &[csi_driver(), stopped, node_plugin("node", "v1")]).is_some());

    let (bare, moved) = (with_sidecars(&["driver"]), with(&controller("v1"), &json!({"metadata": {"name": "moved"}})));
    let objects = [csi_driver(), bare.clone(), moved, node_plugin("node", "v1")];
    assert_eq!(hold_of(&scenario, &objects), None);
    scenario.upgrade(&objects);
    assert_eq!(door(&mut scenario, &update(&controller("v1"), &bare)), None);
    // The workload that is to take the role over does not exist yet, and still cannot be dropped.
    scenario.make_live(&bare);
    assert!(hold_of(&scenario, &[csi_driver(), bare, node_plugin("node", "v1")]).is_some());
}

#[test]
fn the_live_driver_counts_with_no_revision_stored_and_in_an_adoption() {
    let mut orphaned = Scenario::installed(&driver("v1"));
    orphaned.state = orphaned.state.inventory_alone();
    orphaned.put(volume("data"));
    assert!(hold_of(&orphaned, &driver("v1")[..2]).unwrap().starts_with("dropping the last node plugin"));

    let mut adopting = Scenario::new();
    adopting.request.settings.adopt = true;
    for object in driver("v1").into_iter().chain([volume("data"), consumer("data", "b")]) {
        adopting.put(object);
    }
    assert!(
        hold_of(&adopting, &on_node("a")).unwrap().starts_with("taking the node plugin off b is held by pod ns/app")
    );
    assert_eq!(hold_of(&adopting, &driver("v2")), None);
}

#[test]
fn one_drivers_workload_does_not_stand_in_for_anothers() {
    let second = with(&csi_driver(), &json!({"metadata": {"name": OTHER}}));
    let socket = |name: &str| json!({"volumes": [{"hostPath": {"path": "/plugins_registry"}}, {"hostPath": {"path": format!("/plugins/{name}")}}]});
    let named = [node_plugin("any", "v1"), controller("v1")]
        .map(|it| [of_driver(&it, "disk", DRIVER), of_driver(&it, "file", OTHER)]);
    let unnamed = ["disk", "file"].map(|name| with_pod(&node_plugin(name, "v1"), &socket(name)));
    for ([disk, file], can_tell) in named.into_iter().map(|pair| (pair, true)).chain([(unnamed, false)]) {
        let mut scenario = Scenario::installed(&[csi_driver(), second.clone(), disk.clone(), file.clone()]);
        scenario.put(volume_of(OTHER));
        assert!(
            hold_of(&scenario, &[csi_driver(), second.clone(), disk])
                .unwrap()
                .contains(&format!(" of {OTHER} is held"))
        );
        assert_eq!(hold_of(&scenario, &[csi_driver(), second.clone(), file]).is_none(), can_tell);
    }
}

#[test]
fn a_driver_with_no_csi_driver_and_another_name_is_found_or_else_assumed() {
    let (plain, named) = (node_plugin("node", "v1"), of_driver(&node_plugin("any", "v1"), "node", OTHER));
    let class = with(&class("fast"), &json!({"provisioner": OTHER}));
    let stranger = with(&csi_driver(), &json!({"metadata": {"name": OTHER}}));
    let cases = [
        (vec![named], Some(stranger.clone()), true),
        (vec![plain.clone(), class], Some(stranger.clone()), true),
        (vec![plain.clone()], None, true),
        (vec![plain], Some(stranger), false),
    ];
    for (objects, csi_driver, is_held) in cases {
        let mut scenario = Scenario::installed(&objects);
        scenario.objects.retain(|object| object.kind() != "CSINode");
        scenario.objects.extend(csi_driver.into_iter().chain([volume_of(OTHER)]));
        assert_eq!(removal_hold(&scenario).is_some(), is_held, "{objects:?}");
    }
}

#[test]
fn a_volume_that_appears_after_a_change_was_accepted_holds_its_write_though_no_watch_has_shown_it() {
    let mut scenario = Scenario::installed(&driver("v1"));
    scenario.upgrade(&[config_map("only")]);
    let writes = driver("v1")
        .iter()
        .map(deletion)
        .chain([update(&node_plugin("node", "v1"), &on_node("a")[2])])
        .collect::<Vec<_>>();
    assert!(writes.iter().all(|write| door(&mut scenario, write).is_none()));
    scenario.put(volume("data"));
    scenario.put(consumer("data", "b"));
    scenario.unseen = vec!["data".into(), "app".into()];
    for write in &writes {
        let hold = scenario.hold(write).unwrap();
        assert!(hold.message().contains("pod ns/app") && hold.message().contains("force-remove=1"), "{hold}");
    }
}

#[test]
fn a_daemon_set_that_serves_the_mounts_is_held_by_mounts_alone() {
    let mounts = json!([{"name": "fuse", "image": "fuse", "volumeMounts": [{"mountPropagation": "Bidirectional"}]}]);
    let mounter = with_pod(&node_plugin("mounter", "v1"), &json!({"containers": mounts, "volumes": null}));
    let mut scenario = Scenario::installed(&[driver("v1"), vec![mounter]].concat());
    scenario.put(volume("data"));
    assert_eq!(hold_of(&scenario, &driver("v1")), None);
    scenario.put(consumer("data", "a"));
    assert!(hold_of(&scenario, &driver("v1")).unwrap().contains("serves the mounts is held by pod ns/app on a"));
}

#[test]
fn a_drivers_own_pod_holds_its_node_plugin_and_not_its_removal() {
    let inline = json!({"containers": [{"name": "main", "image": "any"}], "volumes": [{"csi": {"driver": DRIVER}}]});
    let discovery = with(&with_pod(&controller("v1"), &inline), &json!({"metadata": {"name": "discovery"}}));
    let mut scenario = Scenario::installed(&[driver("v1"), vec![discovery.clone()]].concat());
    scenario.put(pod_of(&discovery, "a"));
    assert_eq!(removal_hold(&scenario), None);

    scenario.state.reset();
    scenario.state.removing = true;
    assert_eq!(door(&mut scenario, &deletion(&discovery)), None);
    scenario.state.forget(&discovery.id());
    scenario.edit(&pod_of(&discovery, "a").id(), &json!({"metadata": {"deletionTimestamp": LONG_AGO}}));
    assert_eq!(removal_hold(&scenario), None);
    assert_eq!(door(&mut scenario, &deletion(&node_plugin("node", "v1"))), Some(Reason::VolumesInUse));
}

#[test]
fn the_last_snapshot_controller_is_held_by_any_drivers_snapshots() {
    let named = |name: &str| with(&with_sidecars(&["snapshot-controller"]), &json!({"metadata": {"name": name}}));
    let unbound = namespaced("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "new");
    for (holder, name) in [(snapshot(), "VolumeSnapshotContent kept"), (unbound, "VolumeSnapshot ns/new")] {
        let mut scenario = Scenario::installed(&[named("ours")]);
        scenario.request.is_driver = false;
        scenario.put(volume("data"));
        assert_eq!(removal_hold(&scenario), None);
        scenario.put(holder);
        assert!(removal_hold(&scenario).unwrap().contains(&format!("held by {name}, and")));
        scenario.put(named("theirs"));
        assert_eq!(removal_hold(&scenario), None);
    }
}

#[test]
fn a_snapshot_class_stays_while_a_snapshot_of_its_kind_names_it() {
    let class = |group: &str, kind, name| deletion(&cluster_scoped(&format!("{group}.storage.k8s.io/v1"), kind, name));
    let mut scenario = Scenario::new();
    scenario.put(snapshot());
    assert_eq!(door(&mut scenario, &class("snapshot", "VolumeSnapshotClass", "daily")), Some(Reason::VolumesInUse));
    assert_eq!(door(&mut scenario, &class("snapshot", "VolumeSnapshotClass", "weekly")), None);
    assert_eq!(door(&mut scenario, &class("groupsnapshot", "VolumeGroupSnapshotClass", "daily")), None);
}
