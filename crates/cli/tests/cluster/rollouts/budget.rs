//! Sequences of specs that must each cost at most one node.

use std::fs;

use csikeeper_testkit::sample::Misbehave;
use serde_json::{Value, json};

use super::Running;
use crate::driver::{Driver, HOSTNAME};
use crate::faults::Witness;
use crate::world::{assert_says, condition, until};

#[test]
fn bad_specs_in_a_row_are_tried_on_one_node_and_a_split_moves_one_node_at_a_time() {
    let world = world!(Nodes, 3);
    let running = Running::start(&world, "budget", &json!({"maxUnavailable": 1, "settleSeconds": 1}));
    let (witness, before) = (Witness::start(&world, &running.driver), running.pods(&world));

    // Each spec comes before the one before it has been judged.
    let silent = running.driver.with_flag(Misbehave::NeverRegister.flag());
    for flag in ["--v=3", "--v=4", "--v=5"] {
        world.apply(&silent.with_flag(flag).resource);
        until(|| json!(running.pods(&world)).to_string(), |pods| pods.contains(flag));
    }
    assert_eq!(running.touched(&world, &before).len(), 1);

    let halves: [(&str, &[&str]); 2] = [("left", &["node1"]), ("right", &["node2", "node3"])];
    running.driver.with_plugins(&halves).expect(&world, "AsExpected");
    let owners: Vec<Value> = running.pods(&world).values().map(|pod| pod["metadata"]["generateName"].clone()).collect();
    assert_eq!(owners, ["left-", "right-", "right-"]);
    witness.assert_rules_kept(1);
    running.finish(&world);
}

#[test]
fn a_driver_that_has_never_been_ready_gets_a_canary_and_a_rollback() {
    let world = world!(Nodes, 3);
    let mut driver = Driver::new("unready");
    let mut spare = driver.object("Deployment").clone();
    spare["metadata"]["name"] = json!("spare");
    spare["spec"]["selector"]["matchLabels"] = json!({"app": "spare"});
    spare["spec"]["template"]["metadata"]["labels"] = json!({"app": "spare"});
    spare["spec"]["template"]["spec"]["nodeSelector"] = json!({HOSTNAME: "none"});
    driver.manifests().push(spare);
    world.apply(&driver.resource);
    world.status(&driver.name, |status| status["nodes"]["registered"] == 3);
    let running = Running { driver, writer: String::new() };
    let before = running.pods(&world);

    world.apply(&running.driver.with_flag(Misbehave::Crash.flag()).resource);
    world.status(&running.driver.name, |status| status["rollout"]["state"] == "RolledBack");
    until(|| json!(running.pods(&world)).to_string(), |pods| !pods.contains(Misbehave::Crash.flag()));
    assert_eq!(running.touched(&world, &before).len(), 1);
}

/// A node whose pod network has no configuration is NotReady.
#[test]
fn a_release_that_takes_its_node_down_reaches_no_other() {
    let world = world!(Nodes, 3);
    let rollout = json!({"settleSeconds": 25, "timeoutSeconds": 30, "canary": {"nodeSelector": {HOSTNAME: "node2"}}});
    let running = Running::start(&world, "deadly", &rollout);
    let (name, before) = (&running.driver.name, running.pods(&world));
    world.apply(&running.upgraded().resource);
    until(
        || running.pods(&world),
        |pods| {
            pods.get("node2").is_some_and(|pod| pod["status"]["podIP"].is_string() && pod.to_string().contains(":v2"))
        },
    );
    let file = world.cluster().dir().join("node2/cni/pods.conflist");
    let configuration = fs::read(&file).unwrap();
    fs::remove_file(&file).unwrap();

    let status = world.status(name, |status| status["rollout"]["state"] == "RolledBack");
    assert_says(&condition(&status, "Ready")["message"].to_string(), &["on node2", "went down after its plugin was"]);
    assert_eq!(running.touched(&world, &before), ["node2"]);
    fs::write(&file, configuration).unwrap();
    until(|| running.images(&world), |images| *images == ["v1"; 3]);
    world.wait("node node2", |node| node["spec"]["taints"].is_null());
    running.finish(&world);
}
