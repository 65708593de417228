//! Changes to fields that Kubernetes does not let change.

use csikeeper_testkit::AuditEvent;
use serde_json::{Value, json};

use crate::driver::{Driver, containers, uid};
use crate::world::{assert_says, until};

#[test]
fn drivers_classes_and_bindings_are_recreated() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("recreated");
    driver.install(&world);
    driver.object("CSIDriver")["spec"]["volumeLifecycleModes"] = json!(["Persistent", "Ephemeral"]);
    driver.object("StorageClass")["parameters"] = json!({"tier": "fast"});
    driver.object("StorageClass")["volumeBindingMode"] = json!("Immediate");
    driver.object("ClusterRoleBinding")["roleRef"]["name"] = json!("view");
    driver.object("RoleBinding")["roleRef"]["name"] = json!("other");
    driver.install(&world);

    let csi_driver = world.get("csidriver recreated.example.com");
    assert_eq!(csi_driver["spec"]["volumeLifecycleModes"], json!(["Persistent", "Ephemeral"]));
    assert_eq!(world.get("storageclass recreated")["parameters"]["tier"], "fast");
    assert_eq!(world.get("clusterrolebinding recreated-controller")["roleRef"]["name"], "view");
    assert_eq!(world.get("rolebinding recreated-controller -n recreated")["roleRef"]["name"], "other");

    // A field that can change is changed in place.
    driver.object("CSIDriver")["spec"]["podInfoOnMount"] = json!(true);
    driver.install(&world);
    let changed = world.get("csidriver recreated.example.com");
    assert_eq!((uid(&changed), &changed["spec"]["podInfoOnMount"]), (uid(&csi_driver), &json!(true)));
}

#[test]
fn a_replacement_that_is_invalid_deletes_nothing() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("spared");
    driver.install(&world);
    let before = world.get("csidriver spared.example.com");
    driver.object("CSIDriver")["spec"]["volumeLifecycleModes"] = json!(["Ephemral"]);
    assert_says(&driver.expect(&world, "InvalidSpec"), &["CSIDriver spared.example.com", "Ephemral"]);
    assert_eq!(world.get("csidriver spared.example.com"), before);
}

#[test]
fn a_workload_keeps_its_live_selector() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("selector");
    let service = |app: &str| json!([{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "node"}, "spec": {"selector": {"app": app}, "ports": [{"port": 80}]}}]);
    driver.spec()["extraManifests"] = service("selector-node");
    driver.install(&world);
    let before = world.get(&driver.node());
    driver.spec()["extraManifests"] = service("new");
    let labels = json!({"app": "new", "app.kubernetes.io/name": "new"});
    driver.object("DaemonSet")["spec"]["selector"]["matchLabels"] = labels.clone();
    driver.object("DaemonSet")["spec"]["template"]["metadata"]["labels"] = labels;
    driver.pod("DaemonSet")["containers"][0]["image"] = json!("sample/driver:v2");
    driver.install(&world);

    let after = world.get(&driver.node());
    assert_eq!((uid(&after), &after["spec"]["selector"]), (uid(&before), &before["spec"]["selector"]));
    assert_eq!(
        after["spec"]["template"]["metadata"]["labels"],
        json!({"app": "selector-node", "app.kubernetes.io/name": "new"})
    );
    assert_eq!(containers(&after)[0]["image"], "sample/driver:v2");
    assert_eq!(world.get("service node -n selector")["spec"]["selector"], json!({"app": "selector-node"}));
}

