//! `managementState`, `deletionPolicy` and the finalizer.

use serde_json::{Value, json};

use crate::driver::{Driver, config_map, containers};
use crate::world::{assert_says, condition, list, with_own_strategy};

const STORED: &str = "configmaps -n csikeeper -l csikeeper.io/state-of";

#[test]
fn deleting_the_resource_removes_workloads_first_and_leaves_nothing() {
    let world = world!(ControlPlane);
    let status = Driver::new("deleting").install(&world);
    assert!(world.live(&status).iter().all(|object| object["metadata"]["ownerReferences"].is_null()));
    let table = world.kubectl("get sd");
    assert_says(&table, &["PHASE", "READY", "REASON", "NODES", "REGISTERED", "Initializing", "False"]);

    world.kubectl("delete sd deleting.example.com --cascade=foreground");
    assert_eq!(world.live(&status), [Value::Null; 0]);
    assert_eq!(list(&world.get(STORED)["items"]).len(), 0);
    let log = world.log();
    let deleted: Vec<&str> =
        log.lines().filter_map(|line| line.split_once(": deleted ")?.1.split(' ').next()).collect();
    assert_eq!(deleted[..2], ["Deployment", "DaemonSet"]);
    assert_eq!(deleted.iter().filter(|kind| **kind != "ConfigMap").count(), 10);
}

#[test]
fn removed_uninstalls_and_managed_installs_again() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("removed");
    let status = driver.install(&world);
    let fresh = world.contents(&status);
    driver.spec()["managementState"] = json!("Removed");
    world.apply(&driver.resource);
    let removed = world.status(&driver.name, |status| status["phase"] == "Removed");
    assert_eq!((&condition(&removed, "Ready")["status"], &removed["inventory"]), (&json!("False"), &Value::Null));
    assert_eq!(world.live(&status), [Value::Null; 0]);

    driver.spec()["managementState"] = json!("Managed");
    assert_eq!(world.contents(&driver.install(&world)), fresh);
}

#[test]
fn unmanaged_touches_nothing_even_when_deleted() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("unmanaged");
    let status = driver.install(&world);
    driver.spec()["managementState"] = json!("Unmanaged");
    driver.spec()["extraManifests"] = json!([config_map("new", "a")]);
    driver.expect(&world, "Unmanaged");
    world.kubectl(&format!("set image {} driver=by-hand", driver.node()));
    world.kubectl("delete storageclass unmanaged");
    let by_hand = world.contents(&status);
    world.kubectl("delete sd unmanaged.example.com");
    assert_eq!(world.contents(&status), by_hand);
    assert_eq!(containers(&world.get(&driver.node()))[0]["image"], "by-hand");
    assert!(world.get("configmap new -n unmanaged").is_null());

    // Ownership goes by name, so a new resource takes up where the old one left off.
    Driver::new("unmanaged").install(&world);
    assert_eq!(containers(&world.get(&driver.node()))[0]["image"], "sample/driver:v1");
}

#[test]
fn orphan_can_be_set_while_the_resource_is_terminating() {
    let mut world = world!(ControlPlane);
    let mut driver = Driver::new("orphan");
    driver.spec()["extraManifests"] = json!([config_map("extra", "a")]);
    let status = driver.install(&world);
    let before = world.contents(&status);
    world.stop();
    world.kubectl("delete sd orphan.example.com --wait=false");
    world.patch("sd orphan.example.com", &json!({"spec": {"deletionPolicy": "Orphan"}}));
    world.start();
    world.wait("sd orphan.example.com", Value::is_null);
    assert_eq!(world.contents(&status), with_own_strategy(before.clone()));

    // Only the inventory is kept, so that a new resource prunes what it does not want.
    assert_eq!(list(&world.get(STORED)["items"]).len(), 1);
    let again = Driver::new("orphan").install(&world);
    assert!(world.get("configmap extra -n orphan").is_null());
    assert!(world.contents(&again).iter().all(|object| before.contains(object)));
}

#[test]
fn a_kept_inventory_is_found_though_it_has_lost_its_label() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("unlabelled");
    driver.spec()["extraManifests"] = json!([config_map("extra", "a")]);
    driver.spec()["deletionPolicy"] = json!("Orphan");
    driver.install(&world);
    world.kubectl("delete sd unlabelled.example.com");
    let stored = world.kubectl("get configmaps -n csikeeper -l csikeeper.io/state-of=unlabelled.example.com -o name");
    world.kubectl(&format!("label -n csikeeper {} csikeeper.io/state-of-", stored.trim()));

    Driver::new("unlabelled").install(&world);
    world.wait("configmap extra -n unlabelled", Value::is_null);
}

#[test]
fn objects_that_name_no_namespace_go_to_the_operators_and_stay_there() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("homeless");
    driver.spec().as_object_mut().unwrap().remove("namespace");
    driver.spec()["extraManifests"] = json!([config_map("homeless", "a")]);
    driver.install(&world);
    assert!(world.get("configmap homeless -n csikeeper").is_object());
    driver.spec()["namespace"] = json!("homeless");
    assert_says(&driver.expect(&world, "ImmutableField"), &["spec.namespace", "placed in csikeeper"]);
}
