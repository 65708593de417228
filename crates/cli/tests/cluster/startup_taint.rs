//! A cluster of only new nodes, each with a startup taint.

use csikeeper_testkit::sample::Misbehave;
use serde_json::json;

use crate::driver::Driver;
use crate::world::{World, assert_says, condition, list, until};

const KEY: &str = "example.com/storage-not-ready";

fn tainted(world: &World) -> usize {
    list(&world.get("nodes")["items"]).iter().filter(|node| node["spec"].to_string().contains(KEY)).count()
}

#[test]
fn the_operator_starts_on_tainted_nodes_and_lets_pods_onto_each_once_the_driver_is_there() {
    let mut world = world!(Nodes);
    world.run_with_own_image();
    world.stop();
    world.kubectl(&format!("taint nodes --all {KEY}=true:NoExecute"));
    world.succeed(&["install", "--image=csikeeper:test", "--tolerate", KEY]);

    let mut driver = Driver::fragile("startup");
    driver.spec()["startupTaint"] = json!({"key": KEY});
    // The operator's image has no zone files.
    driver.spec()["rollout"] = json!({"windows": [{"start": "0:00", "end": "24:00", "timeZone": "Europe/Berlin"}]});
    world.apply(&driver.with_flag(Misbehave::NeverRegister.flag()).resource);
    let application = [driver.application("waits", "node1")];
    world.apply(&application[0]);
    world.status(&driver.name, |status| status["nodes"]["ready"] == 2 && status["nodes"]["awaitingStartup"] == 2);
    assert_eq!(tainted(&world), 2);
    let says = |arguments: &[&str]| String::from_utf8(world.csikeeper(arguments).stdout).unwrap();
    assert_says(&says(&["doctor"]), &["startup-taint", &format!("the taint {KEY} keeps pods off node1, node2")]);
    for object in ["node/node1", "pod/waits-0"] {
        let report = says(&["why", object, "--stuck-after=0"]);
        assert_says(&report, &["plugin-not-registered", &format!("tainted {KEY} until startup.")]);
    }

    driver.expect(&world, "AsExpected");
    until(|| tainted(&world), |count| *count == 0);
    world.run_applications(&application);
    let status = world.status(&driver.name, |status| status["nodes"]["awaitingStartup"] == 0);
    assert_eq!(condition(&status, "Ready")["message"], "");
    assert_says(&world.succeed(&["install", "--image=csikeeper:test"]), &["Deployment csikeeper/csikeeper unchanged"]);

    world.kubectl("delete statefulset waits --cascade=foreground");
    let output = world.csikeeper(&["uninstall"]);
    assert!(output.status.success());
    assert_says(&String::from_utf8(output.stderr).unwrap(), &[&format!("Nothing removes the startup taint {KEY}")]);
    world.succeed(&["install"]);
}
