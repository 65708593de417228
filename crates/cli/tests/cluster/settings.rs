//! StorageConfig on a cluster that is not OpenShift.

use serde_json::{Value, json};

use crate::driver::{Driver, containers};
use crate::nodes::write_to_volume;
use crate::world::{World, assert_says, condition, list, until};

const STORED: &str = "configmap csikeeper-observed -n csikeeper";

/// With null, the StorageConfig has no spec at all.
pub(crate) fn configure(world: &World, spec: &Value) {
    let metadata = json!({"name": "cluster"});
    let mut config = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageConfig", "metadata": metadata});
    if !spec.is_null() {
        config["spec"] = spec.clone();
    }
    world.apply(&config);
}

/// Waits until StorageConfig's status describes its spec and `holds` is true of it.
#[track_caller]
pub(crate) fn status(world: &World, holds: impl Fn(&Value) -> bool) -> Value {
    let current = |config: &Value| config["status"]["observedGeneration"] == config["metadata"]["generation"];
    world.wait("storageconfig cluster", |config| current(config) && holds(&config["status"]))["status"].take()
}

/// Waits until nothing fails and a part of the observed values is as expected, and returns them all.
#[track_caller]
pub(crate) fn observes(world: &World, pointer: &str, expected: &Value) -> Value {
    let found = |status: &Value| status["observedConfig"].pointer(pointer).unwrap_or(&Value::Null) == expected;
    status(world, |status| found(status) && condition(status, "Ready")["status"] == "True")["observedConfig"].take()
}

/// Waits for failures with all these words, and returns the observed values.
#[track_caller]
pub(crate) fn fails(world: &World, words: &[&str]) -> Value {
    let says = |message: &Value| words.iter().all(|words| message.as_str().unwrap_or_default().contains(words));
    let mut status = status(world, |status| says(&condition(status, "Degraded")["message"]));
    assert_eq!(condition(&status, "Ready")["reason"], "ObservationFailed");
    status["observedConfig"].take()
}

pub(crate) fn bundle(namespace: &str, name: &str, body: &str) -> Value {
    let data = json!({"ca-bundle.crt": format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data})
}

pub(crate) fn template(workload: &Value) -> &Value {
    &workload["spec"]["template"]
}

/// Leaves the cluster with no setting in force.
fn clear(world: &World) {
    configure(world, &Value::Null);
    observes(world, "/kubeletDir", &Value::Null);
    world.kubectl("delete storageconfig cluster");
}

fn sent_since(world: &World, start: usize) -> Vec<csikeeper_testkit::AuditEvent> {
    world.requests().split_off(start).into_iter().filter(|it| !it.is_idle()).collect()
}

