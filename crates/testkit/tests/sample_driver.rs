//! The sample driver on real kubelets, installed with plain `kubectl apply`.
#![cfg(test)]

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, ensure};
use csikeeper_testkit::sample::{self, Misbehave};
use csikeeper_testkit::{Cluster, Options, Tier, command, wait};
use serde_json::json;

/// Not the default, so that a path which ignores the option fails these tests.
const KUBELET_DIR: &str = "/var/lib/elsewhere/kubelet";

#[test]
fn a_pod_writes_to_a_volume_which_goes_with_its_claim() {
    let Some(driver) = Driver::install("good", None) else { return };
    driver.until_registered();
    driver.apply(&sample::writer_pod(&driver.options, "writer", "it's $(HOME)"));
    driver.until("get pod writer -o jsonpath={.status.containerStatuses[0].ready}", |ready| ready == "true");
    assert_eq!(driver.kubectl("logs writer").unwrap(), "it's $(HOME)\n");

    let volume = driver.kubectl("get pvc writer -o jsonpath={.spec.volumeName}").unwrap();
    let plugin = driver.plugin_on(&driver.kubectl("get pod writer -o jsonpath={.spec.nodeName}").unwrap());
    let stored = driver.kubectl(&format!("exec {plugin} -c driver -- cat /csi/volumes/{volume}/message"));
    assert_eq!(stored.unwrap(), "it's $(HOME)\n");

    driver.kubectl("delete pod/writer pvc/writer --timeout=3m").unwrap();
    driver.until("get pv -o name", |volumes| !volumes.contains(&volume));
    driver.kubectl("delete daemonset good-node").unwrap();
    driver.until(REGISTERED, |names| !names.contains("good."));
}

#[test]
fn a_provisioner_on_each_node_ties_a_volume_to_its_node_and_removes_the_data() {
    let Some(driver) = Driver::install("local", None) else { return };
    driver.kubectl("delete deployment local-controller --cascade=foreground").unwrap();
    let provisioner = json!({
        "name": "provisioner",
        "image": sample::PROVISIONER_IMAGE,
        "args": ["--csi-address=/csi/csi.sock", "--node-deployment", "--strict-topology", "--http-endpoint=:8080"],
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "readinessProbe": {"httpGet": {"path": "/healthz/leader-election", "port": 8080}, "periodSeconds": 1},
        "volumeMounts": [{"name": "socket", "mountPath": "/csi"}],
    });
    let pod = json!({"serviceAccountName": "local-controller", "containers": [provisioner]});
    driver.kubectl(&format!("patch daemonset local-node -p {}", json!({"spec": {"template": {"spec": pod}}}))).unwrap();
    driver.kubectl("rollout status daemonset/local-node --timeout=3m").unwrap();
    driver.until_registered();

    driver.apply(&sample::writer_pod(&driver.options, "writer", "here"));
    driver.until("get pod writer -o jsonpath={.status.containerStatuses[0].ready}", |ready| ready == "true");
    let volume = driver.kubectl("get pvc writer -o jsonpath={.spec.volumeName}").unwrap();
    let node = driver.kubectl("get pod writer -o jsonpath={.spec.nodeName}").unwrap();
    assert_eq!(
        driver.kubectl(&format!("get pv {volume} -o jsonpath={{.spec.nodeAffinity..values[0]}}")).unwrap(),
        node
    );

    let stored = format!("exec {} -c driver -- ls /csi/volumes", driver.plugin_on(&node));
    assert_eq!(driver.kubectl(&stored).unwrap().trim(), volume);
    driver.kubectl("delete pod/writer pvc/writer --timeout=3m").unwrap();
    driver.until(&stored, str::is_empty);
}

#[test]
fn a_crashing_driver_is_restarted_and_says_why() {
    let Some(driver) = Driver::install("crash", Some(Misbehave::Crash)) else { return };
    let exits = "get pods -l app=crash-node -o jsonpath={..containerStatuses[0].lastState.terminated.exitCode}";
    driver.until(exits, |codes| codes == "1 1");
    driver.until("logs daemonset/crash-node -c driver", |log| log.contains("--misbehave=crash"));
    assert!(!driver.kubectl(REGISTERED).unwrap().contains("crash."));
}

