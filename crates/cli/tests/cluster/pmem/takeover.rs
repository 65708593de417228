//! Taking a driver over from the PMEM-CSI operator, and leaving it again.

use std::fs;
use std::path::Path;

use csikeeper_testkit::AuditEvent;
use csikeeper_testkit::corpus;
use serde_json::{Value, json};

use super::deployment::{CRD, Deployment, as_list, fetch, parse};
use crate::driver::{config_map, uid};
use crate::world::{World, assert_says, condition, list, until};

/// Creates what v1.1.0 makes of the resource, from its release's manifests, and what 1.0 has left behind.
fn install_as_the_old_operator(world: &World, corpus: &Path, deployment: &Deployment) -> [Vec<Value>; 2] {
    let read = |file: &str| fs::read_to_string(corpus.join("pmem").join(file)).unwrap();
    world.pipe("create -f -", &read("crd.yaml"));
    world.kubectl(&format!("wait --for=condition=Established {CRD}"));
    world.kubectl("create namespace pmem-csi");
    deployment.apply(world);
    let status = json!({"status": {"phase": "Running", "conditions": [{"type": "DriverDeployed", "status": "False"}]}});
    world.kubectl(&format!("patch pcd {} --subresource=status --type=merge -p {status}", deployment.name));
    let resource = world.get(&format!("pcd {}", deployment.name));

    // The manifests' own label stands where the operator puts `spec.labels`, and in the selectors too.
    let mut objects =
        parse(&read("pmem-csi-lvm.yaml").replace("pmem-csi.intel.com/deployment: lvm-production", "team: a"));
    for selector in objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/selector/matchLabels")) {
        selector.as_object_mut().unwrap().remove("team");
    }
    let mut leftovers = vec![
        json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 8000}]},
            "metadata": {"name": "pmem-csi-intel-com-scheduler", "namespace": "pmem-csi"}}),
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "pmem-csi-intel-com-hook"}}),
    ];
    for object in objects.iter_mut().chain(&mut leftovers) {
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": resource["apiVersion"], "kind": resource["kind"], "name": deployment.name,
            "uid": uid(&resource), "controller": true, "blockOwnerDeletion": true,
        }]);
    }
    world.pipe("create --field-manager=pmem-csi-operator -f -", &as_list(&[&objects[..], &leftovers].concat()));
    [objects, leftovers]
}

#[test]
fn a_takeover_changes_no_pod_template_and_prunes_what_is_left_over() {
    let Some(corpus) = corpus() else { return };
    let mut world = world!(ControlPlane);
    world.stop();
    let mut deployment =
        Deployment { name: "pmem-csi.intel.com", namespace: "pmem-csi", spec: json!({"labels": {"team": "a"}}) };
    let [objects, leftovers] = install_as_the_old_operator(&world, &corpus, &deployment);
    let node = deployment.object("daemonset", "node");
    let secrets = json!({"imagePullSecrets": [{"name": "registry"}]});
    world.patch(&node, &json!({"spec": {"template": {"spec": secrets}}}));
    world.patch(&deployment.object("serviceaccount", "webhooks"), &secrets);
    world.pipe("create -n pmem-csi -f -", &config_map("unrelated", "1").to_string());
    let essentials = |world: &World| -> Vec<Value> {
        let essential = |live: &Value| {
            // The generation of a DaemonSet's template would show a change that was undone again.
            let generation = &live["metadata"]["annotations"]["deprecated.daemonset.template.generation"];
            // The rollout gate changes the strategy, which restarts nothing.
            let mut spec = live["spec"].clone();
            spec.as_object_mut().and_then(|spec| spec.remove("updateStrategy"));
            json!([uid(live), generation, spec, live["rules"], live["subjects"], live["imagePullSecrets"]])
        };
        fetch(world, &objects).iter().map(essential).collect()
    };
    let before = essentials(&world);

    // The old CRD drops some of the status, which must not be written over and over.
    world.start();
    let resource =
        world.wait("pcd pmem-csi.intel.com", |pcd| condition(&pcd["status"], "Ready")["reason"] == "Unschedulable");
    assert_eq!(condition(&resource["status"], "DriverDeployed")["status"], "True");
    assert_eq!(resource["metadata"]["finalizers"], json!(["csikeeper.io/teardown"]));
    deployment.in_place(&world, &resource);
    assert_eq!(essentials(&world), before);
    assert_eq!(list(&world.get("replicasets -n pmem-csi")["items"]).len(), 1);
    assert!(
        leftovers.iter().all(|leftover| world.pipe("get --ignore-not-found -f -", &leftover.to_string()).is_empty())
    );
    assert!(world.get("configmap unrelated -n pmem-csi").is_object());
    let start = world.rest();
    world.kubectl("annotate pcd pmem-csi.intel.com note=1");
    world.rest();
    assert_eq!(world.requests().split_off(start).into_iter().filter(AuditEvent::is_write).collect::<Vec<_>>(), []);

    // A field that the old operator wrote goes when the spec drops it.
    world.succeed(&["install", "--pmem"]);
    deployment.valid(&world);
    deployment.spec = json!({"logLevel": 4});
    deployment.apply(&world);
    deployment.valid(&world);
    assert_eq!(world.get(&node)["spec"]["template"]["spec"]["imagePullSecrets"], secrets["imagePullSecrets"]);

    // An orphaning delete leaves the driver, whether the operator sees it happen or not, and a namesake finds it.
    let before = essentials(&world);
    world.kubectl("delete pcd pmem-csi.intel.com --cascade=orphan");
    deployment.apply(&world);
    deployment.valid(&world);
    world.stop();
    world.kubectl("delete pcd pmem-csi.intel.com --cascade=orphan --wait=false");
    world.wait("pcd pmem-csi.intel.com", |pcd| list(&pcd["metadata"]["finalizers"]).len() == 1);
    assert_says(&world.succeed(&["uninstall"]), &["pmemcsideployments.pmem-csi.intel.com kept"]);
    world.succeed(&["install"]);
    world.start();
    world.wait("pcd pmem-csi.intel.com", Value::is_null);
    assert_eq!(essentials(&world), before);

    world.stop();
    world.succeed(&["uninstall"]);
    until(|| world.get(CRD), Value::is_null);
    world.discard();
}
