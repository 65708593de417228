//! The guard, with each kind of thing that can hold a driver.

mod live;

use serde_json::{Value, json};

use crate::driver::{Driver, definition};
use crate::world::{World, assert_says, condition, until};

fn volume(name: &str, source: &Value) -> Value {
    let mut spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}});
    spec.as_object_mut().unwrap().extend(source.as_object().unwrap().clone());
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}

fn csi_volume(driver: &Driver) -> Value {
    volume("data", &json!({"csi": {"driver": driver.name, "volumeHandle": "1"}}))
}

#[track_caller]
fn held_by(world: &World, driver: &Driver, holders: &str) {
    until(
        || world.reason(&driver.name, "VolumesInUse"),
        |message| message.contains(&format!("held by {holders}, and goes on")),
    );
}

#[test]
fn removal_waits_for_each_kind_of_holder_and_repairs_meanwhile() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("guarded");
    let second = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "pxd.portworx.com"}, "spec": {}});
    driver.manifests().push(second);
    let status = driver.install(&world);
    world.apply(&definition("snapshot.storage.k8s.io", "VolumeSnapshotContent", "volumesnapshotcontents"));
    world.kubectl("wait --for=condition=Established crd/volumesnapshotcontents.snapshot.storage.k8s.io");
    let holders = [
        csi_volume(&driver),
        volume("in-tree", &json!({"portworxVolume": {"volumeID": "1"}})),
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "attached"},
               "spec": {"attacher": driver.name, "nodeName": "n", "source": {"persistentVolumeName": "gone"}}}),
        json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotContent", "metadata": {"name": "snap"},
               "spec": {"driver": driver.name}}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "inline", "namespace": "default"},
               "spec": {"containers": [{"name": "c", "image": "none"}], "volumes": [{"name": "v", "csi": {"driver": driver.name}}]}}),
    ];
    world.apply(&json!({"apiVersion": "v1", "kind": "List", "items": holders}));
    world.apply(&volume("unrelated", &json!({"csi": {"driver": "other", "volumeHandle": "1"}})));

    world.kubectl("delete sd guarded.example.com --cascade=foreground --wait=false");
    let names = [
        "PersistentVolume data",
        "PersistentVolume in-tree",
        "VolumeAttachment attached",
        "VolumeSnapshotContent snap",
        "pod default/inline",
    ];
    held_by(&world, &driver, &names.join(", "));
    assert_eq!(world.status(&driver.name, |_| true)["phase"], "Removing");
    world.kubectl(&format!("delete {}", driver.node()));
    world.wait(&driver.node(), Value::is_object);
    for (index, holder) in holders.iter().enumerate() {
        held_by(&world, &driver, &names[index..].join(", "));
        world.pipe("delete -f -", &holder.to_string());
    }
    world.wait("sd guarded.example.com", Value::is_null);
    assert_eq!(world.live(&status).len(), 0);
    world.kubectl("delete pv/unrelated crd/volumesnapshotcontents.snapshot.storage.k8s.io");
}

#[test]
fn only_the_current_generation_forces_and_not_being_able_to_tell_holds() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("forced");
    driver.resource["metadata"]["annotations"] = json!({"csikeeper.io/force-remove": "1"});
    let status = driver.install(&world);
    let mut role = world.get("clusterrole csikeeper");
    role["rules"].as_array_mut().unwrap().retain(|rule| !rule.to_string().contains("volumeattachments"));
    role["rules"]
        .as_array_mut()
        .unwrap()
        .push(json!({"apiGroups": ["storage.k8s.io"], "resources": ["csinodes"], "verbs": ["list", "watch"]}));
    world.pipe("replace -f -", &role.to_string());

    driver.spec()["managementState"] = json!("Removed");
    let message = driver.expect(&world, "VolumesInUse");
    assert_says(&message, &["cannot tell", "volumeattachments"]);
    assert_eq!(world.live(&status).len(), 10);
    world.run_remedy(&message);
    world.reason(&driver.name, "Removed");
    assert_eq!(world.live(&status).len(), 0);
    world.succeed(&["install"]);
}

#[test]
fn a_change_that_drops_what_volumes_need_is_held_and_a_bound_class_stays() {
    let world = world!(ControlPlane);
    let driver = Driver::new("needed");
    driver.install(&world);
    let mut bound = csi_volume(&driver);
    bound["spec"]["storageClassName"] = json!("needed");
    world.apply(&bound);
    world.apply(&json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "needed"},
        "spec": {"storageClassName": "needed", "volumeName": "data", "accessModes": ["ReadWriteOnce"],
                 "resources": {"requests": {"storage": "1Gi"}}},
    }));
    world.wait("pv data", |volume| volume["status"]["phase"] == "Bound");

    let message = driver.without("DaemonSet").expect(&world, "VolumesInUse");
    assert_says(&message, &["dropping the last node plugin is held by PersistentVolume data"]);
    let status = driver.without("StorageClass").install(&world);
    assert_says(&status["components"][0].to_string(), &["NoNodes"]);
    assert!(world.get("storageclass needed").is_object());
    world.kubectl("delete pvc data -n needed");
    world.wait("storageclass needed", Value::is_null);

    // Orphan undoes a mistaken deletion.
    world.kubectl("delete sd needed.example.com --wait=false");
    assert_eq!(
        condition(&world.status(&driver.name, |status| status["phase"] == "Removing"), "Stalled")["status"],
        "True"
    );
    world.patch("sd needed.example.com", &json!({"spec": {"deletionPolicy": "Orphan"}}));
    world.wait("sd needed.example.com", Value::is_null);
    assert!(world.get(&driver.node()).is_object());
    world.kubectl("delete pv data");
    driver.install(&world);
}

#[test]
fn deleting_the_operators_crd_removes_no_driver() {
    let world = world!(ControlPlane);
    let status = Driver::new("survivor").install(&world);
    world.kubectl("delete crd storagedrivers.csikeeper.io");
    assert_eq!(world.live(&status).len(), 10);
    world.discard();
}
