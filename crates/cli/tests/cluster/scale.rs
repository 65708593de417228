//! What must not grow with the cluster. The nodes here are objects with no kubelet; `cargo xtask bench` has the
//! figures.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::driver::Driver;
use crate::plan::oracle::{PLANNER, printed, run};
use crate::world::{World, list, until};

#[test]
fn status_keeps_its_size_and_neither_heartbeats_nor_unrelated_pods_cause_a_pass() {
    let world = world!(ControlPlane);
    let driver = Driver::new("scaled");
    let size_with = |nodes: std::ops::Range<usize>| {
        let node = |number| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("n{number:02}")}});
        let items: Value = nodes.clone().map(node).collect();
        world.pipe("create -f -", &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
        world.apply(&driver.resource);
        world.status(&driver.name, |status| status["nodes"]["updated"] == nodes.end);
        world.rest();
        let status = world.status(&driver.name, |status| list(&status["nodes"]["problems"]).len() == 10);
        status.to_string().len()
    };
    let (few, many) = (size_with(0..12), size_with(12..60));
    assert!(many < few + few / 10, "{few} bytes on 12 nodes, and {many} on 60");

    let labels = json!({"app": "neighbour"});
    let pod = json!({"containers": [{"name": "main", "image": "none"}]});
    let caused_by_others = |attempt: usize| {
        let before = reconciles(&world);
        let beat = json!({"type": "MemoryPressure", "status": "False", "reason": format!("Beat{attempt}")});
        world.patch("node n00 --subresource=status", &json!({"status": {"conditions": [beat]}}));
        world.apply(&json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "neighbour", "namespace": "scaled"},
            "spec": {
                "replicas": attempt,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }));
        world.wait("deployment neighbour -n scaled", |neighbour| neighbour["status"]["replicas"] == attempt);
        world.rest();
        reconciles(&world) - before
    };
    // Time itself causes a reconcile now and then, as when a fault has lasted two minutes, but not in every attempt.
    assert!((1..=4).map(caused_by_others).any(|reconciles| reconciles < 1.0));

    let before = reconciles(&world);
    world.kubectl("cordon n00");
    until(|| reconciles(&world), |now| *now > before);
    world.discard();
}

#[test]
fn a_plan_lists_the_cluster_in_pages_and_no_more_often_for_three_resources_than_for_one() {
    let world = world!(ControlPlane);
    let drivers = ["first", "second", "third"].map(Driver::new);
    let requests = || world.cluster().audit_log().unwrap().into_iter().filter(|request| request.user == PLANNER);
    let lists_for = |drivers: &[Driver]| {
        let (before, mut lists) = (requests().count(), BTreeMap::<String, usize>::new());
        printed(&run(&world, &drivers.iter().map(|driver| &driver.resource).collect::<Vec<_>>(), &[]), 1);
        for request in requests().skip(before).filter(|request| request.verb == "list") {
            assert!(request.uri.contains("limit="), "{} is not paged", request.uri);
            if !request.uri.contains("/namespaces/") && !request.uri.contains("metadata.name") {
                *lists.entry(request.uri.split('?').next().unwrap().to_owned()).or_default() += 1;
            }
        }
        lists
    };
    let (one, three) = (lists_for(&drivers[..1]), lists_for(&drivers));
    for path in [
        "/api/v1/nodes",
        "/api/v1/serviceaccounts",
        "/apis/apps/v1/daemonsets",
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    ] {
        assert_eq!(three[path], one[path], "{one:#?} against {three:#?}");
    }
}

fn reconciles(world: &World) -> f64 {
    let scrape = world.operator.as_ref().unwrap().scrape();
    scrape.value(r#"csikeeper_reconciles_total{name="scaled.example.com"}"#).unwrap()
}
