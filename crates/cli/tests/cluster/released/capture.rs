//! Takes a driver through every stage of its life, and keeps what this version stores as fixtures.

use std::fs::{self, File};
use std::path::Path;
use std::process::Child;

use csikeeper_testkit::sample::{DRIVER_IMAGE, FUSE_FLAG, Misbehave, NEXT_DRIVER_IMAGE};
use serde_json::{Value, json};

use super::{quick_driver, record, rename_node_plugin, set_image, settles};
use crate::driver::{Driver, config_map};
use crate::helm::operator::{published, resource, set_values};
use crate::world::{World, condition, list};

/// The longest life that a certificate can have, a hundred years.
const LIFETIME: &str = "876000h";

/// Each fixture is the first stored state that has all of these fields.
const STAGES: [(&str, &[&str]); 25] = [
    ("adopted-from-helm", &["/releases/0/flux"]),
    ("with-certificates", &["/tls", "/good"]),
    ("probing", &["/probe/run/steps/0"]),
    ("probed", &["/probe/last"]),
    ("waiting-for-controller", &["/nodesHeldAt", "/rollout/controllerSince"]),
    ("mid-rollout", &["/rollout/gate/canary", "/rollout/gate/batch"]),
    ("probing-canary", &["/probe/run/canary"]),
    ("canary-probed", &["/probe/canary"]),
    ("halted", &["/rollout/halt"]),
    ("retried", &["/rollout/retried"]),
    ("rolled-back", &["/rollout/rejected"]),
    ("pinned", &["/rollout/pin"]),
    ("promoted", &["/rollout/promoted"]),
    ("handover", &["/handover"]),
    ("probe-failed", &["/probe/last/report/failure"]),
    ("clearing-probe", &["/probe/clearingSince"]),
    ("removing", &["/removing"]),
    ("halted-with-log", &["/rollout/halt/log"]),
    ("checking-mounts", &["/rollout/checksMounts"]),
    ("mounts-survive", &["/rollout/gate/mountsSurvive"]),
    ("broke-mounts", &["/rollout/halt/brokeMounts"]),
    ("eviction-blocked", &["/rollout/gate/batch/0/eviction/obstacle"]),
    ("eviction-postponed", &["/rollout/gate/postponed", "/rollout/gate/lastObstacle"]),
    ("node-emptied", &["/rollout/gate/batch/0/eviction/emptied"]),
    ("from-chart", &["/chart/renders/0/accepted/0", "/chart/secrets/0"]),
];

/// A `kubectl` that writes each version of a stored state on a line, until it is dropped.
struct Watch(Child);

#[test]
#[ignore = "it writes the fixtures of a new release"]
fn what_this_version_stores() {
    let folder = record::path(concat!("offline/released/stored/", env!("CARGO_PKG_VERSION")));
    assert!(!folder.exists(), "{} exists, and a release's fixtures are never replaced", folder.display());
    let mut world = world!(Nodes);
    world.run_with_own_image();
    let log = world.cluster().dir().join("states");
    let watch = Watch::start(&world, &log);

    let mut driver = install(&world);
    let mut files = at_rest(&world, &driver);
    fail_and_recover(&world, &mut driver);

    let mut orphaning = driver.clone();
    orphaning.spec()["deletionPolicy"] = json!("Orphan");
    orphaning.spec()["probe"]["storageClass"] = json!("absent");
    orphaning.expect(&world, "ProbeFailed");
    world.kubectl(&format!("delete sd {}", driver.name));
    files.push(("state-orphaned.json".into(), stored(&world, "/data/state.json")));
    // The resource takes its objects up again, and is deleted in the middle of its first probe.
    world.apply(&driver.resource);
    world.wait("persistentvolumes", |volumes| !list(&volumes["items"]).is_empty());
    world.kubectl(&format!("delete sd {}", driver.name));
    check_mounts_and_evict(&world);
    files.push(("sealed.jsonl".into(), sealed_by_a_chart(&world)));
    drop(watch);

    let states = fs::read_to_string(log).unwrap();
    let mut missing = Vec::new();
    for (stage, fields) in STAGES {
        let has = |state: &Value| fields.iter().all(|field| state.pointer(field).is_some_and(|it| !it.is_null()));
        let found = states.lines().find(|line| has(&serde_json::from_str(line).unwrap_or_default()));
        match found {
            Some(state) => files.push((format!("state-{stage}.json"), state.into())),
            None => missing.push(stage),
        }
    }
    fs::create_dir_all(&folder).unwrap();
    for (name, text) in files {
        fs::write(folder.join(name), text + "\n").unwrap();
    }
    world.discard();
    assert!(missing.is_empty(), "no state was {missing:?}; reach those stages, delete the folder and capture again");
}

