use serde_json::{Value, json};

use super::*;
use crate::Reason;
use crate::model::running::Programs;

fn render(spec: &Value, workloads: &[Value]) -> Result<Vec<Object>, Problem> {
    let stack: SnapshotStack = serde_json::from_value(json!({"metadata": {"name": NAME}, "spec": spec})).unwrap();
    let mut context = Context::new("home");
    context.own_image = Some("csikeeper:v1".into());
    for input in stack.inputs() {
        let select = |workload: &Value| Programs::of(workload)?.select(workload["key"].as_str()?, &input);
        let found = workloads.iter().filter(|workload| workload["kind"] == input.kind).filter_map(select).collect();
        context.provide(input, found);
    }
    crate::render(&stack, &context)
}

fn workload(kind: &str, key: &str, image: &str, replicas: u32) -> Value {
    let template = json!({"spec": {"containers": [{"image": "driver:v1"}, {"image": image}]}});
    json!({"kind": kind, "key": key, "spec": {"replicas": replicas, "template": template}})
}

#[test]
fn another_running_controller_is_a_conflict() {
    for (kind, image) in
        [("Deployment", "r.io:5000/a/snapshot-controller:v6"), ("StatefulSet", "csi-snapshot-controller@sha256:a")]
    {
        let problem = render(&json!({}), &[workload(kind, "other/c", image, 1)]).unwrap_err();
        assert_eq!(problem.reason(), Reason::Conflict);
        assert!(problem.message().starts_with(&format!("{kind} other/c ")));
    }
}

#[test]
fn a_controller_is_known_by_its_workloads_or_its_containers_name() {
    let release = "quay.io/ocp-v4.0-art-dev@sha256:a";
    for (name, container, image, conflicts) in [
        ("csi-snapshot-controller", "main", release, true),
        ("storage", "snapshot-controller", release, true),
        ("csi-snapshot-controller-operator", "csi-snapshot-controller-operator", release, false),
        ("nfs-snapshot-controller", "csi-snapshotter", release, false),
        ("nfs-snapshot-controller", "snapshot-controller", "csi-snapshotter:v8", false),
    ] {
        let mut other = workload("Deployment", &format!("other/{name}"), image, 1);
        other["spec"]["template"]["spec"]["containers"][1]["name"] = container.into();
        let reason = render(&json!({}), &[other]).err().map(|problem| problem.reason());
        assert_eq!(reason, conflicts.then_some(Reason::Conflict), "{name} {container}");
    }
}

#[test]
fn a_sidecar_a_stopped_controller_and_our_own_are_no_conflict() {
    let mut renamed = workload("Deployment", "home/renamed", "snapshot-controller", 1);
    renamed["metadata"]["annotations"]["csikeeper.io/owner"] = "SnapshotStack/cluster".into();
    let workloads = [
        workload("Deployment", "other/driver", "snapshot-controller/csi-snapshotter:v8", 1),
        workload("Deployment", "other/stopped", "snapshot-controller", 0),
        workload("Deployment", "home/snapshot-controller", "snapshot-controller", 1),
        renamed,
    ];
    assert_eq!(render(&json!({}), &workloads).unwrap(), render(&json!({}), &[]).unwrap());
}

#[test]
fn with_adopt_our_controller_joins_the_others_election() {
    let objects =
        render(&json!({"adopt": true}), &[workload("Deployment", "other/c", "snapshot-controller", 1)]).unwrap();
    let of_kind = |kind: &str| objects.iter().find(|object| object.kind() == kind).unwrap();
    assert!(of_kind("Deployment").json().to_string().contains("--leader-election-namespace=other"));
    assert_eq!([of_kind("Role").namespace(), of_kind("RoleBinding").namespace()], [Some("other"); 2]);
    assert_eq!(of_kind("RoleBinding").text("/subjects/0/namespace"), Some("home"));
}

#[test]
fn every_field_of_every_crd_is_described() {
    fn check(schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(name == "metadata" || field["description"].is_string(), "{name}");
            check(field.get("items").unwrap_or(field));
        }
    }

    let definitions = definitions::all(true);
    assert_eq!(definitions.len(), 6);
    for version in definitions.iter().flat_map(|crd| crd["spec"]["versions"].as_array().unwrap()) {
        check(&version["schema"]["openAPIV3Schema"]);
    }
}

#[test]
fn the_specs_namespace_wins_and_outside_kube_system_the_pods_get_a_quota() {
    for (namespace, quotas) in [("elsewhere", 2), ("kube-system", 0)] {
        let objects = render(&json!({"namespace": namespace}), &[]).unwrap();
        assert!(objects.iter().filter_map(Object::namespace).all(|found| found == namespace));
        assert_eq!(objects.iter().filter(|object| object.kind() == "ResourceQuota").count(), quotas);
    }
}

fn snapshotter(kind: &str, release: &str, flag: &str) -> Value {
    let mut driver = workload(kind, "disk/driver", &format!("csi-snapshotter:{release}"), 1);
    driver["spec"]["template"]["spec"]["containers"][1]["args"] = json!([flag]);
    driver
}

#[test]
fn the_controller_hands_snapshots_to_nodes_whenever_a_snapshotter_runs_there() {
    let [per_node, central] = ["--node-deployment", "--v=2"].map(|flag| snapshotter("DaemonSet", "v8.6.0", flag));
    let asked = |wanted: bool| json!({"controller": {"distributedSnapshotting": wanted}});
    for (spec, driver, expected) in [
        (json!({}), &per_node, true),
        (json!({}), &central, false),
        (asked(true), &central, true),
        (asked(false), &per_node, false),
    ] {
        let text = json!(render(&spec, std::slice::from_ref(driver)).unwrap()).to_string();
        assert_eq!(text.contains("--enable-distributed-snapshotting=true"), expected, "{spec}");
        assert!(text.contains(r#"["nodes","persistentvolumes"]"#));
    }
}

#[test]
fn group_snapshots_are_refused_beside_a_snapshotter_that_needs_conversion() {
    for (release, groups, is_refused) in [("v8.2.1", true, true), ("v8.4.0", true, false), ("v8.2.1", false, false)] {
        let driver = snapshotter("Deployment", release, "--feature-gates=CSIVolumeGroupSnapshot=true");
        assert_eq!(render(&json!({"groupSnapshots": groups}), &[driver]).is_err(), is_refused, "{release}");
    }
}