#[test]
fn a_driver_that_never_registers_is_ready_and_alive_but_unknown_to_the_kubelet() {
    let Some(driver) = Driver::install("silent", Some(Misbehave::NeverRegister)) else { return };
    driver.kubectl("rollout status daemonset/silent-node --timeout=3m").unwrap();
    for node in driver.cluster.node_names() {
        let plugin = driver.plugin_on(&node);
        driver.until(&format!("logs {plugin} -c registrar"), |log| log.contains("not registering"));
        driver.until(&format!("get --raw /api/v1/namespaces/silent/pods/{plugin}:9808/proxy/healthz"), str::is_empty);
    }
    driver.apply(&sample::writer_pod(&driver.options, "writer", "unseen"));
    driver
        .until("events --for pod/writer", |events| events.contains("not found in the list of registered CSI drivers"));
    assert!(!driver.kubectl(REGISTERED).unwrap().contains("silent."));
    let restarts = driver.kubectl("get pods -l app=silent-node -o jsonpath={..restartCount}").unwrap();
    assert_eq!(restarts, "0 0 0 0 0 0");
}

#[test]
fn a_driver_that_fails_mounts_registers_but_no_pod_starts() {
    let Some(driver) = Driver::install("broken", Some(Misbehave::FailMounts)) else { return };
    driver.until_registered();
    driver.apply(&sample::writer_pod(&driver.options, "writer", "unseen"));
    driver.until("events --for pod/writer", |events| events.contains("--misbehave=fail-mounts"));
    assert_eq!(driver.kubectl("get pod writer -o jsonpath={.status.phase}").unwrap(), "Pending");
}

#[test]
fn pods_on_different_nodes_reach_each_other() {
    let Some(driver) = Driver::install("network", None) else { return };
    driver.kubectl("rollout status daemonset/network-node --timeout=3m").unwrap();
    let (client, server) = (driver.plugin_on("node1"), driver.plugin_on("node2"));
    let address = driver.kubectl(&format!("get pod {server} -o jsonpath={{.status.podIP}}")).unwrap();
    driver.until(&format!("exec {client} -c driver -- wget -q -O- http://{address}:9808/healthz"), str::is_empty);
}

const REGISTERED: &str = "get csinodes -o jsonpath={..drivers[*].name}";

/// One test's installation, in a namespace of its own on the shared cluster.
struct Driver {
    cluster: &'static Cluster,
    options: sample::Options,
}

impl Driver {
    #[track_caller]
    fn install(name: &str, misbehave: Option<Misbehave>) -> Option<Self> {
        static CLUSTER: OnceLock<Result<Cluster>> = OnceLock::new();
        if !Tier::Nodes.available() {
            return None;
        }
        let cluster = CLUSTER.get_or_init(|| {
            let images = sample::image()?;
            let cluster = Cluster::start(&Options { nodes: 2, kubelet_dir: Some(KUBELET_DIR.into()) })?;
            cluster.load_image(&images)?;
            Ok(cluster)
        });
        let options = sample::Options {
            name: format!("{name}.csikeeper.io"),
            namespace: name.into(),
            misbehave,
            kubelet_dir: KUBELET_DIR.into(),
        };
        let driver = Self { cluster: cluster.as_ref().unwrap(), options };
        driver.kubectl(&format!("create namespace {name}")).unwrap();
        driver.apply(&sample::manifests(&driver.options));
        Some(driver)
    }

    fn kubectl(&self, line: &str) -> Result<String> {
        command::output(self.cluster.kubectl().args(["-n", &self.options.namespace]).args(line.split(' ')))
    }

    #[track_caller]
    fn apply(&self, yaml: &str) {
        command::pipe(self.cluster.kubectl().args(["-n", &self.options.namespace, "apply", "-f", "-"]), yaml).unwrap();
    }

    #[track_caller]
    fn until(&self, line: &str, holds: impl Fn(&str) -> bool) {
        let result = wait::until(line, Duration::from_mins(3), || {
            let output = self.kubectl(line)?;
            ensure!(holds(&output), "it printed {output:?}");
            Ok(())
        });
        if let Err(error) = result {
            panic!("{error:#}\n{}{}", self.kubectl("get pods -o wide").unwrap(), self.kubectl("events").unwrap());
        }
    }

    #[track_caller]
    fn until_registered(&self) {
        self.until(REGISTERED, |names| names.matches(&self.options.name).count() == self.cluster.node_names().len());
    }

    #[track_caller]
    fn plugin_on(&self, node: &str) -> String {
        let selectors = format!("-l app={}-node --field-selector spec.nodeName={node}", self.options.short_name());
        self.kubectl(&format!("get pods {selectors} -o jsonpath={{.items[0].metadata.name}}")).unwrap()
    }
}