#[test]
fn settings_reach_a_driver_and_outlast_failures_restarts_and_the_resource() {
    let mut world = world!(ControlPlane);
    let driver = Driver::new("configured");
    driver.install(&world);
    let plain = world.get(&driver.node());
    configure(&world, &json!({}));
    observes(&world, "/tlsProfile/minTLSVersion", &json!("VersionTLS12"));

    world.apply(&bundle("csikeeper", "corporate", "AAAA"));
    let good = json!({
        "operatorLogLevel": "Debug",
        "kubeletDir": "/data/kubelet",
        "imageMirrors": [{"source": "docker.io/sample", "mirror": "mirror.invalid/sample"}],
        "imagePullSecrets": [{"name": "pull"}],
        "proxy": {"httpsProxy": "http://me:hunter2@proxy.invalid:3128"},
        "trustedCA": {"name": "corporate"},
        "tlsProfile": {"type": "Modern"},
    });
    assert!(!world.log().contains("DEBUG"));
    configure(&world, &good);
    let observed = observes(&world, "/tlsProfile/minTLSVersion", &json!("VersionTLS13"));
    let first = world.wait(&driver.node(), |node| template(node) != template(&plain));
    assert_eq!(first["metadata"]["generation"], 2, "the empty StorageConfig changed the DaemonSet");
    assert_says(
        &template(&first).to_string(),
        &[
            "/data/kubelet/plugins_registry",
            "mirror.invalid/sample/driver:v1",
            "hunter2",
            // Earlier versions serve no ServiceCIDR.
            if world.is_at_least(33) { "10.96.0.1,10.96.0.0/16" } else { "10.96.0.1" },
            "\"pull\"",
        ],
    );
    world.operator.as_ref().unwrap().says("DEBUG");

    world.apply(&bundle("csikeeper", "corporate", "BBBB"));
    let second = world.wait(&driver.node(), |node| template(node) != template(&first));
    assert_says(&world.get("configmaps -n configured").to_string(), &["BBBB"]);

    // Each of these observers keeps its values, and the others go on.
    let mut bad = good.clone();
    bad["kubeletDir"] = json!("/data/../kubelet");
    bad["imageMirrors"][0]["mirror"] = json!("https://mirror.invalid");
    bad["imagePullSecrets"][0]["name"] = json!("No Name");
    bad["proxy"]["httpsProxy"] = json!("me:hunter2@proxy.invalid");
    bad["trustedCA"]["name"] = json!("absent");
    bad["tlsProfile"] = json!({"type": "Custom", "custom": {"ciphers": ["NONE"]}});
    bad["operatorLogLevel"] = json!("Normal");
    configure(&world, &bad);
    let failures = ["kubeletDir:", "imageMirrors:", "imagePullSecrets:", "proxy:", "trustedCA:", "tlsProfile:"];
    let mut expected = observed.clone();
    expected["operatorLogLevel"] = json!("Normal");
    assert_eq!(fails(&world, &failures), expected);
    let events = until(|| world.kubectl("events --for=storageconfig/cluster"), |all| all.contains("ObservationFailed"));
    assert_says(&events, &["ObservedConfigChanged", "kubeletDir changed from unset to \"/data/kubelet\""]);
    assert!(![events, world.log(), observed.to_string()].concat().contains("hunter2"));

    world.kubectl("delete storageconfig cluster");
    let start = world.rest();
    world.stop();
    world.start();
    world.operator.as_ref().unwrap().says("ObservationFailed");
    world.rest();
    let sent = sent_since(&world, start);
    assert_eq!(sent.iter().filter(|request| request.is_write()).count(), 0, "{sent:#?}");
    assert_eq!(sent.iter().filter(|request| request.uri.contains("openshift")).count(), 1, "{sent:#?}");
    assert_eq!(template(&world.get(&driver.node())), template(&second));

    // With no stored values to go by, the driver keeps its objects.
    let stored = world.get(STORED)["data"].take();
    world.patch(STORED, &json!({"data": {"observed.json": r#"{"format": 2}"#, "observed.json.sealed": null}}));
    assert_says(&world.reason(&driver.name, "StoredState"), &["csikeeper-observed", "its format is 2"]);
    assert_eq!(template(&world.get(&driver.node())), template(&second));
    world.patch(
        STORED,
        &json!({"data": {"observed.json": null, "observed.json.sealed": stored["observed.json.sealed"]}}),
    );

    clear(&world);
    world.wait(&driver.node(), |node| template(node)["spec"] == template(&plain)["spec"]);
    world.wait("configmaps -n configured", |all| !all.to_string().contains("BBBB"));
    world.kubectl("delete configmap corporate -n csikeeper");
}

#[test]
fn nodes_give_the_directory_and_the_replicas_and_their_heartbeats_wake_nothing() {
    let world = world!(ControlPlane);
    let add = |name: &str, version: &str| {
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name},
            "status": {"nodeInfo": {"kubeletVersion": version}},
        });
        world.pipe("create -f -", &node.to_string());
    };
    configure(&world, &json!({"operatorLogLevel": "Debug"}));
    add("first", "v1.34.1+k0s");
    assert_eq!(observes(&world, "/kubeletDir", &json!("/var/lib/k0s/kubelet"))["topology"]["replicas"], 1);
    let plugin = json!({"image": "sample/driver:v1", "capabilities": ["Provision"]});
    let spec = json!({"namespace": "counted", "plugin": plugin});
    let metadata = json!({"name": "counted"});
    world.apply(
        &json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": metadata, "spec": spec}),
    );
    let controller = "deployment counted-controller -n counted";
    world.wait(controller, |controller| controller["spec"]["replicas"] == 1);

    add("second", "v1.34.1");
    let observed =
        fails(&world, &["the nodes disagree", "/var/lib/k0s/kubelet on first", "/var/lib/kubelet on second"]);
    assert_eq!(observed["kubeletDir"], "/var/lib/k0s/kubelet");
    world.wait(controller, |controller| controller["spec"]["replicas"] == 2);
    assert_says(&world.get("daemonset counted-node -n counted").to_string(), &["/var/lib/k0s/kubelet/pods"]);
    world.kubectl("delete sd counted");

    let rounds = || world.log().matches("observed the cluster's settings").count();
    let (start, before) = (world.rest(), rounds());
    let beat = json!({"status": {"conditions": [{"type": "MemoryPressure", "status": "False", "reason": "Beat"}]}});
    world.patch("node first --subresource=status", &beat);
    world.rest();
    assert_eq!((rounds(), sent_since(&world, start)), (before, Vec::new()));

    world.kubectl("delete node second");
    observes(&world, "/topology/replicas", &json!(1));
    world.kubectl("delete node first");
    // No kubelet is there to see them go.
    world.kubectl("delete pods --all -n counted --force --grace-period=0");
    world.rest();
    assert_eq!(observes(&world, "/kubeletDir", &json!("/var/lib/k0s/kubelet"))["topology"]["replicas"], 1);
    world.kubectl("delete storageconfig cluster");
}

#[test]
fn a_pull_secret_is_copied_beside_the_pods_unless_one_is_there() {
    let world = world!(ControlPlane);
    let secret = |namespace: &str, text: &str| {
        let (metadata, data) = (json!({"name": "pull", "namespace": namespace}), json!({"auths": {}, "note": text}));
        world.apply(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": data.to_string()},
        }));
        world.get(&format!("secret pull -n {namespace}"))["data"].take()
    };
    let copied = |data: &Value| world.wait("secret pull -n pulling", |copy| copy["data"] == *data);
    world.kubectl("create namespace supplied");
    let (own, first) = (secret("supplied", "own"), secret("csikeeper", "first"));
    configure(&world, &json!({"imagePullSecrets": [{"name": "pull"}]}));
    let driver = Driver::new("pulling");
    driver.install(&world);
    Driver::new("supplied").install(&world);
    copied(&first);
    let second = secret("csikeeper", "second");
    copied(&second);
    world.kubectl("delete secret pull -n pulling");
    copied(&second);

    clear(&world);
    copied(&Value::Null);
    world.kubectl("delete sd supplied.example.com");
    assert_eq!(world.get("secret pull -n supplied")["data"], own);
    world.kubectl("delete secret pull -n csikeeper");
}

