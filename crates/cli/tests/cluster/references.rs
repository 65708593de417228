//! Secrets and ConfigMaps that pods use: restarts when they change, and what happens when they are missing.

use csikeeper_testkit::AuditEvent;
use serde_json::{Value, json};

use crate::driver::{Driver, config_map, containers};
use crate::world::{World, assert_says, list, until};

/// Each name stands for one way to refer to an object.
const SECRETS: [&str; 4] = ["env", "env-from", "volume", "projected"];

fn template(world: &World, workload: &str) -> Value {
    world.get(workload)["spec"]["template"].clone()
}

/// Runs `change`, and waits for the workload's pod template to differ.
#[track_caller]
fn restarts(world: &World, workload: &str, change: impl FnOnce()) {
    let before = template(world, workload);
    change();
    until(|| template(world, workload), |now| *now != before);
}

/// A driver whose node plugin uses a Secret and a ConfigMap in each way. Its controller uses the ConfigMap `managed`.
fn driver(world: &World, short: &str) -> Driver {
    let mut driver = Driver::new(short);
    world.kubectl(&format!("create namespace {short}"));
    let object = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": short}, "data": {"key": "aHVudGVyMg=="}});
    let items: Vec<Value> =
        SECRETS.iter().flat_map(|name| [object("Secret", name), object("ConfigMap", name)]).collect();
    world.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}));

    let pod = driver.pod("DaemonSet");
    pod["initContainers"] = json!([{
        "name": "init", "image": "none",
        "env": [
            {"name": "A", "valueFrom": {"secretKeyRef": {"name": "env", "key": "key"}}},
            {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "env", "key": "key"}}},
        ],
    }]);
    pod["containers"][0]["envFrom"] = json!([
        {"secretRef": {"name": "env-from"}},
        {"configMapRef": {"name": "env-from"}},
        {"secretRef": {"name": "optional", "optional": true}},
    ]);
    pod["volumes"].as_array_mut().unwrap().extend([
        json!({"name": "a", "secret": {"secretName": "volume"}}),
        json!({"name": "b", "configMap": {"name": "volume"}}),
        json!({"name": "c", "projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}]}}),
    ]);
    pod["initContainers"][0]["volumeMounts"] =
        ["a", "b", "c"].iter().map(|name| json!({"name": name, "mountPath": format!("/{name}")})).collect();
    driver.pod("Deployment")["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "managed"}}]);
    driver.spec()["extraManifests"] = json!([config_map("managed", "a")]);
    driver
}

#[test]
fn a_change_of_content_restarts_only_the_workloads_that_use_it() {
    let mut world = world!(ControlPlane);
    let mut driver = driver(&world, "content");
    driver.install(&world);
    let (node, controller) = (driver.node(), driver.controller());
    let untouched = template(&world, &controller);
    assert_eq!(template(&world, &node)["metadata"]["annotations"], Value::Null);

    for name in SECRETS {
        let secret = json!({"stringData": {"key": "new"}});
        restarts(&world, &node, || world.patch(&format!("secret {name} -n content"), &secret));
        let binary = json!({"binaryData": {"blob": "AAE="}});
        restarts(&world, &node, || world.patch(&format!("configmap {name} -n content"), &binary));
    }
    restarts(&world, &node, || drop(world.kubectl("create secret generic optional -n content")));
    world.stop();
    let before = template(&world, &node);
    world.patch("secret env -n content", &json!({"stringData": {"key": "hunter2"}}));
    world.start();
    until(|| template(&world, &node), |now| *now != before);
    assert_eq!(template(&world, &controller), untouched);
    let events = || world.kubectl("events --for=sd/content.example.com");
    let events = until(events, |events| events.contains("content-node restarts, because Secret/env changed"));
    let everything =
        format!("{events}{}{}{}", world.log(), world.get("sd,daemonset -A"), world.get("configmaps -n csikeeper"));
    assert!(!everything.contains("hunter2") && !everything.contains("aHVudGVyMg"));

    // A ConfigMap of the spec restarts its users once, together with any other change.
    let generation = |world: &World| world.get(&controller)["metadata"]["generation"].as_i64().unwrap();
    let before = generation(&world);
    driver.spec()["extraManifests"] = json!([config_map("managed", "b")]);
    driver.pod("Deployment")["containers"][0]["image"] = json!("sample/driver:v2");
    driver.install(&world);
    world.rest();
    assert_eq!(generation(&world), before + 1);
    assert!(template(&world, &controller)["metadata"]["annotations"].is_object());
}

#[test]
fn nothing_else_restarts_a_workload() {
    let mut world = world!(ControlPlane);
    let mut driver = driver(&world, "calm");
    driver.install(&world);
    let (node, controller) = (driver.node(), driver.controller());
    let templates = |world: &World| [template(world, &node), template(world, &controller)];
    let record = |world: &World| world.get(&node)["metadata"]["annotations"]["csikeeper.io/content-hashes"].clone();
    let before = templates(&world);

    world.kubectl("label secrets,configmaps --all -n calm rotated=soon --field-manager=some-controller");
    world.patch("configmap managed -n calm", &json!({"data": {"key": "edited"}}));
    world.wait("configmap managed -n calm", |map| map["data"]["key"] == "a");

    world.kubectl("delete secret volume -n calm");
    assert_says(
        &world.reason(&driver.name, "MissingReference"),
        &["DaemonSet calm/calm-node needs Secret calm/volume"],
    );
    world.kubectl("create secret generic volume -n calm --from-literal=key=hunter2");
    world.applied(&driver.name);

    // Under a new key the same content has other hashes, so they cannot be plain hashes of it.
    let hashes = record(&world);
    world.kubectl("delete secret csikeeper-hash-key -n csikeeper");
    let new = until(|| record(&world), |now| *now != hashes);
    let entries = |record: &Value| -> Vec<String> { record.as_str().unwrap().split(',').map(Into::into).collect() };
    let kept: Vec<String> = entries(&new).into_iter().filter(|entry| entries(&hashes).contains(entry)).collect();
    assert_eq!(kept, ["Secret/optional=absent", "ServiceAccount/calm-node=absent"]);

    driver.spec()["restartOnChange"] = json!({"ignore": [{"kind": "Secret", "name": "env"}]});
    driver.install(&world);
    world.patch("secret env -n calm", &json!({"stringData": {"key": "ignored"}}));
    world.rest();
    driver.spec()["restartOnChange"] = json!({"enabled": false});
    driver.install(&world);
    world.patch("secret volume -n calm", &json!({"stringData": {"key": "disabled"}}));
    world.rest();
    driver.spec()["restartOnChange"] = json!({"enabled": true});
    driver.install(&world);

    let start = world.rest();
    world.stop();
    world.start();
    world.rest();
    assert_eq!(templates(&world), before);
    let requests = world.requests().split_off(start);
    assert!(!requests.iter().any(AuditEvent::is_write));
    // Nothing is received of a Secret or ConfigMap that no driver uses.
    let collections = requests.iter().filter(|r| r.uri.contains("/secrets?") || r.uri.contains("/configmaps?"));
    let uris: Vec<&str> = collections.map(|request| request.uri.as_str()).collect();
    let narrow = |uri: &&str| uri.contains("fieldSelector=metadata.name") || uri.contains("labelSelector=csikeeper.io");
    assert!(uris.len() > 16 && uris.iter().all(narrow), "{uris:#?}");
}

#[test]
fn a_missing_reference_holds_back_nothing_that_has_no_pods_to_lose() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("missing");
    let password = json!([{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]);
    driver.pod("Deployment")["containers"][0]["env"] = password;
    assert_says(&driver.expect(&world, "MissingReference"), &["needs Secret missing/login, which does not exist"]);
    let status = world.status(&driver.name, |_| true);
    assert_eq!(world.live(&status).len(), list(&driver.spec()["manifests"]).len());

    driver.pod("Deployment")["containers"][0]["image"] = json!("sample/driver:v2");
    driver.expect(&world, "MissingReference");
    assert_eq!(containers(&world.get(&driver.controller()))[0]["image"], "sample/driver:v2");

    world.kubectl("create secret generic login -n missing --from-literal=user=a");
    until(|| world.reason(&driver.name, "MissingReference"), |message| message.contains("the key password"));
    world.patch("secret login -n missing", &json!({"stringData": {"password": "b"}}));
    world.applied(&driver.name);
}
