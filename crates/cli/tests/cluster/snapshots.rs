//! The SnapshotStack on a control plane, and what its other tests share.

mod rules;
mod upgrades;
mod webhook;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::Path;

use csikeeper_core::manifest;
use csikeeper_testkit::corpus;
use serde_json::{Value, json};

use crate::world::{World, assert_says, condition, list, until};

const CONTROLLER: &str = "deployment snapshot-controller -n csikeeper";
const CONFIGURATION: &str = "validatingwebhookconfiguration csikeeper-snapshot-webhook";

fn stack(spec: &Value) -> Value {
    json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "SnapshotStack", "metadata": {"name": "cluster"}, "spec": spec})
}

/// Waits until the status describes the current spec and `holds` is true of it.
#[track_caller]
fn status(world: &World, holds: impl Fn(&Value) -> bool) -> Value {
    let look = || {
        let mut stack = world.get("snapshotstack cluster");
        (stack["metadata"]["generation"].take(), stack["status"].take())
    };
    until(look, |(generation, status)| status["observedGeneration"] == *generation && holds(status)).1
}

/// Waits until Ready has this reason, and returns its message.
#[track_caller]
fn reason(world: &World, reason: &str) -> String {
    let status = status(world, |status| condition(status, "Ready")["reason"] == reason);
    condition(&status, "Ready")["message"].as_str().unwrap().to_owned()
}

#[track_caller]
fn expect(world: &World, spec: &Value, ready: &str) -> String {
    world.apply(&stack(spec));
    reason(world, ready)
}

/// The snapshot CRDs, by name.
fn definitions(world: &World) -> Vec<Value> {
    let all = world.get("crds");
    list(&all["items"]).iter().filter(|crd| crd["spec"]["group"].to_string().contains("snapshot.")).cloned().collect()
}

/// Deletes the snapshots, which would hold the stack. Then it deletes the stack, which must leave its CRDs, and those.
#[track_caller]
fn clear(world: &World) {
    let kinds: Vec<String> =
        definitions(world).iter().map(|crd| crd["metadata"]["name"].as_str().unwrap().into()).collect();
    let before = kinds.len();
    world.kubectl(&format!("delete {} --all -A --wait=false", kinds.join(",")));
    world.kubectl("delete snapshotstack cluster --timeout=2m");
    let kept = definitions(world);
    assert!(kept.len() == before && kept.iter().all(|crd| crd["metadata"]["deletionTimestamp"].is_null()));
    world.pipe("delete -f -", &as_list(&kept));
}

fn as_list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

fn read(file: &Path) -> Value {
    manifest::read("file", &fs::read(file).unwrap()).unwrap().remove(0).object.into()
}

/// Writes all the objects with one kubectl. Returns the names of those that were accepted, and the errors.
fn write_all(world: &World, verb: &str, objects: &[Value]) -> (BTreeSet<String>, String) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(as_list(objects).as_bytes()).unwrap();
    let mut kubectl = world.cluster().kubectl();
    let output = kubectl.args(verb.split(' ')).args(["-o", "name", "-f"]).arg(file.path()).output().unwrap();
    let [accepted, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (accepted.lines().map(|line| line.rsplit('/').next().unwrap().to_owned()).collect(), errors)
}

#[track_caller]
fn assert_quiet(world: &World) {
    let start = world.rest();
    world.rest();
    let requests = world.requests();
    let noise: Vec<_> = requests[start..].iter().filter(|request| !request.is_idle()).collect();
    assert!(noise.is_empty(), "{noise:#?}");
}

#[test]
fn the_crds_come_first_and_pass_every_case_of_the_kubernetes_project() {
    let Some(corpus) = corpus() else { return };
    let world = world!(ControlPlane);
    let mut second = stack(&json!({}));
    second["metadata"]["name"] = json!("second");
    assert_says(&world.try_kubectl("create -f -", &second.to_string()).unwrap_err(), &["name it cluster"]);

    // A CRD whose short name is taken is not Established.
    let mut squatter = crate::driver::definition("snapshot.storage.k8s.io", "Squatter", "squatters");
    squatter["spec"]["names"]["shortNames"] = json!(["vs"]);
    world.apply(&squatter);
    world.kubectl("wait --for=condition=Established crd/squatters.snapshot.storage.k8s.io");
    world.apply(&stack(&json!({"groupSnapshots": true, "webhook": {"enabled": false}})));
    let waits = "volumesnapshots.snapshot.storage.k8s.io to be Established";
    status(&world, |status| condition(status, "Ready")["message"].to_string().contains(waits));
    assert!(world.get(CONTROLLER).is_null());
    world.kubectl("delete crd squatters.snapshot.storage.k8s.io");
    reason(&world, "Unschedulable");

    let (mut creates, mut updates) = (Vec::new(), Vec::new());
    let folders = fs::read_dir(corpus.join("snapshot/cases")).unwrap();
    for file in folders.flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap()) {
        let path = file.unwrap().path();
        let Some(case) = path.file_name().unwrap().to_str().unwrap().strip_suffix(".yaml") else { continue };
        let mut object = read(&path);
        object["metadata"]["name"] = json!(case.split('.').next());
        let valid = !["yaml.err", "yaml.tx_err"].iter().any(|marker| path.with_extension(marker).exists());
        if case.contains(".post") { &mut updates } else { &mut creates }.push((object, valid));
    }
    assert_eq!(creates.len() + updates.len(), 64);
    for (verb, cases) in [("create", creates), ("replace", updates)] {
        let (accepted, errors) = write_all(&world, verb, &cases.iter().map(|case| case.0.clone()).collect::<Vec<_>>());
        for (object, valid) in cases {
            let name = object["metadata"]["name"].as_str().unwrap();
            let outcome = (accepted.contains(name), errors.contains(&format!("\"{name}\" is invalid")));
            assert_eq!(outcome, (valid, !valid), "{verb} {name}: {errors}");
        }
    }
    assert_quiet(&world);
    clear(&world);
}

