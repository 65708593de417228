//! Snapshot CRDs that were there before, with objects in them.

use std::path::Path;

use csikeeper_testkit::corpus;
use serde_json::{Value, json};

use super::rules::{class, valid};
use super::{as_list, assert_quiet, clear, definitions, expect, reason};
use crate::world::{World, assert_says, list, until};

const KINDS: [&str; 2] = ["VolumeSnapshot", "VolumeSnapshotContent"];
const ALL: &str = "volumesnapshotclasses,volumesnapshots,volumesnapshotcontents -A";

/// Installs a release's CRDs as a user would, with an object of each kind that is not about groups.
fn install(world: &World, folder: &Path) -> Vec<Value> {
    world.kubectl(&format!("apply -f {}", folder.display()));
    world.kubectl("wait --for=condition=Established crds --all");
    let mut objects = Vec::from(KINDS.map(|kind| valid(kind, "kept")));
    objects.push(class("VolumeSnapshotClass", "kept", "d", false));
    create(world, &objects);
    let status = r#"{"status":{"snapshotHandle":"s"}}"#;
    world.kubectl(&format!("patch volumesnapshotcontent kept --subresource=status --type=merge -p {status}"));
    list(&world.get(ALL)["items"]).to_vec()
}

/// Discovery can lag behind a CRD's being Established.
fn create(world: &World, objects: &[Value]) {
    until(|| world.try_kubectl("apply --server-side -f -", &as_list(objects)), Result::is_ok).unwrap();
}

fn field(objects: &[Value], pointer: &str) -> Vec<Value> {
    objects.iter().map(|object| object.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[track_caller]
fn assert_kept(world: &World, before: &[Value]) -> Vec<Value> {
    let after = list(&world.get(ALL)["items"]).to_vec();
    assert_eq!(after.len(), 3);
    for pointer in ["/metadata/uid", "/spec", "/status", "/driver"] {
        assert_eq!(field(&after, pointer), field(before, pointer), "{pointer}");
    }
    after
}

#[test]
fn crds_of_release_4_are_used_as_they_are_or_migrated_and_never_downgraded() {
    let Some(corpus) = corpus() else { return };
    let world = world!(ControlPlane);
    let before = install(&world, &corpus.join("snapshot/crds-v4.0.0"));
    let foreign = definitions(&world);
    let mut spec = json!({"webhook": {"enabled": false}});
    expect(&world, &spec, "Unschedulable");
    assert_eq!(definitions(&world), foreign);

    spec["adopt"] = json!(true);
    expect(&world, &spec, "Unschedulable");
    let upgraded = definitions(&world);
    assert_eq!(field(&upgraded, "/status/storedVersions"), vec![json!(["v1"]); 3], "{}", world.log());
    assert_eq!(field(&upgraded, "/spec/versions/1/served"), vec![json!(false); 3]);
    let versions = [&before, &assert_kept(&world, &before)].map(|objects| field(objects, "/metadata/resourceVersion"));
    assert!(versions[0].iter().zip(&versions[1]).all(|(old, new)| old != new), "an object was not stored again");

    let patch = |plural: &str, path: &str, value: Value| {
        let patch = json!([{"op": "add", "path": path, "value": value}]);
        world.kubectl(&format!("patch crd {plural}.snapshot.storage.k8s.io --type=json -p {patch}"));
    };
    let schema = "/spec/versions/0/schema/openAPIV3Schema";
    patch("volumesnapshotclasses", &format!("{schema}/properties/later"), json!({"type": "string"}));
    patch("volumesnapshotcontents", "/metadata/annotations/csikeeper.io~1release", json!("9.0.0"));
    patch("volumesnapshotcontents", "/spec/names/shortNames", json!(["later"]));
    patch("volumesnapshots", "/spec/names/shortNames", json!(["later"]));
    assert_quiet(&world);
    let is_later: Vec<bool> =
        definitions(&world).iter().map(|crd| crd["spec"].to_string().contains("\"later\"")).collect();
    assert_eq!(is_later, [true, true, false], "newer CRDs stay, and a mere edit is repaired");
    clear(&world);
}

#[test]
fn group_objects_of_release_8_1_stop_the_upgrade_until_they_are_gone() {
    let Some(corpus) = corpus() else { return };
    let world = world!(ControlPlane);
    let before = install(&world, &corpus.join("snapshot/crds-v8.1.0"));
    let mut group = valid("VolumeGroupSnapshot", "alpha");
    group["apiVersion"] = json!("groupsnapshot.storage.k8s.io/v1alpha1");
    create(&world, std::slice::from_ref(&group));
    // Releases 8.4 and 8.5 have a conversion webhook, whose bundle an injector writes. With one version it is not
    // called.
    let convert = |manager: &str, conversion: Value| {
        let (crd, patch) =
            ("volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io", json!({"conversion": conversion}));
        world.kubectl(&format!("patch crd {crd} --field-manager={manager} --type=merge -p {}", json!({"spec": patch})));
    };
    let service = json!({"service": {"namespace": "default", "name": "conversion"}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": service});
    convert("kubectl-patch", json!({"strategy": "Webhook", "webhook": webhook}));
    let bundle = world.kubectl("config view --flatten --minify -o jsonpath={..certificate-authority-data}");
    assert!(bundle.len() > 100);
    convert("cert-manager-cainjector", json!({"webhook": {"clientConfig": {"caBundle": bundle.trim()}}}));
    let foreign = field(&definitions(&world), "/spec");

    let mut spec = json!({"groupSnapshots": true, "webhook": {"enabled": false}});
    assert_says(&expect(&world, &spec, "StoredVersions"), &["does not serve v1", "spec.adopt"]);
    spec["adopt"] = json!(true);
    let steps = ["stored as v1alpha1", "kubectl get volumegroupsnapshots.groupsnapshot.storage.k8s.io -A", "Retain"];
    assert_says(&expect(&world, &spec, "StoredVersions"), &steps);
    assert_eq!(field(&definitions(&world), "/spec"), foreign);

    world.kubectl("delete volumegroupsnapshot alpha");
    reason(&world, "Unschedulable");
    let upgraded = definitions(&world);
    assert_eq!(field(&upgraded, "/status/storedVersions/0"), ["v1beta2", "v1beta2", "v1beta2", "v1", "v1", "v1"]);
    assert!(!json!(field(&upgraded, "/spec")).to_string().contains("v1alpha1"));
    assert_eq!(field(&upgraded, "/spec/conversion"), vec![json!({"strategy": "None"}); 6]);
    assert_kept(&world, &before);
    create(&world, &[valid("VolumeGroupSnapshot", "alpha")]);
    clear(&world);
}