#[test]
fn what_holds_nothing_is_recreated_and_the_rest_waits_for_a_person() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("fixed");
    driver.object("Deployment")["kind"] = json!("StatefulSet");
    let release = |driver: &mut Driver, number: u8| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": format!("job:{number}")}]});
        let address = (number > 1).then_some("None");
        driver.object("StatefulSet")["spec"]["serviceName"] = json!(format!("release-{number}"));
        driver.spec()["extraManifests"] = json!([
            {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "fixed"}, "value": number},
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "fixed"}, "spec": {"template": {"spec": pod}}},
            {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "fixed"}, "spec": {"clusterIP": address, "ports": [{"port": 1}]}},
        ]);
    };
    release(&mut driver, 1);
    driver.install(&world);
    release(&mut driver, 2);
    let resources = json!({"requests": {"storage": "1Gi"}});
    let claim =
        json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": resources}});
    driver.object("StatefulSet")["spec"]["volumeClaimTemplates"] = json!([claim]);
    driver.install(&world);
    let set = "statefulset fixed-controller -n fixed";
    assert_eq!(world.get(set)["spec"]["serviceName"], "release-2");
    assert_eq!(world.get("priorityclass fixed")["value"], 2);
    assert_eq!(containers(&world.get("job fixed -n fixed"))[0]["image"], "job:2");
    assert_eq!(world.get("service fixed -n fixed")["spec"]["clusterIP"], "None");

    // It has claims now.
    release(&mut driver, 3);
    assert_says(
        &driver.expect(&world, "ImmutableField"),
        &["StatefulSet fixed/fixed-controller: spec.serviceName cannot be changed"],
    );
    assert_eq!(world.get("priorityclass fixed")["value"], 2);
    world.kubectl(&format!("delete {set}"));
    world.wait("priorityclass fixed", |class| class["value"] == 3);
}

#[test]
fn attach_required_is_held_while_the_driver_has_volumes() {
    let mut world = world!(ControlPlane);
    let mut driver = Driver::new("attach");
    driver.install(&world);
    world.apply(&json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
                 "csi": {"driver": driver.name, "volumeHandle": "1"}},
    }));
    driver.object("CSIDriver")["spec"]["attachRequired"] = json!(true);
    assert_says(&driver.expect(&world, "ImmutableField"), &["attachRequired", "PersistentVolume data"]);

    // Deleting the CSIDriver is no way round it.
    world.stop();
    world.kubectl("delete csidriver attach.example.com");
    world.start();
    let restored = world.wait("csidriver attach.example.com", serde_json::Value::is_object);
    assert_eq!(restored["spec"]["attachRequired"], false);

    world.kubectl("delete pv data");
    world.wait("csidriver attach.example.com", |now| now["spec"]["attachRequired"] == true);
}

#[test]
fn renamed_node_plugins_each_follow_their_own_predecessor_in_turn() {
    let world = world!(ControlPlane);
    let with_pools = |prefix: &str, pools: [&str; 3]| {
        let mut driver = Driver::new("pools");
        let plugin = driver.object("DaemonSet").clone();
        driver.manifests().retain(|object| object["kind"] != "DaemonSet");
        for (pool, place) in pools.into_iter().zip(1..) {
            let (mut set, name) = (plugin.clone(), format!("{prefix}{place}-{pool}"));
            set["metadata"]["name"] = json!(name);
            set["spec"]["selector"]["matchLabels"] = json!({"app": name});
            set["spec"]["template"]["metadata"]["labels"] = json!({"app": name});
            set["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": pool});
            if pool == "windows" {
                set["spec"]["template"]["spec"]["nodeSelector"]["kubernetes.io/os"] = json!(pool);
            }
            driver.manifests().push(set);
        }
        driver
    };
    with_pools("old", ["big", "small", "windows"]).install(&world);
    let start = world.requests().len();
    with_pools("new", ["small", "big", "windows"]).install(&world);
    world.wait("daemonset new3-windows -n pools", Value::is_object);

    let written = || -> Vec<String> {
        let writes = world.requests().split_off(start).into_iter().filter(AuditEvent::is_write);
        let name = |uri: &str| Some(uri.split_once("/daemonsets/")?.1.split('?').next()?.to_owned());
        let mut names: Vec<String> = writes.filter_map(|write| name(&write.uri)).collect();
        names.dedup();
        names
    };
    let order = ["old2-small", "new1-small", "old1-big", "new2-big", "old3-windows", "new3-windows"];
    assert_eq!(until(written, |names| names.len() >= 6)[..6], order);
}
