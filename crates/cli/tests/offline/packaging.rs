//! What the Helm chart and the kustomize base render.

use csikeeper_core::manifest;
use csikeeper_testkit::{Tier, cargo, command, tools};
use serde_json::{Value, json};

use crate::command::csikeeper;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const KEPT: [&str; 2] = ["CustomResourceDefinition", "ResourceQuota"];

fn objects(yaml: &str) -> Vec<Value> {
    let mut documents = manifest::read("the output", yaml.as_bytes()).unwrap();
    documents.sort_by_key(|document| document.object.id().to_string());
    documents.into_iter().map(|document| document.object.into()).collect()
}

fn installed(flags: &str) -> Vec<Value> {
    let line = format!("install --dry-run {flags}");
    let mut objects = objects(&csikeeper(&line.split(' ').collect::<Vec<_>>(), "").stdout);
    objects.retain(|object| object["kind"] != "Namespace");
    objects
}

/// Requires what must outlast the operator to have `mark`, and takes it away with its like.
fn without_keep(mut objects: Vec<Value>, mark: (&str, &str)) -> Vec<Value> {
    for definition in objects.iter_mut().filter(|object| KEPT.iter().any(|kind| object["kind"] == *kind)) {
        let mut annotations = definition["metadata"].as_object_mut().unwrap().remove("annotations").unwrap();
        let annotations = annotations.as_object_mut().unwrap();
        assert_eq!(annotations.remove(mark.0).unwrap(), mark.1);
        assert_eq!(annotations.remove("argocd.argoproj.io/sync-options").unwrap(), "Prune=false,Delete=false");
        if !annotations.is_empty() {
            definition["metadata"]["annotations"] = json!(annotations);
        }
    }
    objects
}

/// The namespace looks like a number, which a template that does not quote it would turn it into.
fn chart(values: &Value) -> Result<Vec<Value>, String> {
    let mut helm = tools::helm().unwrap();
    helm.args(["template", "any", "deploy/chart", "-n", "123", "-f", "-"]).current_dir(cargo::workspace());
    command::pipe(&mut helm, &values.to_string()).map(|yaml| objects(&yaml)).map_err(|error| error.to_string())
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or(&Value::Null)
}

#[test]
fn the_chart_and_the_base_give_what_install_applies() {
    if !Tier::ControlPlane.available() {
        return;
    }
    let base = command::output(tools::kubectl().unwrap().arg("kustomize").arg(cargo::workspace().join("deploy")));
    let base = without_keep(objects(&base.unwrap()), ("kustomize.toolkit.fluxcd.io/prune", "disabled"));
    assert!(base == installed(&format!("--image csikeeper:{VERSION}")), "run `cargo xtask generate`");

    let pmem = json!({"enabled": true, "image": "self", "namespace": "pmem"});
    let rendered = chart(&json!({"image": {"repository": "example.com:5000/own"}, "pmem": pmem})).unwrap();
    let mut rendered = without_keep(rendered, ("helm.sh/resource-policy", "keep"));
    let deployment = rendered.iter_mut().find(|object| object["kind"] == "Deployment").unwrap();
    assert_eq!(deployment["spec"].as_object_mut().unwrap().remove("replicas").unwrap(), 1);
    let flags = format!("-n 123 --image example.com:5000/own:{VERSION} --pmem --pmem-image self --pmem-namespace pmem");
    assert!(rendered == installed(&flags), "run `cargo xtask generate`");

    let system = ["template", "any", "deploy/chart", "-n", "kube-system", "--set", "image.repository=own"];
    let system = command::output(tools::helm().unwrap().args(system).current_dir(cargo::workspace())).unwrap();
    for objects in [objects(&system), installed("-n kube-system --image own")] {
        assert!(find(&objects, "ResourceQuota").is_null() && find(&objects, "Deployment").is_object());
    }

    let lint = ["lint", "--strict", "deploy/chart", "--set", "image.repository=own"];
    command::output(tools::helm().unwrap().args(lint).current_dir(cargo::workspace())).unwrap();
}

