//! What ordinary charts do, on real kubelets, with no patch from the user.

use csikeeper_testkit::sample;
use serde_json::{Value, json};

use crate::driver::{Driver, HOSTNAME, uid};
use crate::plan::oracle::{printed, run};
use crate::world::{World, assert_says, condition, list, until};

fn pods(world: &World, driver: &Driver, role: &str) -> Vec<Value> {
    let found = world.get(&format!("pods -n {0} -l app={0}-{role}", driver.options.namespace));
    list(&found["items"]).iter().map(|pod| uid(pod).clone()).collect()
}

#[test]
fn a_controller_that_cannot_surge_is_upgraded_and_rolled_back() {
    let world = world!(Nodes);
    let mut driver = Driver::new("surge");
    let apart = json!([{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "surge-controller"}}}]);
    driver.pod("Deployment")["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}});
    driver.object("Deployment")["spec"]["replicas"] = json!(2);

    // No pod has read the Secret that arrives late, and no container mounts the other one.
    driver.pod("Deployment")["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "late"}}]);
    driver.pod("Deployment")["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "leftover", "secret": {"secretName": "absent"}}));
    driver.expect(&world, "MissingReference");
    let waiting = until(|| pods(&world, &driver, "controller"), |pods| pods.len() == 2);
    world.kubectl("create secret generic late -n surge --from-literal=a=b");
    world.reason(&driver.name, "AsExpected");
    assert_eq!(pods(&world, &driver, "controller"), waiting);

    // Anti-affinity is in the way of the first change, and the host port of the later ones.
    let strategy = world.get(&driver.controller())["spec"]["strategy"].take();
    driver.pod("Deployment")["containers"][0]["ports"] = json!([{"containerPort": 9100, "hostPort": 9100}]);
    driver.expect(&world, "AsExpected");
    world.wait(&driver.controller(), |now| now["spec"]["strategy"] == strategy);
    driver.pod("Deployment").as_object_mut().unwrap().remove("affinity");
    driver.expect(&world, "AsExpected");
    world.wait(&driver.controller(), |now| now["spec"]["strategy"] == strategy);

    driver.pod("Deployment")["containers"][0]["image"] = json!("sample/absent:v1");
    driver.pod("Deployment")["containers"][0]["imagePullPolicy"] = json!("Never");
    assert_says(&driver.expect(&world, "RolledBack"), &["ErrImageNeverPull"]);
    world.wait(&driver.controller(), |now| {
        let status = &now["status"];
        now["spec"]["strategy"] == strategy && [&status["replicas"], &status["readyReplicas"]] == [2, 2]
    });
}

#[test]
fn a_drivers_own_webhook_lets_its_pods_start_and_a_new_cloud_identity_restarts_them() {
    let world = world!(Nodes);
    let mut driver = Driver::new("locked");
    let webhook = json!({
        "name": "pods.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 1,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "locked"}},
        "clientConfig": {"service": {"name": "hook", "namespace": "locked"}},
        "rules": [{"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods", "replicasets"]}],
    });
    driver.spec()["extraManifests"] = json!([
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "hook"},
         "spec": {"selector": {"app": "locked-controller"}, "ports": [{"port": 443}]}},
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
         "metadata": {"name": "locked"}, "webhooks": [webhook]},
    ]);
    assert_says(&printed(&run(&world, &[&driver.resource], &[]), 1), &["warning[webhook-deadlock]"]);
    driver.expect(&world, "AsExpected");

    // Nothing answers the webhook, and it still refuses every other pod.
    let stranger = format!("run stranger -n locked --dry-run=server --image={}", sample::BUSYBOX_IMAGE);
    assert_says(&until(|| world.try_kubectl(&stranger, ""), Result::is_err).unwrap_err(), &["failed calling webhook"]);

    let [controller, nodes] = ["controller", "node"].map(|role| pods(&world, &driver, role));
    driver.object("ServiceAccount")["metadata"]["annotations"] = json!({"eks.amazonaws.com/role-arn": "role/two"});
    assert_says(&printed(&run(&world, &[&driver.resource], &[]), 1), &["restart Deployment locked/locked-controller"]);
    world.apply(&driver.resource);
    until(|| pods(&world, &driver, "controller"), |now| now.len() == 1 && *now != controller);
    world.status(&driver.name, |status| condition(status, "Ready")["status"] == "True");

    assert_eq!(pods(&world, &driver, "node"), nodes);
}
