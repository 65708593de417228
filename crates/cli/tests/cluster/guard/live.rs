//! The guard judges by the live cluster, whatever is stored and whatever its watches have shown. `plan` agrees.

use std::time::Duration;

use csikeeper_testkit::proxy::Proxy;
use csikeeper_testkit::sample;
use serde_json::{Value, json};

use crate::driver::{Driver, containers, mounted_volume, uid, volume_of};
use crate::operator::Operator;
use crate::plan::oracle::{printed, run};
use crate::world::{World, assert_says, condition, until};

/// Both `plan` and the operator refuse the spec, and both say these words. Returns the operator's message.
#[track_caller]
fn assert_held(world: &World, driver: &Driver, reason: &str, words: &str) -> String {
    assert_says(&printed(&run(world, &[&driver.resource], &[]), 2), &[reason, words]);
    world.apply(&driver.resource);
    until(|| world.reason(&driver.name, reason), |message| message.contains(words))
}

#[test]
fn a_lost_role_is_held_with_no_stored_revision_too_and_each_override_works() {
    let mut world = world!(ControlPlane);
    let mut driver = Driver::new("roles");
    driver.object("CSIDriver")["spec"]["attachRequired"] = json!(true);
    let attacher = json!({"name": "csi-attacher", "image": "csi-attacher:v4.9.0"});
    driver.pod("Deployment")["containers"].as_array_mut().unwrap().push(attacher);
    driver.spec()["deletionPolicy"] = json!("Orphan");
    driver.install(&world);
    world.apply(&volume_of(&driver.name, "data"));
    let before = containers(&world.get(&driver.controller())).clone();

    let [mut unattached, mut unprovisioned, mut scaled] = [(); 3].map(|()| driver.clone());
    unattached.pod("Deployment")["containers"].as_array_mut().unwrap().remove(2);
    unprovisioned.pod("Deployment")["containers"].as_array_mut().unwrap().remove(1);
    scaled.object("Deployment")["spec"]["replicas"] = json!(0);
    for (spec, role) in [(&unattached, "attacher"), (&unprovisioned, "provisioner"), (&scaled, "controller")] {
        assert_held(
            &world,
            spec,
            "VolumesInUse",
            &format!("dropping the last {role} is held by PersistentVolume data"),
        );
    }

    let mut unbound = driver.clone();
    unbound.pod("Deployment")["serviceAccountName"] = json!("roles-node");
    assert_held(&world, &unbound, "VolumesInUse", "leaving ServiceAccount roles/roles-node without rights");

    let forget: [&dyn Fn(&mut World); 2] = [&|world| drop(world.kubectl("delete sd roles.example.com")), &|world| {
        world.stop();
        world.kubectl("delete configmaps -n csikeeper -l csikeeper.io/state-of=roles.example.com");
        world.apply(&driver.without("DaemonSet").resource);
        world.start();
        world.reason(&driver.name, "VolumesInUse");
    }];
    for forget_the_revisions in forget {
        forget_the_revisions(&mut world);
        assert_held(&world, &driver.without("DaemonSet"), "VolumesInUse", "dropping the last node plugin");
        driver.install(&world);
    }
    assert_eq!(*containers(&world.get(&driver.controller())), before);

    driver.object("CSIDriver")["spec"]["attachRequired"] = json!(false);
    world.run_remedy(&assert_held(&world, &driver, "ImmutableField", "spec.attachRequired cannot change"));
    world.wait("csidriver roles.example.com", |live| live["spec"]["attachRequired"] == false);
    driver.object("Deployment")["spec"]["replicas"] = json!(0);
    driver.spec()["deletionPolicy"] = json!("Delete");
    world.run_remedy(&assert_held(&world, &driver, "VolumesInUse", "dropping the last controller"));
    world.wait(&driver.controller(), |live| live["spec"]["replicas"] == 0);
    world.kubectl("delete pv data");
}

#[test]
fn an_account_stays_while_a_workload_names_it() {
    let world = world!(ControlPlane);
    let driver = Driver::new("named");
    let status = driver.install(&world);
    let account = world.get("serviceaccount named-node -n named");
    let words = "deleting ServiceAccount named/named-node is held by the pods of DaemonSet";
    assert_held(&world, &driver.without("ServiceAccount"), "VolumesInUse", words);
    assert_eq!(uid(&world.get("serviceaccount named-node -n named")), uid(&account));
    world.kubectl("delete sd named.example.com");
    assert_eq!(world.live(&status).len(), 0);
}

