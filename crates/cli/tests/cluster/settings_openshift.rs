//! StorageConfig with OpenShift's own CRDs, which are installed while the operator runs.

use std::fs;

use csikeeper_testkit::AuditEvent;
use csikeeper_testkit::corpus;
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::settings::{bundle, configure, fails, observes, template};
use crate::world::{World, assert_says, list, until};

const FOLDER: &str = "/etc/kubernetes/static-pod-resources/configmaps/cloud-config";
const ARGUMENTS: &str = "/cloud/extendedArguments";

fn put(world: &World, kind: &str, spec: &Value, status: Option<&Value>) {
    let metadata = json!({"name": "cluster"});
    world.apply(&json!({"apiVersion": "config.openshift.io/v1", "kind": kind, "metadata": metadata, "spec": spec}));
    if let Some(status) = status {
        let patch = format!("patch {kind}.config.openshift.io cluster --subresource=status --type=merge");
        world.pipe(&format!("{patch} --patch-file=/dev/stdin"), &json!({"status": status}).to_string());
    }
}

fn infrastructure(world: &World, config: &str) {
    let status = json!({"platformStatus": {"type": "AWS"}, "controlPlaneTopology": "External", "infrastructureTopology": "SingleReplica"});
    put(world, "Infrastructure", &json!({"cloudConfig": {"name": config, "key": "config"}}), Some(&status));
}

fn gate(world: &World, list: &str) {
    let spec = json!({"featureSet": "CustomNoUpgrade", "customNoUpgrade": {list: ["ExternalCloudProvider"]}});
    put(world, "FeatureGate", &spec, None);
}

fn provider(world: &World, text: &str) {
    let metadata = json!({"name": "provider", "namespace": "openshift-config"});
    world.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config": text}}));
}

/// Waits until the driver's copy of the cloud configuration has this text, or is gone.
#[track_caller]
fn copied(world: &World, text: Option<&str>) {
    world.wait("configmaps -n cloudy", |all| {
        list(&all["items"]).iter().find_map(|it| it["data"]["config"].as_str()) == text
    });
}

#[test]
fn openshifts_configuration_is_followed_from_when_its_crds_appear() {
    let Some(corpus) = corpus() else { return };
    let mut world = world!(ControlPlane);
    configure(&world, &json!({}));
    observes(&world, "/cloud", &Value::Null);
    let mut driver = Driver::new("cloudy");
    driver.spec()["cloudConfig"] = json!({"containers": ["driver"]});
    driver.pod("Deployment")["nodeSelector"] = json!({"node-role.kubernetes.io/master": ""});
    driver.install(&world);

    let has_ip_functions = world.is_at_least(31);
    for file in fs::read_dir(corpus.join("openshift")).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "yaml") {
            let text = fs::read_to_string(file).unwrap();
            // The rules of these CRDs call functions that 1.30 lacks, so there they are left out.
            let (line, text) = if has_ip_functions {
                ("create -f -", text)
            } else {
                ("create --validate=false -f -", text.replace("x-kubernetes-validations:", "ignored:"))
            };
            world.pipe(line, &text);
        }
    }
    world.kubectl("wait crd --all --for=condition=Established");
    world.kubectl("create namespace openshift-config");
    fails(&world, &["cloud: Infrastructure cluster does not exist"]);

    proxy_and_tls(&world, &driver);
    cloud(&world, &driver);
    failures(&world);
    unreadable(&mut world);

    let start = world.rest();
    world.rest();
    assert!(world.requests()[start..].iter().all(AuditEvent::is_idle));
    world.kubectl("delete crd infrastructures.config.openshift.io");
    assert_eq!(observes(&world, "/cloud", &Value::Null)["topology"], Value::Null);
    world.discard();
}

