//! A StorageDriver for the sample driver, to be changed as a test needs.

use std::process::Command;

use csikeeper_core::manifest;
use csikeeper_testkit::{command, sample};
use serde_json::{Value, json};

use crate::world::World;

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone)]
pub(crate) struct Driver {
    /// The driver is `SHORT.example.com`, in the namespace `SHORT`.
    pub(crate) options: sample::Options,
    pub(crate) name: String,
    pub(crate) resource: Value,
}

impl Driver {
    pub(crate) fn new(short: &str) -> Self {
        Self::with(sample::Options {
            name: format!("{short}.example.com"),
            namespace: short.into(),
            ..Default::default()
        })
    }

    pub(crate) fn with(options: sample::Options) -> Self {
        let mut import = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
        let json = command::pipe(import.args(["import", "-", "-o", "json"]), &sample::manifests(&options)).unwrap();
        Self { name: options.name.clone(), options, resource: serde_json::from_str(&json).unwrap() }
    }

    /// Applies it on a cluster with no nodes, and returns the status once its objects exist.
    #[track_caller]
    pub(crate) fn install(&self, world: &World) -> Value {
        world.apply(&self.resource);
        world.applied(&self.name)
    }

    /// Applies it, and returns the message of Ready once that has the reason.
    #[track_caller]
    pub(crate) fn expect(&self, world: &World, reason: &str) -> String {
        world.apply(&self.resource);
        world.reason(&self.name, reason)
    }

    pub(crate) fn spec(&mut self) -> &mut Value {
        &mut self.resource["spec"]
    }

    pub(crate) fn manifests(&mut self) -> &mut Vec<Value> {
        self.spec()["manifests"].as_array_mut().unwrap()
    }

    /// The first manifest of a kind.
    #[track_caller]
    pub(crate) fn object(&mut self, kind: &str) -> &mut Value {
        self.manifests().iter_mut().find(|object| object["kind"] == kind).unwrap()
    }

    #[track_caller]
    pub(crate) fn pod(&mut self, kind: &str) -> &mut Value {
        &mut self.object(kind)["spec"]["template"]["spec"]
    }

    pub(crate) fn without(&self, kind: &str) -> Self {
        let mut driver = self.clone();
        driver.manifests().retain(|object| object["kind"] != kind);
        driver
    }

    /// With one more argument for the node plugin's driver container.
    pub(crate) fn with_flag(&self, flag: &str) -> Self {
        let mut driver = self.clone();
        driver.pod("DaemonSet")["containers"][0]["args"].as_array_mut().unwrap().push(flag.into());
        driver
    }

    /// With a copy of its DaemonSet for each name, in the place of that one. Each runs on these nodes, or on all.
    pub(crate) fn with_plugins(&self, plugins: &[(&str, &[&str])]) -> Self {
        let mut driver = self.without("DaemonSet");
        for (name, nodes) in plugins {
            let mut set = self.clone().object("DaemonSet").take();
            set["metadata"]["name"] = json!(name);
            set["spec"]["selector"]["matchLabels"] = json!({"app": name});
            set["spec"]["template"]["metadata"]["labels"] = json!({"app": name});
            if !nodes.is_empty() {
                let terms = json!([{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": nodes}]}]);
                let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
                set["spec"]["template"]["spec"]["affinity"] = json!({"nodeAffinity": required});
            }
            driver.manifests().push(set);
        }
        driver
    }

    /// With another name for one of its accounts, wherever that is named.
    pub(crate) fn with_account_renamed(&self, old: &str, new: &str) -> Self {
        let mut driver = self.clone();
        for object in driver.manifests() {
            let is_account = object["kind"] == "ServiceAccount";
            let places = ["/spec/template/spec/serviceAccountName", "/subjects/0/name"];
            for pointer in places.into_iter().chain(is_account.then_some("/metadata/name")) {
                if let Some(name) = object.pointer_mut(pointer).filter(|name| *name == old) {
                    *name = json!(new);
                }
            }
        }
        driver
    }

    /// A claim, and a pod on this node that keeps writing to it, as a List for kubectl.
    pub(crate) fn writer(&self, name: &str, node: &str) -> Value {
        let documents = manifest::read("writer", sample::writer_pod(&self.options, name, "hello").as_bytes()).unwrap();
        let mut items: Vec<Value> = documents.into_iter().map(|document| document.object.into()).collect();
        items[1]["spec"]["nodeSelector"] = json!({HOSTNAME: node});
        json!({"apiVersion": "v1", "kind": "List", "items": items})
    }

    /// A StatefulSet whose pod, `NAME-0`, is on this node, keeps writing to a volume and logs each I/O error.
    pub(crate) fn application(&self, name: &str, node: &str) -> Value {
        let mut documents = manifest::read("application", sample::application(&self.options, name).as_bytes()).unwrap();
        let mut set: Value = documents.remove(0).object.into();
        set["spec"]["template"]["spec"]["nodeSelector"] = json!({HOSTNAME: node});
        set
    }

    /// With pods that start and stop quickly on a busy machine.
    pub(crate) fn quick(short: &str) -> Self {
        let mut driver = Self::new(short);
        let pod = driver.pod("DaemonSet");
        pod["containers"].as_array_mut().unwrap().truncate(2);
        pod["containers"][0].as_object_mut().unwrap().remove("livenessProbe");
        pod["terminationGracePeriodSeconds"] = json!(5);
        driver
    }

    /// With mounts that die with the node plugin, which tolerates no taint.
    pub(crate) fn fragile(short: &str) -> Self {
        let mut driver = Self::quick(short).with_flag(sample::FUSE_FLAG);
        driver.pod("DaemonSet").as_object_mut().unwrap().remove("tolerations");
        driver
    }

    /// Its DaemonSet, for kubectl.
    pub(crate) fn node(&self) -> String {
        format!("daemonset {0}-node -n {0}", self.options.namespace)
    }

    /// Its Deployment, for kubectl.
    pub(crate) fn controller(&self) -> String {
        format!("deployment {0}-controller -n {0}", self.options.namespace)
    }
}

pub(crate) fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

/// A PersistentVolume of a driver, which is deleted with its claim.
pub(crate) fn volume_of(driver: &str, name: &str) -> Value {
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": driver, "volumeHandle": name}, "storageClassName": "by-hand",
    });
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
}

/// A List of a volume, its claim, and a pod on the node `busy` that uses it. All are called `used`.
pub(crate) fn mounted_volume(driver: &str) -> Value {
    let metadata = json!({"name": "used"});
    let mut volume = volume_of(driver, "used");
    volume["spec"]["claimRef"] = json!({"namespace": "default", "name": "used"});
    let resources = json!({"requests": {"storage": "1Gi"}});
    let claim = json!({"storageClassName": "by-hand", "accessModes": ["ReadWriteOnce"], "resources": resources});
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "used"}}]);
    let pod = json!({"nodeName": "busy", "containers": [{"name": "app", "image": "app"}], "volumes": volumes});
    json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim},
        volume,
    ]})
}

/// A cluster-scoped CRD with one version, `v1`, that accepts any `spec`.
pub(crate) fn definition(group: &str, kind: &str, plural: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Cluster",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

pub(crate) fn containers(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"]
}

pub(crate) fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}