#[test]
fn a_running_controller_is_a_conflict_until_it_stops_or_is_adopted() {
    let world = world!(ControlPlane);
    let image = "--image=example.com/snapshot-controller:v6";
    world.kubectl(&format!("create deployment other {image}"));
    let start = world.requests().len();
    let mut spec = json!({"webhook": {"enabled": false}});
    assert_says(&expect(&world, &spec, "Conflict"), &["Deployment default/other", "spec.adopt"]);
    assert!(!world.requests()[start..].iter().any(|request| request.is_write() && request.uri.contains("/snapshot-")));
    assert_eq!(definitions(&world).len(), 0);

    world.kubectl(&format!("create deployment snapshot-controller -n csikeeper {image}"));
    let existing = world.get(CONTROLLER);
    world.kubectl("scale deployment other --replicas=0");
    until(|| reason(&world, "Conflict"), |message| message.contains("Deployment csikeeper/snapshot-controller exists"));

    world.kubectl("scale deployment other --replicas=1");
    spec["adopt"] = json!(true);
    expect(&world, &spec, "Unschedulable");
    let elects_in = |namespace: &str| {
        let flag = format!("--leader-election-namespace={namespace}");
        world.wait(CONTROLLER, |controller| controller["spec"].to_string().contains(&flag))
    };
    assert_eq!(elects_in("default")["metadata"]["uid"], existing["metadata"]["uid"]);

    // The controller follows a snapshotter that runs on each node.
    let pod = json!({"containers": [{"name": "s", "image": "csi-snapshotter:v8.6.0", "args": ["--node-deployment"]}]});
    let labels = json!({"app": "local"});
    let set = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    world.apply(&json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "local"}, "spec": set}));
    world.wait(CONTROLLER, |controller| controller["spec"].to_string().contains("--enable-distributed-snapshotting"));
    assert_says(
        &world.kubectl("auth can-i list nodes --as=system:serviceaccount:csikeeper:snapshot-controller"),
        &["yes"],
    );
    world.kubectl("delete daemonset local");

    // Once ours is installed, the spec is applied in spite of the conflict, and the election stays where it is.
    spec["adopt"] = json!(false);
    spec["controller"] = json!({"replicas": 3});
    assert_says(&expect(&world, &spec, "Conflict"), &["Deployment default/other"]);
    assert_eq!(elects_in("default")["spec"]["replicas"], 3);
    world.kubectl("delete deployment other");
    elects_in("csikeeper");
    clear(&world);
}

#[test]
fn a_bundle_stays_until_the_new_secret_exists_and_an_empty_one_is_reported() {
    let world = world!(ControlPlane);
    // No pod runs here, so the configuration is first made to wait for none.
    let patch = json!({"metadata": {"annotations": {"csikeeper.io/after": "nothing"}}}).to_string();
    let patches = json!([{"target": {"kind": "ValidatingWebhookConfiguration"}, "patch": patch}]);
    let spec = json!({"webhook": {"image": "webhook:v1", "failurePolicy": "Fail"}, "patches": patches});
    expect(&world, &spec, "Unschedulable");
    let bundle = |configuration: &Value| configuration["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let working = bundle(&world.wait(CONFIGURATION, |found| bundle(found).is_string()));
    let mut secret = world.get("secret snapshot-webhook-tls -n csikeeper");

    let spec = json!({"webhook": {"image": "webhook:v1", "certificateSource": "OpenShift"}});
    expect(&world, &spec, "MissingReference");
    let held = world.get(CONFIGURATION);
    assert_eq!((bundle(&held), &held["webhooks"][0]["failurePolicy"]), (working.clone(), &json!("Ignore")));
    assert!(!held["metadata"]["annotations"].to_string().contains("inject-cabundle"));

    secret["metadata"] = json!({"name": "snapshot-webhook-service-ca", "namespace": "csikeeper"});
    world.apply(&secret);
    until(|| reason(&world, "MissingReference"), |message| message.contains("has an empty caBundle"));
    let inject = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": working}]);
    world.kubectl(&format!("patch {CONFIGURATION} --field-manager=injector --type=json -p {inject}"));
    reason(&world, "Unschedulable");
    clear(&world);
    world.kubectl("delete secret snapshot-webhook-service-ca -n csikeeper");
}
