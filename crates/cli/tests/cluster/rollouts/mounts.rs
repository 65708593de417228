//! `verifyMounts`, on real FUSE mounts.

use csikeeper_testkit::sample::Misbehave;
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::faults::Witness;
use crate::world::{World, assert_says, list, until};

/// The driver, with a pod that writes on each of these nodes.
fn start(world: &mut World, mut driver: Driver, nodes: &[&str]) -> Driver {
    world.run_with_own_image();
    driver.spec()["rollout"] = json!({"verifyMounts": true, "settleSeconds": 0, "maxUnavailable": "100%"});
    driver.expect(world, "AsExpected");
    world.run_applications(&nodes.iter().map(|node| driver.application(node, node)).collect::<Vec<_>>());
    driver
}

fn finish(world: &World) {
    world.wait("pods -n csikeeper", |pods| list(&pods["items"]).is_empty());
    world.kubectl("delete statefulsets --all --cascade=foreground");
}

#[test]
fn dead_mounts_stop_a_staged_rollout_after_one_node_and_evict_finishes_it() {
    let mut world = world!(Nodes, 3);
    let mut driver = start(&mut world, Driver::fragile("dying"), &["node2", "node3"]).with_flag("--v=3");
    let witness = Witness::start(&world, &driver);
    let message = driver.expect(&world, "MountsBroken");
    assert_says(&message, &["on node2: the mounts of default/node2-0 have", "not connected", "strategy to Evict"]);
    let updated = |pod: &&Value| pod["spec"].to_string().contains("--v=3");
    assert_eq!(list(&world.get("pods -n dying")["items"]).iter().filter(updated).count(), 1);
    until(|| world.kubectl("logs node2-0"), |log| log.contains("I/O error"));

    driver.spec()["rollout"]["strategy"] = json!("Evict");
    driver.expect(&world, "AsExpected");
    world.run_applications(&["node2", "node3"].map(|node| driver.application(node, node)));
    assert_eq!(world.kubectl("logs node2-0"), "");
    finish(&world);
    assert_eq!(witness.io_errors(), ["Pod default/node2-0".into()].into());
}

#[test]
fn mounts_that_survive_pass_and_one_that_hangs_holds_up_nothing() {
    let mut world = world!(Nodes);
    let driver = start(&mut world, Driver::quick("hanging"), &["node1"]);
    let fused = driver.with_flag(csikeeper_testkit::sample::FUSE_FLAG);
    fused.expect(&world, "AsExpected");
    assert_eq!(world.log().matches("created Pod csikeeper/csikeeper-mounts-").count(), 2);
    assert!(!world.kubectl("events --for=sd/hanging.example.com").contains("MountsUnverified"));

    world.run_applications(&[fused.application("served", "node1")]);
    let message = fused.with_flag(Misbehave::HangMounts.flag()).expect(&world, "MountsBroken");
    assert_says(&message, &["the mounts of default/served-0 have not outlived", "hangs"]);
    world.patch("sd hanging.example.com", &json!({"spec": {"managementState": "Unmanaged"}}));
    finish(&world);
    world.patch("sd hanging.example.com", &json!({"spec": {"managementState": "Managed"}}));
}
