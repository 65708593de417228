//! What a rollout or a removal owes to the volumes that are mounted already.

use csikeeper_testkit::sample::{self, Misbehave};
use serde_json::{Value, json};

use super::Running;
use crate::driver::{Driver, HOSTNAME, uid};
use crate::world::{World, assert_says, condition, list, until};

fn busy_node(world: &World) -> String {
    world.get("pod writer")["spec"]["nodeName"].as_str().unwrap().to_owned()
}

#[test]
fn a_release_that_has_forgotten_its_volumes_fails_with_or_without_a_probe() {
    let mut world = world!(Nodes, 3);
    world.run_with_own_image();
    let mut running = Running::start(&world, "forgetful", &json!({"settleSeconds": 1}));
    let fails = |bad: &Driver, meanwhile: &dyn Fn(), cause: &str| {
        let before = running.pods(&world);
        world.apply(&bad.resource);
        meanwhile();
        let is_the_cause = |status: &Value| condition(status, "Ready")["message"].to_string().contains(cause);
        world.status(&bad.name, is_the_cause);
        running.rests_at(&world, "RolledBack");
        assert_eq!(running.touched(&world, &before).len(), 1);
    };

    let mut probed = running.driver.clone();
    probed.spec()["probe"] = json!({"timeoutSeconds": 20});
    fails(&probed.with_flag(Misbehave::LoseData.flag()), &|| (), "written under the old plugin cannot be read");
    let forgetful = Misbehave::ForgetVolumes.flag();
    fails(&probed.with_flag(forgetful), &|| (), "has not unmounted the volume that the old one mounted");

    let busy = busy_node(&world);
    let mut unprobed = running.driver.with_flag(forgetful).with_flag("--v=3");
    unprobed.spec()["rollout"] = json!({"settleSeconds": 20, "canary": {"nodeSelector": {HOSTNAME: busy}}});
    let end_the_writer = || {
        until(|| json!(running.pods(&world)).to_string(), |pods| pods.contains(forgetful));
        world.kubectl("delete pod writer --wait=false");
    };
    fails(&unprobed, &end_the_writer, "pod default/writer has ended, and after 30 seconds its volume is not unmounted");

    // The old plugin is back, and finishes the unmount.
    world.pipe("delete --ignore-not-found --timeout=2m -f -", &std::mem::take(&mut running.writer));
}

#[test]
fn a_busy_node_keeps_its_mounter_and_the_account_of_its_pods() {
    let world = world!(Nodes, 3);
    let mut running = Running::start(&world, "served", &json!({"strategy": "WhenIdle", "settleSeconds": 0}));
    let with_mounter = |driver: &Driver, release: &str| {
        let mut mounter = driver.with_plugins(&[("mounter", &[])]).object("DaemonSet").take();
        let pod = &mut mounter["spec"]["template"]["spec"];
        let mounts = json!([pod["containers"][0]["volumeMounts"][1]]);
        pod["containers"] = json!([{
            "name": "mounter", "image": sample::BUSYBOX_IMAGE, "command": ["sleep", release],
            "securityContext": {"privileged": true}, "volumeMounts": mounts,
        }]);
        (pod["volumes"], pod["terminationGracePeriodSeconds"]) = (json!([pod["volumes"][1]]), json!(1));
        let mut driver = driver.clone();
        driver.manifests().push(mounter);
        driver
    };
    let (name, busy) = (running.driver.name.clone(), busy_node(&world));
    let on_busy_node = || {
        let pods = world.get("pods -n served -l app!=served-controller");
        let here = list(&pods["items"]).iter().filter(|pod| pod["spec"]["nodeName"] == busy);
        here.map(|pod| uid(pod).clone()).collect::<Vec<_>>()
    };
    with_mounter(&running.driver, "100001").expect(&world, "AsExpected");
    let before = on_busy_node();
    assert_eq!(before.len(), 2);
    assert_says(&running.driver.expect(&world, "VolumesInUse"), &["serves the mounts", "pod default/writer"]);

    running.driver = with_mounter(&running.driver.with_account_renamed("served-node", "renamed"), "100002");
    world.apply(&running.driver.resource);
    world.status(&name, |status| status["rollout"]["state"] == "WaitingForIdleNodes");
    assert_eq!(on_busy_node(), before);
    assert!(world.get("serviceaccount served-node -n served").is_object());

    running.finish(&world);
    world.wait("serviceaccount served-node -n served", Value::is_null);
    assert!(on_busy_node().iter().all(|pod| !before.contains(pod)));
}

#[test]
fn a_drivers_own_pod_unmounts_first_and_does_not_hold_its_removal() {
    let world = world!(Nodes);
    let mut driver = Driver::new("own");
    driver.object("CSIDriver")["spec"]["volumeLifecycleModes"] = json!(["Persistent", "Ephemeral"]);
    let volume = json!({"name": "data", "csi": {"driver": driver.name}});
    let pod = driver.pod("Deployment");
    pod["volumes"].as_array_mut().unwrap().push(volume);
    pod["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "data", "mountPath": "/data"}));
    driver.expect(&world, "AsExpected");
    world.kubectl("delete sd own.example.com --timeout=90s");
    world.wait("pods -n own", |pods| list(&pods["items"]).is_empty());
}
