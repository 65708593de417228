//! Renaming a node plugin, when the spec changes again on the way or another DaemonSet would take its pods.

use std::io::Write;

use serde_json::{Value, json};

use super::Running;
use crate::driver::{Driver, uid};
use crate::world::{World, assert_says, list, until};

const NAMESPACE: &str = "renames";

fn named(driver: &Driver, name: &str) -> Driver {
    driver.with_plugins(&[(name, &[])])
}

/// Starts to rename `from`, and does `meanwhile` while its pods have no owner.
fn interrupt(world: &World, driver: &Driver, from: &str, meanwhile: impl FnOnce()) {
    // What kubectl adds under its own name is drift, and is repaired.
    let set = format!("daemonset {from} -n {NAMESPACE} --field-manager=holder");
    world.patch(&set, &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    world.apply(&named(driver, "abandoned").resource);
    let orphaned = |pod: &Value| pod["metadata"]["ownerReferences"].is_null();
    world.wait(&format!("pods -n {NAMESPACE} -l app={from}"), |pods| {
        list(&pods["items"]).iter().filter(|pod| orphaned(pod)).count() == 2
    });
    meanwhile();
    world.patch(&set, &json!({"metadata": {"finalizers": null}}));
}

#[test]
fn a_rename_that_is_reverted_redirected_refused_or_deleted_neither_leaks_nor_stops_pods() {
    let world = world!(Nodes);
    let mut driver = named(&Driver::new(NAMESPACE), "first");
    driver.spec()["rollout"] = json!({"settleSeconds": 1, "maxUnavailable": 1});
    driver.expect(&world, "AsExpected");
    let running = Running { driver: driver.clone(), writer: String::new() };
    let change_to = |name: &str, message: &str| {
        world.apply(&named(&driver, name).resource);
        world.status(&driver.name, |status| status.to_string().contains(message));
    };
    let owned_by = |name: &str| {
        world.reason(&driver.name, "AsExpected");
        let set = world.get(&format!("daemonset {name} -n {NAMESPACE}"));
        let pods = running.pods(&world);
        assert!(pods.len() == 2 && pods.values().all(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == *uid(&set)));
        world.wait("configmaps -n csikeeper", |stored| !stored.to_string().contains("handover"));
        pods
    };

    let before = owned_by("first");
    interrupt(&world, &driver, "first", || change_to("first", "renames/first"));
    owned_by("first");
    assert_eq!(running.touched(&world, &before), [""; 0]);

    interrupt(&world, &driver, "first", || change_to("second", "is handing its pods to DaemonSet renames/second"));
    let replaced = |pods: &Vec<Value>| pods.iter().all(|pod| pod["metadata"]["generateName"] == "second-");
    until(|| running.pods(&world).into_values().collect(), replaced);
    let before = owned_by("second");

    // As a vendor's Windows plugin does, this one shares the selector and has no node.
    let mut sibling = named(&driver, "second").object("DaemonSet").clone();
    sibling["metadata"]["name"] = json!("sibling");
    sibling["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "windows"});
    world.apply(&sibling);
    let (third, mut file) = (named(&driver, "third"), tempfile::NamedTempFile::new().unwrap());
    write!(file, "{}", third.resource).unwrap();
    let plan = world.csikeeper(&["plan", file.path().to_str().unwrap()]);
    assert!(plan.status.code() > Some(1), "{plan:?}");
    for message in [String::from_utf8(plan.stdout).unwrap(), third.expect(&world, "Conflict")] {
        assert_says(&message, &["renames/sibling"]);
    }
    named(&driver, "second").expect(&world, "AsExpected");
    assert_eq!(running.touched(&world, &before), [""; 0]);
    world.pipe("delete -f -", &sibling.to_string());

    interrupt(&world, &driver, "second", || drop(world.kubectl(&format!("delete sd {} --wait=false", driver.name))));
    world.wait(&format!("sd {}", driver.name), Value::is_null);
    world.wait(&format!("pods -n {NAMESPACE}"), |pods| list(&pods["items"]).is_empty());
}
