//! Rollouts on three real nodes, with a pod writing to a volume throughout.

mod budget;
mod eviction;
mod mounts;
mod renames;
mod volumes;

use std::collections::BTreeMap;

use csikeeper_testkit::sample::{self, Misbehave};
use serde_json::{Value, json};

use crate::driver::{Driver, config_map, containers};
use crate::world::{World, assert_says, condition, list, until};

/// The sample driver, running, with a pod that fails if a write to its volume does.
struct Running {
    driver: Driver,
    writer: String,
}

impl Running {
    #[track_caller]
    fn start(world: &World, short: &str, rollout: &Value) -> Self {
        let mut driver = Driver::new(short);
        driver.spec()["rollout"] = json!({"settleSeconds": 2, "maxUnavailable": 2});
        driver.spec()["rollout"].as_object_mut().unwrap().extend(rollout.as_object().unwrap().clone());
        driver.expect(world, "AsExpected");
        let writer = sample::writer_pod(&driver.options, "writer", "hello");
        world.pipe("apply -f -", &writer);
        world.kubectl("wait --for=condition=Ready pod/writer --timeout=2m");
        Self { driver, writer }
    }

    fn upgraded(&self) -> Driver {
        let mut driver = self.driver.clone();
        driver.pod("DaemonSet")["containers"][0]["image"] = json!(sample::NEXT_DRIVER_IMAGE);
        driver
    }

    /// The node plugin's pods by node. There is never more than one on a node, not even while one stops.
    #[track_caller]
    fn pods(&self, world: &World) -> BTreeMap<String, Value> {
        let all = world.get(&format!("pods -n {}", self.driver.options.namespace));
        let plugins = list(&all["items"]).iter().filter(|pod| pod["spec"].to_string().contains("plugins_registry"));
        let plugins = plugins.filter(|pod| pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed");
        let mut nodes = BTreeMap::new();
        for (node, pod) in plugins.filter_map(|pod| Some((pod["spec"]["nodeName"].as_str()?, pod))) {
            assert!(nodes.insert(node.to_owned(), pod.clone()).is_none(), "two plugins on {node}");
        }
        nodes
    }

    /// The nodes whose pod is not the one that it was.
    #[track_caller]
    fn touched(&self, world: &World, before: &BTreeMap<String, Value>) -> Vec<String> {
        let now = self.pods(world);
        let same =
            |node: &str, old: &Value| now.get(node).is_some_and(|new| new["metadata"]["uid"] == old["metadata"]["uid"]);
        before.iter().filter(|(node, old)| !same(node, old)).map(|(node, _)| node.clone()).collect()
    }

    #[track_caller]
    fn images(&self, world: &World) -> Vec<String> {
        let image = |pod: &Value| pod["spec"]["containers"][0]["image"].as_str().unwrap().replace("sample/driver:", "");
        self.pods(world).values().map(image).collect()
    }

    /// Waits until the rollout has this state and every node is served.
    #[track_caller]
    fn rests_at(&self, world: &World, state: &str) -> Value {
        world.status(&self.driver.name, |status| {
            let serving = status["nodes"]["registered"] == 3 && condition(status, "Progressing")["status"] == "False";
            status["rollout"]["state"] == state && serving
        })
    }

    #[track_caller]
    fn rollout(&self, world: &World, action: &str) -> String {
        world.succeed(&["rollout", action, &self.driver.name])
    }

    #[track_caller]
    fn finish(self, world: &World) {
        assert_eq!(world.get("pod writer")["status"]["phase"], "Running", "a write failed");
        world.pipe("delete -f -", &self.writer);
    }
}

#[test]
fn a_good_upgrade_goes_canary_first_survives_a_killed_operator_and_can_be_undone() {
    let mut world = world!(Nodes, 3);
    let running = Running::start(&world, "staged", &json!({}));
    let (name, before) = (&running.driver.name, running.pods(&world));
    let busy = world.get("pod writer")["spec"]["nodeName"].clone();

    running.rollout(&world, "pause");
    assert_says(&running.upgraded().expect(&world, "RolloutPaused"), &["csikeeper rollout resume"]);
    assert_eq!(running.touched(&world, &before), [""; 0]);
    // A pod that is deleted in a pause comes back as it was.
    world.wait(&running.driver.node(), |set| containers(set)[0]["image"] == sample::DRIVER_IMAGE);
    world.kubectl(&format!("delete pod -n staged {}", before["node1"]["metadata"]["name"].as_str().unwrap()));
    until(|| running.images(&world), |images| *images == ["v1"; 3]);
    let is_ready = |pod: &Value| condition(&pod["status"], "Ready")["status"] == "True";
    until(|| running.pods(&world), |pods| pods.values().filter(|pod| is_ready(pod)).count() == 3);
    world.status(name, |status| status["nodes"]["registered"] == 3);
    let before = running.pods(&world);
    running.rollout(&world, "resume");
    let status = world.status(name, |status| status["rollout"]["canaryNode"].is_string());
    world.operator = None;
    assert_ne!(status["rollout"]["canaryNode"], busy);
    assert_eq!(
        json!(until(|| running.touched(&world, &before), |nodes| !nodes.is_empty())),
        json!([status["rollout"]["canaryNode"]])
    );

    world.kubectl("delete lease csikeeper -n csikeeper");
    world.start();
    let status = running.rests_at(&world, "Complete");
    assert_eq!(running.images(&world), ["v2"; 3]);
    assert_eq!(world.log().matches("deleted Pod").count(), 2, "the canary is not replaced twice");

    let first = status["rollout"]["history"][0]["revision"].as_str().unwrap();
    assert_says(&running.rollout(&world, "history"), &[first, "Earlier", "Current", sample::NEXT_DRIVER_IMAGE]);
    assert_says(&running.rollout(&world, "undo"), &[first]);
    until(|| running.images(&world), |images| *images == ["v1"; 3]);
    assert_says(&world.reason(name, "RolledBack"), &["pinned until the spec changes"]);

    running.rests_at(&world, "Complete");
    let mut edited = running.upgraded();
    edited.spec()["rollout"]["timeoutSeconds"] = json!(200);
    assert_says(&edited.expect(&world, "RolledBack"), &["is pinned"]);

    // A change of the objects ends the pin. A renamed DaemonSet gets the pods as they are, and then replaces them.
    world.apply(&running.upgraded().with_plugins(&[("renamed", &[])]).resource);
    let served = |pods: &BTreeMap<String, Value>| {
        pods.values().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).count()
    };
    let updated = |pods: &BTreeMap<String, Value>| {
        assert!(served(pods) >= 1, "every node is down at once");
        pods.values().filter(|pod| pod["metadata"]["generateName"] == "renamed-").count() == 3
    };
    until(|| running.pods(&world), updated);
    world.reason(name, "AsExpected");
    assert!(world.get(&running.driver.node()).is_null());
    running.finish(&world);
}

