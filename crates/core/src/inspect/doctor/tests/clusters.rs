use jiff::Timestamp;

use super::Severity::{Error, Warning};
use super::*;

fn registered(node: &str, drivers: &[&str]) -> Value {
    let drivers: Value = drivers.iter().map(|name| json!({"name": name})).collect();
    object(&kind::CSI_NODE, node, json!({"spec": {"drivers": drivers}}))
}

fn workload(kind: &Kind, name: &str, pod: &Value) -> Value {
    let metadata = json!({"namespace": "x", "uid": name});
    object(kind, name, json!({"metadata": metadata, "spec": {"template": {"spec": pod}}}))
}

fn plugin(name: &str, image: &str) -> Value {
    let volumes = json!([{"hostPath": {"path": "/var/lib/kubelet/plugins_registry"}}]);
    workload(&kind::DAEMON_SET, name, &json!({"containers": [{"name": "c", "image": image}], "volumes": volumes}))
}

fn ago(seconds: i64) -> String {
    Timestamp::from_second(NOW - seconds).unwrap().to_string()
}

#[test]
fn a_plugin_that_never_names_its_driver_is_matched_and_excused_nodes_are_left_alone() {
    let (mut down, mut new, mut tainted) = (node("down"), node("new"), node("tainted"));
    down["status"] = Value::Null;
    new["metadata"]["creationTimestamp"] = ago(10).into();
    tainted["spec"] = json!({"taints": [{"key": "a", "effect": "NoSchedule"}]});
    let drivers = ["nfs.csi.k8s.io", "dobs.example.com"];
    let mut cluster =
        vec![node("n1"), node("n2"), down, new, tainted, registered("n1", &drivers), registered("n2", &drivers)];
    cluster.extend(["csi-nfs-node", "storage"].map(|name| plugin(name, "csi-node-driver-registrar:v2.17.0")));
    cluster.push(plugin("gpu", "device-plugin:v1"));
    let fragile =
        (Warning, Check::FuseMounts, "the mounts of nfs.csi.k8s.io end with the pods of DaemonSet x/csi-nfs-node");
    assert_finds(&examine(&facts(&cluster)), &[fragile]);
    cluster[7]["spec"]["template"]["spec"]["hostNetwork"] = json!(true);
    assert_finds(&examine(&facts(&cluster)), &[]);

    for (kept, lost) in [(drivers[0], drivers[1]), (drivers[1], drivers[0])] {
        cluster[6] = registered("n2", &[kept]);
        let words = format!("{lost} is not registered on n2, where it has no pod");
        assert_finds(&examine(&facts(&cluster)), &[(Error, Check::NotRegistered, &words)]);
    }
}

#[test]
fn a_provisioner_that_is_no_csi_driver_is_not_gone() {
    let class = |name, provisioner| object(&kind::STORAGE_CLASS, name, json!({"provisioner": provisioner}));
    let pod = json!({"containers": [{"name": "c", "env": [{"name": "PROVISIONER_NAME", "value": "nfs-client"}]}]});
    let mut cluster = vec![class("a", "kubernetes.io/no-provisioner"), class("b", "nfs-client")];
    assert_finds(&examine(&facts(&cluster)), &[(Warning, Check::DriverGone, "nfs-client has no node plugin")]);

    let mut blind = facts(&cluster);
    blind.add_unreadable(&kind::DEPLOYMENT, "forbidden");
    assert_finds(&examine(&blind), &[(Warning, Check::Unreadable, "forbidden")]);
    cluster.push(workload(&kind::DEPLOYMENT, "nfs", &pod));
    assert_finds(&examine(&facts(&cluster)), &[]);
}

#[test]
fn an_attachment_is_stuck_once_it_is_overdue() {
    let error = json!({"attachError": {"message": "login token=hunter2 refused"}});
    let cases = [
        (10, None, json!({}), "n1", None),
        (900, None, json!({"attached": true}), "n1", None),
        (900, Some(10), json!({"attached": true}), "n1", None),
        (10, None, error, "n1", Some((Warning, "the driver says: login token=<redacted> refused"))),
        (900, None, json!({}), "n1", Some((Error, "attaching to n1 for 15 minutes; no attacher"))),
        (900, Some(130), json!({"attached": true}), "n1", Some((Error, "detaching from n1 for 2 minutes"))),
        (900, None, json!({"attached": true}), "n2", Some((Warning, "that node no longer exists"))),
    ];
    for (age, deleted, status, on, expected) in cases {
        let mut attachment = object(&kind::VOLUME_ATTACHMENT, "a", json!({"spec": {"nodeName": on}, "status": status}));
        attachment["metadata"]["creationTimestamp"] = ago(age).into();
        attachment["metadata"]["deletionTimestamp"] = json!(deleted.map(ago));
        let expected = expected.map(|(severity, words)| (severity, Check::StuckAttachment, words));
        assert_finds(&examine(&facts(&[node("n1"), attachment])), expected.as_slice());
    }
}

#[test]
fn a_snapshot_controller_in_the_control_plane_shows_by_its_lease() {
    for (age, expected) in [(5, None), (3600, Some((Warning, Check::SnapshotController, "no snapshot controller")))] {
        let lease = json!({"metadata": {"namespace": "kube-system"}, "spec": {"renewTime": ago(age)}});
        let mut facts = facts(&[object(&kind::LEASE, "snapshot-controller-leader", lease)]);
        facts.add_served(&json!({"groupVersion": kinds::SNAPSHOT_APIS[0], "resources": [{"name": "volumesnapshots"}]}));
        assert_finds(&examine(&facts), expected.as_slice());
    }
}

#[test]
fn a_driver_in_the_operators_namespace_is_named_unless_that_cannot_be_deleted() {
    let found = |operators: &str, drivers: &str, owner: &str| {
        let mut driver = plugin("node", "csi-node-driver-registrar:v2.17.0");
        driver["metadata"]["namespace"] = json!(drivers);
        driver["metadata"]["annotations"] = json!({"csikeeper.io/owner": owner});
        let binding = object(&kind::CLUSTER_ROLE_BINDING, "csikeeper", json!({"subjects": [{"namespace": operators}]}));
        examine(&facts(&[driver, binding]))
    };
    let words = "StorageDriver/a runs in the operator's namespace, and deleting that would delete DaemonSet ops/node";
    assert_finds(&found("ops", "ops", "StorageDriver/a"), &[(Warning, Check::OperatorNamespace, words)]);
    assert_finds(&found("ops", "ops", "SnapshotStack/cluster"), &[(Severity::Info, Check::OperatorNamespace, "")]);
    assert_finds(&found("ops", "other", "StorageDriver/a"), &[]);
    assert_finds(&found("kube-system", "kube-system", "StorageDriver/a"), &[]);
}