#[test]
fn each_value_reaches_its_field_and_text_stays_text() {
    if !Tier::ControlPlane.available() {
        return;
    }
    let (odd, digest) = ("a: b\n---\n{{ \"#\" }}", format!("sha256:{}", "0".repeat(64)));
    let values = json!({
        "image": {"repository": "own", "tag": "unused", "digest": digest, "pullPolicy": "Always"},
        "imagePullSecrets": [{"name": "pull"}],
        "replicas": 3,
        "resources": {"limits": {"memory": "1Gi"}},
        "nodeSelector": {"pool": "true"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "topologySpreadConstraints": [{"maxSkew": 1}],
        "priorityClassName": "on",
        "podAnnotations": {"note": odd},
        "podLabels": {"team": "1"},
        "extraArgs": [odd],
        "extraEnv": [{"name": "NOTE", "value": odd}],
        "crds": {"install": false},
        "pmem": {"enabled": true},
        "metrics": {
            "podMonitor": {"enabled": true, "interval": "15s", "labels": {"release": "main"}},
            "prometheusRule": {"enabled": true},
        },
    });
    let rendered = chart(&values).unwrap();
    let deployment = &find(&rendered, "Deployment")["spec"];
    let (metadata, pod) = (&deployment["template"]["metadata"], &deployment["template"]["spec"]);
    let container = &pod["containers"][0];
    for field in ["imagePullSecrets", "tolerations", "affinity", "topologySpreadConstraints", "priorityClassName"] {
        assert_eq!(pod[field], values[field], "{field}");
    }
    assert_eq!(find(&rendered, "ServiceAccount")["imagePullSecrets"], values["imagePullSecrets"]);
    assert_eq!(find(&rendered, "CustomResourceDefinition"), &Value::Null);
    assert_eq!(deployment["replicas"], 3);
    assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/os": "linux", "pool": "true"}));
    assert_eq!([&metadata["annotations"]["note"], &metadata["labels"]["team"]], [odd, "1"]);
    assert_eq!([&container["image"], &container["imagePullPolicy"]], [&format!("own@{digest}"), "Always"]);
    assert_eq!(container["resources"]["limits"]["memory"], "1Gi");
    assert_eq!(container["args"].as_array().unwrap().last().unwrap(), odd);
    assert_eq!(container["env"].as_array().unwrap().last().unwrap(), &values["extraEnv"][0]);

    let monitor = find(&rendered, "PodMonitor");
    assert_eq!(monitor["metadata"], json!({"name": "csikeeper", "namespace": "123", "labels": {"release": "main"}}));
    assert_eq!(monitor["spec"]["selector"], deployment["selector"]);
    let endpoint = json!({"port": container["ports"][0]["name"], "path": "/metrics", "interval": "15s"});
    assert_eq!(monitor["spec"]["podMetricsEndpoints"], json!([endpoint]));

    let alerts = std::fs::read_to_string(cargo::workspace().join("deploy/alerts.yaml")).unwrap();
    assert_eq!(find(&rendered, "PrometheusRule")["spec"], serde_saphyr::from_str::<Value>(&alerts).unwrap());

    let bare = chart(&json!({"image": {"repository": "own"}, "podAnnotations": null, "tolerations": []})).unwrap();
    let template = &find(&bare, "Deployment")["spec"]["template"];
    assert_eq!([&template["metadata"]["annotations"], &template["spec"]["tolerations"]], [&Value::Null; 2]);
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    if !Tier::ControlPlane.available() {
        return;
    }
    assert!(chart(&json!({})).unwrap_err().contains("image.repository is not set"));
    for (mut values, name) in [
        (json!({"replicaCount": 2}), "replicaCount"),
        (json!({"replicas": "two"}), "replicas"),
        (json!({"image": {"repository": "own:v1"}}), "repository"),
        (json!({"image": {"tag": 1.10}}), "tag"),
        (json!({"resources": {"memory": "1Gi"}}), "memory"),
        (json!({"imagePullSecrets": ["pull"]}), "imagePullSecrets"),
        (json!({"podLabels": {"app.kubernetes.io/name": "other"}}), "app.kubernetes.io/name"),
        (json!({"pmem": {"namespace": "No"}}), "namespace"),
    ] {
        if values["image"]["repository"].is_null() {
            values["image"]["repository"] = json!("own");
        }
        let error = chart(&values).unwrap_err();
        assert!(error.contains("schema") && error.contains(name), "{values}: {error}");
    }
}
