//! Today's operator takes over a cluster as a release left it, and exports the release's metrics.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{record, settles};
use crate::operator::Operator;
use crate::world::{World, condition, list, until};

const NAME: &str = "stored.example.com";
const EVERYTHING: [&str; 2] =
    ["secrets,configmaps,daemonsets,deployments,pods -n stored", "secrets,configmaps -n csikeeper"];

#[test]
fn the_operator_takes_over_from_each_release_with_no_write_and_exports_its_metrics() {
    let mut releases: Vec<_> = fs::read_dir(record::path("offline/released/stored")).unwrap().flatten().collect();
    releases.retain(|entry| entry.path().is_dir());
    assert!(!releases.is_empty());
    for release in releases {
        let mut world = world!(Nodes);
        world.stop();
        restore(&world, &release.path());
        let (before, start) = (contents(&world), world.requests().len());

        // With no image of its own, the operator would forget the probe. The next one is not due for decades.
        world.operator = Some(Operator::start(world.cluster(), &["--image=csikeeper:test"]));
        let status = settles(&world, NAME, "Complete");
        assert_eq!(condition(&status, "Ready")["status"], "True", "{status:#}");
        world.rest();
        let after = contents(&world);
        for (object, was) in &before {
            let now = after.get(object).unwrap_or(&Value::Null);
            assert!(was == now, "{object} has changed:\n{was}\n{now}");
        }
        let is_report = |uri: &str| uri.contains("/status") || uri.contains("/events");
        let mut writes = world.requests().split_off(start);
        writes.retain(|request| request.is_write() && !is_report(&request.uri));
        assert_eq!(writes, []);

        check_metrics(&world);
        world.kubectl(&format!("delete sd/{NAME} storageconfig/cluster --timeout=90s"));
        world.stop();
        world.kubectl("delete configmap csikeeper-observed -n csikeeper");
    }
}

/// Writes a release's objects under the operator's name, and waits for their pods.
fn restore(world: &World, release: &Path) {
    let text = fs::read_to_string(release.join("objects.jsonl")).unwrap();
    let objects = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let is_state = |object: &Value| object["kind"] == "ConfigMap" && object["data"]["state.json"].is_string();
    let (state, mut others): (Vec<_>, Vec<_>) = objects.partition(is_state);
    let uids: Vec<Value> = others.iter().map(|object| object["metadata"]["uid"].clone()).collect();
    let apply = |objects: &mut [Value]| {
        for object in objects.iter_mut() {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.remove("uid");
            // These belong to the controllers of Kubernetes.
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.remove("deployment.kubernetes.io/revision");
                annotations.remove("deprecated.daemonset.template.generation");
            }
        }
        let all = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        let line = "apply --server-side --force-conflicts --field-manager=csikeeper -o json -f -";
        serde_json::from_str::<Value>(&world.pipe(line, &all)).unwrap()
    };
    world.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "stored"}}));
    let created = apply(&mut others);

    // The inventory names each object by a UID, which only the server can give.
    let mut state = json!(state).to_string();
    for (old, new) in uids.iter().zip(list(&created["items"])) {
        state = state.replace(old.as_str().unwrap(), new["metadata"]["uid"].as_str().unwrap());
    }
    apply(&mut serde_json::from_str::<Vec<Value>>(&state).unwrap());

    let is_ready = |pod: &&Value| condition(&pod["status"], "Ready")["status"] == "True";
    world.wait("pods -n stored", |pods| list(&pods["items"]).iter().filter(is_ready).count() == 3);
}

/// The identity and the content of each certificate, stored record, workload and pod.
fn contents(world: &World) -> BTreeMap<String, Value> {
    let describe = |it: &Value| {
        let metadata = &it["metadata"];
        let marks = json!([metadata["uid"], metadata["labels"], metadata["deletionTimestamp"]]);
        (format!("{} {}", it["kind"], metadata["name"]), json!([marks, it["data"], it["binaryData"], it["spec"]]))
    };
    EVERYTHING
        .iter()
        .flat_map(|query| list(&world.get(query)["items"]).iter().map(describe).collect::<Vec<_>>())
        .collect()
}

/// The stored probe gives the series of a probe that has passed. Its counter needs one that this process has run.
fn check_metrics(world: &World) {
    let scrape = || world.operator.as_ref().unwrap().scrape();
    let mut facts = record::metric_facts(&scrape().0);
    world.patch(&format!("sd {NAME}"), &json!({"spec": {"probe": {"storageClass": "absent"}}}));
    facts.extend(record::metric_facts(&until(scrape, |now| now.value("csikeeper_probes_total").is_some()).0));
    record::assert_kept("cluster/released/metrics.txt", facts);
}