fn proxy_and_tls(world: &World, driver: &Driver) {
    put(world, "FeatureGate", &json!({}), None);
    put(world, "Infrastructure", &json!({}), Some(&json!({"platformStatus": {"type": "None"}})));
    world.apply(&bundle("openshift-config", "user-ca", "AAAA"));
    let spec = json!({"httpProxy": "http://wish.invalid", "trustedCA": {"name": "user-ca"}});
    put(world, "Proxy", &spec, Some(&json!({"httpProxy": "http://proxy.invalid"})));
    put(world, "APIServer", &json!({"tlsSecurityProfile": {"type": "Old", "old": {}}}), None);
    observes(world, "/tlsProfile/minTLSVersion", &json!("VersionTLS10"));
    let has = |node: &Value, words: &str| template(node).to_string().contains(words);
    world.wait(&driver.node(), |node| has(node, "http://proxy.invalid") && has(node, "-trusted-ca"));

    configure(world, &json!({"proxy": {}, "tlsProfile": {"type": "Modern"}}));
    assert_eq!(observes(world, "/tlsProfile/minTLSVersion", &json!("VersionTLS13"))["proxy"], Value::Null);
    configure(world, &json!({}));
    world.kubectl("delete proxy.config.openshift.io/cluster apiserver.config.openshift.io/cluster");
    let observed = observes(world, "/tlsProfile/minTLSVersion", &json!("VersionTLS12"));
    assert_eq!([&observed["proxy"], &observed["trustedCA"]], [&Value::Null; 2]);
    world.kubectl("delete infrastructure cluster");
}

fn cloud(world: &World, driver: &Driver) {
    infrastructure(world, "");
    let observed = observes(world, ARGUMENTS, &json!({"external-cloud-volume-plugin": ["aws"]}));
    assert_eq!(observed["topology"], json!({"replicas": 1, "controlPlane": "External"}));
    world.wait(&driver.controller(), |it| {
        template(it)["spec"]["nodeSelector"].as_object().is_none_or(serde_json::Map::is_empty)
    });

    provider(world, "first");
    infrastructure(world, "provider");
    let path = [format!("{FOLDER}/config")];
    gate(world, "disabled");
    observes(world, ARGUMENTS, &json!({"cloud-provider": ["aws"], "cloud-config": path}));
    gate(world, "enabled");
    observes(world, ARGUMENTS, &json!({"external-cloud-volume-plugin": ["aws"], "cloud-config": path}));
    copied(world, Some("first"));
    let mounted = world.wait(&driver.controller(), |it| template(it).to_string().contains("/etc/cloud"));
    provider(world, "second");
    copied(world, Some("second"));
    world.wait(&driver.controller(), |it| template(it) != template(&mounted));
}

fn failures(world: &World) {
    let before = observes(world, "/cloud/external", &json!(true));
    let keeps = |words: &[&str]| {
        assert_eq!(fails(world, words), before);
        copied(world, Some("second"));
    };
    world.kubectl("delete featuregate cluster");
    keeps(&["FeatureGate cluster does not exist"]);

    // A set that only a later OpenShift has needs that version's CRD.
    let sets = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/featureSet/enum/-";
    let patch = json!([{"op": "add", "path": sets, "value": "Future"}]).to_string();
    world.pipe("patch crd featuregates.config.openshift.io --type=json --patch-file=/dev/stdin", &patch);
    let future = json!({"apiVersion": "config.openshift.io/v1", "kind": "FeatureGate", "metadata": {"name": "cluster"}, "spec": {"featureSet": "Future"}});
    until(|| world.try_kubectl("create -f -", &future.to_string()).err(), Option::is_none);
    keeps(&["unknown spec.featureSet \"Future\""]);

    world.kubectl("delete configmap provider -n openshift-config");
    gate(world, "disabled");
    keeps(&["ConfigMap openshift-config/provider does not exist"]);
    world.kubectl("delete infrastructure cluster");
    keeps(&["cloud: Infrastructure cluster does not exist", "topology: Infrastructure cluster is missing"]);

    infrastructure(world, "");
    observes(world, ARGUMENTS, &json!({"cloud-provider": ["aws"]}));
    copied(world, None);
    assert_says(&world.kubectl("events --for=storageconfig/cluster"), &["cloud.external changed from true to false"]);
}

/// An open watch outlives its permission, so the operator is restarted. Its values then come from the stored ones.
fn unreadable(world: &mut World) {
    let before = observes(world, "/cloud/external", &json!(false));
    world.stop();
    let role = world.kubectl("get clusterrole csikeeper -o json");
    world.pipe("replace -f -", &role.replace("\"infrastructures\"", "\"nothing\""));
    world.start();
    assert_eq!(fails(world, &["cloud: cannot read Infrastructure cluster", "forbidden"]), before);
    world.succeed(&["install"]);
    observes(world, "/cloud/external", &json!(false));
}
