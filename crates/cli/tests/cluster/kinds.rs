//! Kinds that are not served yet, kinds that the operator has no rights for, and CRDs and Namespaces.

use serde_json::{Value, json};

use crate::driver::{Driver, definition};
use crate::world::{World, assert_says, condition};

#[track_caller]
fn grant(world: &World, resource: &str) {
    let verbs = "get,list,watch,create,patch,delete";
    world.kubectl(&format!("create clusterrole {resource} --resource={resource} --verb={verbs}"));
    world.kubectl(&format!(
        "create clusterrolebinding {resource} --clusterrole={resource} --serviceaccount=csikeeper:csikeeper"
    ));
}

#[test]
fn a_kind_without_its_crd_waits_and_holds_up_nothing() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("waiting");
    let class = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass",
                       "metadata": {"name": "waiting"}, "driver": driver.name, "deletionPolicy": "Delete"});
    driver.manifests().push(class);
    let waits = |status: &Value| {
        condition(status, "Progressing")["message"].to_string().contains("VolumeSnapshotClass waiting waits for")
    };
    assert!(waits(&driver.install(&world)));
    assert!(world.get(&driver.node()).is_object());

    // The second round is a CRD that is removed and comes back.
    for _ in 0..2 {
        world.apply(&definition("snapshot.storage.k8s.io", "VolumeSnapshotClass", "volumesnapshotclasses"));
        world.status(&driver.name, |status| !waits(status));
        world.kubectl("get --raw /apis/snapshot.storage.k8s.io/v1/volumesnapshotclasses/waiting");
        world.kubectl("delete crd volumesnapshotclasses.snapshot.storage.k8s.io");
        world.status(&driver.name, waits);
    }
}

#[test]
fn a_kind_without_rights_is_named_with_the_rule_to_add() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("rights");
    driver.manifests().push(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "limits"}}));
    let rule = r#"{apiGroups: [""], resources: ["limitranges"], verbs: [get, list, watch, create, patch, delete]}"#;
    assert_says(&driver.expect(&world, "Forbidden"), &["LimitRange rights/limits", rule]);
    grant(&world, "limitranges");
    world.applied(&driver.name);
    assert!(world.get("limitrange limits -n rights").is_object());
    // Other tests rely on the operator lacking this right.
    world.kubectl(&format!("delete sd {}", driver.name));
    world.kubectl("delete clusterrolebinding limitranges");
}

#[test]
fn crds_and_namespaces_are_created_shared_updated_and_never_deleted() {
    let world = world!(ControlPlane);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "pools"},
                      "rules": [{"apiGroups": ["example.com"], "resources": ["pools"], "verbs": ["*"]}]});
    world.apply(&role);
    world.kubectl("create clusterrolebinding pools --clusterrole=pools --serviceaccount=csikeeper:csikeeper");
    let crd = definition("example.com", "Pool", "pools");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shared"}});
    let pool = |version: &str| json!({"apiVersion": format!("example.com/{version}"), "kind": "Pool", "metadata": {"name": "p"}});

    let mut maker = Driver::new("maker");
    maker.spec()["extraManifests"] = json!([crd, namespace, pool("v1")]);
    maker.install(&world);
    assert!(world.get("pools.example.com p").is_object());
    assert_eq!(world.get("namespace maker")["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "privileged");
    let mut user = Driver::new("user");
    user.spec()["extraManifests"] = json!([crd, namespace]);
    user.install(&world);

    let mut next = crd.clone();
    next["spec"]["versions"][0]["name"] = json!("v2");
    maker.spec()["extraManifests"] = json!([next, namespace, pool("v2")]);
    assert_says(&maker.expect(&world, "StoredVersions"), &["pools.example.com", "v1"]);
    let mut old = crd["spec"]["versions"][0].clone();
    old["storage"] = json!(false);
    next["spec"]["versions"].as_array_mut().unwrap().push(old);
    maker.spec()["extraManifests"] = json!([next, namespace, pool("v2")]);
    maker.install(&world);
    assert_eq!(world.get("crd pools.example.com")["status"]["storedVersions"], json!(["v1", "v2"]));

    world.kubectl("delete sd --all");
    assert!(world.get("pools.example.com p").is_null());
    for kept in ["crd pools.example.com", "namespace shared", "namespace maker"] {
        let live = world.get(kept);
        assert!(live.is_object() && live["metadata"]["deletionTimestamp"].is_null(), "{kept}");
    }
}

#[test]
fn a_drivers_own_webhook_that_does_not_answer_cannot_lock_out_the_fix() {
    let world = world!(ControlPlane);
    let mut driver = Driver::new("locked");
    let rule = json!({"apiGroups": ["storage.k8s.io"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["storageclasses"]});
    let webhook = json!({"name": "locked.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
                         "clientConfig": {"service": {"namespace": "locked", "name": "absent"}}});
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                               "metadata": {"name": "locked"}, "webhooks": [webhook]});
    driver.spec()["extraManifests"] = json!([configuration]);
    driver.install(&world);
    let mut ours = configuration;
    ours["metadata"]["annotations"] = json!({"csikeeper.io/owner": "StorageDriver/locked.example.com"});
    world.apply(&ours);
    let refused = || world.try_kubectl("label storageclass locked a=b --dry-run=server", "").is_err();
    crate::world::until(refused, |refused| *refused);

    driver.spec()["extraManifests"] = json!([]);
    driver.object("StorageClass")["allowVolumeExpansion"] = json!(true);
    world.apply(&driver.resource);
    world.wait("storageclass locked", |class| class["allowVolumeExpansion"] == true);
}
