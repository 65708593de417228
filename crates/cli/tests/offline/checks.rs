//! The checks of `plan` raise no false alarm on real vendors' files, or on what csikeeper generates.

use std::fs;
use std::path::Path;

use csikeeper_core::inspect::doctor::{Check, ClusterFacts, Finding, ProposedChange, Severity};
use csikeeper_core::{Object, manifest};
use csikeeper_testkit::corpus;
use serde_json::json;

use crate::command::csikeeper;
use crate::corpus::{folders, import_folder};

#[track_caller]
fn render(resource: &str) -> Vec<Object> {
    let outcome = csikeeper(&["render", "-", "--image=own:v1"], resource);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    manifest::read("stdout", outcome.stdout.as_bytes()).unwrap().into_iter().map(|found| found.object).collect()
}

fn stack() -> Vec<Object> {
    let stack = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "SnapshotStack", "metadata": {"name": "cluster"}, "spec": {"groupSnapshots": true}});
    render(&stack.to_string())
}

/// In a cluster of one node that holds only `others`.
fn check(change: &ProposedChange, others: &[Object]) -> Vec<Finding> {
    let mut facts = ClusterFacts::default();
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": {"kubernetes.io/os": "linux"}}});
    facts.add(node.try_into().unwrap());
    for id in change.needs() {
        facts.add_absent(id);
    }
    for object in others {
        facts.add(object.clone());
    }
    change.check(facts)
}

#[test]
fn vendors_files_lack_only_what_their_users_must_create() {
    let Some(corpus) = corpus() else { return };
    let name = |folder: &Path| folder.file_name().unwrap().to_str().unwrap().to_owned();
    let drivers: Vec<(String, Vec<Object>)> =
        folders(&corpus).iter().map(|folder| (name(folder), render(&import_folder(folder, &[]).stdout))).collect();
    let left_to_users = [
        ("ceph-csi-rbd", "ConfigMap default/ceph-csi-encryption-kms-config"),
        ("ceph-csi-rbd", "is older than 8.4"),
        ("digitalocean-csi", "Secret kube-system/digitalocean"),
        ("digitalocean-csi", "volumeattributesclasses"),
        ("openstack-cinder-csi", "Secret kube-system/cloud-config"),
    ];
    let provided = stack();
    for (name, wanted) in &drivers {
        // It joins all the others, and replaces its own older release.
        let is_older = |other: &str| other.strip_suffix("-old") == Some(name);
        let live =
            drivers.iter().filter(|(other, _)| is_older(other)).flat_map(|(_, objects)| objects.clone()).collect();
        let others: Vec<Object> =
            drivers.iter().filter(|(other, _)| other != name).flat_map(|(_, all)| all.clone()).collect();
        let findings = check(
            &ProposedChange { wanted: wanted.clone(), live, provided: provided.clone(), ..ProposedChange::default() },
            &others,
        );
        let expected: Vec<_> = left_to_users.iter().filter(|(vendor, _)| vendor == name).map(|(_, it)| it).collect();
        let is_true = |found: &Finding| {
            (found.severity == Severity::Warning || found.check == Check::SnapshotCrds)
                && expected.iter().any(|it| found.message.contains(*it))
        };
        let is_found = |lack: &&&str| findings.iter().any(|found| found.message.contains(**lack));
        assert!(findings.iter().all(is_true) && expected.iter().all(is_found), "{name}: {findings:#?}");

        // So that the silence is not that of a check which sees no sidecar.
        let has_provisioner = wanted.iter().any(|object| object.json().to_string().contains("/csi-provisioner:"));
        let unbound = wanted.iter().filter(|object| !object.kind().ends_with("Binding")).cloned().collect();
        let findings = check(&ProposedChange { wanted: unbound, ..ProposedChange::default() }, &[]);
        assert_eq!(
            findings.iter().any(|found| found.message.contains("rights: list, watch, create, delete")),
            has_provisioner,
            "{name}"
        );
    }
}

#[test]
fn generated_objects_pass_every_check() {
    let example = |name: &str| {
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)).unwrap()
    };
    let mut resources = Vec::from(["nfs.yaml", "host-path.yaml"].map(example));
    for provisioning in ["Central", "PerNode"] {
        let capabilities = ["Provision", "Attach", "Resize", "Snapshot", "Capacity", "HealthMonitor"];
        let plugin = json!({"image": "a:v1", "capabilities": capabilities, "provisioning": provisioning});
        let driver = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": {"name": "a.io"}, "spec": {"plugin": plugin}});
        resources.push(driver.to_string());
    }
    let provided = stack();
    for resource in resources {
        let change =
            ProposedChange { wanted: render(&resource), provided: provided.clone(), ..ProposedChange::default() };
        assert_eq!(check(&change, &[]), [], "{resource}");
    }
    let findings = check(&ProposedChange { wanted: provided, ..ProposedChange::default() }, &[]);
    assert!(findings.iter().all(|found| found.message.contains("without Secret")), "{findings:#?}");
}

#[test]
fn doctor_exits_with_2_when_it_cannot_look() {
    let folder = tempfile::tempdir().unwrap();
    let [config, bundle, lost] =
        ["config", "b.tar.gz", "no/b.tar.gz"].map(|name| folder.path().join(name).display().to_string());
    let cases = [
        (&bundle, "cannot use --kubeconfig"),
        (&lost, "cannot write --bundle"),
        (&folder.path().display().to_string(), "not a plain file"),
    ];
    for (bundle, words) in cases {
        let outcome = csikeeper(&["doctor", "--kubeconfig", &config, "--bundle", bundle], "");
        outcome.assert_refused(words);
        assert_eq!((outcome.code, fs::read_dir(folder.path()).unwrap().count()), (Some(2), 0));
    }
}