/// A driver with certificates, a probe, a create-only object, an object from Helm, and a stamp in its pod template.
fn install(world: &World) -> Driver {
    let config = json!({
        "imageMirrors": [{"source": "registry.example.com", "mirror": "mirror.example.com"}],
        "tlsProfile": {"type": "Modern"},
    });
    let head = json!({"name": "cluster"});
    world.apply(
        &json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageConfig", "metadata": head, "spec": config}),
    );
    world.wait("storageconfig cluster", |config| condition(&config["status"], "Ready")["status"] == "True");

    let mut from_helm = config_map("settings", "a");
    from_helm["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "stored", "meta.helm.sh/release-namespace": "stored"});
    from_helm["metadata"]["labels"] =
        json!({"helm.toolkit.fluxcd.io/name": "stored", "helm.toolkit.fluxcd.io/namespace": "flux-system"});
    world.kubectl("create namespace stored");
    world.pipe("create -n stored -f -", &from_helm.to_string());

    let mut driver = quick_driver("stored");
    let mut create_only = config_map("defaults", "a");
    create_only["metadata"]["annotations"] = json!({"csikeeper.io/create-only": "true"});
    let identity = |name| json!({"name": name, "secretName": name, "dnsNames": [format!("{name}.test")]});
    driver.spec()["namespace"] = json!("stored");
    driver.spec()["adopt"] = json!(true);
    driver.spec()["extraManifests"] = json!([config_map("settings", "a"), create_only]);
    driver.spec()["probe"] = json!({"size": "1Mi", "intervalSeconds": i32::MAX});
    driver.spec()["tls"] = json!({
        "identities": [identity("controller"), identity("node")],
        "connections": [{"client": "node", "server": "controller", "serverName": "controller.test"}],
        "caLifetime": LIFETIME,
        "leafLifetime": LIFETIME,
    });
    for (kind, secret) in [("Deployment", "controller"), ("DaemonSet", "node")] {
        let pod = driver.pod(kind);
        push(&mut pod["volumes"], json!({"name": "tls", "secret": {"secretName": secret}}));
        push(&mut pod["containers"][0]["volumeMounts"], json!({"name": "tls", "mountPath": "/tls"}));
        pod["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    }
    driver.expect(world, "AsExpected");

    driver.spec()["extraManifests"][0] = config_map("settings", "b");
    set_image(&mut driver, "Deployment", NEXT_DRIVER_IMAGE);
    set_image(&mut driver, "DaemonSet", NEXT_DRIVER_IMAGE);
    driver.expect(world, "AsExpected");
    settles(world, &driver.name, "Complete");
    world.rest();
    driver
}

/// The state, and every object that the operator has written or reads its orders from, one on a line.
fn at_rest(world: &World, driver: &Driver) -> Vec<(String, String)> {
    let mut objects = world.live(&world.status(&driver.name, |_| true));
    objects.extend(list(&world.get("configmaps -n csikeeper")["items"]).iter().cloned());
    objects.retain(|object| object["metadata"]["name"] != "kube-root-ca.crt");
    let others = ["secret csikeeper-hash-key -n csikeeper", "storageconfig cluster", &format!("sd {}", driver.name)];
    objects.extend(others.map(|object| world.get(object)));
    for object in &mut objects {
        object.as_object_mut().unwrap().remove("status");
        let from_server = ["creationTimestamp", "generation", "resourceVersion"];
        object["metadata"].as_object_mut().unwrap().retain(|field, _| !from_server.contains(&field.as_str()));
    }
    let lines: Vec<String> = objects.iter().map(Value::to_string).collect();
    vec![("objects.jsonl".into(), lines.join("\n")), ("state-at-rest.json".into(), stored(world, "/data/state.json"))]
}

fn fail_and_recover(world: &World, driver: &mut Driver) {
    let (name, mut bad) = (driver.name.clone(), driver.clone());
    push(&mut bad.pod("DaemonSet")["containers"][0]["args"], Misbehave::Crash.flag().into());
    bad.spec()["rollout"] = json!({"onFailure": "Pause", "settleSeconds": 2, "maxUnavailable": 1});
    bad.expect(world, "RolloutPaused");
    world.succeed(&["rollout", "retry", &name]);
    world.wait("configmaps -n csikeeper", |stored| stored.to_string().contains("retried"));

    bad.spec()["rollout"]["onFailure"] = json!("RollBack");
    set_image(&mut bad, "DaemonSet", "sample/INVALID:v1");
    world.apply(&bad.resource);
    settles(world, &name, "RolledBack");

    driver.expect(world, "AsExpected");
    world.succeed(&["rollout", "undo", &name]);
    world.reason(&name, "RolledBack");
    world.succeed(&["rollout", "promote", &name]);
    world.wait("configmaps -n csikeeper", |stored| stored.to_string().contains("promoted"));

    set_image(driver, "DaemonSet", DRIVER_IMAGE);
    rename_node_plugin(driver, "stored-renamed");
    driver.expect(world, "AsExpected");
}

/// Mounts that outlive their plugin, mounts that do not, and an eviction that a budget blocks for a while.
fn check_mounts_and_evict(world: &World) {
    let mut driver = Driver::quick("drained");
    driver.spec()["rollout"] = json!({"verifyMounts": true, "settleSeconds": 0});
    driver.expect(world, "AsExpected");
    world.run_applications(&[driver.application("plain", "node1")]);
    driver = driver.with_flag(FUSE_FLAG);
    driver.expect(world, "AsExpected");
    world.run_applications(&[driver.application("db", "node1")]);
    driver = driver.with_flag("--v=3");
    driver.expect(world, "MountsBroken");

    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}});
    world.apply(
        &json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": spec}),
    );
    driver = driver.with_flag("--v=4");
    driver.spec()["rollout"] = json!({"strategy": "Evict", "settleSeconds": 0, "eviction": {"timeoutSeconds": 10}});
    driver.expect(world, "EvictionBlocked");
    world.wait("configmaps -n csikeeper", |stored| stored.to_string().contains("postponed"));
    world.kubectl("delete poddisruptionbudget db");
    driver.spec()["rollout"]["eviction"]["timeoutSeconds"] = json!(600);
    world.apply(&driver.resource);
    world.succeed(&["rollout", "retry", &driver.name]);
    world.reason(&driver.name, "AsExpected");
}