#[test]
fn a_volume_that_no_watch_has_shown_holds_a_prune_and_a_removal() {
    let mut world = world!(ControlPlane);
    let driver = Driver::new("lagging");
    let status = driver.install(&world);
    world.stop();
    let proxy = Proxy::start(&world.cluster().kubeconfig_for("csikeeper", "csikeeper").unwrap()).unwrap();
    world.operator = Some(Operator::spawn(proxy.kubeconfig(), &[]));
    // A hold starts the watch of volumes, which then shows nothing that is created.
    let attachment = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "attached"},
        "spec": {"attacher": driver.name, "nodeName": "n", "source": {"persistentVolumeName": "gone"}},
    });
    world.apply(&attachment);
    assert_says(&driver.without("DaemonSet").expect(&world, "VolumesInUse"), &["VolumeAttachment attached"]);
    proxy.lag_watches(|watch| Duration::from_hours(u64::from(watch.path.ends_with("/persistentvolumes"))));
    world.apply(&volume_of(&driver.name, "unseen"));
    world.kubectl("delete volumeattachment attached");

    let is_held =
        |status: &Value| condition(status, "Ready")["message"].to_string().contains("PersistentVolume unseen");
    world.status(&driver.name, is_held);
    assert_eq!(world.live(&status).len(), 10);
    world.kubectl("delete sd lagging.example.com --wait=false");
    world.status(&driver.name, |status| status["phase"] == "Removing" && is_held(status));
    assert_eq!(world.live(&status).len(), 10);
    world.kubectl("delete pv unseen");
    world.wait("sd lagging.example.com", Value::is_null);
    world.stop();
}

#[test]
fn an_adoption_is_judged_by_the_live_driver_and_outlasts_its_former_owner() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("inherited");
    world.kubectl("create namespace inherited");
    world.pipe("apply -f -", &sample::manifests(&driver.options));
    world.kubectl("create configmap former -n inherited");
    let former = world.get("configmap former -n inherited");
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "former", "uid": uid(&former)}]);
    world
        .patch(&format!("{} --field-manager=former", driver.node()), &json!({"metadata": {"ownerReferences": owners}}));
    world.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "busy"}}));
    let in_use = mounted_volume(&driver.name).to_string();
    world.pipe("create -f -", &in_use);

    driver.spec()["adopt"] = json!(true);
    let mut narrowed = driver.clone();
    narrowed.pod("DaemonSet")["nodeSelector"] = json!({"pool": "storage"});
    assert_held(&world, &narrowed, "VolumesInUse", "taking the node plugin off busy is held by pod default/used");
    world.apply(&driver.resource);
    world.wait(&driver.node(), |set| set["metadata"]["ownerReferences"].is_null());
    world.pipe("delete --force --grace-period=0 -f -", &in_use);
    world.kubectl("delete node busy");
    world.kubectl("delete pods -n inherited --all --force --grace-period=0");
}

#[test]
fn each_driver_of_a_resource_is_judged_by_its_own_volumes_whatever_the_resource_is_called() {
    let world = world!(ControlPlane);
    let (mut idle, used) = (Driver::new("idle"), Driver::new("used"));
    let with = |first: &Driver, second: &Driver| {
        let mut both = first.clone();
        both.manifests().append(second.clone().manifests());
        both
    };
    with(&idle, &used).install(&world);
    world.apply(&volume_of(&used.name, "data"));
    for (kind, part) in [("DaemonSet", "node plugin"), ("Deployment", "controller")] {
        let words = format!("dropping the last {part} of used.example.com is held by PersistentVolume data");
        assert_held(&world, &with(&idle, &used.without(kind)), "VolumesInUse", &words);
    }
    idle.manifests().retain(|object| object["kind"] == "CSIDriver");
    with(&idle, &used).install(&world);
    world.wait("daemonset idle-node -n idle", Value::is_null);

    world.kubectl("delete pv data");
    idle.manifests().clear();
    with(&idle, &used.without("CSIDriver").without("StorageClass")).install(&world);
    world.wait("csidriver used.example.com", Value::is_null);
    world.apply(&volume_of(&used.name, "data"));
    world.kubectl("delete sd idle.example.com --wait=false");
    assert_says(&world.reason(&idle.name, "VolumesInUse"), &["removing the driver is held by PersistentVolume data"]);
    world.kubectl("delete pv data");
}
