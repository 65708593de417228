//! The sample driver on real kubelets.

use csikeeper_testkit::AuditEvent;
use csikeeper_testkit::sample::{self, Misbehave};
use serde_json::{Value, json};

use crate::driver::{Driver, config_map, containers, uid};
use crate::world::{World, assert_says, condition, list, until};

/// Has a pod write to a new volume, and removes both.
#[track_caller]
pub(crate) fn write_to_volume(world: &World, driver: &sample::Options) {
    let pod = sample::writer_pod(driver, "writer", "hello");
    world.pipe("apply -f -", &pod);
    world.kubectl("wait --for=condition=Ready pod/writer --timeout=2m");
    assert_says(&world.kubectl("logs writer"), &["hello"]);
    world.pipe("delete -f -", &pod);
    world.wait("pv", |volumes| list(&volumes["items"]).is_empty());
}

fn version<'a>(status: &'a Value, name: &str) -> &'a Value {
    list(&status["versions"])
        .iter()
        .find(|version| version["name"] == name)
        .map_or(&Value::Null, |found| &found["version"])
}

#[test]
fn the_operator_in_a_pod_runs_a_driver_that_works_on_without_it() {
    let mut world = world!(Nodes);
    world.run_with_own_image();
    world.stop();
    world.succeed(&["install", "--image", "csikeeper:test"]);

    let driver = Driver::new("working");
    world.apply(&driver.resource);
    world.kubectl("wait --for=condition=Ready storagedriver/working.example.com --timeout=2m");
    let status = world.status(&driver.name, |_| true);
    assert_eq!(status["phase"], "Running");
    assert_eq!(status["nodes"], json!({"desired": 2, "updated": 2, "ready": 2, "registered": 2}));
    assert_eq!((&status["rollout"]["state"], version(&status, "working-node")), (&json!("Complete"), &json!("v1")));
    assert_eq!(version(&status, "operator"), env!("CARGO_PKG_VERSION"));
    let phases = || world.kubectl("events --for=sd/working.example.com");
    let phases = until(phases, |events| events.contains("the phase is Running"));
    assert!(phases.find("the phase is Initializing").unwrap() < phases.find("the phase is Running").unwrap());
    assert_says(&world.kubectl("logs deployment/csikeeper -n csikeeper"), &["csikeeper:test"]);

    let start = world.rest();
    write_to_volume(&world, &driver.options);
    assert!(world.requests()[start..].iter().all(AuditEvent::is_idle));

    let pods = world.kubectl("get pods -n working -o name");
    world.succeed(&["uninstall"]);
    write_to_volume(&world, &driver.options);
    assert_eq!(world.kubectl("get pods -n working -o name"), pods);
    world.succeed(&["install"]);
}

#[test]
fn a_driver_that_never_registers_is_not_ready() {
    let world = world!(Nodes);
    let good = Driver::new("silent");
    let silent = Driver::with(sample::Options { misbehave: Some(Misbehave::NeverRegister), ..good.options.clone() });
    assert_says(
        &silent.expect(&world, "NotRegistered"),
        &["DaemonSet silent/silent-node", "has not registered silent.example.com"],
    );
    let status = world.status(&silent.name, |status| list(&status["nodes"]["problems"]).len() == 2);
    assert_eq!(
        (&status["phase"], &status["nodes"]["ready"], &status["nodes"]["registered"]),
        (&json!("Initializing"), &json!(2), &json!(0))
    );
    assert_eq!(
        (&condition(&status, "Available")["status"], version(&status, "operator")),
        (&json!("False"), &Value::Null)
    );
    good.expect(&world, "AsExpected");
}

#[test]
fn a_pod_that_cannot_run_is_named_with_its_container_and_reason() {
    let world = world!(Nodes);
    let good = Driver::new("failing");
    let crashing = Driver::with(sample::Options { misbehave: Some(Misbehave::Crash), ..good.options.clone() });
    let says = |driver: &Driver, reason: &str, words: &[&str]| {
        world.apply(&driver.resource);
        until(|| world.reason(&driver.name, reason), |message| words.iter().all(|words| message.contains(words)));
    };
    says(&crashing, "PodsFailing", &["pod failing-node-", "container driver in CrashLoopBackOff", "exited with code"]);

    let mut driver = good.clone();
    driver.pod("DaemonSet")["serviceAccountName"] = json!("absent");
    says(&driver, "PodsFailing", &["DaemonSet failing/failing-node", "cannot be created", "\"absent\" not found"]);
}