/// The hash key, and what it has sealed for a chart that takes values from a Secret, one on a line.
fn sealed_by_a_chart(world: &World) -> String {
    let driver = Driver::new("charted");
    let repository = published(&driver);
    world.kubectl("create namespace charted");
    set_values(world, "charted", &json!({"greeting": "a value from a Secret"}));
    let mut resource = resource("charted", &repository.url);
    resource["spec"]["chart"]["valuesFrom"] = json!([{"kind": "Secret", "name": "values"}]);
    world.apply(&resource);
    world.reason(&driver.name, "AsExpected");

    let mut objects = vec![world.get("secret csikeeper-hash-key -n csikeeper")];
    let all = world.get("configmaps -n csikeeper");
    objects.extend(list(&all["items"]).iter().filter(|it| it["binaryData"].to_string().contains(".sealed")).cloned());
    let line = |it: &Value| json!({"name": it["metadata"]["name"], "data": it["data"], "binaryData": it["binaryData"]});
    objects.iter().map(|object| line(object).to_string()).collect::<Vec<_>>().join("\n")
}

/// The text at `pointer` in the one ConfigMap of the operator that has it.
fn stored(world: &World, pointer: &str) -> String {
    let all = world.get("configmaps -n csikeeper");
    list(&all["items"]).iter().find_map(|map| map.pointer(pointer)?.as_str()).unwrap().to_owned()
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

impl Watch {
    fn start(world: &World, log: &Path) -> Self {
        let mut kubectl = world.cluster().kubectl();
        kubectl.args(["get", "configmaps", "-n", "csikeeper", "--watch", r#"-o=jsonpath={.data.state\.json}{"\n"}"#]);
        Self(kubectl.stdout(File::create(log).unwrap()).spawn().unwrap())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
