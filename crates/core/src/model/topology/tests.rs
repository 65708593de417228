use serde_json::{Value, json};

use super::*;
use crate::model::node::NodeSet;

fn driver(name: &str) -> Object {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": name}}).try_into().unwrap()
}

fn workload(kind: &str, name: &str, container: &Value) -> Object {
    let spec = json!({"template": {"spec": {"containers": [container]}}});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).try_into().unwrap()
}

fn plugin(kind: &str, name: &str, argument: &str) -> Object {
    workload(kind, name, &json!({"args": ["--registry=/plugins_registry", argument]}))
}

fn names<'a>(objects: &[&'a Object]) -> Vec<&'a str> {
    objects.iter().map(|object| object.name()).collect()
}

#[test]
fn objects_are_sorted_by_the_part_that_they_play() {
    let objects = [
        driver("d"),
        plugin("DaemonSet", "node", ""),
        plugin("StatefulSet", "both", ""),
        workload("DaemonSet", "agent", &json!({})),
        workload("Deployment", "controller", &json!({"name": "csi-attacher"})),
    ];
    let topology = DriverTopology::of(&objects);
    assert_eq!(topology.drivers_or("resource"), ["d"]);
    assert_eq!(names(&topology.workloads), ["node", "both", "agent", "controller"]);
    assert_eq!(names(&topology.node_plugins), ["node", "both"]);

    let without = DriverTopology::of(&objects[1..4]);
    assert_eq!(without.drivers_or("resource"), ["resource"]);
}

#[test]
fn a_plugin_is_not_taken_for_that_of_a_driver_whose_name_is_part_of_its_own() {
    let objects = [driver("csi.example.com"), driver("rbd.csi.example.com")];
    let set = plugin("DaemonSet", "a", "--path=/plugins/rbd.csi.example.com/csi.sock");
    assert_eq!(
        DriverTopology::of(&objects).registered_by(&set, "resource", &NodeSet::default()),
        ["rbd.csi.example.com"]
    );
}

#[test]
fn a_plugin_goes_to_the_driver_of_the_strongest_hint() {
    let objects = [
        plugin("DaemonSet", "nfs-lookalike", "--kubelet-registration-path=/plugins/smb.io/csi.sock"),
        workload("DaemonSet", "csi-nfs-node", &json!({"image": "csi-node-driver-registrar:v2.17.0"})),
        plugin("DaemonSet", "unplaced", ""),
    ];
    let drivers = [("smb.io", true), ("nfs.io", true), ("other.io", true), ("gone.io", false)]
        .map(|(name, is_installed)| DriverIdentity { name, owner: None, is_installed });
    let plugins = DriverTopology::of(&objects).node_plugins_of(&drivers);
    let found: Vec<_> = plugins.iter().map(|plugins| names(plugins)).collect();
    assert_eq!(found, [vec!["nfs-lookalike"], vec!["csi-nfs-node"], vec!["unplaced"], vec![]]);
}