#[test]
fn a_bad_version_touches_exactly_one_node_and_is_rolled_back() {
    let mut world = world!(Nodes, 3);
    world.run_with_own_image();
    let mut running = Running::start(&world, "doomed", &json!({}));
    running.driver.spec()["extraManifests"] = json!([config_map("old", "a")]);
    running.driver.expect(&world, "AsExpected");

    let faults = [
        (Misbehave::Crash, "CrashLoopBackOff"),
        (Misbehave::NeverRegister, "has not registered"),
        (Misbehave::FailMounts, "mount"),
    ];
    for (fault, cause) in faults {
        let before = running.pods(&world);
        let mut bad = running.driver.with_flag(fault.flag());
        bad.spec()["extraManifests"] = json!([config_map("new", "a")]);
        match fault {
            Misbehave::NeverRegister => bad.spec()["rollout"]["timeoutSeconds"] = json!(15),
            Misbehave::FailMounts => bad.spec()["probe"] = json!({"storageClass": "doomed", "size": "1Mi"}),
            _ => {}
        }
        world.apply(&bad.resource);
        let failed = |status: &Value| {
            condition(status, "Ready")["message"].to_string().contains(cause)
                && status["rollout"]["state"] == "RolledBack"
        };
        world.status(&bad.name, failed);
        let status = running.rests_at(&world, "RolledBack");
        assert_eq!(json!(running.touched(&world, &before)), json!([status["rollout"]["failedNode"]]));
        let (ready, available) = (condition(&status, "Ready"), condition(&status, "Available"));
        assert_eq!([&ready["status"], &ready["reason"], &available["status"]], ["False", "RolledBack", "True"]);
        if fault == Misbehave::Crash {
            assert_says(&running.rollout(&world, "history"), &["log     error: crashing, as --misbehave=crash asks"]);
        }
        assert!(!json!(running.pods(&world)).to_string().contains(fault.flag()));
        assert_eq!(world.get(&format!("sd {}", bad.name))["spec"]["manifests"], bad.spec()["manifests"]);
        assert!(world.get("configmap old -n doomed").is_object());
        world.wait("configmap new -n doomed", Value::is_null);
    }

    running.upgraded().expect(&world, "AsExpected");
    assert_eq!(running.images(&world), ["v2"; 3]);
    running.finish(&world);
}

