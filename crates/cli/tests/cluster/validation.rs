//! A bad change changes nothing.

use serde_json::{Value, json};

use crate::driver::{Driver, config_map, containers};
use crate::world::{assert_says, condition, list, until};

type Fault = (fn(&mut Driver), &'static [&'static str]);

/// All but the last are found by the API server. `render/tests.rs` in core has the other faults that need none.
const FAULTS: &[Fault] = &[
    (|d| d.object("StorageClass")["apiVersion"] = json!("storage.k8.io/v1"), &["StorageClass faulty", "no such kind"]),
    (|d| d.pod("DaemonSet")["hostNetwrok"] = json!(true), &["DaemonSet faulty/faulty-node", "hostNetwrok"]),
    (|d| d.pod("DaemonSet")["hostNetwork"] = json!("yes"), &["DaemonSet faulty/faulty-node", "hostNetwork"]),
    (|d| d.pod("DaemonSet")["dnsPolicy"] = json!("Never"), &["DaemonSet faulty/faulty-node", "dnsPolicy"]),
    (|d| d.object("DaemonSet")["kind"] = json!("DeamonSet"), &["DeamonSet faulty/faulty-node", "no such kind"]),
    (|d| d.object("DaemonSet")["spec"]["template"] = json!([1]), &["DaemonSet faulty/faulty-node", "template"]),
    (|d| d.object("StorageClass")["reclaimPolicy"] = json!("Retian"), &["StorageClass faulty", "Retian"]),
    (
        |d| {
            let data = json!({"password": "hunter2"});
            d.manifests()
                .push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data}));
        },
        &["Secret faulty/s", "create it separately"],
    ),
];

#[test]
fn one_bad_object_changes_nothing_and_the_last_valid_spec_is_still_repaired() {
    let mut world = world!(ControlPlane);
    let mut good = Driver::new("faulty");
    good.spec()["extraManifests"] = json!([config_map("early", "old"), config_map("dropped", "old")]);
    let status = good.install(&world);
    let fresh = world.contents(&status);
    let start = world.rest();

    for (fault, words) in FAULTS {
        let mut bad = good.clone();
        bad.spec()["extraManifests"] = json!([config_map("early", "new"), config_map("added", "new")]);
        fault(&mut bad);
        assert_says(&bad.expect(&world, "InvalidSpec"), words);
    }
    let ours = |uri: &str| uri.contains("/storagedrivers/") || uri.contains("/events");
    let writes: Vec<_> =
        world.requests().split_off(start).into_iter().filter(|r| r.is_write() && !ours(&r.uri)).collect();
    assert_eq!(writes, []);
    let failed = world.status(&good.name, |_| true);
    assert_eq!(failed["phase"], "Failed");
    assert_eq!([&condition(&failed, "Stalled")["status"], &condition(&failed, "Degraded")["status"]], ["True", "True"]);
    assert!(!format!("{failed}{}{}", world.log(), world.kubectl("events")).contains("hunter2"));

    // The last valid spec is now nowhere but in the stored revision.
    world.stop();
    world.kubectl(&format!("delete {}", good.node()));
    world.kubectl(&format!("set image {} driver=wrong", good.controller()));
    world.start();
    until(|| world.contents(&status), |now| *now == fresh);
    assert!(condition(&good.install(&world), "Stalled").is_null());
}

#[test]
fn a_bad_first_install_creates_nothing() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("stillborn");
    driver.pod("DaemonSet")["containers"] = json!([]);
    assert_says(&driver.expect(&world, "InvalidSpec"), &["containers", "Required"]);
    let kinds = "csidriver,storageclass,clusterrole,serviceaccount,deployment";
    assert!(list(&world.get(&format!("{kinds} -A -l csikeeper.io/owner=stillborn.example.com"))["items"]).is_empty());
}

#[test]
fn an_undecodable_resource_is_reported_and_does_not_stop_the_others() {
    let mut world = world!(ControlPlane);
    let mut broken = Driver::new("undecodable");
    broken.install(&world);
    world.stop();
    // As a newer version's CRD would allow.
    let schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/extraManifests";
    let patch = json!([{"op": "replace", "path": schema, "value": {"type": "string"}}]);
    world.pipe("patch crd storagedrivers.csikeeper.io --type=json --patch-file=/dev/stdin", &patch.to_string());
    broken.spec()["extraManifests"] = json!("text");
    until(|| world.try_kubectl("apply --server-side -f -", &broken.resource.to_string()).err(), Option::is_none);
    world.kubectl(&format!("delete {}", broken.node()));

    world.start();
    Driver::new("bystander").install(&world);
    assert_says(&world.reason(&broken.name, "InvalidSpec"), &["spec.extraManifests", "expected a sequence"]);
    world.wait(&broken.node(), |node| containers(node).is_array());
    world.discard();
}

#[test]
fn the_schema_refuses_what_it_can_and_describes_every_field() {
    fn undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if field["description"].is_null() && !(path.is_empty() && name == "metadata") {
                found.push(format!("{path}.{name}"));
            }
            undescribed(field, &format!("{path}.{name}"), found);
            undescribed(&field["items"], &format!("{path}.{name}[]"), found);
        }
    }
    let mut world = world!(ControlPlane);
    let mut found = Vec::new();
    undescribed(
        &world.get("crd storagedrivers.csikeeper.io")["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
        "",
        &mut found,
    );
    assert_eq!(found, [""; 0]);

    world.stop();
    let mut driver = Driver::new("schema");
    world.apply(&driver.resource);
    assert_eq!(world.get("sd schema.example.com")["status"]["observedGeneration"], -1);
    let refusal = |resource: &Value| world.try_kubectl("apply --server-side -f -", &resource.to_string()).unwrap_err();
    driver.spec()["namespace"] = json!("elsewhere");
    assert_says(&refusal(&driver.resource), &["namespace cannot be changed"]);
    driver.resource["metadata"]["name"] = json!("x".repeat(64));
    assert_says(&refusal(&driver.resource), &["at most 63 characters"]);
}

#[test]
fn the_server_admits_exactly_one_source() {
    let world = world!(ControlPlane);
    let (plugin, manifests) = (json!({"image": "example.com/disk:v1"}), json!([config_map("a", "b")]));
    let chart = json!({"repository": "oci://example.com/charts", "name": "disk", "version": "1.0.0"});
    let cases = [
        (json!({"manifests": []}), false),
        (json!({"manifests": manifests, "plugin": plugin}), false),
        (json!({"manifests": [], "plugin": plugin}), true),
        (json!({"manifests": manifests, "chart": chart}), false),
        (json!({"plugin": plugin, "chart": chart}), false),
        (json!({"chart": chart}), true),
    ];
    for (spec, admitted) in cases {
        let resource = json!({
            "apiVersion": "csikeeper.io/v1alpha1",
            "kind": "StorageDriver",
            "metadata": {"name": "either.example.com"},
            "spec": spec,
        });
        match world.try_kubectl("create --dry-run=server -f -", &resource.to_string()) {
            Ok(_) => assert!(admitted, "{spec}"),
            Err(error) => assert!(!admitted && error.contains("exactly one of manifests, plugin and chart"), "{error}"),
        }
    }
}
