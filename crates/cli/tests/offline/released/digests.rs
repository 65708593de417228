//! The value of each digest that outlasts a process, because it is stored or is in a name or a pod template.

use csikeeper_core::api::ProbeSpec;
use csikeeper_core::model::content::Content;
use csikeeper_core::model::health::subjects;
use csikeeper_core::model::live_workload::WorkloadView;
use csikeeper_core::model::node::NodeSet;
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::apply::content::ContentHashes;
use csikeeper_core::reconcile::apply::merge::merge_live_fields;
use csikeeper_core::reconcile::probe::{basis, family};
use csikeeper_core::reconcile::rollout::NodePlugin;
use csikeeper_core::{Object, ObjectId};
use csikeeper_testkit::json::list;
use serde_json::{Value, json};

use super::printed;

const EVERY_SIDECAR: &str = include_str!("inputs/every-sidecar.yaml");

#[test]
fn a_digest_is_the_sha_256_of_json_with_sorted_keys() {
    assert_eq!(Digest::of(&json!({"b": [1, 0.5, null], "a": "é"})).short(32), "21b7842baa4c4c283070237c812afb2b");
}

#[test]
fn the_content_of_a_secret_has_the_same_digest() {
    let content = Content::of(&json!({"data": {"b": "Mg==", "a": "MQ=="}, "binaryData": {}}));
    assert_eq!(content.digest.short(32), "defa4c23f761bdd5ad132a4c99cbfad8");
}

#[test]
fn changes_of_content_leave_the_same_stamps() {
    let with_hash = |hash: &str| {
        let (mut workload, mut hashes) = (daemon_set("v1"), ContentHashes::default());
        hashes.add("key", &ObjectId::new("", "Secret", Some("storage"), "login"), Some(hash.into()), false);
        hashes.add("key", &ObjectId::new("", "ConfigMap", Some("storage"), "optional"), None, false);
        hashes.attach(&mut workload);
        workload
    };
    let created = merge_live_fields(&with_hash("a"), None);
    let changed = merge_live_fields(&with_hash("b"), Some(&created));
    let returned = merge_live_fields(&with_hash("a"), Some(&changed));
    let stamps = [&created, &changed, &returned].map(|it| &it.json()["spec"]["template"]["metadata"]["annotations"]);
    assert_eq!(
        created.annotation("csikeeper.io/content-hashes"),
        Some("ConfigMap/optional=absent,Secret/login=a,key=key")
    );
    assert_eq!(
        json!(stamps),
        json!([null, {"csikeeper.io/content-change": "e1d66c3bad2e9e09"}, {"csikeeper.io/content-change": "4dfe800e96132deb"}])
    );
}

#[test]
fn a_rollout_has_the_same_key() {
    let sets = [daemon_set("v1"), daemon_set("v2")];
    let views = sets.each_ref().map(|object| WorkloadView::of(object.json()).unwrap());
    let plugins = [0, 1].map(|index| {
        let (object, live) = (&sets[index], &views[index]);
        let subject = subjects("disk.example.com", &[object], &NodeSet::default()).remove(0);
        NodePlugin { object, subject, live, hash: None, pods: &[], when_idle: false, tokens_since: 0 }
    });
    assert_eq!([NodePlugin::key(&plugins[..1]), NodePlugin::key(&plugins)], ["fe91e4d9df80", "f16f53ce4444"]);
}

#[test]
fn a_probe_has_the_same_basis_and_family() {
    let full = json!({
        "storageClass": "fast", "intervalSeconds": 7, "timeoutSeconds": 9, "size": "2Gi", "runAsUser": 1000,
        "nodeSelector": {"storage": "yes"}, "tolerations": [{"operator": "Exists"}],
    });
    let bases =
        [basis(&ProbeSpec::default(), None), basis(&serde_json::from_value(full).unwrap(), Some("0123456789ab"))];
    assert_eq!(bases, ["716778144eee", "5861752ab1e5"]);
    assert_eq!(family(&owner("disk.example.com")), "csikeeper-probe-0263aed2");
}

#[test]
fn an_owner_has_the_same_label_and_storage_name() {
    let (short, long) = (owner("disk.example.com"), owner(&"long.".repeat(20)));
    assert_eq!(
        [short.label(), short.storage_name()],
        ["disk.example.com", "csikeeper-storagedriver-disk-example-com-0263aed2"]
    );
    assert_eq!(long.label(), "long-long-long-long-long-long-long-long-long-long-long-2d9d8080");
    assert_eq!(
        long.storage_name(),
        "csikeeper-storagedriver-long-long-long-long-long-long-long-long-long-long-long-lo-5f5d3c06"
    );
}

#[test]
fn generated_workloads_have_the_same_names_and_health_ports() {
    let objects = printed(&["render", "-"], EVERY_SIDECAR);
    let found = ["Deployment", "DaemonSet"].map(|kind| {
        let workload = objects.iter().find(|object| object["kind"] == kind).unwrap();
        let ports = list(&workload["spec"]["template"]["spec"]["containers"]).iter().flat_map(|it| list(&it["ports"]));
        json!([workload["metadata"]["name"], ports.map(|port| port["containerPort"].clone()).collect::<Value>()])
    });
    assert_eq!(found[0], json!(["a-driver-with-a-very-long-2cc3e714-controller", [25577]]));
    assert_eq!(found[1], json!(["a-driver-with-a-very-long-2cc3e714-node", [25579, 25578]]));
}

#[test]
fn a_job_has_the_same_mark_whatever_the_settings() {
    for input in [EVERY_SIDECAR.to_owned(), format!("{EVERY_SIDECAR}---\n{}", include_str!("settings.yaml"))] {
        let job = printed(&["render", "-"], &input).into_iter().find(|object| object["kind"] == "Job").unwrap();
        assert_eq!(job["metadata"]["annotations"]["csikeeper.io/template-digest"], "94e9c8843b7c17f4355277143f1133e4");
    }
}

fn owner(name: &str) -> Owner {
    Owner::storage_driver(name)
}

fn daemon_set(version: &str) -> Object {
    let pod = json!({"containers": [{"name": "plugin", "image": format!("example.com/disk:{version}")}]});
    let set = json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "node", "namespace": "storage", "uid": "1"},
        "spec": {"template": {"spec": pod}},
    });
    set.try_into().unwrap()
}