#[test]
fn an_upgrade_goes_controller_first_and_prunes_last() {
    let world = world!(Nodes);
    let mut driver = Driver::new("waves");
    driver.spec()["extraManifests"] = json!([config_map("old", "a")]);
    driver.expect(&world, "AsExpected");

    driver.spec()["extraManifests"] = json!([]);
    for kind in ["Deployment", "DaemonSet"] {
        driver.pod(kind)["containers"][0]["image"] = json!(sample::NEXT_DRIVER_IMAGE);
    }
    let mut stuck = driver.clone();
    stuck.pod("Deployment")["nodeSelector"] = json!({"no": "such"});
    assert_says(&stuck.expect(&world, "Unschedulable"), &["pod waves-controller-", "node affinity/selector"]);

    // What is held back is still repaired, as it was.
    let held = world.get(&driver.node());
    world.kubectl(&format!("delete {} --cascade=orphan", driver.node()));
    world.kubectl("delete configmap old -n waves");
    let repaired = world.wait(&driver.node(), |node| node.is_object() && uid(node) != uid(&held));
    assert_eq!(containers(&repaired)[0]["image"], sample::DRIVER_IMAGE);
    world.wait("configmap old -n waves", Value::is_object);
    let status = world.status(&driver.name, |status| condition(status, "Available")["status"] == "True");
    assert_eq!((&status["phase"], version(&status, "waves-controller")), (&json!("Updating"), &json!("v1")));
    assert_ne!(status["rollout"]["currentRevision"], status["rollout"]["targetRevision"]);

    driver.expect(&world, "AsExpected");
    let status = world.status(&driver.name, |_| true);
    assert_eq!([version(&status, "waves-controller"), version(&status, "waves-node")], ["v2", "v2"]);
    assert!(world.get("configmap old -n waves").is_null());
    assert_eq!(
        list(&world.get("configmaps -n csikeeper -l csikeeper.io/state-of=waves.example.com")["items"]).len(),
        3
    );
}

const SHORT_SPEC: &str = "\
apiVersion: csikeeper.io/v1alpha1
kind: StorageDriver
metadata:
  name: short.example.com
spec:
  namespace: short
  plugin:
    image: sample/driver:v1
    capabilities: [Provision]
    controller:
      container: {envFrom: [{secretRef: {name: login}}]}
    sidecars:
      provisioner: {image: sample/provisioner:v1}
      registrar: {image: sample/registrar:v1}
      livenessProbe: {image: sample/livenessprobe:v1}
  storageClasses:
    - {name: short, volumeBindingMode: WaitForFirstConsumer}
";

#[test]
fn a_short_spec_mounts_and_rotating_its_secret_restarts_just_the_pods_that_use_it() {
    let world = world!(Nodes);
    assert!(SHORT_SPEC.lines().count() <= 20);
    let options = Driver::new("short").options;
    world.pipe("apply --server-side -f -", SHORT_SPEC);
    world.reason(&options.name, "MissingReference");
    world.kubectl("create secret generic login -n short --from-literal=PASSWORD=old");
    world.reason(&options.name, "AsExpected");
    write_to_volume(&world, &options);

    let pods = |role: &str| -> Vec<String> {
        world.kubectl("get pods -n short -o name").lines().filter(|pod| pod.contains(role)).map(Into::into).collect()
    };
    let (nodes, controllers) = (pods("-node-"), until(|| pods("-controller-"), |pods| pods.len() == 2));
    world.patch("secret login -n short", &json!({"stringData": {"PASSWORD": "new"}}));
    let restarted = |now: &Vec<String>| now.len() == 2 && now.iter().all(|pod| !controllers.contains(pod));
    let controllers = until(|| pods("-controller-"), restarted);
    world.reason(&options.name, "AsExpected");
    assert_eq!((nodes.len(), pods("-node-")), (2, nodes));

    // An update that needs a Secret which is not there would lose working pods, so it waits.
    world.pipe("apply --server-side -f -", &SHORT_SPEC.replace("name: login", "name: next"));
    world.reason(&options.name, "MissingReference");
    let controller = "deployment short-example-com-controller -n short";
    assert!(!containers(&world.get(controller)).to_string().contains("next"));
    assert_eq!(pods("-controller-"), controllers);
    world.kubectl("create secret generic next -n short");
    world.wait(controller, |now| containers(now).to_string().contains("next"));
}

#[test]
fn an_upgrade_is_not_stuck_on_a_dropped_workloads_port_or_a_stateful_sets_broken_pod() {
    let world = world!(Nodes);
    let mut driver = Driver::new("stuck");
    driver.spec()["rollout"] = json!({"settleSeconds": 1});
    driver.object("Deployment")["kind"] = json!("StatefulSet");
    let port = json!([{"containerPort": 9999, "hostPort": 9999}]);
    let helper = json!({"name": "helper", "image": sample::BUSYBOX_IMAGE, "command": ["sleep", "9999"], "ports": port});
    let pod = json!({"metadata": {"labels": {"app": "helper"}}, "spec": {"containers": [helper], "terminationGracePeriodSeconds": 1}});
    driver.spec()["extraManifests"] = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "helper"},
                                              "spec": {"selector": {"matchLabels": {"app": "helper"}}, "template": pod}}]);
    let mut broken = driver.clone();
    broken.pod("StatefulSet")["containers"][1]["image"] = json!("sample/absent:v1");
    broken.pod("StatefulSet")["containers"][1]["imagePullPolicy"] = json!("Never");
    world.apply(&broken.resource);
    let names_the_fault = |message: &String| {
        message.contains("pod stuck-controller-") && message.contains("container provisioner in ErrImageNeverPull")
    };
    until(|| world.reason(&broken.name, "PodsFailing"), names_the_fault);
    driver.expect(&world, "AsExpected");

    driver.spec()["extraManifests"] = json!([]);
    driver.pod("DaemonSet")["containers"][0]["ports"] = port;
    driver.expect(&world, "AsExpected");
    assert!(world.get("daemonset helper -n stuck").is_null());
}