#[test]
fn in_tree_volumes_without_their_driver_block_an_upgrade() {
    let world = world!(ControlPlane);
    let upgradeable = |wanted: &str| {
        let status = status(&world, |status| condition(status, "Upgradeable")["status"] == wanted);
        condition(&status, "Upgradeable")["message"].as_str().unwrap().to_owned()
    };
    configure(&world, &json!({}));
    upgradeable("True");
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "awsElasticBlockStore": {"volumeID": "vol-1"}});
    world.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "legacy"}, "spec": spec}));
    assert_says(&upgradeable("False"), &["legacy", "ebs.csi.aws.com"]);

    // A driver that someone else installed counts once a kubelet has registered it. Ours must be Available.
    let drivers = json!({"drivers": [{"name": "ebs.csi.aws.com", "nodeID": "a"}]});
    world.apply(
        &json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": "a"}, "spec": drivers}),
    );
    upgradeable("True");
    let options = Driver::new("ebs").options;
    Driver::with(csikeeper_testkit::sample::Options { name: "ebs.csi.aws.com".into(), ..options }).install(&world);
    upgradeable("False");
    world.kubectl("delete pv/legacy csinode/a");
    upgradeable("True");

    let misnamed = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageConfig", "metadata": {"name": "other"}, "spec": {}});
    assert_says(&world.try_kubectl("create -f -", &misnamed.to_string()).unwrap_err(), &["is named cluster"]);
    clear(&world);
}

#[test]
fn the_sample_driver_mounts_on_a_kubelet_with_another_root_directory() {
    const DIRECTORY: &str = "/var/lib/elsewhere/kubelet";
    let Some(world) = World::with_kubelet_dir(DIRECTORY) else { return };
    let driver = Driver::new("relocated");
    assert_says(&driver.resource.to_string(), &["/var/lib/kubelet/plugins"]);
    world.apply(&bundle("csikeeper", "corporate", "AAAA"));
    configure(&world, &json!({"kubeletDir": DIRECTORY, "trustedCA": {"name": "corporate"}}));
    observes(&world, "/kubeletDir", &json!(DIRECTORY));
    driver.expect(&world, "AsExpected");
    write_to_volume(&world, &driver.options);

    let pod = &world.get("pods -n relocated")["items"][0];
    let name = pod["metadata"]["name"].as_str().unwrap();
    let mounted =
        world.kubectl(&format!("exec {name} -n relocated -c driver -- cat /etc/csikeeper/trusted-ca/ca-bundle.crt"));
    assert_says(&mounted, &["AAAA"]);
    assert!(
        list(containers(&world.get(&driver.node()))).iter().all(|it| it["env"].to_string().contains("SSL_CERT_DIR"))
    );
    world.discard();
}
