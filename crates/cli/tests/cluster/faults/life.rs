//! The phases of a driver's life: what the user does to start each, and how it is known to be over.

use csikeeper_core::model::ownership::Owner;
use csikeeper_testkit::sample;
use serde_json::{Value, json};

use super::invariants::unready;
use super::record::{Objects, of_kind};
use crate::driver::{Driver, config_map};
use crate::tls::{data, encoded, issued_earlier};
use crate::world::{World, condition};

pub(super) const NAME: &str = "life.example.com";
pub(super) const RESOURCE: &str = "StorageDriver life.example.com";
pub(super) const CONTROLLER: &str = "deployment life-controller -n life";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Install,
    /// New images and settings; a class, a binding and the CSIDriver are recreated, and two objects pruned.
    Upgrade,
    /// A node plugin that cannot start.
    Rollback,
    Rotation,
    /// The resource is deleted while it has a volume.
    Guard,
    Removal,
}

impl Phase {
    pub(super) const ALL: [Self; 6] =
        [Self::Install, Self::Upgrade, Self::Rollback, Self::Rotation, Self::Guard, Self::Removal];

    pub(super) fn begin(self, world: &World) {
        match self {
            Self::Guard => {
                let csi = json!({"driver": NAME, "volumeHandle": "a"});
                let spec = json!({"capacity": {"storage": "1Mi"}, "accessModes": ["ReadWriteOnce"], "csi": csi});
                let metadata = json!({"name": "life"});
                world.apply(
                    &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}),
                );
                world.kubectl(&format!("delete sd {NAME} --wait=false"));
            }
            Self::Removal => drop(world.kubectl("delete pv life --wait=false")),
            _ => world.apply(&self.driver().resource),
        }
    }

    pub(super) fn is_over(self, objects: &Objects) -> bool {
        let Some(resource) = objects.get(RESOURCE) else {
            return self == Self::Removal && of_kind(objects, "Pod").next().is_none();
        };
        let status = &resource["status"];
        let reason = match self {
            Self::Rollback => "RolledBack",
            Self::Guard => "VolumesInUse",
            _ => "AsExpected",
        };
        let trusted = |name: &str| objects.get(name).map(|secret| data(secret).remove("ca.crt").unwrap_or_default());
        let rotated = ["Secret life/server", "Secret life/client"]
            .iter()
            .all(|name| trusted(name).as_deref().map(str::trim) == trusted(&authority_key()).as_deref().map(str::trim));
        self != Self::Removal
            && status["observedGeneration"] == resource["metadata"]["generation"]
            && condition(status, "Ready")["reason"] == reason
            && condition(status, "Progressing")["status"] == "False"
            && rotated
            && of_kind(objects, "Pod").count() == 3
            && unready(objects, None).is_none()
    }

    fn driver(self) -> Driver {
        let mut driver = first_version();
        if self == Self::Install {
            return driver;
        }
        for kind in ["Deployment", "DaemonSet"] {
            driver.pod(kind)["containers"][0]["image"] = json!(sample::NEXT_DRIVER_IMAGE);
        }
        driver.object("StorageClass")["parameters"] = json!({"tier": "fast"});
        driver.object("CSIDriver")["spec"]["volumeLifecycleModes"] = json!(["Persistent", "Ephemeral"]);
        driver.object("Role")["metadata"]["name"] = json!("leases");
        driver.object("RoleBinding")["roleRef"]["name"] = json!("leases");
        driver.spec()["extraManifests"] = json!([config_map("settings", "b"), config_map("notes", "a")]);
        if self == Self::Rollback {
            let container = &mut driver.pod("DaemonSet")["containers"][0];
            (container["image"], container["imagePullPolicy"]) = (json!("sample/driver:absent"), json!("Never"));
            driver.spec()["extraManifests"].as_array_mut().unwrap().push(config_map("doomed", "a"));
        } else if self == Self::Rotation {
            // The CA is a year old, so this makes it due.
            driver.spec()["tls"]["caLifetime"] = json!("8760h");
        }
        driver
    }
}

/// Makes a CA that is a year old, and other people's objects that look like the driver's.
pub(super) fn prepare(world: &World) {
    let [_, authority] = issued_earlier("server", 365);
    let marks =
        |owner: &Owner, key: &str| json!({"labels": {key: owner.label()}, "annotations": {key: owner.to_string()}});
    let place = |mut metadata: Value, namespace: &str, name: &str| {
        (metadata["namespace"], metadata["name"]) = (namespace.into(), name.into());
        metadata
    };
    let (key, other) = ("csikeeper.io/owner", Owner { name: "other.example.com".into(), ..owner() });
    let authority_metadata = place(marks(&owner(), key), "csikeeper", &authority_name());
    let mut items = vec![
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": authority_metadata, "data": encoded(&authority)}),
    ];
    let strangers = [
        place(marks(&owner(), key), "default", "settings"),
        place(marks(&other, key), "default", "doomed"),
        place(marks(&other, "csikeeper.io/state-of"), "csikeeper", "neighbour-state"),
    ];
    for mut metadata in strangers {
        metadata["labels"]["stranger"] = json!("true");
        items.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": "a"}}));
    }
    let metadata = json!({"name": "stranger", "labels": {"stranger": "true"}});
    items.push(
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": NAME}),
    );
    world.pipe("create -f -", &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}

pub(super) fn clean_up(world: &World) {
    world.kubectl("delete configmap,storageclass -A -l stranger");
    world.kubectl("delete lease csikeeper -n csikeeper --ignore-not-found");
    world.kubectl("delete namespace life --wait=false");
}

pub(super) fn authority_key() -> String {
    format!("Secret csikeeper/{}", authority_name())
}

fn authority_name() -> String {
    format!("{}-ca", owner().storage_name())
}

fn owner() -> Owner {
    Owner::storage_driver(NAME)
}

/// The sample driver. Its controller mounts a certificate, and both workloads mount a ConfigMap.
fn first_version() -> Driver {
    let mut driver = Driver::new("life");
    let settings = json!({"name": "settings", "configMap": {"name": "settings"}});
    let certificate = json!({"name": "tls", "secret": {"secretName": "server"}});
    for (kind, volume) in [("DaemonSet", &settings), ("Deployment", &settings), ("Deployment", &certificate)] {
        let pod = driver.pod(kind);
        pod["volumes"].as_array_mut().unwrap().push(volume.clone());
        let mount = json!({"name": volume["name"], "mountPath": format!("/etc/{}", volume["name"].as_str().unwrap())});
        pod["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount);
        // On a busy machine it would restart a container, through no fault of the operator's.
        pod["containers"][0].as_object_mut().unwrap().remove("livenessProbe");
        pod["containers"].as_array_mut().unwrap().truncate(2);
        pod["terminationGracePeriodSeconds"] = json!(5);
    }
    let identity = |name| json!({"name": name, "secretName": name, "dnsNames": [name]});
    let retired = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "retired"}});
    let spec = driver.spec();
    spec["namespace"] = json!("life");
    spec["extraManifests"] = json!([config_map("settings", "a"), config_map("notes", "a"), retired]);
    spec["rollout"] = json!({"settleSeconds": 1, "maxUnavailable": 1});
    spec["tls"] = json!({
        "identities": [identity("server"), identity("client")],
        "connections": [{"client": "client", "server": "server", "serverName": "server"}],
        "propagationSeconds": 1,
    });
    driver
}