#[test]
fn a_pause_keeps_the_failed_pod_and_so_does_a_secret_that_cannot_be_rolled_back() {
    let world = world!(Nodes, 3);
    let mut running = Running::start(&world, "halted", &json!({"onFailure": "Pause"}));
    let (name, before) = (running.driver.name.clone(), running.pods(&world));
    let crash = Misbehave::Crash.flag();
    assert_says(
        &running.driver.with_flag(crash).expect(&world, "RolloutPaused"),
        &["CrashLoopBackOff", "rollout retry"],
    );
    let failed = world.status(&name, |_| true)["rollout"]["failedNode"].as_str().unwrap().to_owned();
    // Nodes that join get the good template.
    world.wait(&running.driver.node(), |set| !containers(set).to_string().contains(crash));
    let paused = running.pods(&world);
    assert_says(&paused[&failed].to_string(), &[crash]);

    running.rollout(&world, "retry");
    until(|| running.touched(&world, &paused), |nodes| *nodes == [failed.clone()]);
    world.reason(&name, "RolloutPaused");
    assert_eq!(running.touched(&world, &before), [failed]);

    // The same fault, from a Secret.
    world.kubectl("create secret generic flags -n halted --from-literal=FLAG=--v=2");
    running.driver = running.driver.with_flag("$(FLAG)");
    running.driver.pod("DaemonSet")["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "flags"}}]);
    running.driver.spec()["rollout"]["onFailure"] = json!("RollBack");
    running.driver.expect(&world, "AsExpected");
    let before = running.pods(&world);
    world.patch("secret flags -n halted", &json!({"stringData": {"FLAG": crash}}));
    world.reason(&name, "RolloutPaused");
    assert_eq!(running.touched(&world, &before).len(), 1);
    world.patch("secret flags -n halted", &json!({"stringData": {"FLAG": "--v=3"}}));
    world.reason(&name, "AsExpected");
    assert_eq!(running.touched(&world, &before).len(), 3);
    running.finish(&world);
}

#[test]
fn when_idle_spares_a_busy_node_and_removal_waits_for_the_volume() {
    let world = world!(Nodes, 3);
    let running = Running::start(&world, "idle", &json!({"strategy": "WhenIdle"}));
    let (name, before) = (running.driver.name.clone(), running.pods(&world));
    let busy = world.get("pod writer")["spec"]["nodeName"].as_str().unwrap().to_owned();

    world.kubectl(&format!("rollout restart {}", running.driver.node()));
    let waits = |status: &Value| condition(status, "Progressing")["reason"] == "WaitingForIdleNodes";
    let status = world.status(&name, waits);
    assert_says(&condition(&status, "Progressing")["message"].to_string(), &[&format!("default/writer on {busy}")]);
    assert_eq!(condition(&status, "Ready")["status"], "True");
    let touched = running.touched(&world, &before);
    assert!(touched.len() == 2 && !touched.contains(&busy), "{touched:?}");

    // Its own strategy would replace the busy node's pod.
    world.patch("sd idle.example.com", &json!({"spec": {"managementState": "Unmanaged"}}));
    assert_says(&world.reason(&name, "Unmanaged"), &["keeps the update strategy OnDelete"]);

    let mut narrowed = running.driver.clone();
    narrowed.spec()["managementState"] = json!("Managed");
    narrowed.pod("DaemonSet")["nodeSelector"] = json!({"kubernetes.io/hostname": touched[0]});
    assert_says(
        &narrowed.expect(&world, "VolumesInUse"),
        &["taking the node plugin off", &format!("default/writer on {busy}")],
    );
    world.apply(&running.driver.resource);

    world.kubectl("delete sd idle.example.com --cascade=foreground --wait=false");
    assert_says(&world.reason(&name, "VolumesInUse"), &["removing the driver is held by PersistentVolume"]);
    assert!(!running.touched(&world, &before).contains(&busy));
    running.finish(&world);
    world.wait("sd idle.example.com", Value::is_null);
    assert_eq!(list(&world.get("pv")["items"]).len(), 0);
    world.wait("pods -n idle", |pods| list(&pods["items"]).is_empty());
}

#[test]
fn a_failing_controller_is_rolled_back_and_a_node_label_that_strands_a_pod_is_reported() {
    let world = world!(Nodes, 3);
    let mut running = Running::start(&world, "labelled", &json!({"maxUnavailable": "100%"}));
    let (name, before) = (running.driver.name.clone(), running.pods(&world));
    let mut bad = running.upgraded();
    bad.pod("Deployment")["containers"][0]["args"].as_array_mut().unwrap().push(Misbehave::Crash.flag().into());
    assert_says(&bad.expect(&world, "RolledBack"), &["failed in the controller", "CrashLoopBackOff"]);
    running.rests_at(&world, "RolledBack");
    assert_eq!(running.touched(&world, &before), [""; 0]);

    world.kubectl("label nodes --all storage=yes");
    running.driver.pod("DaemonSet")["nodeSelector"] = json!({"storage": "yes"});
    running.driver.expect(&world, "AsExpected");
    let busy = world.get("pod writer")["spec"]["nodeName"].as_str().unwrap().to_owned();
    world.kubectl(&format!("label node {busy} storage-"));
    assert_says(
        &world.reason(&name, "VolumesInUse"),
        &[&format!("default/writer on {busy}"), "restore the node's labels"],
    );
    world.kubectl(&format!("label node {busy} storage=yes"));
    world.reason(&name, "AsExpected");
    running.finish(&world);
}
