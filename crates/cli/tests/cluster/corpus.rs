//! Real vendors' manifests. Their images cannot be pulled, so they are applied and are truthfully not Ready.

use std::path::{Path, PathBuf};

use csikeeper_testkit::corpus;
use serde_json::{Value, json};

use crate::driver::mounted_volume;
use crate::world::{World, assert_says, condition, list, until};

fn folders(corpus: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> =
        std::fs::read_dir(corpus.join("drivers")).unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    folders
}

/// The folders of a driver's newer and older release.
pub(crate) fn upgrade_pairs(corpus: &Path) -> Vec<(PathBuf, PathBuf)> {
    let pair = |old: PathBuf| Some((PathBuf::from(old.to_str()?.strip_suffix("-old")?), old));
    let pairs: Vec<_> = folders(corpus).into_iter().filter_map(pair).collect();
    assert!(pairs.len() >= 2);
    pairs
}

/// Imports and applies a folder, and returns the resource and its status.
#[track_caller]
fn install(world: &World, folder: &Path) -> (Value, Value) {
    let resource = import(world, folder);
    let status = applied(world, &resource);
    (resource, status)
}

#[track_caller]
pub(crate) fn import(world: &World, folder: &Path) -> Value {
    let import = ["import", folder.to_str().unwrap(), "-o", "json"];
    let mut output = world.csikeeper(&import);
    if !output.status.success() {
        output = world.csikeeper(&[&import[..], &["--namespace", "kube-system"]].concat());
    }
    let mut resource: Value = serde_json::from_slice(&output.stdout).unwrap();
    // One vendor's CSIDriver has this field, which an older server rightly refuses.
    let field = "nodeAllocatableUpdatePeriodSeconds";
    for object in resource["spec"]["manifests"].as_array_mut().unwrap() {
        if !object["spec"][field].is_null() && !world.is_at_least(33) {
            object["spec"].as_object_mut().unwrap().remove(field);
        }
    }
    resource
}

/// Applies a resource, and returns its status once its objects exist.
#[track_caller]
pub(crate) fn applied(world: &World, resource: &Value) -> Value {
    world.apply(resource);
    // Some vendors leave a Secret or ConfigMap for the user to create, which holds up nothing at install.
    let reasons = ["Unschedulable", "NoNodes", "MissingReference"];
    let applied = |status: &Value| reasons.iter().any(|reason| condition(status, "Ready")["reason"] == *reason);
    world.status(resource["metadata"]["name"].as_str().unwrap(), applied)
}

#[test]
fn every_vendors_driver_is_applied_and_removed() {
    let Some(corpus) = corpus() else { return };
    let world = world!(ControlPlane);
    let folders = folders(&corpus);
    assert!(folders.len() >= 13);
    for folder in folders {
        let (resource, mut status) = install(&world, &folder);
        assert_eq!(
            (&status["phase"], &condition(&status, "Ready")["status"]),
            (&"Initializing".into(), &"False".into())
        );
        assert_eq!(list(&status["inventory"]).len(), list(&resource["spec"]["manifests"]).len(), "{folder:?}");
        // This cluster has no snapshot CRDs.
        status["inventory"].as_array_mut().unwrap().retain(|item| item["kind"] != "VolumeSnapshotClass");
        assert_eq!(world.live(&status).len(), list(&status["inventory"]).len(), "{folder:?}");
        world.kubectl("delete sd --all");
        let stays = |object: &Value| {
            object["kind"] == "CustomResourceDefinition"
                || object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
        };
        assert!(world.live(&status).iter().all(stays), "{folder:?}");
    }
}

#[test]
fn an_upgrade_and_a_downgrade_each_end_as_a_fresh_install() {
    let Some(corpus) = corpus() else { return };
    let world = world!(ControlPlane);
    for (new, old) in upgrade_pairs(&corpus) {
        let (_, new_status) = install(&world, &new);
        let fresh_new = world.contents(&new_status);
        world.kubectl("delete sd --all");
        let (_, old_status) = install(&world, &old);
        let fresh_old = world.contents(&old_status);
        assert_ne!(fresh_old, fresh_new);

        for (folder, fresh, other) in [(&new, &fresh_new, &old_status), (&old, &fresh_old, &new_status)] {
            let (_, status) = install(&world, folder);
            assert_eq!(&world.contents(&status), fresh, "{folder:?}");
            assert!(world.contents(other).iter().all(|object| fresh.contains(object)), "{folder:?} left something");
        }
        world.kubectl("delete sd --all");
    }
}

/// No pod can start here, but the guard goes by the objects: a pod on a node, its bound volume, and what names them.
#[test]
fn no_upgrade_or_downgrade_is_held_by_volumes_in_use() {
    let Some(corpus) = corpus() else { return };
    let world = world!(ControlPlane);
    let labels = json!({"kubernetes.io/os": "linux"});
    world.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "busy", "labels": labels}}));
    for (new, old) in upgrade_pairs(&corpus) {
        let fresh = [&new, &old].map(|folder| {
            let contents = world.contents(&install(&world, folder).1);
            world.kubectl("delete sd --all");
            contents
        });
        let driver = install(&world, &old).0["metadata"]["name"].take();
        let in_use = mounted_volume(driver.as_str().unwrap()).to_string();
        world.pipe("create -f -", &in_use);
        for (folder, fresh) in [&new, &old].into_iter().zip(fresh) {
            world.apply(&import(&world, folder));
            // A downgrade may drop a workload's last binding, which stays with its role while there are volumes.
            let is_kept = |object: &Value| folder == &old && object["apiVersion"] == "rbac.authorization.k8s.io/v1";
            let is_done = |now: &Vec<Value>| now.iter().filter(|it| fresh.contains(it) || !is_kept(it)).eq(&fresh);
            let status = || world.status(driver.as_str().unwrap(), |_| true);
            until(|| world.contents(&status()), is_done);
            // These releases do not let their own provisioner patch volumes, so only the newer resizer's role does.
            if ["csi-driver-nfs-old", "csi-driver-smb-old"].iter().any(|name| folder.ends_with(name)) {
                assert_says(&world.reason(driver.as_str().unwrap(), "VolumesInUse"), &["without rights"]);
            } else {
                assert_ne!(condition(&status(), "Ready")["reason"], "VolumesInUse", "{folder:?}");
            }
        }
        world.kubectl("delete sd --all --wait=false");
        assert_says(&world.reason(driver.as_str().unwrap(), "VolumesInUse"), &["claim default/used, pod default/used"]);
        world.pipe("delete --force --grace-period=0 -f -", &in_use);
        world.kubectl("delete sd --all");
    }
    world.kubectl("delete node busy");
}
